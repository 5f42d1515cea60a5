"""The planner's geometry: spacing, patch, and the strides and kernels of each scale, by axis."""

import math
from collections.abc import Sequence

import numpy as np

from raunet_jax.planning.survey import THICK, Survey

_ACROSS_THINNEST = 2.5  # With fewer voxels across it, a class breaks up.
_FEWEST_PATCHES = 8  # With fewer of them to a scan, one shows more around it than it needs.
_MOST_PATCHES = 40  # With more, one no longer shows where it lies.
_NEAR = 1.2  # A spacing this close to the scans' own is not worth the blur of resampling.
_COARSEST_SIDE = 10  # A shorter patch gets no further scale, once it has the usual ones.
_USUAL_SCALES = 3
_LEAST_SIDE = 4


def choose_spacing(survey: Survey, voxels: int, across: float) -> tuple[np.ndarray, str]:
    """The spacing for patches of this many voxels, and its reason.

    Args:
      across: how many voxels should span a structure of the usual thickness.
    """
    usual, coarsest = survey.usual_thickness, _spacing_for(survey, _FEWEST_PATCHES * voxels)
    limits = {
        f"{across:g} voxels span the structures' usual {usual:.3g} mm": usual / across,
        "a patch shows enough of a scan, and a coarser one would only lose detail": coarsest,
    }
    for name, thickness in survey.thickness.items():
        reason = f"{_ACROSS_THINNEST} voxels span {name}, which is {thickness:.2g} mm thick"
        limits[reason] = thickness / _ACROSS_THINNEST
    reason, wanted = min(limits.items(), key=lambda limit: limit[1])
    if wanted < (least := _spacing_for(survey, _MOST_PATCHES * voxels)):
        reason, wanted = "a patch still shows where in a scan it lies", least
    is_own = wanted < _NEAR * survey.finest
    if is_own.all():
        return survey.finest, "The scans' own resolution."
    kept = " No axis is made finer than the scans." if is_own.any() else ""
    spacing = np.where(is_own, survey.finest, float(f"{wanted:.2g}"))
    return spacing, f"At this spacing {reason}.{kept}"


def _spacing_for(survey: Survey, voxels: int) -> float:
    """The least spacing at which the median scan has this many voxels, or fewer."""
    candidates = survey.finest.min() * 1.02 ** np.arange(500)
    counts = (survey.sides / np.maximum(candidates[:, None], survey.finest)).prod(1)
    return float(candidates[np.argmax(counts <= voxels)])


def even_box(voxels: float, spacing: np.ndarray, most: np.ndarray) -> np.ndarray:
    """The sides of a box of this many voxels, as near a cube in millimetres as `most` allows.

    >>> even_box(4000, np.array([1, 1, 2]), np.array([99, 99, 99])).round()
    array([20., 20., 10.])
    """
    lengths = spacing.min() * 1.01 ** np.arange(1000)
    boxes = np.clip(lengths[:, None] / spacing, 1, most)
    return boxes[np.argmin(np.abs(boxes.prod(1) - voxels))]


def rounded(box: np.ndarray, multiples: np.ndarray) -> np.ndarray:
    """Each side at its nearest multiple."""
    return (np.maximum(np.rint(box / multiples), 1) * multiples).astype(int)


def halving(spacing: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The stride of each axis to the next scale. A coarse axis waits until the others catch up."""
    is_long = ~is_flat(sides)
    finest = spacing[is_long].min(initial=math.inf)
    return np.where(is_long & (spacing < math.sqrt(2) * finest), 2, 1)


def choose_strides(
    spacing: np.ndarray, patch: np.ndarray, stem: np.ndarray, scales: int | None, most: int
) -> list[np.ndarray]:
    """The strides of `scales` scales, or else of up to `most`, until the patch has become small."""
    strides = [stem]
    while len(strides) < (scales or most):
        total = np.prod(strides, axis=0)
        least = _COARSEST_SIDE if len(strides) >= _USUAL_SCALES else 2 * _LEAST_SIDE
        if not scales and (patch / total).max() < least:
            break
        strides.append(halving(spacing * total, patch / total))
    return strides


def choose_kernels(
    spacing: np.ndarray, patch: np.ndarray, strides: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """At each scale 3, but 1 across a single slice, or slices that are still thick."""

    def kernel(total: np.ndarray) -> np.ndarray:
        cell, sides = spacing * total, patch / total
        return np.where((cell > THICK * cell[sides.argmax()]) | (sides < 1.5), 1, 3)

    return [kernel(total) for total in np.cumprod(strides, axis=0)]


def is_flat(patch: np.ndarray) -> np.ndarray:
    """Whether each side is too short to be halved."""
    return patch < 2 * _LEAST_SIDE
