"""What a SEG or an RTSTRUCT says of itself: its segments, its author and the series it is of."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

import pydicom
from pydicom.filereader import read_partial

from raunet_jax.core.errors import InputError
from raunet_jax.core.version import PRODUCT
from raunet_jax.io.checks import decoding
from raunet_jax.io.dicom.entries import Entry, opened
from raunet_jax.io.dicom.image_file import read_header
from raunet_jax.io.dicom.segmentation import read_segmentation, segment_names
from raunet_jax.io.dicom.sheets import Sheets
from raunet_jax.io.dicom.structure_set import read_structure_set, region_names

_BULK = {"SEG": 0x52009229, "RTSTRUCT": 0x30060039}
"""The first tags of the frames and of the contours, which are slow to parse."""

_IMAGES = {
    "SEG": ("PerFrameFunctionalGroupsSequence", "DerivationImageSequence", "SourceImageSequence"),
    "RTSTRUCT": ("ROIContourSequence", "ContourSequence", "ContourImageSequence"),
}
"""Where each frame or contour names its slice."""

_TITLES = (
    "ContentCreatorName", "OperatorsName", "SeriesDescription", "StructureSetLabel",
    "StructureSetName", "ContentLabel", "ContentDescription",
)  # fmt: skip
_MOMENTS = ("StructureSet", "Content", "Series", "InstanceCreation")


@dataclass(frozen=True)
class LabelObject:
    """A SEG or an RTSTRUCT whose pixels or contours have not been read.

    Attributes:
      titles: its author, description and label, as far as it has them.
      made: its date and time, as text that sorts.
      is_prediction: whether this package wrote it.
      series, instances, frames_of_reference: the UIDs that it refers to.
    """

    entry: Entry
    segments: tuple[str, ...]
    titles: tuple[str, ...]
    made: str
    is_prediction: bool
    series: frozenset[str]
    instances: frozenset[str]
    frames_of_reference: frozenset[str]

    def sheets(self) -> Sheets:
        """Reads its labels."""
        read = read_segmentation if self.entry.role == "SEG" else read_structure_set
        with contextlib.closing(opened([self.entry])) as files, decoding(self.entry.path):
            return read(read_header(next(files)[1]), self.entry.path)


def label_objects(entries: Iterable[Entry]) -> tuple[list[LabelObject], list[str]]:
    """Those of `entries` that are SEG or RTSTRUCT files, and why any of them cannot be read."""
    objects, problems = [], []
    for entry, source in opened(entry for entry in entries if entry.is_labels):
        try:
            objects.append(_label_object(entry, source))
        except InputError as error:
            problems.append(str(error))
    return objects, problems


def _label_object(entry: Entry, source: str | IO[bytes]) -> LabelObject:
    with decoding(entry.path), open(source, "rb") if isinstance(source, str) else source as stream:
        header = read_partial(stream, lambda tag, *_: tag >= _BULK[entry.role], force=True)  # type: ignore[arg-type]
        names = segment_names(header) if entry.role == "SEG" else region_names(header)
        frames = {*_values(header, "ReferencedFrameOfReferenceSequence", "FrameOfReferenceUID")}
        frames |= {*_values(header, "StructureSetROISequence", "ReferencedFrameOfReferenceUID")}
        studies = _items(header, "ReferencedFrameOfReferenceSequence", "RTReferencedStudySequence")
        series = [item for study in studies for item in _items(study, "RTReferencedSeriesSequence")]
        series += _items(header, "ReferencedSeriesSequence")
        lists = ("ContourImageSequence", "ReferencedInstanceSequence")
        images = [image for item in series for key in lists for image in _items(item, key)]
        images += _items(header, "SourceImageSequence")
        if not (series or images):
            stream.seek(0)
            images = _items(pydicom.dcmread(stream, force=True), *_IMAGES[entry.role])
        moments = (f"{_text(header, f'{k}Date')}{_text(header, f'{k}Time')}" for k in _MOMENTS)
        return LabelObject(
            entry,
            segments=tuple(dict.fromkeys(names.values())),
            titles=tuple(dict.fromkeys(filter(None, (_text(header, key) for key in _TITLES)))),
            made=next(filter(None, moments), ""),
            is_prediction=_text(header, "ManufacturerModelName") == PRODUCT,
            series=frozenset(_text(item, "SeriesInstanceUID") for item in series) - {""},
            instances=frozenset(_text(each, "ReferencedSOPInstanceUID") for each in images) - {""},
            frames_of_reference=frozenset({*frames, entry.frame_of_reference} - {""}),
        )


def _items(header: pydicom.Dataset, *path: str) -> list[pydicom.Dataset]:
    items = [header]
    for key in path:
        items = [inner for item in items for inner in item.get(key) or []]
    return items


def _values(header: pydicom.Dataset, sequence: str, key: str) -> Iterator[str]:
    return (_text(item, key) for item in _items(header, sequence))


def _text(header: pydicom.Dataset, key: str) -> str:
    return str(header.get(key) or "").strip()
