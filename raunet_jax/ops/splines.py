"""Spline resampling with no antialiasing, as SciPy's `zoom` does it, but an axis at a time.

A spline on a grid is separable, so three matrix products replace 64 weights for every voxel.
"""

import functools
from collections.abc import Sequence

import numpy as np
from scipy import ndimage


@functools.lru_cache(16)
def spline_matrix(source: int, target: int, order: int) -> np.ndarray:
    """`[target, source]` weights along one axis. Beyond its ends, the last value goes on."""
    if source == target:
        return np.eye(source, dtype=np.float32)
    zoom = functools.partial(ndimage.zoom, order=order, mode="nearest", grid_mode=True)
    weights = np.stack([zoom(impulse, target / source) for impulse in np.eye(source)], 1)
    return np.where(np.abs(weights) < 1e-9, 0, weights).astype(np.float32)  # Denormals are slow.


def resample_spline(
    volume: np.ndarray, target: Sequence[int], order: int, axes: Sequence[int]
) -> np.ndarray:
    """Resamples `axes` to their lengths in `target`, and clips to the range along those axes."""
    if not (changed := [axis for axis in axes if volume.shape[axis] != target[axis]]):
        return volume
    low, high = (end(volume, tuple(axes), keepdims=True) for end in (np.min, np.max))
    for axis in sorted(changed, key=lambda axis: target[axis] / volume.shape[axis]):
        matrix = spline_matrix(volume.shape[axis], target[axis], order)
        volume = np.moveaxis(np.tensordot(matrix, volume, (1, axis)), 0, axis)
    return volume.clip(low, high, out=volume)
