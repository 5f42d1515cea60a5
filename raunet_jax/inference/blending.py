"""Adding up the outputs of overlapping windows, in bounded memory."""

import contextlib
import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from raunet_jax.inference.sliding_window import Window
from raunet_jax.ops.resample import slab_rows, slabs_of

_IN_MEMORY = 2**30
"""Sums of more bytes than this, as with a hundred classes, are kept in a temporary file."""


def blend(
    outputs: Iterable[tuple[Window, ArrayLike]], shape: Sequence[int]
) -> Iterator[np.ndarray]:
    """The sum over an image of `shape`, as slabs along its first axis, each once it is final.

    It holds one window's depth at a time.

    Args:
      outputs: each of `sliding_windows`, in order, with its output times its weights.
    """
    sums, top = None, 0  # The rows before `top` have been handed on.
    with contextlib.ExitStack() as stack:
        for window, output in outputs:
            values, rows = np.asarray(output)[window.inside], window.covers[0]
            if values.shape[:-1] == tuple(shape):
                yield from slabs_of(values, shape, values.shape[-1])
                return
            if sums is None:
                sums = _zeros((len(values), *shape[1:], values.shape[-1]), _IN_MEMORY, stack)
            yield from _take(sums, range(top, rows.start))
            top = rows.start
            _add(sums, window, values)
            del output, values  # Before the next one is made.
        if sums is not None:
            yield from _take(sums, range(top, shape[0]))


class WholeBlend(contextlib.ExitStack):
    """Like `blend`, for some of the windows in any order. It holds the whole image until exit.

    Args:
      in_memory: if the sum takes more bytes, it is kept in a temporary file.
    """

    def __init__(self, shape: Sequence[int], in_memory: int) -> None:
        super().__init__()
        self._shape, self._in_memory = shape, in_memory
        self._sums: np.ndarray | _ArrayInFile | None = None

    def add(self, window: Window, output: ArrayLike) -> None:
        """Adds a window's output times its weights."""
        values = np.asarray(output)[window.inside]
        if self._sums is None:
            self._sums = _zeros((*self._shape, values.shape[-1]), self._in_memory, self)
        _add(self._sums, window, values)

    def slabs(self) -> Iterator[np.ndarray]:
        """The sum, as slabs along the first axis."""
        assert self._sums is not None
        return _take(self._sums, range(self._shape[0]), clear=False)


class _ArrayInFile:
    """Float32 zeros, of which `[row, lines]` can be read and written."""

    def __init__(self, shape: tuple[int, ...], file: IO[bytes]) -> None:
        self.shape, self._file = shape, file
        file.truncate(4 * math.prod(shape))

    def __getitem__(self, place: tuple[int, slice]) -> np.ndarray:
        shape = self._seek(*place)
        return np.fromfile(self._file, np.float32, math.prod(shape)).reshape(shape)

    def __setitem__(self, place: tuple[int, slice], values: ArrayLike) -> None:
        shape = self._seek(*place)
        self._file.write(np.ascontiguousarray(np.broadcast_to(values, shape), np.float32).data)

    def _seek(self, row: int, lines: slice) -> tuple[int, ...]:
        start, stop, _ = lines.indices(self.shape[1])
        self._file.seek(4 * (row * self.shape[1] + start) * math.prod(self.shape[2:]))
        return stop - start, *self.shape[2:]


def _zeros(
    shape: tuple[int, ...], in_memory: int, stack: contextlib.ExitStack
) -> np.ndarray | _ArrayInFile:
    if 4 * math.prod(shape) <= in_memory:
        return np.zeros(shape, np.float32)
    return _ArrayInFile(shape, stack.enter_context(tempfile.TemporaryFile()))


def _add(sums: np.ndarray | _ArrayInFile, window: Window, values: np.ndarray) -> None:
    rows, lines, *columns = window.covers
    for row, plane in enumerate(values, rows.start):
        place = row % sums.shape[0], lines
        band = sums[place]
        band[:, *columns] += plane
        sums[place] = band


def _take(sums: np.ndarray | _ArrayInFile, rows: range, clear: bool = True) -> Iterator[np.ndarray]:
    """Slabs of finished rows. Row `i` lies at `i % depth`, which is cleared for a later one."""
    depth, *plane = sums.shape
    thickness = slab_rows(sums.shape[:-1], sums.shape[-1])
    for start in range(0, len(rows), thickness):
        part = rows[start : start + thickness]
        slab = np.empty((len(part), *plane), np.float32)
        for i, row in enumerate(part):
            slab[i] = sums[row % depth, :]
            if clear:
                sums[row % depth, :] = 0
        yield slab
