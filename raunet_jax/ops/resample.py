"""Resampling between grids that span the same extent, on the host, a slab at a time.

Nothing here is compiled, so scans of any shape cost nothing extra, and memory holds only a few
slices along the first axis.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from scipy import sparse

type Decode = Callable[[np.ndarray], np.ndarray]
"""From logits to class numbers, as `LabelEncoding.decode_logits`."""

type _Sources = list[tuple[np.ndarray, np.ndarray]]

MIXED = 255  # A class of this number would be worked out again, and so stay right.
_SLAB_PIXELS = 2**21
_SLAB_BYTES = 2**26


def slab_rows(shape: Sequence[int], channels: int = 1) -> int:
    """How many slices along the first axis make one slab of float32 on a grid of this shape."""
    return max(1, min(_SLAB_PIXELS, _SLAB_BYTES // (4 * channels)) // math.prod(shape[1:]))


def slabs_of(array: np.ndarray, shape: Sequence[int], channels: int = 1) -> Iterator[np.ndarray]:
    """Views of `array`, which lies on a grid of `shape`, in order along the first axis."""
    rows = slab_rows(shape, channels)
    return (array[start : start + rows] for start in range(0, len(array), rows))


def join(slabs: Iterable[np.ndarray], out: np.ndarray) -> np.ndarray:
    """Fills `out` with consecutive slabs."""
    start = 0
    for slab in slabs:
        out[start : start + len(slab)] = slab
        start += len(slab)
    return out


def in_step(streams: Sequence[Iterable[np.ndarray]]) -> Iterator[list[np.ndarray]]:
    """`zip` for slabs of one grid, which each stream may have cut to its own thickness.

    >>> a, b = [np.arange(3), np.arange(1)], [np.arange(2), np.arange(2)]
    >>> [[len(slab) for slab in slabs] for slabs in in_step([a, b])]
    [[2, 2], [1, 1], [1, 1]]
    """
    iterators = [iter(stream) for stream in streams]
    held = [np.empty(0)] * len(streams)
    while True:
        held = [h if len(h) else next(each, h) for h, each in zip(held, iterators, strict=True)]
        if not (rows := min(map(len, held))):
            return
        yield [slab[:rows] for slab in held]
        held = [slab[rows:] for slab in held]


def resample_linear(
    slabs: Iterable[np.ndarray], source: Sequence[int], target: Sequence[int]
) -> Iterator[np.ndarray]:
    """Interpolates `[*source, channels]` to `[*target, channels]`, antialiased where it shrinks.

    Slabs of any thickness go in, and float32 slabs come out.
    """
    return resample_by(slabs, list(map(linear_matrix, source, target)))


def resample_and_decode(
    slabs: Iterable[np.ndarray],
    source: Sequence[int],
    target: Sequence[int],
    decode: Decode,
    settled: Decode | None = None,
) -> Iterator[np.ndarray]:
    """`decode` of each slab of `resample_linear`, for a fraction of its work.

    Args:
      settled: for a `decode` under which a mean of pixels of one class may be of another. It gives
        the class of pixels for which that cannot happen, and `MIXED` for the rest.
    """
    return resample_by(slabs, list(map(linear_matrix, source, target)), decode, settled)


def resample_by(
    slabs: Iterable[np.ndarray],
    matrices: Sequence[sparse.csr_array],
    decode: Decode | None = None,
    settled: Decode | None = None,
) -> Iterator[np.ndarray]:
    """Either of those, with `[target, source]` weights for each axis. None may be negative."""
    for piece in _pieces(slabs, matrices):
        yield _decoded(*piece, decode, settled) if decode else _interpolate(*piece)


def _pieces(
    slabs: Iterable[np.ndarray], matrices: Sequence[sparse.csr_array]
) -> Iterator[tuple[np.ndarray, list[sparse.csr_array]]]:
    """For each slab of the target, the part of the source that it needs, and a matrix per axis."""
    first, *others = matrices
    target, source = zip(*(matrix.shape for matrix in matrices), strict=True)
    incoming = iter(slabs)
    held, offset = np.asarray(next(incoming), np.float32), 0
    rows, source_rows = (slab_rows(shape, held.shape[-1]) for shape in (target, source))
    rows = max(1, min(rows, 2 * source_rows * target[0] // source[0]))
    for start in range(0, target[0], rows):
        matrix = first[start : start + rows]
        low, high = matrix.indices.min(), matrix.indices.max() + 1
        parts, end = [held], offset + len(held)
        while end < high:
            parts.append(np.asarray(next(incoming), np.float32))
            end += len(parts[-1])
        held = (np.concatenate(parts) if len(parts) > 1 else held)[low - offset :]
        offset = low
        yield held[: high - low], [matrix[:, low:high], *others]


def _interpolate(slab: np.ndarray, matrices: Sequence[sparse.csr_array]) -> np.ndarray:
    for axis, matrix in enumerate(matrices):
        if not matrix.nnz == matrix.shape[0] == matrix.shape[1]:
            x = _in_front(slab, axis)
            y = matrix @ x.reshape(len(x), -1)
            slab = np.moveaxis(y.reshape(-1, *x.shape[1:]), 0, axis)
    return slab


def _in_front(slab: np.ndarray, axis: int) -> np.ndarray:
    """`np.moveaxis`. Copying is several times faster if a pixel's channels move as one item."""
    if axis == 0 or not slab.flags.c_contiguous:
        return np.moveaxis(slab, axis, 0)
    pixels = slab.view(f"V{slab.itemsize * slab.shape[-1]}")
    return np.ascontiguousarray(np.moveaxis(pixels, axis, 0)).view(slab.dtype)


