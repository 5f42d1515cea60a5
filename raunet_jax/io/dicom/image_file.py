"""One DICOM file that holds an image: what it is, and its pixels as stored."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pydicom
from pydicom import uid
from pydicom.filereader import read_partial
from pydicom.pixels import apply_color_lut, pixel_array

from raunet_jax.io.checks import volume_shape

_PIXEL_DATA = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_LAYOUT = (
    "Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PlanarConfiguration",
    "PhotometricInterpretation", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class ImageFile:
    """A file whose header has been read, and whose pixels have not."""

    name: str
    header: pydicom.Dataset

    @property
    def shape(self) -> tuple[int, int, int]:
        """Columns, rows and frames."""
        header = self.header
        return header.Columns, header.Rows, int(header.get("NumberOfFrames") or 1)

    @property
    def channels(self) -> int:
        """3 for colour, and 1 for grey."""
        return 3 if self._has_palette else self.header.SamplesPerPixel

    @property
    def image_type(self) -> list[str]:
        """The words of its `ImageType`, such as `ORIGINAL` and `AXIAL`."""
        words = self.header.get("ImageType") or []
        return [words] if isinstance(words, str) else list(words)

    def stored_pixels(self) -> np.ndarray:
        """`[frames, rows, columns, channels]`, with no rescale. They can be read only once."""
        header = self.header
        is_compressed = header.file_meta.TransferSyntaxUID.is_compressed
        pixels = _decompressed(header) if is_compressed else pixel_array(header)
        for key in _PIXEL_DATA:
            header.pop(key, None)
        if self._has_palette:
            pixels = apply_color_lut(pixels, header)
        return pixels.reshape(*self.shape[::-1], self.channels)

    @property
    def _has_palette(self) -> bool:
        return self.header.PhotometricInterpretation == "PALETTE COLOR"


def open_image(file: str | IO[bytes], name: str) -> ImageFile | None:
    """The image in `file`, or `None` if it is an object of another kind, such as a report."""
    header = read_header(file)
    if not any(key in header for key in _PIXEL_DATA):
        if (kind := sop_class(header)) and "Image Storage" not in kind.name:
            return None
        raise OSError("it has no pixels")
    image = ImageFile(name, header)
    volume_shape(name, image.shape, image.channels)
    return image


def read_header(file: str | IO[bytes]) -> pydicom.Dataset:
    """A whole file. The large values of one on a disk are read when they are first used."""
    is_path = isinstance(file, str)
    with open(file, "rb") if isinstance(file, str) else file as stream:
        # Zeros after the last field would be read as millions of empty ones.
        deferred = 4096 if is_path else None
        header = read_partial(stream, lambda tag, *_: not tag, deferred, force=True)  # type: ignore[arg-type]
    meta = header.file_meta
    if "TransferSyntaxUID" not in meta and any(key in header for key in _PIXEL_DATA):
        is_implicit, is_little_endian = header.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
        meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else explicit
    if not is_path:
        header.buffer = None  # It would keep a copy of the pixels alive.
    return header


def sop_class(header: pydicom.Dataset) -> uid.UID | None:
    """Its SOP class, if a later field shows that the file was not cut in the middle of that."""
    if "SOPInstanceUID" in header:
        return header.get("SOPClassUID")
    meta = header.file_meta
    return meta.get("MediaStorageSOPClassUID") if "TransferSyntaxUID" in meta else None


def _decompressed(header: pydicom.Dataset) -> np.ndarray:
    """SimpleITK has codecs that pydicom lacks, such as lossless JPEG's and JPEG-LS's.

    It rescales and inverts whatever it reads, so it gets a copy of the pixels and their layout.
    """
    import SimpleITK as sitk

    bare = pydicom.Dataset()
    for key in (*_LAYOUT, "PixelData"):
        if key in header:
            bare.add(header[key])
    if header.SamplesPerPixel == 1:
        bare.add_new("PhotometricInterpretation", "CS", "MONOCHROME2")
    bare.SOPClassUID, bare.SOPInstanceUID = uid.SecondaryCaptureImageStorage, uid.generate_uid()
    bare.file_meta = pydicom.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = header.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "pixels.dcm")
        bare.save_as(copy, enforce_file_format=True)
        return sitk.GetArrayFromImage(sitk.ReadImage(copy, imageIO="GDCMImageIO"))
