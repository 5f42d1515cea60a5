"""Bounding boxes, so that work on a label map follows the size of what is in it."""

import numpy as np


def bounding_box(*arrays: np.ndarray) -> tuple[slice, ...]:
    """The smallest box that holds all that is not 0 in `arrays`. It may be empty.

    >>> bounding_box(np.array([[0, 0, 0], [0, 4, 4]]))
    (slice(1, 2, None), slice(1, 3, None))
    """
    first = arrays[0]
    box = [slice(0, n) for n in first.shape]
    for axis in memory_order(first):  # The first pass is then the only one over everything.
        others = tuple(a for a in range(first.ndim) if a != axis)
        used = np.flatnonzero(sum(_occupied(a[*box], others) for a in arrays))
        if not len(used):
            return (slice(0, 0),) * first.ndim
        box[axis] = slice(int(used[0]), int(used[-1]) + 1)
    return tuple(box)


def standard_size(size: int) -> int:
    """The next of 64, 96, 128, 192, 256, ... Arrays of such sizes share compiled programs."""
    power = 2 ** max(6, (size - 1).bit_length())
    return power * 3 // 4 if 64 < size <= power * 3 // 4 else power


def memory_order(array: np.ndarray) -> list[int]:
    """The axes, from the outermost in memory to the innermost."""
    return sorted(range(array.ndim), key=lambda a: (array.shape[a] == 1, -abs(array.strides[a])))


def _occupied(array: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """`any`, which is several times slower than `max` on integers."""
    return np.asarray(
        array.max(axes, initial=0) > 0 if array.dtype.kind == "u" else array.any(axes)
    )
