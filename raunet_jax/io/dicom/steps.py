"""The steps between the slices of a series, and resampling those that were scanned with several."""

import itertools
from collections.abc import Sequence

import numpy as np

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import LPS_TO_RAS, Geometry
from raunet_jax.io.checks import not_one_scan
from raunet_jax.io.dicom.slices import Slice, no_step, unit_normal

_POSITION_TOLERANCE = 0.2
"""How far a slice may lie from its place on an even grid, in steps. Scanners round positions."""

_LEAST_RUN = 3
"""So many equal gaps in a row are a step of the scanner's, and not slices that are missing."""


def even_step(name: str, slices: Sequence[Slice]) -> tuple[np.ndarray, int]:
    """The vector from one plane of the volume to the next, and the number of planes.

    The planes are the sorted `slices` themselves if those are evenly spaced. If not, they run from
    the first slice to the last at about the finest step. A tilted gantry shears the vector.
    """
    normal = unit_normal(slices[0].axes)
    if len(slices) == 1:
        if slices[0].thickness is None:
            raise no_step(name)
        return normal * abs(slices[0].thickness), 1
    positions = np.array([each.position for each in slices])
    gaps, span = np.diff(positions @ normal), positions[-1] - positions[0]
    if repeats := np.count_nonzero(gaps < 1e-3):
        evidence = f"{repeats} slices repeat the position of another; dcm2niix can part them"
        raise not_one_scan(name, evidence)
    if are_evenly_spaced(slices):
        return span / len(gaps), len(slices)
    steps = regular_steps(gaps)
    if not _lie_at(positions, np.cumsum([0, *gaps]) / gaps.sum(), gaps.mean()):
        raise InputError(
            f"{name}: its slices are shifted against each other, so they make no one stack. "
            "Export each stack of slices to a folder of its own."
        )
    if not _is_complete(slices, gaps, steps):
        raise InputError(
            f"{name}: slices are missing or unevenly spaced: steps run from {gaps.min():.4g} to "
            f"{gaps.max():.4g} mm, the widest after slice {gaps.argmax() + 1} of {len(positions)}. "
            "Export the whole series again."
        )
    count = round(gaps.sum() / np.nanmin(steps))
    return span / count, count + 1


def are_evenly_spaced(slices: Sequence[Slice]) -> bool:
    """Whether `slices`, in any order, lie one step apart."""
    normal = unit_normal(slices[0].axes)
    positions = np.array(sorted((each.position for each in slices), key=normal.dot))
    step = np.ptp(positions @ normal) / max(len(slices) - 1, 1)
    return step > 0 and _lie_at(positions, np.linspace(0, 1, len(slices)), step)


def regular_steps(gaps: np.ndarray) -> np.ndarray:
    """For each gap, the step of the run of equal gaps that it is in; NaN if it is in none."""
    steps = np.full(len(gaps), np.nan)
    changes = np.flatnonzero(np.abs(np.diff(gaps)) > 0.15 * np.maximum(gaps[1:], gaps[:-1])) + 1
    for start, stop in itertools.pairwise([0, *changes, len(gaps)]):
        if stop - start >= _LEAST_RUN:
            steps[start:stop] = gaps[start:stop].mean()
    return steps


def slice_planes(geometry: Geometry) -> np.ndarray:
    """Where each of its `dicom_slices` lies along the last axis of `geometry`, in voxels.

    They are 0, 1, 2 and so on if the series was not resampled.
    """
    slices = geometry.dicom_slices
    if are_evenly_spaced(slices) or len(slices) == 1:
        return np.arange(len(slices), dtype=float)
    assert geometry.affine is not None
    positions = np.array([[*each.position, 1] for each in slices])
    return np.linalg.solve(LPS_TO_RAS @ geometry.affine, positions.T)[2]


def nearest_slices(geometry: Geometry) -> np.ndarray:
    """For each plane of `geometry`, the number of the nearest of its `dicom_slices`."""
    return nearest(slice_planes(geometry), np.arange(geometry.shape[2]))


def nearest(heights: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each of `wanted`, the index of the nearest of the rising `heights`; the lower of two."""
    return np.searchsorted((heights[1:] + heights[:-1]) / 2, wanted - 1e-3)


def on_even_planes(array: np.ndarray, geometry: Geometry, *, is_labels: bool) -> np.ndarray:
    """`array`, which has a plane for each of the `dicom_slices`, on the planes of `geometry`."""
    places, planes = slice_planes(geometry), np.arange(geometry.shape[2])
    if np.array_equal(places, planes):
        return array
    if is_labels:
        return array[:, :, nearest(places, planes)]
    result = np.empty((*geometry.shape, *array.shape[3:]), array.dtype, order="F")
    for plane, place in enumerate(np.interp(planes, places, np.arange(len(places)))):
        below = min(int(place), len(places) - 2)
        share = place - below
        mixed = (1 - share) * array[:, :, below] + share * array[:, :, below + 1]
        result[:, :, plane] = mixed if array.dtype.kind == "f" else np.rint(mixed)
    return result


def from_own_slices(array: np.ndarray, own: Geometry, like: Geometry) -> np.ndarray | None:
    """Labels on `like`, a series with several steps, if they have a plane for each of its slices.

    Tools such as ITK-SNAP stack such a series as if it were even, so only its first slice lies
    where it should.
    """
    turned = own.canonical().ordered_like(like)
    if not like.dicom_slices or turned.shape != (*like.shape[:2], len(like.dicom_slices)):
        return None
    assert turned.affine is not None
    assert like.affine is not None
    first = turned.affine.copy()
    first[:, 2] = like.affine[:, 2]
    if are_evenly_spaced(like.dicom_slices) or not like.same_grid(Geometry(like.shape, first)):
        return None
    return on_even_planes(turned.from_canonical(own.to_canonical(array)), like, is_labels=True)


def _lie_at(positions: np.ndarray, shares: np.ndarray, step: float) -> bool:
    """Whether each position is its share of the way from the first to the last."""
    expected = positions[0] + np.outer(shares, positions[-1] - positions[0])
    return bool(np.linalg.norm(positions - expected, axis=1).max() <= _POSITION_TOLERANCE * step)


def _is_complete(slices: Sequence[Slice], gaps: np.ndarray, steps: np.ndarray) -> bool:
    """Where the step changes, one gap may be of any size up to the larger step."""
    around = np.pad(steps, 1, constant_values=np.nan)
    widest = np.where(np.isnan(steps), np.fmax(around[:-2], around[2:]), steps)
    if not (gaps <= (1 + _POSITION_TOLERANCE) * widest).all():
        return False
    # The loss of every other slice looks like a second step, but for the slices' numbers.
    numbers = [int(each.file.header.get("InstanceNumber") or 0) for each in slices]
    jumps = np.abs(np.diff(numbers))
    shares = gaps[jumps > 1] / jumps[jumps > 1]
    return not np.isclose(shares[:, None], gaps[jumps == 1], rtol=0.05).any()
