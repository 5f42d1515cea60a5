"""Convolutions of rank 2 and 3 on a CPU, where XLA runs only the forward pass of a plain one fast.

A transposed convolution is rewritten as a plain one, and each is the other's gradient.
"""

import itertools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import lax

from raunet_jax.ops.compiler import materialise
from raunet_jax.ops.cpu.correlation import correlate
from raunet_jax.ops.cpu.weight_gradient import weight_gradient

type _Sizes = tuple[int, ...]
type _Pair = tuple[jax.Array, jax.Array]


def conv(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
    """See `ops.conv.conv`."""
    # Under `shard_map`, a custom gradient needs the kernel to vary over the axes that x does.
    return _conv(x, kernel + lax.full_like(x, 0, shape=()), stride, padding)


def conv_transpose(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
    """See `ops.conv.conv_transpose`."""
    return _conv_transpose(x, kernel + lax.full_like(x, 0, shape=()), stride, padding)


def _gather(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
    return correlate(x, kernel, stride, tuple((p, p) for p in padding))


def _spread(
    x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes, shape: Sequence[int] = ()
) -> jax.Array:
    """The transposed convolution. Each cell of `stride` pixels of its output is first one pixel."""
    size = kernel.shape[:-2]
    axes = zip(x.shape[1:-1], size, stride, padding, strict=True)
    shape = shape or [(n - 1) * s + k - 2 * p for n, k, s, p in axes]
    if max(stride) > 1:
        kernel = jnp.moveaxis(_space_to_depth(jnp.moveaxis(kernel, -2, 0), stride), 0, -2)
    edges = tuple(
        (k - 1 - p // s, math.ceil((m + p) / s) - n)
        for n, m, k, s, p in zip(x.shape[1:-1], shape, kernel.shape, stride, padding, strict=False)
    )
    y = correlate(x, jnp.flip(kernel, range(len(size))), (1,) * len(size), edges)
    if max(stride) == 1:
        return y
    before = [-(p % s) for p, s in zip(padding, stride, strict=True)]
    return _pad_or_crop(_depth_to_space(y, stride), before, shape)


def _conv_backward(stride: _Sizes, padding: _Sizes, saved: _Pair, g: jax.Array) -> _Pair:
    (x, kernel), g = saved, materialise(g)
    dx = _spread(g, kernel.swapaxes(-1, -2), stride, padding, x.shape[1:-1])
    return dx, weight_gradient(x, g, kernel.shape[:-2], stride, padding).astype(x.dtype)


def _transpose_backward(stride: _Sizes, padding: _Sizes, saved: _Pair, g: jax.Array) -> _Pair:
    (x, kernel), g = saved, materialise(g)
    swapped = weight_gradient(g, x, kernel.shape[:-2], stride, padding).astype(x.dtype)
    return _gather(g, kernel.swapaxes(-1, -2), stride, padding), swapped.swapaxes(-1, -2)


def _with_gradient(forward: Callable, backward: Callable) -> Callable:
    def function(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
        return forward(x, kernel, stride, padding)

    differentiable = jax.custom_vjp(function, nondiff_argnums=(2, 3))
    differentiable.defvjp(lambda *arguments: (forward(*arguments), arguments[:2]), backward)
    return differentiable


_conv = _with_gradient(_gather, _conv_backward)
_conv_transpose = _with_gradient(_spread, _transpose_backward)


def _pad_or_crop(x: jax.Array, before: Sequence[int], shape: Sequence[int]) -> jax.Array:
    """Shifts the spatial axes by `before`, then pads or crops their ends to `shape`."""
    widths = [(b, n - b - m, 0) for b, n, m in zip(before, shape, x.shape[1:-1], strict=True)]
    return lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *widths, (0, 0, 0)])


def _space_to_depth(x: jax.Array, stride: _Sizes) -> jax.Array:
    """Makes one pixel of each cell of `stride` pixels."""
    rank = len(stride)
    cells = [math.ceil(n / s) for n, s in zip(x.shape[1:-1], stride, strict=True)]
    pairs = list(zip(cells, stride, strict=True))
    x = _pad_or_crop(x, (0,) * rank, [n * s for n, s in pairs])
    x = x.reshape(len(x), *itertools.chain(*pairs), x.shape[-1])
    x = _transpose(x, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2))
    return x.reshape(len(x), *cells, -1)


def _depth_to_space(x: jax.Array, stride: _Sizes) -> jax.Array:
    batch, *cells, channels = x.shape
    rank = len(cells)
    x = x.reshape(batch, *cells, *stride, channels // math.prod(stride))
    x = _transpose(x, *[1 + i + j for i in range(rank) for j in (0, rank)])
    return x.reshape(batch, *[n * s for n, s in zip(cells, stride, strict=True)], -1)


def _transpose(x: jax.Array, *middle: int) -> jax.Array:
    """By itself a transpose copies whole pixels. If XLA fused it with its neighbours, it would
    work out an index for every single number, which is far slower."""
    return materialise(materialise(x).transpose(0, *middle, x.ndim - 1))
