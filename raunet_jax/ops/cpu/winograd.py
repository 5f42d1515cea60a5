"""Convolutions with a kernel size of 3, by Winograd's F(4, 3) along the first spatial axis.

Four slices of the output come from six convolutions over the other axes, in place of twelve.
"""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from raunet_jax.ops import plain
from raunet_jax.ops.compiler import materialise
from raunet_jax.ops.cpu.rows import take_rows

_Terms = Sequence[jax.Array]

INPUT = np.array(
    (
        (4, 0, -5, 0, 1, 0),
        (0, -4, -4, 1, 1, 0),
        (0, 4, -4, -1, 1, 0),
        (0, -2, -1, 2, 1, 0),
        (0, 2, -1, -2, 1, 0),
        (0, 4, 0, -5, 0, 1),
    )
)
FILTER = np.array(
    (
        (1 / 4, 0, 0),
        (-1 / 6, -1 / 6, -1 / 6),
        (-1 / 6, 1 / 6, -1 / 6),
        (1 / 24, 1 / 12, 1 / 6),
        (1 / 24, -1 / 12, 1 / 6),
        (0, 0, 1),
    )
)
OUTPUT = np.array(
    ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))
)


def pays(x: jax.Array, kernel_shape: Sequence[int], stride: Sequence[int]) -> bool:
    """Whether to use it for this convolution. In bfloat16, its sums would lose too many digits."""
    pixels, channels = math.prod(x.shape[:-1]), kernel_shape[-2:]
    return (
        x.dtype == jnp.float32
        and (kernel_shape[0], max(stride)) == (3, 1)
        and min(channels) >= 16
        and pixels >= max(channels) // 2  # Otherwise transforming the kernel costs more.
        and pixels * math.prod(kernel_shape) >= 1.5e8  # Otherwise it is not worth compiling.
    )


def correlate(x: jax.Array, kernel: jax.Array, edges: Sequence[tuple[int, int]]) -> jax.Array:
    """`plain.correlate` at stride 1."""
    size = x.shape[1] + sum(edges[0]) - 2
    inputs, filters = _mix(INPUT, _tiles(x, edges[0][0], size)), _mix(FILTER, list(kernel))
    across = edges[1:] if x.ndim == 5 else ((0, 0), edges[1])
    products = [
        plain.correlate(a, b if x.ndim == 5 else b[None], (1, 1), across)
        for a, b in zip(inputs, filters, strict=True)
    ]
    tiles, rest = len(x) * -(-size // 4), products[0].shape[2 - x.ndim :]
    y = jnp.stack(_mix(OUTPUT, [p.reshape(tiles, -1) for p in materialise(products)]), 1)
    return materialise(y).reshape(len(x), -1, *rest)[:, :size]


def transform(matrix: np.ndarray, x: jax.Array) -> jax.Array:
    """`matrix` times `x` along its first axis, as one loop over memory."""
    columns = np.float32(matrix.T).reshape(*matrix.T.shape, *[1] * (x.ndim - 1))
    return functools.reduce(jnp.add, map(jnp.multiply, columns, jnp.unstack(x)))


def _tiles(x: jax.Array, padding: int, size: int) -> _Terms:
    """For each place in a tile of six slices, that slice of every tile, as planes."""
    (batch, depth, *rest), count = x.shape, -(-size // 4)
    shape = (batch * count, *rest) if x.ndim == 5 else (batch, count, *rest)
    slices, first = x.reshape(batch * depth, -1), depth * np.arange(batch)[:, None]
    places = (4 * np.arange(count) + place - padding for place in range(6))
    numbers = (np.where((at >= 0) & (at < depth), first + at, -1).ravel() for at in places)
    return [take_rows(slices, each).reshape(shape) for each in numbers]


def _mix(matrix: np.ndarray, terms: _Terms) -> _Terms:
    rows = [
        [t if m == 1 else m * t for m, t in zip(row, terms, strict=True) if m]
        for row in matrix.tolist()
    ]
    return [sum(row[1:], row[0]) for row in rows]
