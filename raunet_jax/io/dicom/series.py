"""Choosing a folder's slices, checking that they make one volume, and stacking them."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import LPS_TO_RAS, Geometry, Scan
from raunet_jax.io.checks import decoding, not_one_scan, volume_shape
from raunet_jax.io.dicom.image_file import ImageFile, open_image
from raunet_jax.io.dicom.slices import Slice, no_step, slices_of, unit_normal
from raunet_jax.io.paths import files_of

_POSITION_TOLERANCE = 0.2
"""How far a slice may lie from its place on an even grid, in steps. Scanners round positions."""

_DTYPES = [np.dtype(each) for each in (np.int16, np.int32, np.float32)]
"""A volume is held in the first of these that fits all its slices."""


def read_series(folder: Path, name: str) -> Scan:
    """Reads the one series in `folder`, ordered and spaced by the positions of its slices."""
    slices = []
    for file in _files_of_the_series(folder, name):
        with decoding(file.name):
            slices += slices_of(file)
    _check_alike(name, slices)
    normal = unit_normal(slices[0].axes)
    slices.sort(key=lambda each: each.position @ normal)
    first = slices[0]
    shape = volume_shape(name, (*first.file.shape[:2], len(slices)), first.file.channels)
    affine = np.eye(4)
    affine[:3] = np.column_stack([first.axes, _step(name, slices, normal), first.position])
    geometry = Geometry(shape, LPS_TO_RAS @ affine, dicom_slices=tuple(slices))
    return Scan(_stacked(slices, shape), geometry)


def _files_of_the_series(folder: Path, name: str) -> list[ImageFile]:
    """Passes over indexes, reports and contours, and over localisers and doses beside a series."""
    images = []
    for file in files_of(folder):
        with decoding(f"{name}/{file.name}"):
            if image := open_image(Path(file), f"{name}/{file.name}"):
                images.append(image)
    if not images:
        raise InputError(f"{name}: is a folder, but holds no DICOM images directly.")
    images = [image for image in images if not _accompanies_a_series(image)] or images
    series = Counter(image.header.get("SeriesInstanceUID") for image in images)
    if len(series) > 1:
        raise InputError(
            f"{name}: mixes {len(series)} DICOM series, of "
            f"{', '.join(map(str, sorted(series.values())))} files. "
            "Put each series in a folder of its own."
        )
    return images


def _accompanies_a_series(image: ImageFile) -> bool:
    return "LOCALIZER" in image.image_type or image.header.get("Modality") in ("SEG", "RTDOSE")


def _check_alike(name: str, slices: list[Slice]) -> None:
    def layout(each: Slice) -> tuple[int, ...]:
        return (*each.file.shape[:2], each.file.channels)

    def described(each: Slice) -> str:
        width, height = np.linalg.norm(each.axes, axis=0)
        cosines = (each.axes / (width, height)).T.round(3).tolist()
        columns, rows, _ = each.file.shape
        size = f"{columns}x{rows} pixels of {width:.4g}x{height:.4g} mm"
        return f"{each.name} has {size} along {cosines}"

    first = slices[0]
    # A difference in the axes adds up over a row, so it is judged at the far corner.
    tolerance = 0.5 * np.linalg.norm(first.axes, axis=0).min()
    for each in slices:
        drift = np.abs(each.axes - first.axes) @ first.file.shape[:2]
        if layout(each) != layout(first) or drift.max() > tolerance:
            raise InputError(
                f"{name}: mixes slices of different size or orientation: {described(each)}, and "
                f"{described(first)}. Export each stack of slices to a folder of its own."
            )


def _step(name: str, slices: list[Slice], normal: np.ndarray) -> np.ndarray:
    """The vector from one of the sorted `slices` to the next. A tilted gantry shears it."""
    if len(slices) == 1:
        if slices[0].thickness is None:
            raise no_step(name)
        return normal * abs(slices[0].thickness)
    positions = np.array([each.position for each in slices])
    gaps = np.diff(positions @ normal)
    if repeats := np.count_nonzero(gaps < 1e-3):
        evidence = f"{repeats} slices repeat the position of another; dcm2niix can part them"
        raise not_one_scan(name, evidence)
    step = (positions[-1] - positions[0]) / len(gaps)
    even = positions[0] + np.outer(np.arange(len(positions)), step)
    if np.linalg.norm(positions - even, axis=1).max() > _POSITION_TOLERANCE * gaps.mean():
        raise InputError(
            f"{name}: slices are missing or unevenly spaced: steps run from {gaps.min():.4g} to "
            f"{gaps.max():.4g} mm, the widest after slice {gaps.argmax() + 1} of {len(positions)}. "
            "Export the whole series again. If it was scanned with several steps, convert it with "
            "dcm2niix, which resamples it."
        )
    return step


def _stacked(slices: list[Slice], shape: tuple[int, ...]) -> np.ndarray:
    """Decodes one file at a time, so that memory holds little more than the volume."""
    by_file = defaultdict(list)
    for index, each in enumerate(slices):
        by_file[each.file].append((index, each))
    array = np.empty((*shape, slices[0].file.channels), _DTYPES[0], order="F")
    for file, own in by_file.items():
        with decoding(file.name):
            stored = file.stored_pixels()
            for index, each in own:
                values = each.values(stored[each.frame])
                dtype = max(array.dtype, _smallest_dtype(values), key=_DTYPES.index)
                array = array.astype(dtype, copy=False)
                array[:, :, index] = values.swapaxes(0, 1)
    return array


def _smallest_dtype(values: np.ndarray) -> np.dtype:
    if values.dtype.kind != "f":
        low, high = int(values.min()), int(values.max())
        for limits in (np.iinfo(np.int16), np.iinfo(np.int32)):
            if limits.min <= low and high <= limits.max:
                return limits.dtype
    return np.dtype(np.float32)
