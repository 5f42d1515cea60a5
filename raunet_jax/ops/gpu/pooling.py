"""Max pooling that notes each window's winner in a byte. XLA's gradient would scatter by index."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from raunet_jax.ops import plain

type _Sizes = tuple[int, ...]

_PLACES = list(np.ndindex(3, 3))


def max_pool(x: jax.Array) -> jax.Array:
    """See `ops.conv.max_pool`."""
    return _max_pool(x.shape[1:3], x)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _max_pool(size: _Sizes, x: jax.Array) -> jax.Array:
    return plain.max_pool(x)


def _forward(size: _Sizes, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=-jnp.inf)
    largest, *others = (padded[:, i : i + size[0] : 2, j : j + size[1] : 2] for i, j in _PLACES)
    winner = jnp.zeros(largest.shape, jnp.uint8)
    for place, other in enumerate(others, 1):
        winner, largest = jnp.where(other > largest, place, winner), jnp.maximum(largest, other)
    return largest, winner


def _backward(size: _Sizes, winner: jax.Array, g: jax.Array) -> tuple[jax.Array]:
    """Along each axis, pixel `i` lies in window `i // 2`, and if `i` is odd in the next one too."""
    edges = (0, 0), (0, 1), (0, 1), (0, 0)
    winner, g = (jnp.pad(each, edges).repeat(2, 1).repeat(2, 2) for each in (winner, g))
    odd_row, odd_column = (jnp.arange(n) % 2 for n in size)
    terms = []
    for down, right in np.ndindex(2, 2):
        row, column = odd_row + 1 - 2 * down, odd_column + 1 - 2 * right
        place = jnp.where((row[:, None] >= 0) & (column >= 0), 3 * row[:, None] + column, -1)
        windows = np.s_[:, 2 * down : 2 * down + size[0], 2 * right : 2 * right + size[1]]
        terms.append(jnp.where(winner[windows] == place[..., None], g[windows], 0))
    return (functools.reduce(jnp.add, terms),)


_max_pool.defvjp(_forward, _backward)
