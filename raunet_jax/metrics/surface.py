"""Distances between the surfaces of two masks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from raunet_jax.ops.boxes import bounding_box, memory_order


class SurfaceScores(NamedTuple):
    """Distances are in the unit of the spacing.

    Attributes:
      hd95: the larger of the two directions' 95th percentiles.
      asd: the mean over the voxels of both surfaces.
      surface_dice: the fraction of those voxels that lie within the tolerance of the other surface.
    """

    hd95: float
    asd: float
    surface_dice: float


def surface_scores(
    truth: np.ndarray,
    prediction: np.ndarray,
    *,
    spacing: Sequence[float] | None = None,
    tolerance: float = 1.0,
    worst: float | None = None,
) -> SurfaceScores:
    """Compares two boolean masks of any rank. All scores are NaN if both are empty.

    A surface is the voxels of a mask that share a face with its outside or with the image's edge.

    Args:
      worst: the distance if one mask is empty. Unset: the image's diagonal.

    >>> surface_scores(np.arange(9) < 4, np.arange(9) < 6, spacing=[0.5], tolerance=0.5)
    SurfaceScores(hd95=0.95, asd=0.5, surface_dice=0.5)
    """
    steps = np.ones(truth.ndim) if spacing is None else np.array(spacing, float)
    if truth.shape != prediction.shape or len(steps) != truth.ndim:
        raise ValueError(f"truth {truth.shape}, prediction {prediction.shape}, spacing {spacing}")
    if truth.dtype != bool or prediction.dtype != bool:
        raise TypeError("truth and prediction must be boolean masks, such as labels == 1")
    if not (truth.any() and prediction.any()):
        worst = float(np.linalg.norm(steps * truth.shape)) if worst is None else worst
        one = truth.any() or prediction.any()
        return SurfaceScores(worst, worst, 0.0) if one else SurfaceScores(*[math.nan] * 3)

    box, order = bounding_box(truth, prediction), memory_order(truth)
    a, b = (_surface(mask[box].transpose(order)) for mask in (truth, prediction))
    directions = _distances(a, b, steps[order]), _distances(b, a, steps[order])
    both = np.concatenate(directions)
    hd95 = max(float(np.percentile(each, 95)) for each in directions)
    # Headers hold spacings in float32, and one voxel of "1 mm" must lie within 1 mm.
    return SurfaceScores(hd95, float(both.mean()), float(np.mean(both <= tolerance * (1 + 1e-6))))


def _surface(mask: np.ndarray) -> np.ndarray:
    mask = np.ascontiguousarray(mask)
    inner = mask.copy()
    for axis in range(mask.ndim):
        inside, whole = np.moveaxis(inner, axis, 0), np.moveaxis(mask, axis, 0)
        inside[1:] &= whole[:-1]
        inside[:-1] &= whole[1:]
        inside[[0, -1]] = False
    return np.bitwise_xor(mask, inner, out=inner)


def _distances(source: np.ndarray, target: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """From each voxel of the surface `source` to the nearest of `target`."""

    def points(flat: np.ndarray) -> np.ndarray:
        return np.stack(np.unravel_index(flat, source.shape), -1) * steps

    own = np.flatnonzero(source)
    apart, distances = ~target.ravel()[own], np.zeros(len(own))
    if apart.any():
        tree = KDTree(points(np.flatnonzero(target)), 32, balanced_tree=False)
        distances[apart] = tree.query(points(own[apart]), workers=-1 if len(own) > 1e4 else 1)[0]
    return distances
