"""Convolution and pooling with PyTorch's padding, on `[batch, *spatial, channels]` of rank 2 or 3.

GPUs and TPUs run XLA's own operations. A CPU runs `cpu_conv`, whose custom gradient rules out
forward-mode differentiation (`jax.jvp`) there. The choice is made when a program is compiled.
"""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from raunet_jax.ops import cpu_conv

_jit = functools.partial(jax.jit, static_argnames=("stride", "padding"))


def _layout(x: jax.Array) -> tuple[str, str, str]:
    spatial = "DHW"[5 - x.ndim :]
    return f"N{spatial}C", f"{spatial}IO", f"N{spatial}C"


def xla_conv(x: jax.Array, kernel: jax.Array, stride: int, padding: int) -> jax.Array:
    """`conv`, as XLA's own operation."""
    rank = x.ndim - 2
    return lax.conv_general_dilated(
        x, kernel, [stride] * rank, [(padding, padding)] * rank, dimension_numbers=_layout(x)
    )


def xla_conv_transpose(x: jax.Array, kernel: jax.Array, stride: int, padding: int) -> jax.Array:
    """`conv_transpose`, as XLA's own operation."""
    rank, edge = x.ndim - 2, kernel.shape[0] - 1 - padding
    return lax.conv_general_dilated(
        x,
        jnp.flip(kernel, range(rank)),
        [1] * rank,
        [(edge, edge)] * rank,
        lhs_dilation=[stride] * rank,
        dimension_numbers=_layout(x),
    )


@_jit
def conv(x: jax.Array, kernel: jax.Array, *, stride: int = 1, padding: int = 0) -> jax.Array:
    """`y[i] = sum over t of x[stride * i + t - padding] @ kernel[t]`.

    `kernel` is `[*taps, in, out]`, with as many taps along each axis.
    """
    return lax.platform_dependent(
        x,
        kernel,
        cpu=lambda x, k: cpu_conv.conv(x, k, stride, padding),
        default=lambda x, k: xla_conv(x, k, stride, padding),
    )


@_jit
def conv_transpose(
    x: jax.Array, kernel: jax.Array, *, stride: int = 1, padding: int = 0
) -> jax.Array:
    """`y[stride * i + t - padding] += x[i] @ kernel[t]`, with `kernel` as in `conv`."""
    return lax.platform_dependent(
        x,
        kernel,
        cpu=lambda x, k: cpu_conv.conv_transpose(x, k, stride, padding),
        default=lambda x, k: xla_conv_transpose(x, k, stride, padding),
    )


def max_pool(x: jax.Array) -> jax.Array:
    """ResNet's pooling of `[batch, h, w, channels]`: a 3x3 window, stride 2, padded by 1."""

    def by_window(x: jax.Array) -> jax.Array:
        padding = ((0, 0), (1, 1), (1, 1), (0, 0))
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)

    def by_slices(x: jax.Array) -> jax.Array:
        for axis in (1, 2):
            size = (x.shape[axis] + 1) // 2
            widths = [(0, 0)] * 4
            widths[axis] = (1, 2 * size + 1 - x.shape[axis])
            pairs = jnp.pad(x, widths, constant_values=-jnp.inf)
            pairs = pairs.reshape(*x.shape[:axis], size + 1, 2, *x.shape[axis + 1 :])
            lead = (slice(None),) * axis
            x = pairs[*lead, :-1, 0]
            for other in (pairs[*lead, :-1, 1], pairs[*lead, 1:, 0]):
                x = jnp.where(other > x, other, x)
        return x

    return lax.platform_dependent(x, cpu=by_slices, default=by_window)
