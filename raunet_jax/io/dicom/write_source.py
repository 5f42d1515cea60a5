"""The series that a mask was made from, as a new DICOM object refers to it."""

import copy
import hashlib
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydicom import Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.valuerep import validate_value

from raunet_jax.core.geometry import Geometry
from raunet_jax.io.dicom.slices import Slice
from raunet_jax.io.dicom.steps import slice_planes

_IDENTITY = ("PatientName", "PatientID", "AccessionNumber")
"""A PACS matches on these, so they are copied even if they break the standard's rules."""
_REQUIRED = (
    "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "StudyID",
    "ReferringPhysicianName", "PositionReferenceIndicator",
)  # fmt: skip
"""The standard's type 2: they have to be there, but may be empty."""
_OPTIONAL = (
    "IssuerOfPatientID", "PatientAge", "PatientSize", "PatientWeight", "StudyDescription",
    "PatientIdentityRemoved", "DeidentificationMethod",
)  # fmt: skip
_CHOICES = {"PatientSex": ("M", "F", "O"), "PatientIdentityRemoved": ("YES", "NO")}
_SERIES_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")


def item(**attributes: Any) -> Dataset:
    """A data set with those of the attributes that are not `None`."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        if value is not None:
            setattr(dataset, keyword, value)
    return dataset


def derived_uid(*parts: object) -> str:
    """A UID that is the same whenever `parts` are. Those that begin with 2.25 need no registry."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else ascii(part).encode())
    return f"2.25.{uuid.UUID(bytes=digest.digest()[:16], version=5).int}"


class Source:
    """A volume's slices, in order along their normal.

    Attributes:
      header: of the first slice.
      missing: the UIDs that the series lacks, as some anonymisers leave it.
    """

    def __init__(self, geometry: Geometry) -> None:
        self.slices: tuple[Slice, ...] = geometry.dicom_slices
        self.header, self._geometry = self.slices[0].file.header, geometry
        self._files = list(dict.fromkeys(each.file for each in self.slices))
        self._instances = [file.header.get("SOPInstanceUID") for file in self._files]
        self.missing = [key for key in _SERIES_UIDS if not self.header.get(key)]
        classes = [_sop_class(file.header) for file in self._files]
        distinct = len(set(self._instances)) == len(self._files)
        self.has_references = distinct and all(self._instances) and all(classes)
        if not self.has_references:
            self.missing.append("SOPInstanceUID and SOPClassUID of its own for each file")

    def uid(self, keyword: str) -> str:
        """That of the study, series or frame of reference, or else one that stands in for it."""
        return self.header.get(keyword) or derived_uid(keyword, self.identity())

    def identity(self) -> str:
        """Text that tells this series from any other."""
        names = [str(self.header.get(key)) for key in (*_SERIES_UIDS, *_IDENTITY)]
        places = [(each.position.tolist(), each.axes.tolist()) for each in self.slices]
        return ascii((names, self._instances, places))

    def patient_and_study(self) -> Dataset:
        """The attributes that put a new object with the series."""
        dataset = item(**dict.fromkeys((*_IDENTITY, *_REQUIRED), ""))
        for key in (*_IDENTITY, *_REQUIRED, *_OPTIONAL):
            if self.header.get(key) and (key in _IDENTITY or self._is_valid(key)):
                dataset.add(copy.deepcopy(self.header[key]))
        if dataset.get("PatientIdentityRemoved") == "YES":
            dataset.setdefault("DeidentificationMethod", "As in the source images")
        dataset.StudyInstanceUID = self.uid("StudyInstanceUID")
        dataset.FrameOfReferenceUID = self.uid("FrameOfReferenceUID")
        return dataset

    def planes(self, labels: np.ndarray) -> Iterator[tuple[Slice, np.ndarray]]:
        """Each slice, with the `[rows, columns]` of `labels` that lie nearest to it.

        A series with uneven steps was resampled, so its slices are not the mask's planes.
        """
        nearest = np.rint(slice_planes(self._geometry)).astype(int).clip(0, labels.shape[2] - 1)
        for each, index in zip(self.slices, nearest, strict=True):
            yield each, labels[:, :, index].T

    def file_references(self) -> list[Dataset]:
        """A reference to each file."""
        return [_reference(file.header) for file in self._files]

    def reference(self, each: Slice) -> Dataset:
        """A reference to one slice, which may be one frame of a file."""
        return _reference(each.file.header, each.frame + 1 if each.file.shape[2] > 1 else None)

    def _is_valid(self, key: str) -> bool:
        """Anonymisers write such things as `XXXX` for a date, for which a PACS refuses a file."""
        element = self.header[key]
        values = element.value if element.VM > 1 else [element.value]
        try:
            for value in values:
                validate_value(dictionary_VR(key), str(value), config.RAISE)
        except ValueError:
            return False
        return key not in _CHOICES or element.value in _CHOICES[key]


def _sop_class(header: Dataset) -> str | None:
    """Some anonymisers empty it, and leave the copy at the start of the file."""
    return header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")


def _reference(header: Dataset, frame: int | None = None) -> Dataset:
    return item(
        ReferencedSOPClassUID=_sop_class(header),
        ReferencedSOPInstanceUID=header.SOPInstanceUID,
        ReferencedFrameNumber=frame,
    )