def _decoded(
    slab: np.ndarray,
    matrices: Sequence[sparse.csr_array],
    decode: Decode,
    settled: Decode | None = None,
) -> np.ndarray:
    """Where all of a pixel's sources give one class, so does their weighted mean."""
    sources = [row_sources(matrix) for matrix in matrices]
    labels = _agreed((settled or decode)(slab), sources)
    mixed = np.flatnonzero(labels == MIXED)
    if len(mixed) * math.prod(map(len, sources)) > labels.size:
        return decode(_interpolate(slab, matrices))
    # One sparse product then reads the sources of all mixed pixels, and copies none of them.
    places = np.unravel_index(mixed, labels.shape)
    columns, weights = [np.zeros(len(mixed), np.int32)], [np.ones(len(mixed), np.float32)]
    for each, place, size in zip(sources, places, slab.shape, strict=False):
        near = [(index.take(place), weight.take(place)) for index, weight in each]
        columns = [column * size + index for column in columns for index, _ in near]
        weights = [product * weight for product in weights for _, weight in near]
    pixels = slab.reshape(-1, slab.shape[-1])
    starts = np.arange(len(mixed) + 1, dtype=np.int32) * len(columns)
    entries = (np.stack(each, -1).ravel() for each in (weights, columns))
    matrix = sparse.csr_array((*entries, starts), (len(mixed), len(pixels)))
    labels.put(mixed, decode(matrix @ pixels))
    return labels


def _agreed(labels: np.ndarray, sources: Sequence[_Sources]) -> np.ndarray:
    """On the target's grid, the label that all of a pixel's sources have, or else `MIXED`."""
    copies = []  # Neighbours with the same sources are worked out once.
    for axis, each in enumerate(sources):
        indices = np.array([index for index, _ in each])
        is_new = np.diff(indices, prepend=-1).any(0)
        first, *others = (labels.take(index, axis) for index in indices[:, is_new])
        labels = functools.reduce(lambda a, b: np.where(a == b, a, MIXED), others, first)
        copies.append(is_new.cumsum() - 1)
    for axis, index in reversed(list(enumerate(copies))):
        labels = labels.take(index, axis)
    return labels


def row_sources(matrix: sparse.csr_array) -> _Sources:
    """The first source of each row with its weight, then the second, and so on."""
    starts, lengths = matrix.indptr[:-1], np.diff(matrix.indptr)
    entries = [starts + np.minimum(k, lengths - 1) for k in range(lengths.max())]
    return [(matrix.indices[e], matrix.data[e] * (k < lengths)) for k, e in enumerate(entries)]


def resample_nearest(labels: np.ndarray, target: Sequence[int]) -> np.ndarray:
    """Gives each cell of `target` the label at its centre."""
    for axis, (n, m) in enumerate(zip(labels.shape, target, strict=True)):
        if n != m:
            labels = labels.take((2 * np.arange(m) + 1) * n // (2 * m), axis)
    return labels


@functools.lru_cache(16)
def linear_matrix(source: int, target: int) -> sparse.csr_array:
    """`[target, source]` weights along one axis."""
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    distance = np.abs(np.arange(source) - centres[:, None]) / max(1, source / target)
    weights = np.maximum(0, 1 - distance)
    return sparse.csr_array(np.float32(weights / weights.sum(1, keepdims=True)))
