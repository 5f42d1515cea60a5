"""Attention that fuses a decoder's features (`high`) with an encoder's (`low`), at any rank."""

import functools
from typing import Literal, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp

from raunet_jax.models.layers import Conv, ConvBlock

Attention = Literal["aam", "gau", "none"]


class AAM(nn.Module):
    """RAUNet's augmented attention module: `high + low * softmax(...)` over channels.

    Attributes:
      project: first pass `low` through a 1x1 block, as the paper's figure and the authors'
        release do. Needed when the two widths differ.

    >>> high, low = jnp.zeros((2, 8, 8, 8, 32)), jnp.zeros((2, 8, 8, 8, 16))
    >>> fused, _ = jax.eval_shape(AAM(project=True).init_with_output, jax.random.key(0), high, low)
    >>> fused.shape
    (2, 8, 8, 8, 32)
    """

    project: bool = False
    axis_name: str | None = None

    @nn.compact
    def __call__(self, high: jax.Array, low: jax.Array, train: bool = False) -> jax.Array:
        features = high.shape[-1]
        if low.shape[-1] != features and not self.project:
            raise ValueError(f"widths {features} and {low.shape[-1]} differ: set project=True")
        _require_batch(self, high, train)
        block = functools.partial(ConvBlock, features, 1, axis_name=self.axis_name)
        summary = block(name="high")(_pool(high), train) + block(name="low")(_pool(low), train)
        weights = nn.softmax(Conv(features, 1, name="mix")(summary))
        if self.project:
            # The weights sum to 1, so without this gain `low` would start out all but silent.
            low = block(initial_scale=features, name="project")(low, train)
        return high + low * weights.astype(low.dtype)


class GAU(nn.Module):
    """The global attention upsample gate: `high + block3x3(low) * block1x1(mean of high)`.

    >>> high = low = jnp.zeros((2, 8, 8, 32))
    >>> jax.eval_shape(GAU().init_with_output, jax.random.key(0), high, low)[0].shape
    (2, 8, 8, 32)
    """

    axis_name: str | None = None

    @nn.compact
    def __call__(self, high: jax.Array, low: jax.Array, train: bool = False) -> jax.Array:
        _require_batch(self, high, train)
        block = functools.partial(ConvBlock, high.shape[-1], axis_name=self.axis_name)
        gate = block(1, name="gate")(_pool(high), train)
        return high + block(3, name="low")(low, train) * gate.astype(low.dtype)


class _HasAttention(Protocol):
    attention: Attention
    project: bool
    axis_name: str | None


def skip_connection(
    network: _HasAttention, name: str, high: jax.Array, low: jax.Array, train: bool
) -> list[jax.Array]:
    """Both inputs, or their fusion if `network` has attention."""
    if network.attention == "aam":
        project = network.project or high.shape[-1] != low.shape[-1]
        return [AAM(project, network.axis_name, name=name)(high, low, train)]
    if network.attention == "gau":
        return [GAU(network.axis_name, name=name)(high, low, train)]
    if network.attention == "none":
        return [low, high]
    raise ValueError(f"attention must be 'aam', 'gau' or 'none', not {network.attention!r}")


def _pool(x: jax.Array) -> jax.Array:
    return x.mean(range(1, x.ndim - 1), jnp.float32, keepdims=True)


def _require_batch(module: AAM | GAU, x: jax.Array, train: bool) -> None:
    """Batch norm of one pooled sample is constant, and so would the attention be."""
    if train and not module.is_initializing():
        devices = 1 if module.axis_name is None else jax.lax.axis_size(module.axis_name)
        if len(x) * devices == 1:
            raise ValueError(f"{type(module).__name__} cannot train on a global batch of 1")
