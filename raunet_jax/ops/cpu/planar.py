"""Stride-1 convolution in 2D, with a weight gradient that suits a CPU."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from raunet_jax.ops.compiler import materialise

Padding = tuple[tuple[int, int], ...]
_Pair = tuple[jax.Array, jax.Array]

_FEW_PRODUCTS, _FEW_OUTPUTS = 27, 16
_BLOCK_PIXELS = 1024  # Few enough that a block and its shifted copies stay in the cache.


def correlate(x: jax.Array, kernel: jax.Array, padding: Padding) -> jax.Array:
    """Eigen copies each pixel for each place in the kernel, which is slow with few channels."""
    kh, kw, cin, cout = kernel.shape
    if kh * kw * cin <= _FEW_PRODUCTS and x.dtype == jnp.float32:
        x = materialise(jnp.pad(x, ((0, 0), *padding, (0, 0))))
        height, width = x.shape[1] - kh + 1, x.shape[2] - kw + 1
        terms = (
            x[:, i : i + height, j : j + width, c, None] * kernel[i, j, c]
            for i, j, c in np.ndindex(kh, kw, cin)
        )
        return functools.reduce(jnp.add, terms)
    if kw > 1 and cout <= _FEW_OUTPUTS and cin > cout:  # Each column gets outputs of its own.
        y = correlate(x, kernel.swapaxes(1, 2).reshape(kh, 1, cin, kw * cout), padding)
        width = y.shape[2] - kw + 1
        terms = (y[:, :, j : j + width, j * cout : (j + 1) * cout] for j in range(kw))
        return functools.reduce(jnp.add, terms)
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (1, 1), padding, dimension_numbers=layout)


def weight_gradient(
    x: jax.Array, g: jax.Array, kernel_size: tuple[int, ...], padding: Padding
) -> jax.Array:
    """Sums over blocks of pixels, each one matrix product that serves the whole kernel.

    The left factor stacks the row shifts of `x`, the right one the column shifts of `g`.
    """
    (kh, kw), ((top, bottom), (left, _)) = kernel_size, padding
    (batch, _, width, cin), (_, height, out_width, cout) = x.shape, g.shape
    bands = min(height, max(1, height * width // _BLOCK_PIXELS))
    bands = next((b for b in range(bands, max(1, bands // 2) - 1, -1) if height % b == 0), bands)
    rows = -(-height // bands)
    bands = -(-height // rows)
    fit = max(1, _BLOCK_PIXELS // (rows * width))
    images = max(n for n in range(1, fit + 1) if batch % n == 0)
    if bands > 1:
        spare = bands * rows - height
        x = jnp.pad(x, ((0, 0), (top, bottom + spare), (0, 0), (0, 0)))
        g = jnp.pad(g, ((0, 0), (0, spare), (0, 0), (0, 0)))

    def pad(a: jax.Array, axis: int, before: int, size: int) -> jax.Array:
        widths = [(0, 0, 0)] * 4
        widths[axis] = (before, size - before - a.shape[axis], 0)
        return lax.pad(a, jnp.zeros((), a.dtype), widths)

    def block(i: jax.Array | int) -> jax.Array:
        start = (i // bands * images, i % bands * rows, 0, 0)
        xb = lax.dynamic_slice(
            x, start, (images, rows + kh - 1 if bands > 1 else x.shape[1], width, cin)
        )
        gb = lax.dynamic_slice(g, start, (images, rows, out_width, cout))
        xs = [pad(xb, 1, (0 if bands > 1 else top) - r, rows) for r in range(kh)]
        gs = [pad(gb, 2, c - left, width) for c in range(kw)]
        return lax.dot_general(
            jnp.concatenate(xs, -1).reshape(-1, kh * cin),
            jnp.concatenate(gs, -1).reshape(-1, kw * cout),
            (((0,), (0,)), ((), ())),
            preferred_element_type=jnp.float32,  # In bfloat16, the total would soon stop growing.
        )

    blocks = batch // images * bands
    if blocks == 1:
        total = block(0)
    else:
        zero = lax.full_like(x, 0, jnp.float32, (kh * cin, kw * cout))
        total = lax.fori_loop(0, blocks, lambda i, total: total + block(i), zero)
    return total.reshape(kh, cin, kw, cout).transpose(0, 2, 1, 3).astype(x.dtype)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def planar_conv(x: jax.Array, kernel: jax.Array, padding: Padding) -> jax.Array:
    """Correlates `[batch, h, w, in]` with `[kh, kw, in, out]`."""
    return correlate(x, kernel, padding)


def _fwd(x: jax.Array, kernel: jax.Array, padding: Padding) -> tuple[jax.Array, _Pair]:
    return correlate(x, kernel, padding), (x, kernel)


def _bwd(padding: Padding, saved: _Pair, g: jax.Array) -> _Pair:
    x, kernel = saved
    kernel_size = kernel.shape[:2]
    full = tuple((k - 1 - lo, k - 1 - hi) for k, (lo, hi) in zip(kernel_size, padding, strict=True))
    dx = correlate(g, kernel[::-1, ::-1].swapaxes(2, 3), full)
    return dx, weight_gradient(x, g, kernel_size, padding)


planar_conv.defvjp(_fwd, _bwd)
