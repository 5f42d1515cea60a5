"""PNG, JPEG, TIFF and BMP, through Pillow.

Every file, picture or mask, is turned upright by its own EXIF orientation, as a viewer shows it.
Masks are written upright and carry no such tag.
"""

import io

import numpy as np
from PIL import Image, ImageFile, ImageOps

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.io.bit_depth import to_eight_bits
from raunet_jax.io.checks import decoding

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")


def decode_frame(data: bytes, name: str, bits: int | None = None) -> Scan:
    """An encoded picture as uint8 RGB. Alpha is dropped, and 16 bits are scaled by 255/65535."""
    with decoding(name):
        image = _upright(_open(data, name))
        if image.mode in ("I", "F"):
            raise InputError(
                f"{name}: has signed, 32-bit or floating-point pixels, whose range is unknown. "
                "Save it with 8 or 16 unsigned bits."
            )
        if image.mode.startswith("I;16"):
            image = Image.fromarray(to_eight_bits(np.asarray(image), name, bits))
        image.info.pop("transparency", None)
        array = np.array(image if image.mode == "RGB" else image.convert("RGB"))
    return Scan(array, Geometry(array.shape[:2]))


def decode_mask(data: bytes, name: str) -> tuple[np.ndarray, list[int]]:
    """An encoded mask's pixels as stored, and its flat RGB palette, if it has one."""
    with decoding(name):
        file = _open(data, name)
        if len(file.getbands()) > 1 and ";16" in str(file.tile):
            raise InputError(
                f"{name}: has several channels of 16 bits, of which only the upper 8 can be read. "
                "Save it as 16-bit grey or as 8-bit RGB."
            )
        image = _upright(file)
        if image.mode in ("CMYK", "YCbCr"):
            image = image.convert("RGB")
        pixels = np.asarray(image.convert("L")) // 255 if image.mode == "1" else np.asarray(image)
        return pixels, image.getpalette() or []


def _open(data: bytes, name: str) -> ImageFile.ImageFile:
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except Image.UnidentifiedImageError:
        raise OSError("not a PNG, JPEG, TIFF or BMP picture") from None
    except Image.DecompressionBombError as error:
        raise InputError(f"{name}: its header claims too many pixels. {error}") from error
    if image.format == "TIFF" and getattr(image, "is_animated", False):
        raise InputError(
            f"{name}: is a stack of pages, not one frame. "
            "Save it as a NIfTI volume, or as one file per page."
        )
    return image


def _upright(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    return image
