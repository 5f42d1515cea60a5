"""Layers of any rank that the networks share."""

import functools
import math
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from raunet_jax.ops.compiler import materialise
from raunet_jax.ops.conv import PerAxis, conv, conv_of_parts, conv_transpose, per_axis
from raunet_jax.ops.gelu import gelu
from raunet_jax.ops.normalise import normalise

type Features = jax.Array | Sequence[jax.Array]
"""An array, or several of one size whose channels are taken together."""

FROZEN = "frozen_statistics"
"""A collection of flags, shaped like `batch_stats`. They are arrays, so that no change compiles."""


def rematerialised[M: nn.Module](block: type[M], remat: bool) -> type[M]:
    """With `remat`, `block(x, train, ...)` recomputes its activations in the backward pass."""
    return nn.remat(block, static_argnums=(2,)) if remat else block


class Conv(nn.Module):
    """A convolution, or a transposed one.

    Attributes:
      kernel_size, stride, padding: one number for all axes, or one for each. The default padding
        keeps the size at stride 1.
      groups: divides the channels into this many separate convolutions.
    """

    features: int
    kernel_size: PerAxis
    stride: PerAxis = 1
    padding: PerAxis | None = None
    groups: int = 1
    transposed: bool = False
    use_bias: bool = True
    bias_init: nn.initializers.Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(self, inputs: Features) -> jax.Array:
        x, *others = inputs if isinstance(inputs, Sequence) else [inputs]
        if self.transposed and self.groups > 1:
            raise ValueError("a transposed convolution cannot have groups")
        if others and (self.transposed or self.groups > 1):
            raise ValueError("only a plain convolution takes several inputs")
        kernel_size = per_axis(self.kernel_size, x.ndim - 2)
        channels = sum(each.shape[-1] for each in (x, *others))
        shape = (*kernel_size, channels // self.groups, self.features)
        init = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # As in PyTorch.
        kernel = self.param("kernel", init, shape).astype(x.dtype)
        padding = [(k - 1) // 2 for k in kernel_size] if self.padding is None else self.padding
        if self.transposed:
            y = conv_transpose(x, kernel, stride=self.stride, padding=padding)
        elif others:
            y = conv_of_parts([x, *others], kernel, stride=self.stride, padding=padding)
        else:
            y = conv(x, kernel, stride=self.stride, padding=padding, groups=self.groups)
        if self.use_bias:
            # Spread before it is rounded, so that its gradient is summed in float32.
            bias = self.param("bias", self.bias_init, (self.features,))
            y += jnp.broadcast_to(bias, y.shape).astype(x.dtype)
        return y


def mostly_background(
    key: jax.Array, shape: Sequence[int], dtype: DTypeLike = jnp.float32
) -> jax.Array:
    """A bias for logits under which class 0 starts out with a probability of 95%.

    From zeros, a head without batch norm turns all its units to finding the background. They are
    then all off on an instrument, whose probability stays near that of the bias alone.
    """
    (classes,) = shape
    return jnp.zeros(shape, dtype).at[0].set(math.log(19 * max(classes - 1, 1)))


class BatchNorm(nn.Module):
    """Batch norm over the global batch, with float32 statistics, and perhaps a ReLU after it.

    The running statistics keep 90% of their value at each step, as PyTorch's do. Where the
    collection `FROZEN` holds true, they stay as they are, and training normalises with them.
    """

    axis_name: str | None = None
    initial_scale: float = 1
    relu: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        shape = x.shape[-1:]
        scale = self.param("scale", nn.initializers.constant(self.initial_scale), shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape)
        mean, var = running_mean.value, running_var.value
        if train and not self.is_initializing():
            rows = x.astype(jnp.float32).reshape(-1, *shape)
            running = jnp.stack([mean, var])
            own = jnp.stack(self._moments(rows, pooled=x[0].size == shape[0]))
            moved = 0.9 * running + 0.1 * own
            if self.has_variable(FROZEN, "mean"):
                frozen: jax.Array = self.get_variable(FROZEN, "mean")
                own, moved = (jnp.where(frozen, running, each) for each in (own, moved))
            (mean, var), (running_mean.value, running_var.value) = own, moved
        mean, gain = materialise((mean, scale * jax.lax.rsqrt(var + 1e-5)))
        return normalise(x, mean, gain, bias, relu=self.relu)

    def _moments(self, rows: jax.Array, pooled: bool) -> tuple[jax.Array, jax.Array]:
        def overall(means: jax.Array) -> jax.Array:
            return means if self.axis_name is None else jax.lax.pmean(means, self.axis_name)

        if pooled:  # These differ so little between samples that the short form would cancel.
            mean = overall(rows.mean(0))
            return mean, overall(jnp.square(rows - mean).mean(0))
        mean, square = overall(jnp.stack([rows.mean(0), jnp.square(rows).mean(0)]))
        return mean, jnp.maximum(square - mean**2, 0)


class LayerNorm(nn.Module):
    """Standardises the channels of each pixel, with float32 statistics."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        centred = x - x.mean(-1, jnp.float32, keepdims=True)
        gain = materialise(jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + 1e-6))
        return materialise((centred * gain * scale + bias).astype(x.dtype))


class FeedForward(nn.Module):
    """Widens each pixel to four times its channels, applies GELU, and narrows it again."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return Conv(x.shape[-1], 1, name="narrow")(gelu(Conv(4 * x.shape[-1], 1, name="widen")(x)))


class ConvBlock(nn.Module):
    """`Conv`, batch norm and ReLU."""

    features: int
    kernel_size: PerAxis
    stride: PerAxis = 1
    transposed: bool = False
    use_bias: bool = True
    relu: bool = True
    initial_scale: float = 1
    axis_name: str | None = None
    padding: PerAxis | None = None

    @nn.compact
    def __call__(self, x: Features, train: bool) -> jax.Array:
        shape = self.features, self.kernel_size, self.stride, self.padding
        x = Conv(*shape, transposed=self.transposed, use_bias=self.use_bias, name="conv")(x)
        norm = BatchNorm(self.axis_name, self.initial_scale, self.relu, name="norm")
        return materialise(norm(x, train))


class ConvStack(nn.Module):
    """`depth` blocks with a kernel size of 3: the work of a U-Net at one scale."""

    features: int
    depth: int
    use_bias: bool = False
    axis_name: str | None = None

    @nn.compact
    def __call__(self, inputs: Features, train: bool) -> jax.Array:
        block = functools.partial(
            ConvBlock, self.features, 3, use_bias=self.use_bias, axis_name=self.axis_name
        )
        x = block()(inputs, train)
        for _ in range(self.depth - 1):
            x = block()(x, train)
        return x


def strided(
    features: int, axis_name: str | None, name: str, *, transposed: bool = False
) -> ConvBlock:
    """A block with a kernel size of 2 that halves the size, or if `transposed` doubles it."""
    return ConvBlock(features, 2, 2, transposed, use_bias=False, axis_name=axis_name, name=name)
