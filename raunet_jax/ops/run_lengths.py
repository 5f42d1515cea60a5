"""Counting and remapping label maps run by run.

A label map is mostly long runs of one value. Working on the runs of one slab at a time takes any
type and range of values, sorts almost nothing, and needs no temporary of the whole map's size.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import DTypeLike

from raunet_jax.ops.boxes import memory_order

_SLAB = 2**20


def tally(array: np.ndarray) -> tuple[Counter[int], Counter[int]]:
    """For each value of an integer array, its number of elements and its number of runs."""
    elements: Counter[int] = Counter()
    runs: Counter[int] = Counter()
    for values, lengths in _runs(array):
        distinct, which, counts = np.unique(values, return_inverse=True, return_counts=True)
        totals = np.bincount(which, lengths).astype(np.int64)
        elements.update(dict(zip(distinct.tolist(), totals.tolist(), strict=True)))
        runs.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
    return elements, runs


def remap(array: np.ndarray, table: Mapping[int, int], dtype: DTypeLike) -> np.ndarray:
    """`table[value]` for every element; `KeyError` if `table` lacks one."""
    keys = np.array(sorted(table))
    results = np.array([table[key] for key in keys.tolist()], dtype)
    flat, start = np.empty(array.size, dtype), 0
    for values, lengths in _runs(array):
        found = np.searchsorted(keys, values).clip(max=len(keys) - 1)
        if (absent := values[keys[found] != values]).size:
            raise KeyError(absent[0].item())
        slab = np.repeat(results[found], lengths)
        flat[start : start + slab.size] = slab
        start += slab.size
    axes = memory_order(array)
    return flat.reshape([array.shape[axis] for axis in axes]).transpose(np.argsort(axes).tolist())


def _slabs(array: np.ndarray) -> Iterator[np.ndarray]:
    """Flat pieces of `array`, in the order of its axes in memory."""
    array = array.transpose(memory_order(array))
    step = max(1, _SLAB * len(array) // array.size)
    for start in range(0, len(array), step):
        yield array[start : start + step].ravel()


def _runs(array: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for slab in _slabs(array):
        ends = np.append(np.flatnonzero(slab[1:] != slab[:-1]), slab.size - 1)
        yield slab[ends], np.diff(ends, prepend=-1)
