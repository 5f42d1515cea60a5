"""16-bit pictures as 8-bit ones. Cameras often fill only the lower 10, 12 or 14 of those bits."""

import io
from typing import cast

import numpy as np
from PIL import Image, PngImagePlugin, TiffImagePlugin

from raunet_jax.core.classes import FrameBits, UsualBits
from raunet_jax.core.errors import InputError

_HOT_SHARE = 0.01
_FEW_LEVELS = 20  # 12 bits that are read as 16 leave 17 at most.


def has_deep_channels(image: Image.Image) -> bool:
    """Whether it has several channels of 16 bits, of which Pillow reads only the upper 8."""
    if len(image.getbands()) == 1:
        return False
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return 16 in image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, ())
    return isinstance(image, PngImagePlugin.PngImageFile) and ";16" in str(image.tile)


def deep_rgb(data: bytes, image: Image.Image, name: str) -> np.ndarray:
    """Such an `image`, encoded in `data`, as uint16 `[height, width, 3]`, not yet turned upright.

    tifffile lacks LZW, and FFmpeg misreads tiles, so each takes the TIFF files that it can read.
    """
    import av
    import tifffile

    if image.format == "TIFF":
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            page = file.pages.first
            is_lzw = page.compression == tifffile.COMPRESSION.LZW
            if image.mode == "CMYK" or (is_lzw and (page.is_tiled or file.is_bigtiff)):
                raise InputError(
                    f"{name}: is a 16-bit TIFF in CMYK, or with LZW in tiles or as BigTIFF, which "
                    "cannot be read. Save it as PNG."
                )
            if not is_lzw:
                return np.moveaxis(page.asarray(), page.axes.index("S"), -1)[..., :3]
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(str(image.format).lower(), "r"))
    (frame,) = [*decoder.decode(av.Packet(data)), *decoder.decode(None)]
    return frame.to_ndarray(format="rgba64le")[..., :3]


def to_eight_bits(pixels: np.ndarray, name: str, bits: FrameBits = None) -> tuple[np.ndarray, int]:
    """uint16 `pixels` as uint8, and the depth at which they were read. Hot pixels become white.

    A depth that the user has stated is trusted. Any other must leave enough of the picture.
    """
    depth = bits.usual if isinstance(bits, UsualBits) else bits or _bits_in_use(pixels, name)
    white = 2**depth - 1
    if np.mean(pixels > white) > _HOT_SHARE:
        raise InputError(
            f"{name}: holds values up to {pixels.max()}, which do not fit in {depth} bits"
            f"{'' if bits == depth else ', the depth of the training pictures'}. Set "
            f"data.frame_bits to the camera's depth, {int(pixels.max()).bit_length()} or more."
        )
    if depth == 16 and pixels.ndim == 2:
        eight = np.rint(pixels / 257).astype(np.uint8)  # Runs of format 1 resume by this rounding.
    else:
        eight = (np.minimum(pixels, white) >> (depth - 8)).astype(np.uint8)
    if bits != depth:
        _check_levels(pixels, eight, depth, name)
    return eight, depth


def _bits_in_use(pixels: np.ndarray, name: str) -> int:
    """The depth that the values show, since no header states it.

    12 and 16 bits are the usual depths. A picture that fills less than a quarter of either may be
    a dark one or come from another camera, unless it is clipped at that camera's white.
    """
    brightest = int(pixels.max())
    if brightest >= 2**14 or _is_widened_from_eight(pixels):
        return 16
    if 2**10 <= brightest < 2**12:
        return 12
    fewest = _fewest_bits(brightest)
    if brightest == 2**fewest - 1:
        return fewest
    raise InputError(
        f"{name}: is a 16-bit picture whose brightest value is {brightest}, so it may be a bright "
        f"one of {fewest} bits or a dark one of more. Give the camera's depth, as in "
        f"--set data.frame_bits={fewest}."
    )


def _check_levels(pixels: np.ndarray, eight: np.ndarray, depth: int, name: str) -> None:
    """Refuses a picture that has become nearly black or flat, and was not stored so."""
    levels = _levels(eight)
    if levels >= _FEW_LEVELS or _is_widened_from_eight(pixels):
        return
    if eight.max() >= _FEW_LEVELS and _levels(pixels) <= 2 * levels:
        return
    low, high = np.quantile(pixels, [_HOT_SHARE, 1 - _HOT_SHARE], method="nearest").tolist()
    remedy = "Window it to 8 bits, or save a CT scan as NIfTI"
    if (fewest := _fewest_bits(high)) < depth:
        remedy = f"If the camera has {fewest} bits, set data.frame_bits={fewest}"
    raise InputError(
        f"{name}: is a 16-bit picture with most values from {low} to {high}, so read at {depth} "
        f"bits it keeps only {levels} grey level(s). {remedy}. To read it so all the same, set "
        f"data.frame_bits={depth}."
    )


def _levels(pixels: np.ndarray) -> int:
    """How many values it takes to cover all but a thousandth of the pixels."""
    counts = np.sort(np.bincount(pixels.ravel()))
    return int(np.count_nonzero(counts.cumsum() > pixels.size / 1000))


def _is_widened_from_eight(pixels: np.ndarray) -> bool:
    return not (pixels % 257).any() or not (pixels % 256).any()


def _fewest_bits(value: int) -> int:
    return max(8, value.bit_length() + value.bit_length() % 2)
