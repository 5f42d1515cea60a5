"""Convolution and pooling with PyTorch's padding, on `[batch, *spatial, channels]` of rank 2 or 3.

GPUs and TPUs run XLA's own operations, and a CPU runs those of `ops.cpu`. The choice is made when a
program is compiled. Under `compiler.plain_xla`, every platform runs XLA's own.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from raunet_jax.ops.compiler import arithmetic_in, by_platform
from raunet_jax.ops.cpu import lowering, pooling

type PerAxis = int | Sequence[int]
"""One number for all spatial axes, or one for each."""


def per_axis(value: PerAxis, rank: int) -> tuple[int, ...]:
    """`value` with a number for each of `rank` axes."""
    values = tuple(value) if isinstance(value, Sequence) else (value,) * rank
    if len(values) != rank:
        raise ValueError(f"{value} must be one number, or one for each of the {rank} spatial axes")
    return values


def conv(
    x: jax.Array, kernel: jax.Array, *, stride: PerAxis = 1, padding: PerAxis = 0, groups: int = 1
) -> jax.Array:
    """`y[i] = sum over t of x[stride * i + t - padding] @ kernel[t]`.

    Args:
      kernel: `[*kernel_size, in_channels / groups, out_channels]`.
      groups: divides the input and the output channels into this many separate convolutions.
    """
    rank = x.ndim - 2
    with arithmetic_in(x.dtype):
        return _conv(x, kernel, per_axis(stride, rank), per_axis(padding, rank), groups)


def conv_transpose(
    x: jax.Array, kernel: jax.Array, *, stride: PerAxis = 1, padding: PerAxis = 0
) -> jax.Array:
    """`y[stride * i + t - padding] += x[i] @ kernel[t]`, with `kernel` as in `conv`."""
    rank = x.ndim - 2
    with arithmetic_in(x.dtype):
        return _conv_transpose(x, kernel, per_axis(stride, rank), per_axis(padding, rank))


def max_pool(x: jax.Array) -> jax.Array:
    """ResNet's pooling of `[batch, h, w, channels]`: a 3x3 window, stride 2, padded by 1."""

    def own(x: jax.Array) -> jax.Array:
        padding = ((0, 0), (1, 1), (1, 1), (0, 0))
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)

    return by_platform(x, cpu=pooling.max_pool, default=own)


# These two are jitted so that layers of one shape are traced once.
@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _conv(
    x: jax.Array, kernel: jax.Array, stride: tuple[int, ...], padding: tuple[int, ...], groups: int
) -> jax.Array:
    own = functools.partial(
        lax.conv_general_dilated,
        window_strides=stride,
        padding=[(p, p) for p in padding],
        dimension_numbers=_layout(x),
        feature_group_count=groups,
    )
    if not lowering.supports(kernel.shape[:-2], padding, groups):
        return own(x, kernel)
    fast = functools.partial(lowering.conv, stride=stride, padding=padding)
    return by_platform(x, kernel, cpu=fast, default=own)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _conv_transpose(
    x: jax.Array, kernel: jax.Array, stride: tuple[int, ...], padding: tuple[int, ...]
) -> jax.Array:
    def own(x: jax.Array, kernel: jax.Array) -> jax.Array:
        edges = [k - 1 - p for k, p in zip(kernel.shape[:-2], padding, strict=True)]
        return lax.conv_general_dilated(
            x,
            jnp.flip(kernel, range(len(stride))),
            [1] * len(stride),
            [(edge, edge) for edge in edges],
            lhs_dilation=stride,
            dimension_numbers=_layout(x),
        )

    fast = functools.partial(lowering.conv_transpose, stride=stride, padding=padding)
    return by_platform(x, kernel, cpu=fast, default=own)


def _layout(x: jax.Array) -> tuple[str, str, str]:
    spatial = "DHW"[5 - x.ndim :]
    return f"N{spatial}C", f"{spatial}IO", f"N{spatial}C"
