"""Gaussian smoothing between grids, as one non-negative matrix per axis."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

REACH = 5.0
"""Kernels end at this many standard deviations."""


def gaussian_matrix(sigma: float, size: int, source: int, target: int) -> np.ndarray:
    """`[target, source]` weights that smooth an axis of `size` voxels, with reflecting edges.

    The input divides the axis evenly into `source` cells, and the output into `target` cells.
    `sigma` is in voxels.
    """
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    sigma *= source / size
    radius = math.ceil(REACH * sigma)
    sources = np.rint(centres).astype(int)[:, None] + np.arange(-radius, radius + 1)
    weights = np.exp(-0.5 * ((sources - centres[:, None]) / sigma) ** 2)
    weights /= weights.sum(1, keepdims=True)
    sources %= 2 * source
    cells = np.minimum(sources, 2 * source - 1 - sources) + source * np.arange(target)[:, None]
    matrix = np.bincount(cells.ravel(), weights.ravel(), target * source)
    return matrix.reshape(target, source).astype(np.float32)


def separable(x: jax.Array, matrices: Sequence[jax.Array]) -> jax.Array:
    """Applies one `[new, old]` matrix along each of the last axes of `x`, without transposing."""
    for axis, matrix in reversed(list(enumerate(matrices, x.ndim - len(matrices)))):
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        if after:
            columns = x.reshape(math.prod(before), -1, math.prod(after))
            stacked = jnp.broadcast_to(matrix, (len(columns), *matrix.shape))
            x = jnp.matmul(stacked, columns, precision="highest").reshape(*before, -1, *after)
        else:
            x = jnp.matmul(x, matrix.T, precision="highest")
    return x
