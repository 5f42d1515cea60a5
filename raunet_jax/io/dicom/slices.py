"""The slices of a DICOM file: where each lies in the patient, and what its pixels measure."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pydicom
from pydicom.datadict import keyword_for_tag
from pydicom.pixels import apply_modality_lut

from raunet_jax.core.errors import InputError
from raunet_jax.io.checks import not_one_scan
from raunet_jax.io.dicom.image_file import ImageFile

_CONVERT = "Convert it to NIfTI with dcm2niix, or export it again as a plain series."
_FUNCTIONAL_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
)
_OFFSETS = ("GridFrameOffsetVector", "SliceLocationVector")
_SPATIAL_INCREMENTS = {
    *_OFFSETS, "SliceVector", "PageNumberVector", "SpacingBetweenSlices", "SliceThickness",
}  # fmt: skip
_IDENTITY = (1, 0)
_TILED = {"MOSAIC", "VFRAME", "GRID"}  # As Siemens and United Imaging call it.


@dataclass(frozen=True, eq=False)
class Slice:
    """One frame of a file. Vectors are in DICOM's LPS millimetres.

    Attributes:
      position: of the first pixel.
      axes: `[3, 2]`, the steps to the next column and to the next row.
      thickness: the step to the next slice, if the header states one.
      rescale: the slope and the intercept. 1 and 0 mean the same whether stated or not.
    """

    file: ImageFile
    frame: int
    position: np.ndarray
    axes: np.ndarray
    thickness: float | None
    rescale: tuple[float, float]

    @property
    def name(self) -> str:
        """For messages."""
        is_alone = self.file.shape[2] == 1
        return self.file.name if is_alone else f"frame {self.frame + 1} of {self.file.name}"

    def values(self, stored: np.ndarray) -> np.ndarray:
        """Its `stored` pixels in their own units, such as Hounsfield's.

        `MONOCHROME1` says to show low values as white. Measured values stay as they are, and
        others are inverted, to look as they do in a viewer.
        """
        header = self.file.header
        if header.get("ModalityLUTSequence"):
            return apply_modality_lut(stored, header)
        if self.rescale != _IDENTITY:
            slope, intercept = self.rescale
            if stored.dtype.kind != "f" and slope.is_integer() and intercept.is_integer():
                return stored.astype(np.int64) * int(slope) + int(intercept)
            return stored.astype(np.float64) * slope + intercept
        if header.PhotometricInterpretation == "MONOCHROME1" and header.get("Modality") != "CT":
            return ~stored if stored.dtype.kind == "i" else 2**header.BitsStored - 1 - stored
        return stored


def slices_of(file: ImageFile) -> list[Slice]:
    """The file's slices, in the order in which they are stored."""
    header, count = file.header, file.shape[2]
    if _TILED.intersection(file.image_type):
        raise InputError(
            f"{file.name}: is a mosaic, whose slices are the tiles of one picture. {_CONVERT}"
        )
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or [pydicom.Dataset()] * count
    if len(per_frame) != count:
        raise OSError(f"it has {count} frames, and describes {len(per_frame)}")
    shared = header.get("SharedFunctionalGroupsSequence") or []
    common = [
        *(item for groups in shared for item in _items(groups)),
        header,
        *(header.get("DetectorInformationSequence") or []),
    ]
    places = [[*_items(groups), *common] for groups in per_frame]
    if any(groups.get("PlanePositionSequence") for groups in per_frame):
        offsets = np.zeros(count)
    else:
        offsets = _offsets(file, places[0])
    return [_slice(file, frame, places[frame], offsets[frame]) for frame in range(count)]


def unit_normal(axes: np.ndarray) -> np.ndarray:
    """Of the plane that `Slice.axes` span."""
    normal = np.cross(*axes.T)
    return normal / np.linalg.norm(normal)


def no_step(name: str) -> InputError:
    """The refusal to make up the distance between slices."""
    return InputError(
        f"{name}: has no position for each slice, and no SpacingBetweenSlices or SliceThickness, "
        f"so its size in millimetres is unknown. {_CONVERT}"
    )


def _slice(file: ImageFile, frame: int, places: list[pydicom.Dataset], offset: float) -> Slice:
    keys = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
    found = [_find(places, key) for key in keys]
    if missing := [key for key, value in zip(keys, found, strict=True) if value is None]:
        raise InputError(
            f"{file.name}: has no {' or '.join(missing)}, so it is no slice of a volume. If it is "
            "a screenshot or a report, move it out of the folder; else export the series again."
        )
    position, cosines, spacing = (np.array(value, float) for value in found)
    axes = cosines.reshape(2, 3).T * spacing[::-1]
    if not np.isfinite([*position, *axes.flat]).all() or not np.cross(*axes.T).any():
        raise OSError("it has no usable position, orientation or spacing")
    slope = _find(places, "RescaleSlope", "DoseGridScaling")
    intercept = _find(places, "RescaleIntercept")
    rescale = float(slope or 1), float(intercept or 0)
    position = position + offset * unit_normal(axes) if offset else position
    return Slice(file, frame, position, axes, _thickness(places), rescale)


def _offsets(file: ImageFile, places: list[pydicom.Dataset]) -> np.ndarray:
    """How far along their normal the frames lie from the first, which alone has a position."""
    count = file.shape[2]
    if count == 1:
        return np.zeros(1)
    pointers = file.header.get("FrameIncrementPointer") or []
    increments = map(keyword_for_tag, [pointers] if isinstance(pointers, int) else pointers)
    if others := sorted(set(increments) - _SPATIAL_INCREMENTS):
        raise not_one_scan(file.name, f"its frames differ in {', '.join(others)}")
    if (listed := _find(places, *_OFFSETS)) is not None:
        return np.array(listed, float).reshape(count) - float(listed[0])
    if (step := _thickness(places)) is None:
        raise no_step(file.name)
    return np.arange(count) * step


def _thickness(places: list[pydicom.Dataset]) -> float | None:
    stated = _find(places, "SpacingBetweenSlices") or _find(places, "SliceThickness")
    return float(stated) if stated else None


def _items(groups: pydicom.Dataset) -> list[pydicom.Dataset]:
    """The parts of a multi-frame file's functional groups that hold geometry and rescale."""
    return [item for key in _FUNCTIONAL_GROUPS for item in groups.get(key) or []]


def _find(places: list[pydicom.Dataset], *keys: str) -> Any:
    """The first value that is not empty."""
    values = (place.get(key) for key in keys for place in places)
    return next((value for value in values if value is not None and value != ""), None)
