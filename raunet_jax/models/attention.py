"""Attention that fuses a decoder's features (`high`) with an encoder's (`low`)."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from raunet_jax.models.layers import Conv, ConvBlock


def _pool(x: jax.Array) -> jax.Array:
    return x.mean(range(1, x.ndim - 1), jnp.promote_types(x.dtype, jnp.float32), keepdims=True)


class AAM(nn.Module):
    """The augmented attention module, at any rank: `high + low * softmax(...)` over channels.

    Attributes:
      project: first pass `low` through a 1x1 block, as the paper's figure and the authors'
        release do. Needed when the two widths differ.
    """

    project: bool = False
    axis_name: str | None = None

    @nn.compact
    def __call__(self, high: jax.Array, low: jax.Array, train: bool = False) -> jax.Array:
        features = high.shape[-1]
        if low.shape[-1] != features and not self.project:
            raise ValueError(f"widths {features} and {low.shape[-1]} differ: set project=True")
        if train and not self.is_initializing():
            devices = 1 if self.axis_name is None else jax.lax.axis_size(self.axis_name)
            if len(high) * devices == 1:
                raise ValueError("AAM cannot train on a global batch of 1: attention is constant")
        block = functools.partial(ConvBlock, features, 1, axis_name=self.axis_name)
        summary = block(name="high")(_pool(high), train) + block(name="low")(_pool(low), train)
        weights = nn.softmax(Conv(features, 1, name="mix")(summary))
        if self.project:
            # The weights sum to 1, so without this gain `low` would start out all but silent.
            low = block(initial_scale=features, name="project")(low, train)
        return high + low * weights.astype(low.dtype)
