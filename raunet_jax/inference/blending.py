"""Adding up the outputs of overlapping windows, with only one window's depth in memory."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from raunet_jax.inference.sliding_window import Window
from raunet_jax.ops.resample import slabs_of


def blend(
    outputs: Iterable[tuple[Window, ArrayLike]], shape: Sequence[int]
) -> Iterator[np.ndarray]:
    """The sum over an image of `shape`, as slabs along its first axis, each once it is final.

    Args:
      outputs: each of `sliding_windows`, in order, with its output times its weights.
    """
    total, top = None, 0  # `total` holds the rows from `top` on that a window covers.
    for window, output in outputs:
        rows, *across = window.covers
        if total is not None and rows.start > top:
            finished = rows.start - top
            yield from (slab.copy() for slab in slabs_of(total[:finished], shape, total.shape[-1]))
            for row in range(len(total)):  # Row by row, this needs no second array.
                total[row] = total[row + finished] if row + finished < len(total) else 0
            top = rows.start
        values = np.asarray(output)[window.inside]
        if values.shape[:-1] == tuple(shape):
            total = values
            break
        if total is None:
            total = np.zeros((len(values), *shape[1:], values.shape[-1]), np.float32)
        total[:, *across] += values
    if total is not None:
        yield from slabs_of(total, shape, total.shape[-1])
