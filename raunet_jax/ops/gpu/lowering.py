"""Convolutions, written so that XLA hands each one and its gradients to cuDNN's fast kernels."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from raunet_jax.ops import plain
from raunet_jax.ops.compiler import arithmetic_in

type _Sizes = tuple[int, ...]
type _Pair = tuple[jax.Array, jax.Array]

_LANES = 8  # Tensor cores take channels in multiples of this.
_SHORT = 7  # An image of this size is no worse a kernel than real ones are.


def conv(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
    """See `ops.conv.conv`."""
    rest = tuple(k - 1 - p for k, p in zip(kernel.shape[:-2], padding, strict=True))
    if max(stride) == 1 and any(r < p for r, p in zip(rest, padding, strict=True)):  # It grows.
        return conv_transpose(x, jnp.flip(kernel, range(len(stride))), stride, rest)
    if max(*kernel.shape[:-2], *stride) == 1 and 1 in x.shape[1:-1]:  # Tokens, or pooled features.
        with arithmetic_in(x.dtype):
            return x @ kernel.reshape(kernel.shape[-2:])
    return _in_lanes(grouped, x, kernel, stride, padding)


def grouped(
    x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes, groups: int = 1
) -> jax.Array:
    """`plain.conv`, with its output longer than its kernel along every axis, if it is long at all.

    Otherwise XLA takes the weight gradient for a convolution with the whole image as its kernel.
    """
    size = np.array(kernel.shape[:-2])
    output = x.shape[1:-1] + 2 * np.array(padding) - size + 1
    if max(stride) > 1 or max(output) <= _SHORT:
        return plain.conv(x, kernel, stride, padding, groups)
    spare = [(0, n) for n in np.maximum(size + 1 - output, 0).tolist()]
    y = plain.conv(jnp.pad(x, [(0, 0), *spare, (0, 0)]), kernel, stride, padding, groups)
    return y[:, *map(slice, output.tolist())]


def conv_transpose(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
    """See `ops.conv.conv_transpose`."""
    # Under `shard_map`, a custom gradient needs the kernel to vary over the axes that x does.
    return _in_lanes(_transposed, x, kernel + lax.full_like(x, 0, shape=()), stride, padding)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def conv_of_parts(
    parts: Sequence[jax.Array], kernel: jax.Array, stride: _Sizes, padding: _Sizes
) -> jax.Array:
    """`conv` of their channels, joined. Each part's gradient is a convolution of its own, because
    cutting a joint one apart would copy all of it."""
    return conv(jnp.concatenate(parts, -1), kernel, stride, padding)


def _parts_backward(stride: _Sizes, padding: _Sizes, saved: tuple, g: jax.Array) -> tuple:
    parts, kernel = saved
    kernels = jnp.split(kernel, np.cumsum([part.shape[-1] for part in parts[:-1]]), -2)
    convolve = functools.partial(conv, stride=stride, padding=padding)
    of_parts = [
        jax.vjp(functools.partial(convolve, kernel=own), part)[1](g)[0]
        for part, own in zip(parts, kernels, strict=True)
    ]
    _, pull = jax.vjp(functools.partial(convolve, jnp.concatenate(parts, -1)), kernel)
    return of_parts, pull(g)[0]


conv_of_parts.defvjp(lambda *given: (conv_of_parts(*given), given[:2]), _parts_backward)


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
