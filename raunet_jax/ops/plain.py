"""The networks' operations as XLA's own. They define what `ops.cpu` and `ops.gpu` must compute."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from raunet_jax.ops.compiler import arithmetic_in

type _Sizes = tuple[int, ...]


def conv(
    x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes, groups: int = 1
) -> jax.Array:
    """See `ops.conv.conv`."""
    edges = [(p, p) for p in padding]
    return correlate(x, kernel, stride, edges, feature_group_count=groups)


def conv_transpose(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
    """See `ops.conv.conv_transpose`."""
    edges = [(k - 1 - p,) * 2 for k, p in zip(kernel.shape[:-2], padding, strict=True)]
    flipped, ones = jnp.flip(kernel, range(len(stride))), [1] * len(stride)
    return correlate(x, flipped, ones, edges, lhs_dilation=stride)


def max_pool(x: jax.Array) -> jax.Array:
    """See `ops.conv.max_pool`."""
    padding = ((0, 0), (1, 1), (1, 1), (0, 0))
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)


def normalise(
    x: jax.Array, mean: jax.Array, gain: jax.Array, bias: jax.Array, *, relu: bool
) -> jax.Array:
    """See `ops.normalise.normalise`."""
    y = ((x - mean) * gain + bias).astype(x.dtype)
    return jax.nn.relu(y) if relu else y


def correlate(
    x: jax.Array, kernel: jax.Array, stride: Any, edges: Any, **options: Any
) -> jax.Array:
    """XLA's convolution with channels last. `edges` is the padding before and after each axis."""
    spatial = "DHW"[5 - x.ndim :]
    layout = f"N{spatial}C", f"{spatial}IO", f"N{spatial}C"
    with arithmetic_in(x.dtype):
        return lax.conv_general_dilated(
            x, kernel, stride, edges, dimension_numbers=layout, **options
        )
