"""Steps between scales as sums of slices. A matrix product would transpose for each axis."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax


def downsample(x: jax.Array) -> jax.Array:
    """See `ops.pyramid.downsample`."""
    for axis, size in enumerate(x.shape[1:-1], 1):
        if size % 2:
            x = jnp.concatenate([x, _part(x, axis, size - 1, size)], axis)
        pairs = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
        x = jnp.add(*jnp.unstack(pairs, axis=axis + 1)) / 2
    return lax.optimization_barrier(x)


def upsample(x: jax.Array, shape: Sequence[int]) -> jax.Array:
    """See `ops.pyramid.upsample`."""
    for axis, size in reversed(list(enumerate(shape, 1))):
        x = lax.optimization_barrier(x)  # Fused together, each step would triple the terms.
        cells, lead, rest = x.shape[axis], x.shape[:axis], x.shape[axis + 1 :]
        first, last = _part(x, axis, 0, 1), _part(x, axis, cells - 1, cells)
        edged = jnp.expand_dims(jnp.concatenate([first, x, last], axis), axis + 1)
        before, own, after = (_part(edged, axis, n, n + cells) for n in range(3))
        share = jnp.array([0.25, 0], x.dtype).reshape(2, *[1] * len(rest))
        halves = 0.75 * own + share * before + (0.25 - share) * after
        x = _part(halves.reshape(*lead, -1, *rest), axis, 0, size)
    return x


def _part(x: jax.Array, axis: int, start: int, stop: int) -> jax.Array:
    return lax.slice_in_dim(x, start, stop, axis=axis)
