"""DICOM SEG: binary, fractional and label map."""

import math
from collections.abc import Iterator

import numpy as np
import pydicom

from raunet_jax.core.errors import InputError
from raunet_jax.io.checks import volume_shape
from raunet_jax.io.dicom.image_file import ImageFile
from raunet_jax.io.dicom.sheets import Patch, Plane, Sheet, Sheets, resampled
from raunet_jax.io.dicom.slices import Slice, slices_of
from raunet_jax.ops.boxes import bounding_box
from raunet_jax.ops.run_lengths import tally

_PROPERTY = "SegmentedPropertyTypeCodeSequence"


class _Frame(Sheet):
    """A frame, cropped to its segment. An object of a hundred organs has thousands."""

    axes: np.ndarray

    def __init__(self, segment: str, place: Slice, mask: np.ndarray) -> None:
        box = bounding_box(mask)
        self.segment, self.axes, self._mask = segment, place.axes, mask[box].copy()
        self._origin = place.position + place.axes @ [each.start for each in box]
        corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * self._mask.shape - 0.5
        self.points = self._origin + corners @ place.axes.T
        pixel = np.linalg.norm(np.cross(*place.axes.T))
        self.area = float(np.count_nonzero(self._mask) * pixel)

    def on(self, plane: Plane) -> Patch | None:
        origin, *ends = plane.pixels(np.array([self._origin, *(self._origin + self.axes.T)]))
        return resampled(self._mask, np.column_stack([*(ends - origin), origin]), plane.shape)


def segment_names(header: pydicom.Dataset) -> dict[int, str]:
    """By segment number. The background of a label map is no segment."""
    names = {}
    for segment in header.SegmentSequence:
        number = int(segment.SegmentNumber)
        kinds = [each.get("CodeMeaning") for each in segment.get(_PROPERTY) or []]
        texts = [segment.get("SegmentLabel"), segment.get("SegmentDescription"), *kinds]
        name = next(filter(None, (str(t or "").strip() for t in texts)), f"Segment {number}")
        is_blank = number == header.get("PixelPaddingValue") or (
            number == 0 and "Background" in (*kinds, name.title())
        )
        if not (is_blank and _is_label_map(header)):
            names[number] = name
    return names


def read_segmentation(header: pydicom.Dataset, name: str) -> Sheets:
    """The frames that are not empty. A fraction counts from a half."""
    file, names = ImageFile(name, header), segment_names(header)
    if not header.get("PerFrameFunctionalGroupsSequence") and not header.get("PixelData"):
        raise OSError("it has no pixels")
    places, sheets = slices_of(file), []
    is_fractional = header.get("SegmentationType") == "FRACTIONAL"
    least = (header.get("MaximumFractionalValue") or 255) / 2 if is_fractional else 1
    for place, pixels in zip(places, _frames(file), strict=True):
        if _is_label_map(header):
            # Without a segment of its own, 0 is the background too.
            known = {0, header.get("PixelPaddingValue")} - names.keys()
            masks = {number: pixels == number for number in tally(pixels)[0].keys() - known}
        else:
            masks = {_segment_number(header, place.frame): pixels >= least}
        for number, mask in masks.items():
            if number not in names:
                raise InputError(f"{name}: has pixels of segment {number}, which it does not name.")
            if mask.any():
                sheets.append(_Frame(names[number], place, mask.T))
    return Sheets(sheets, abs(places[0].thickness or 0) or None)


def _is_label_map(header: pydicom.Dataset) -> bool:
    return header.get("SegmentationType") == "LABELMAP"


def _segment_number(header: pydicom.Dataset, frame: int) -> int:
    own = (header.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
    for groups in [*own, *(header.get("SharedFunctionalGroupsSequence") or [])]:
        for item in groups.get("SegmentIdentificationSequence") or []:
            return int(item.ReferencedSegmentNumber)
    if len(header.SegmentSequence) > 1:
        raise OSError(f"frame {frame + 1} does not say which segment it is of")
    return int(header.SegmentSequence[0].SegmentNumber)


def _frames(file: ImageFile) -> Iterator[np.ndarray]:
    """`[rows, columns]` each. Bits are unpacked a frame at a time, and so take little memory."""
    header, (columns, rows, count) = file.header, file.shape
    if header.BitsAllocated != 1 or header.file_meta.TransferSyntaxUID.is_compressed:
        volume_shape(file.name, file.shape, 1)
        header.PhotometricInterpretation = "MONOCHROME2"  # A label map's palette is for display.
        yield from file.stored_pixels()[..., 0]
        return
    data, size = np.frombuffer(header.PixelData, np.uint8), rows * columns
    if len(data) * 8 < count * size:
        raise OSError("it has fewer pixels than its frames need")
    # A frame may begin within a byte, but some writers begin each on a new one.
    whole_bytes, packed = math.ceil(size / 8), 2 * math.ceil(count * size / 16)
    stride = 8 * whole_bytes if packed < count * whole_bytes <= len(data) else size
    for frame in range(count):
        start, skip = divmod(frame * stride, 8)
        bits = np.unpackbits(data[start : start + whole_bytes + 1], bitorder="little")
        yield bits[skip : skip + size].reshape(rows, columns)
