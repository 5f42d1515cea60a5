"""The networks' operations as XLA's own. They define what `ops.cpu` and `ops.gpu` must compute."""

import jax
import jax.numpy as jnp
from jax import lax

type _Sizes = tuple[int, ...]


def conv(
    x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes, groups: int = 1
) -> jax.Array:
    """See `ops.conv.conv`."""
    edges = [(p, p) for p in padding]
    return lax.conv_general_dilated(
        x, kernel, stride, edges, dimension_numbers=_layout(x), feature_group_count=groups
    )


def conv_transpose(x: jax.Array, kernel: jax.Array, stride: _Sizes, padding: _Sizes) -> jax.Array:
    """See `ops.conv.conv_transpose`."""
    edges = [(k - 1 - p,) * 2 for k, p in zip(kernel.shape[:-2], padding, strict=True)]
    flipped, ones = jnp.flip(kernel, range(len(stride))), [1] * len(stride)
    return lax.conv_general_dilated(x, flipped, ones, edges, stride, dimension_numbers=_layout(x))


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


def _layout(x: jax.Array) -> tuple[str, str, str]:
    spatial = "DHW"[5 - x.ndim :]
    return f"N{spatial}C", f"{spatial}IO", f"N{spatial}C"
