"""16-bit pictures as 8-bit ones. Cameras often fill only the lower 10, 12 or 14 of those bits."""

import io
from typing import cast

import numpy as np
from PIL import Image, PngImagePlugin, TiffImagePlugin

from raunet_jax.core.errors import InputError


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


def to_eight_bits(pixels: np.ndarray, name: str, bits: int | None = None) -> np.ndarray:
    """uint16 `pixels` as uint8, by the upper 8 of the `bits` that are in use."""
    brightest = int(pixels.max())
    bits = bits or _bits_in_use(pixels, brightest, name)
    if brightest >= 2**bits:
        raise InputError(
            f"{name}: holds values up to {brightest}, which do not fit in {bits} bits. Set "
            f"data.frame_bits to the camera's depth, {brightest.bit_length()} or more."
        )
    return (pixels >> (bits - 8)).astype(np.uint8)


def _bits_in_use(pixels: np.ndarray, brightest: int, name: str) -> int:
    """The depth that the values show, since no header states it.

    12 and 16 bits are the usual depths. A picture that fills less than a quarter of either may be
    a dark one or come from another camera, unless it is clipped at that camera's white.
    """
    is_widened_from_eight = not (pixels % 257).any() or not (pixels % 256).any()
    if brightest >= 2**14 or is_widened_from_eight:
        return 16
    if 2**10 <= brightest < 2**12:
        return 12
    fewest = max(8, brightest.bit_length() + brightest.bit_length() % 2)
    if brightest == 2**fewest - 1:
        return fewest
    raise InputError(
        f"{name}: is a 16-bit picture whose brightest value is {brightest}, so it may be a bright "
        f"one of {fewest} bits or a dark one of more. Give the camera's depth, as in "
        f"--set data.frame_bits={fewest}."
    )
