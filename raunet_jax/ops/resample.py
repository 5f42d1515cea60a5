"""Resampling between grids that span the same extent, on the host, a slab at a time.

Nothing here is compiled, so scans of any shape cost nothing extra, and memory holds only a few
slices along the first axis.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy import sparse

_SLAB_PIXELS = 2**21


def slab_rows(shape: Sequence[int]) -> int:
    """How many slices along the first axis make one slab of a grid of this shape."""
    return max(1, _SLAB_PIXELS // math.prod(shape[1:]))


def slabs_of(array: np.ndarray, shape: Sequence[int]) -> Iterator[np.ndarray]:
    """Views of `array`, which lies on a grid of `shape`, in order along the first axis."""
    rows = slab_rows(shape)
    return (array[start : start + rows] for start in range(0, len(array), rows))


def join(slabs: Iterable[np.ndarray], out: np.ndarray) -> np.ndarray:
    """Fills `out` with consecutive slabs."""
    start = 0
    for slab in slabs:
        out[start : start + len(slab)] = slab
        start += len(slab)
    return out


def resample_linear(
    slabs: Iterable[np.ndarray], source: Sequence[int], target: Sequence[int]
) -> Iterator[np.ndarray]:
    """Interpolates `[*source, channels]` to `[*target, channels]`, antialiased where it shrinks.

    Slabs of any thickness go in; float32 slabs of `slab_rows(target)` come out.
    """
    first, *others = (_linear_matrix(n, m) for n, m in zip(source, target, strict=True))
    incoming, rows = iter(slabs), slab_rows(target)
    held, offset = np.asarray(next(incoming), np.float32), 0
    for start in range(0, target[0], rows):
        matrix = first[start : start + rows]
        low, high = matrix.indices.min(), matrix.indices.max() + 1
        parts, end = [held], offset + len(held)
        while end < high:
            parts.append(np.asarray(next(incoming), np.float32))
            end += len(parts[-1])
        held = (np.concatenate(parts) if len(parts) > 1 else held)[low - offset :]
        offset, slab = low, held[: high - low]
        if source[0] != target[0]:
            slab = _along(matrix[:, low:high], slab, 0)
        for axis, other in enumerate(others, 1):
            if source[axis] != target[axis]:
                slab = _along(other, slab, axis)
        yield slab


def resample_nearest(labels: np.ndarray, target: Sequence[int]) -> np.ndarray:
    """Gives each cell of `target` the label at its centre."""
    for axis, (n, m) in enumerate(zip(labels.shape, target, strict=True)):
        if n != m:
            labels = labels.take((2 * np.arange(m) + 1) * n // (2 * m), axis)
    return labels


def _linear_matrix(source: int, target: int) -> sparse.csr_array:
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    distance = np.abs(np.arange(source) - centres[:, None]) / max(1, source / target)
    weights = np.maximum(0, 1 - distance)
    return sparse.csr_array(np.float32(weights / weights.sum(1, keepdims=True)))


def _along(matrix: sparse.csr_array, x: np.ndarray, axis: int) -> np.ndarray:
    x = np.moveaxis(x, axis, 0)
    return np.moveaxis((matrix @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:]), 0, axis)
