"""Convolutions of rank 2 and 3, rewritten as the forms that XLA runs fast on a CPU.

Those are the matrix product and the stride-1 convolution in 2D. Strides move into the channels,
and a volume's first axis moves into the batch.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from raunet_jax.ops import plain
from raunet_jax.ops.compiler import materialise
from raunet_jax.ops.cpu.planar import planar_conv
from raunet_jax.ops.cpu.winograd import winograd

type _Sizes = tuple[int, ...]

_LANES = 8  # Eigen gathers a pixel fast only if its channels fill whole vectors.
_WINOGRAD_PRODUCTS = 1.5e8  # Below this many products, it does not earn its compilation time.


def conv(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
    """See `ops.conv.conv`."""
    overlaps = max(stride) > 1 and kernel.shape[:-2] != stride
    if overlaps and x.ndim == 5 and _LANES <= x.shape[-1] <= math.prod(x.shape[:-1]):
        return _strided_planes(x, kernel, stride, padding)
    return _conv(x, kernel, stride, padding)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _strided_planes(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
    """A sum of strided 2D convolutions. It predicts three times as fast as `_conv`, but its
    gradients are slow, so training runs that."""
    x = jnp.pad(x, ((0, 0), (padding[0],) * 2, (0, 0), (0, 0), (0, 0)))
    reach = x.shape[1] - len(kernel) + 1
    planes = (x[:, i : i + reach : stride[0]].reshape(-1, *x.shape[2:]) for i in range(len(kernel)))
    terms = (plain.conv(p, k, stride[1:], padding[1:]) for p, k in zip(planes, kernel, strict=True))
    y = functools.reduce(jnp.add, terms)
    return y.reshape(len(x), -1, *y.shape[1:])


_strided_planes.defvjp(
    lambda x, kernel, *sizes: jax.vjp(lambda a, b: _conv(a, b, *sizes), x, kernel),
    lambda stride, padding, pull_back, g: pull_back(g),
)


def _conv(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
    kernel_size, strided = kernel.shape[:-2], max(stride) > 1
    few_pixels = math.prod(x.shape[:-1]) < x.shape[-1] // 2
    if few_pixels or (strided and kernel_size != stride and math.prod(kernel_size) <= 9):
        return _as_one_product(x, kernel, stride, padding)
    if not strided:
        return _unit_stride(x, kernel, padding)
    needed = [
        (n + 2 * p - k) // s * s + k
        for n, k, s, p in zip(x.shape[1:-1], kernel_size, stride, padding, strict=True)
    ]
    x = _space_to_depth(x, stride, needed, before=padding)
    kernel = _space_to_depth(jnp.moveaxis(kernel, -1, 0), stride, kernel_size)
    return _unit_stride(x, jnp.moveaxis(kernel, 0, -1), (0,) * len(stride))


def conv_transpose(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
    """See `ops.conv.conv_transpose`."""
    kernel_size = kernel.shape[:-2]
    kernel = _space_to_depth(jnp.moveaxis(kernel, -2, 0), stride, kernel_size)
    kernel = jnp.flip(jnp.moveaxis(kernel, 0, -2), range(len(stride)))
    y = _unit_stride(x, kernel, tuple(k - 1 for k in kernel.shape[:-2]))
    shape = [
        (n - 1) * s + k - 2 * p
        for n, k, s, p in zip(x.shape[1:-1], kernel_size, stride, padding, strict=True)
    ]
    return _pad_or_crop(_depth_to_space(y, stride), [-p for p in padding], shape)


def _as_one_product(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
    """One matrix product, with each pixel's neighbours as channels. The kernel is never moved."""
    shape = [n + 2 * p for n, p in zip(x.shape[1:-1], padding, strict=True)]
    x = _pad_or_crop(x, padding, shape)
    shifts = [
        [slice(offset, n - k + offset + 1, s) for offset in range(k)]
        for n, k, s in zip(shape, kernel.shape[:-2], stride, strict=True)
    ]
    neighbours = jnp.concatenate([x[:, *shift] for shift in itertools.product(*shifts)], -1)
    return neighbours @ kernel.reshape(-1, kernel.shape[-1])


def _unit_stride(x: jax.Array, kernel: jax.Array, padding: _Sizes) -> jax.Array:
    *kernel_size, cin, cout = kernel.shape
    if max(kernel_size) == 1:
        return x @ kernel.reshape(cin, cout)
    if cin > _LANES and (spare := -cin % _LANES):
        x = jnp.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, spare)])
        kernel, cin = jnp.pad(kernel, [*[(0, 0)] * (x.ndim - 2), (0, spare), (0, 0)]), cin + spare
    # Under `shard_map`, a custom gradient needs the kernel to vary over the axes that x does.
    kernel = kernel + lax.full_like(x, 0, shape=())
    x, pixels = materialise(x), x.size // cin
    if (
        set(kernel_size) == {3}
        and len(set(padding)) == 1
        and x.dtype == jnp.float32
        and min(cin, cout) >= 8
        and pixels >= max(cin, cout) // 2  # Otherwise transforming the kernel costs more.
        and pixels * kernel.size >= _WINOGRAD_PRODUCTS
    ):
        return winograd(x, kernel, padding[0])
    edges = tuple((p, p) for p in padding)
    if x.ndim == 4:
        return planar_conv(x, kernel, edges)
    x = jnp.pad(x, ((0, 0), edges[0], (0, 0), (0, 0), (0, 0)))
    depth = x.shape[1] - kernel_size[0] + 1
    shifts = jnp.concatenate([x[:, i : i + depth] for i in range(kernel_size[0])], -1)
    planes = shifts.reshape(-1, *shifts.shape[2:])
    y = planar_conv(planes, jnp.concatenate(list(kernel), -2), edges[1:])
    return y.reshape(len(x), depth, *y.shape[1:])


def _pad_or_crop(x: jax.Array, before: Sequence[int], shape: Sequence[int]) -> jax.Array:
    """Shifts the spatial axes by `before`, then pads or crops their ends to `shape`."""
    widths = [(b, n - b - m, 0) for b, n, m in zip(before, shape, x.shape[1:-1], strict=True)]
    return lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *widths, (0, 0, 0)])


def _space_to_depth(
    x: jax.Array, stride: _Sizes, shape: Sequence[int], before: Sequence[int] = ()
) -> jax.Array:
    """Makes one pixel of each cell of `stride` pixels, with as many cells as cover `shape`."""
    rank, cells = len(stride), [math.ceil(n / s) for n, s in zip(shape, stride, strict=True)]
    pairs = list(zip(cells, stride, strict=True))
    x = _pad_or_crop(x, before or (0,) * rank, [n * s for n, s in pairs])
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
