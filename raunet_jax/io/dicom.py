"""A folder of DICOM slices as one volume, ordered and spaced by position.

Slices are decoded one by one: SimpleITK's series reader gives all of them the first one's type,
which truncates those with another rescale slope, and it drops the shear of a tilted gantry.
"""

from collections import Counter
from pathlib import Path

import numpy as np

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.io.checks import decoding, not_one_scan, volume_shape
from raunet_jax.io.itk import ItkFile
from raunet_jax.io.paths import files_of

_SERIES_UID = "0020|000e"
_POSITION_TOLERANCE = 0.2
"""How far a slice may lie from its place on an even grid, in steps. Scanners round positions."""


def read_series(folder: Path, name: str) -> Scan:
    """Reads the one series in `folder`, which may be a single multi-frame file."""
    slices = []
    for file in files_of(folder):
        with decoding(f"{name}/{file.name}"):
            slices.append(ItkFile(Path(file), f"{name}/{file.name}", "GDCMImageIO"))
    if not slices:
        raise InputError(f"{name}: is a folder, but holds no DICOM files directly.")
    if len(slices) == 1:
        return slices[0].read()

    affines = np.array([each.geometry.affine for each in slices])
    _check_one_series(name, slices, affines)
    shape = volume_shape(name, (*slices[0].geometry.shape[:2], len(slices)), slices[0].channels)
    normal = np.cross(affines[0, :3, 0], affines[0, :3, 1])
    heights = affines[:, :3, 3] @ normal / np.linalg.norm(normal)
    order = np.argsort(heights)
    affine = affines[order[0]].copy()
    affine[:3, 2] = _step(name, affines[order, :3, 3], np.diff(heights[order]))

    array = np.empty((*shape, slices[0].channels), np.int16, order="F")
    for index, each in enumerate(slices[i] for i in order):
        with decoding(each.name):
            pixels = each.read().array[:, :, 0]
        if not np.array_equal(pixels.astype(array.dtype), pixels):
            whole = array.dtype.kind == "i" and pixels.dtype.kind in "iu"
            array = array.astype(np.int32 if whole else np.float32, copy=False)
        array[:, :, index] = pixels
    return Scan(array, Geometry(shape, affine))


def _check_one_series(name: str, slices: list[ItkFile], affines: np.ndarray) -> None:
    series = Counter(each.fields.get(_SERIES_UID, "").strip() for each in slices)
    if len(series) > 1:
        raise InputError(
            f"{name}: mixes {len(series)} DICOM series, of "
            f"{', '.join(map(str, sorted(series.values())))} files. "
            "Put each series in a folder of its own."
        )
    for each, affine in zip(slices, affines, strict=True):
        if each.geometry.shape[2] > 1:
            raise not_one_scan(name, "several multi-frame files")
        alike = np.allclose(affine[:3, :2], affines[0, :3, :2], atol=1e-3)
        if not alike or each.geometry.shape != slices[0].geometry.shape:
            raise InputError(
                f"{name}: mixes slices of different size or orientation: {each.name} has "
                f"{each.geometry}, and {slices[0].name} has {slices[0].geometry}. "
                "Move localisers and other series out of the folder."
            )


def _step(name: str, positions: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The vector from one of the sorted `positions` to the next."""
    if repeats := np.count_nonzero(gaps < 1e-3):
        raise not_one_scan(name, f"{repeats} slices repeat the position of another")
    step = (positions[-1] - positions[0]) / len(gaps)
    even = positions[0] + np.outer(np.arange(len(positions)), step)
    if np.linalg.norm(positions - even, axis=1).max() > _POSITION_TOLERANCE * gaps.mean():
        raise InputError(
            f"{name}: slices are missing or unevenly spaced: steps run from {gaps.min():.4g} to "
            f"{gaps.max():.4g} mm, the widest after slice {gaps.argmax() + 1} of {len(positions)}. "
            "Export the whole series again."
        )
    return step
