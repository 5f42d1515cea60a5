"""Convolutions, written so that XLA hands each one and its gradients to cuDNN's fast kernels."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from raunet_jax.ops import plain

type _Sizes = tuple[int, ...]
type _Pair = tuple[jax.Array, jax.Array]

_LANES = 8  # Tensor cores take channels in multiples of this.


def conv(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
    """See `ops.conv.conv`."""
    rest = tuple(k - 1 - p for k, p in zip(kernel.shape[:-2], padding, strict=True))
    if max(stride) == 1 and any(r < p for r, p in zip(rest, padding, strict=True)):  # It grows.
        return conv_transpose(x, jnp.flip(kernel, range(len(stride))), stride, rest)
    return _in_lanes(plain.conv, x, kernel, stride, padding)


def conv_transpose(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
    """See `ops.conv.conv_transpose`."""
    # Under `shard_map`, a custom gradient needs the kernel to vary over the axes that x does.
    return _in_lanes(_transposed, x, kernel + lax.full_like(x, 0, shape=()), stride, padding)


def _in_lanes(convolve: Callable, x: jax.Array, kernel: jax.Array, *options: _Sizes) -> jax.Array:
    inputs, outputs = ((0, -n % _LANES) for n in kernel.shape[-2:])
    spatial = [(0, 0)] * (x.ndim - 2)
    x, wide = jnp.pad(x, [(0, 0), *spatial, inputs]), jnp.pad(kernel, [*spatial, inputs, outputs])
    return convolve(x, wide, *options)[..., : kernel.shape[-1]]


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _transposed(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
    return plain.conv_transpose(x, kernel, stride, padding)


def _forward(x: jax.Array, kernel: jax.Array, *options: _Sizes) -> tuple[jax.Array, _Pair]:
    return plain.conv_transpose(x, kernel, *options), (x, kernel)


def _backward(stride: _Sizes, padding: _Sizes, saved: _Pair, g: jax.Array) -> _Pair:
    """Both gradients come from the convolution that this is the transpose of.

    XLA does not know JAX's weight gradient for one, and runs it with the whole image as a kernel.
    """
    x, kernel = saved
    dx, pull = jax.vjp(lambda k: plain.conv(g, k.swapaxes(-1, -2), stride, padding), kernel)
    return dx, pull(x)[0]


_transposed.defvjp(_forward, _backward)
