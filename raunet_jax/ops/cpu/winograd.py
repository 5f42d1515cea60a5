"""Convolutions with a kernel size of 3, by Winograd's F(4, 3) along the first spatial axis.

Four slices of the output come from six convolutions over the other axes, in place of twelve.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from raunet_jax.ops.compiler import materialise
from raunet_jax.ops.cpu import planar

_Terms = Sequence[jax.Array]

_INPUT = np.array(
    (
        (4, 0, -5, 0, 1, 0),
        (0, -4, -4, 1, 1, 0),
        (0, 4, -4, -1, 1, 0),
        (0, -2, -1, 2, 1, 0),
        (0, 2, -1, -2, 1, 0),
        (0, 4, 0, -5, 0, 1),
    )
)
_FILTER = np.array(
    (
        (1 / 4, 0, 0),
        (-1 / 6, -1 / 6, -1 / 6),
        (-1 / 6, 1 / 6, -1 / 6),
        (1 / 24, 1 / 12, 1 / 6),
        (1 / 24, -1 / 12, 1 / 6),
        (0, 0, 1),
    )
)
_OUTPUT = np.array(
    ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))
)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def winograd(x: jax.Array, kernel: jax.Array, padding: int) -> jax.Array:
    """`ops.conv.conv` at stride 1."""
    return _forward(x, kernel, padding)[0]


def _forward(x: jax.Array, kernel: jax.Array, padding: int) -> tuple[jax.Array, tuple]:
    size, *rest = (n + 2 * padding - 2 for n in x.shape[1:-1])
    inputs, filters = _mix(_INPUT, _tiles(x, 6, padding, size)), _mix(_FILTER, list(kernel))
    products = [
        planar.correlate(a, b if x.ndim == 5 else b[None], _across(x, padding))
        for a, b in zip(inputs, filters, strict=True)
    ]
    tiles = len(x) * -(-size // 4)
    y = jnp.stack(_mix(_OUTPUT, [p.reshape(tiles, -1) for p in products]), 1)
    y = materialise(y).reshape(len(x), -1, *rest, kernel.shape[-1])
    return y[:, :size], (inputs, kernel)


def _backward(padding: int, saved: tuple, g: jax.Array) -> tuple[jax.Array, jax.Array]:
    inputs, kernel = saved
    g, kernel_size = materialise(g), (3, 3) if g.ndim == 5 else (1, 3)
    dx = _forward(g, jnp.flip(kernel, range(g.ndim - 2)).swapaxes(-1, -2), 2 - padding)[0]
    products = [
        planar.weight_gradient(a, b, kernel_size, _across(g, padding))
        for a, b in zip(inputs, _mix(_OUTPUT.T, _tiles(g, 4, 0, g.shape[1])), strict=True)
    ]
    return dx, jnp.stack(_mix(_FILTER.T, products)).reshape(kernel.shape)


winograd.defvjp(_forward, _backward)


def _tiles(x: jax.Array, length: int, padding: int, size: int) -> _Terms:
    """For each place in a tile of `length` slices, that slice of every tile, as planes."""
    (batch, depth, *rest), count = x.shape, -(-size // 4)
    shape = (batch * count, *rest) if x.ndim == 5 else (batch, count, *rest)
    slices, terms = x.reshape(batch * depth, -1), []
    for place in range(length):
        index = 4 * np.arange(count) + place - padding
        inside = np.tile((index >= 0) & (index < depth), batch)[:, None]
        rows = (depth * np.arange(batch)[:, None] + index.clip(0, depth - 1)).ravel()
        taken = slices.at[rows].get(mode="promise_in_bounds")
        terms.append((taken if inside.all() else jnp.where(inside, taken, 0)).reshape(shape))
    return terms


def _across(x: jax.Array, padding: int) -> planar.Padding:
    return ((padding, padding) if x.ndim == 5 else (0, 0), (padding, padding))


def _mix(matrix: np.ndarray, terms: _Terms) -> _Terms:
    rows = [
        [t if m == 1 else m * t for m, t in zip(row, terms, strict=True) if m]
        for row in matrix.tolist()
    ]
    return [sum(row[1:], row[0]) for row in rows]
