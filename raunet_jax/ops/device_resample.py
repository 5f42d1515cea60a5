"""`resample.resample_linear` for an accelerator, which holds a whole scan.

Arrays are padded to standard sizes, and the true sizes are known only to the taps, which are
arguments. So scans of all shapes share a few compiled programs.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from raunet_jax.ops.resample import linear_matrix, row_sources


class Taps(NamedTuple):
    """Along one axis, the sources of each output and their weights, both `[taps, outputs]`."""

    sources: np.ndarray
    weights: np.ndarray

    def part(self, start: int, size: int) -> "Taps":
        """Those of `size` outputs from `start` on. Outputs that do not exist are 0."""
        before, after = max(0, -start), max(0, start + size - self.sources.shape[1])
        rows = slice(start + before, start + before + size)
        return Taps(*(np.pad(each, ((0, 0), (before, after)))[:, rows] for each in self))


@functools.lru_cache(64)
def linear_taps(source: int, target: int, offset: int = 0) -> Taps:
    """From `source` cells, which begin at `offset` in their array, to `target` cells."""
    index, weight = map(np.array, zip(*row_sources(linear_matrix(source, target)), strict=True))
    spare = (0, 2 ** (len(index) - 1).bit_length() - len(index)), (0, 0)
    return Taps(np.pad(index, spare, "edge").astype(np.int32) + offset, np.pad(weight, spare))


def resample_with(x: jax.Array, taps: Sequence[Taps]) -> jax.Array:
    """Interpolates the first axes of `x`, one after another."""
    for axis, (index, weight) in enumerate(taps):
        if axis:  # Fused, each output would gather the product of all axes' taps.
            x = lax.optimization_barrier(x)
        shape = (-1, *[1] * (x.ndim - axis - 1))
        terms = [
            jnp.take(x, i, axis, mode="clip") * w.reshape(shape)
            for i, w in zip(index, weight, strict=True)
        ]
        x = functools.reduce(jnp.add, terms)
    return x
