"""Steps between scales of `[batch, *spatial, channels]`.

Cell `j` of the coarser scale covers cells `2j` and `2j + 1` of the finer one, at any size.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from raunet_jax.ops.compiler import tracing_for
from raunet_jax.ops.gpu import pyramid as gpu
from raunet_jax.ops.resample import linear_matrix


def pad_to_multiple(x: jax.Array, multiple: int | Sequence[int]) -> jax.Array:
    """Pads the end of each spatial axis with zeros. Each axis may have its own multiple."""
    spare = np.negative(x.shape[1:-1]) % multiple
    return jnp.pad(x, [(0, 0), *[(0, n) for n in spare.tolist()], (0, 0)])


def crop(x: jax.Array, shape: Sequence[int]) -> jax.Array:
    """The inverse of `pad_to_multiple`."""
    return x[:, *map(slice, shape)]


def downsample(x: jax.Array) -> jax.Array:
    """Halves each spatial axis, rounding up, by averaging."""
    if tracing_for("gpu"):
        return gpu.downsample(x)
    for axis, size in enumerate(x.shape[1:-1], 1):
        covers = np.arange((size + 1) // 2)[:, None] == np.arange(size) // 2
        x = _along(covers / covers.sum(1, keepdims=True), x, axis)
    return x


def halve_by_maximum(x: jax.Array) -> jax.Array:
    """Like `downsample`, but by the maximum, for values that are not negative."""
    x = pad_to_multiple(x, 2)
    pairs = x.reshape(x.shape[0], *[m for n in x.shape[1:-1] for m in (n // 2, 2)], x.shape[-1])
    return pairs.max(range(2, pairs.ndim - 1, 2))


def upsample(x: jax.Array, shape: Sequence[int]) -> jax.Array:
    """Interpolates linearly to `shape`, the shape that `downsample` was given."""
    if tracing_for("gpu"):
        return gpu.upsample(x, shape)
    for axis, size in reversed(list(enumerate(shape, 1))):
        cells = np.arange(x.shape[axis])
        position = np.clip(np.arange(size) / 2 - 0.25, 0, cells[-1])
        x = _along(np.maximum(0, 1 - np.abs(position[:, None] - cells)), x, axis)
    return x


def resize(x: jax.Array, shape: Sequence[int]) -> jax.Array:
    """Interpolates linearly to a grid of `shape` with the same extent. It shrinks antialiased."""
    for axis, size in reversed(list(enumerate(shape, 1))):
        if size != x.shape[axis]:
            x = _along(linear_matrix(x.shape[axis], size).toarray(), x, axis)
    return x


def _along(matrix: np.ndarray, x: jax.Array, axis: int) -> jax.Array:
    y = jnp.tensordot(jnp.asarray(matrix, x.dtype), x, (1, axis), precision="highest")
    return jnp.moveaxis(y, 0, axis)
