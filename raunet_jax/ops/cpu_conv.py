"""Convolutions of rank 2 and 3, rewritten as the forms that XLA runs fast on a CPU.

Those are the matrix product and the stride-1 convolution in 2D. Strides move into the channels,
and a volume's first axis moves into the batch.
"""

import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from raunet_jax.ops.cpu_planar import Padding, planar_conv
from raunet_jax.ops.cpu_winograd import winograd

_LANES = 8  # Eigen gathers a pixel fast only if its channels fill whole vectors.
_WINOGRAD_PRODUCTS = 1.5e8  # Below this many products, it does not earn its compilation time.


def conv(x: jax.Array, kernel: jax.Array, stride: int, padding: int) -> jax.Array:
    """See `ops.conv.conv`."""
    rank, taps = x.ndim - 2, kernel.shape[0]
    few_pixels = math.prod(x.shape[:-1]) < x.shape[-1] // 2
    if few_pixels or (stride > 1 and taps != stride and taps**rank <= 9):
        return _gathered(x, kernel, stride, padding)
    if stride == 1:
        return _unit_stride(x, kernel, ((padding, padding),) * rank)
    steps = -(-taps // stride)
    cells = [(n + 2 * padding - taps) // stride + steps for n in x.shape[1:-1]]
    x = _space_to_depth(_frame(x, padding, [n * stride for n in cells]), stride)
    kernel = _frame(jnp.moveaxis(kernel, -1, 0), 0, [steps * stride] * rank)
    kernel = jnp.moveaxis(_space_to_depth(kernel, stride), 0, -1)
    return _unit_stride(x, kernel, ((0, 0),) * rank)


def conv_transpose(x: jax.Array, kernel: jax.Array, stride: int, padding: int) -> jax.Array:
    """See `ops.conv.conv_transpose`."""
    rank, taps = x.ndim - 2, kernel.shape[0]
    steps = -(-taps // stride)
    kernel = _frame(jnp.moveaxis(kernel, -2, 0), 0, [steps * stride] * rank)
    kernel = jnp.flip(jnp.moveaxis(_space_to_depth(kernel, stride), 0, -2), range(rank))
    y = _depth_to_space(_unit_stride(x, kernel, ((steps - 1, steps - 1),) * rank), stride)
    return _frame(y, -padding, [(n - 1) * stride + taps - 2 * padding for n in x.shape[1:-1]])


def _gathered(x: jax.Array, kernel: jax.Array, stride: int, padding: int) -> jax.Array:
    """One matrix product, with each pixel's neighbours as channels. The kernel is never moved."""
    taps, sizes = kernel.shape[0], [n + 2 * padding for n in x.shape[1:-1]]
    x = _frame(x, padding, sizes)
    shifts = [[slice(t, n - taps + t + 1, stride) for t in range(taps)] for n in sizes]
    neighbours = jnp.concatenate([x[:, *shift] for shift in itertools.product(*shifts)], -1)
    return neighbours @ kernel.reshape(-1, kernel.shape[-1])


def _unit_stride(x: jax.Array, kernel: jax.Array, padding: Padding) -> jax.Array:
    taps, (cin, cout) = kernel.shape[0], kernel.shape[-2:]
    if taps == 1 and not padding[0][0]:
        return x @ kernel.reshape(cin, cout)
    if cin > _LANES and (spare := -cin % _LANES):
        x = jnp.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, spare)])
        kernel, cin = jnp.pad(kernel, [*[(0, 0)] * (x.ndim - 2), (0, spare), (0, 0)]), cin + spare
    # Under `shard_map`, a custom gradient needs the kernel to vary over the axes that x does.
    kernel = kernel + lax.full_like(x, 0, shape=())
    x, pixels = lax.optimization_barrier(x), x.size // cin
    if (
        taps == 3
        and x.dtype == jnp.float32
        and min(cin, cout) >= 8
        and pixels >= max(cin, cout) // 2  # Otherwise transforming the kernel costs more.
        and pixels * kernel.size >= _WINOGRAD_PRODUCTS
    ):
        return winograd(x, kernel, padding[0][0])
    if x.ndim == 4:
        return planar_conv(x, kernel, padding)
    x = jnp.pad(x, ((0, 0), padding[0], (0, 0), (0, 0), (0, 0)))
    depth = x.shape[1] - taps + 1
    shifts = jnp.concatenate([x[:, i : i + depth] for i in range(taps)], -1)
    planes = shifts.reshape(-1, *shifts.shape[2:])
    y = planar_conv(planes, jnp.concatenate(list(kernel), -2), padding[1:])
    return y.reshape(len(x), depth, *y.shape[1:])


def _frame(x: jax.Array, before: int, shape: Sequence[int]) -> jax.Array:
    """Shifts the spatial axes by `before`, then pads or crops their ends to `shape`."""
    widths = [(before, n - before - m, 0) for n, m in zip(shape, x.shape[1:-1], strict=True)]
    return lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *widths, (0, 0, 0)])


def _space_to_depth(x: jax.Array, stride: int) -> jax.Array:
    batch, *shape, channels = x.shape
    cells, rank = [n // stride for n in shape], len(shape)
    x = x.reshape(batch, *[n for cell in cells for n in (cell, stride)], channels)
    x = _transpose(x, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2))
    return x.reshape(batch, *cells, -1)


def _depth_to_space(x: jax.Array, stride: int) -> jax.Array:
    batch, *cells, channels = x.shape
    rank = len(cells)
    x = x.reshape(batch, *cells, *[stride] * rank, channels // math.prod([stride] * rank))
    x = _transpose(x, *[1 + i + j for i in range(rank) for j in (0, rank)])
    return x.reshape(batch, *[n * stride for n in cells], -1)


def _transpose(x: jax.Array, *middle: int) -> jax.Array:
    """Alone, this copies whole pixels. Fused with its neighbours, it computes an index a number."""
    return lax.optimization_barrier(lax.optimization_barrier(x).transpose(0, *middle, x.ndim - 1))
