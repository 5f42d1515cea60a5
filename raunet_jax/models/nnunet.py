"""nnU-Net's U-Net, with its plain or its residual encoder (Isensee et al., 2021 and 2024)."""

import functools
from collections.abc import Sequence

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from raunet_jax.core.geometry import reverse_axes, slice_shape
from raunet_jax.models.layers import Conv, rematerialised
from raunet_jax.ops.compiler import concatenate, materialise
from raunet_jax.ops.conv import PerAxis, per_axis
from raunet_jax.ops.pyramid import crop, pad_to_multiple

SLOPE = 0.01
"""Of the leaky ReLU."""
EPSILON = 1e-5
"""Of instance norm."""


class InstanceNorm(nn.Module):
    """Standardises each channel of each sample, with float32 statistics."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        rows = x.astype(jnp.float32).reshape(x.shape[0], -1, x.shape[-1])
        mean = rows.mean(1, keepdims=True)
        variance = jnp.square(rows - mean).mean(1, keepdims=True)
        mean, gain = materialise((mean, scale * jax.lax.rsqrt(variance + EPSILON)))
        return ((rows - mean) * gain + bias).astype(x.dtype).reshape(x.shape)


class PlainBlock(nn.Module):
    """A convolution, instance norm and leaky ReLU. The norm would cancel a bias, so it has none."""

    features: int
    kernel_size: PerAxis
    stride: PerAxis = 1
    relu: bool = True

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        x = Conv(self.features, self.kernel_size, self.stride, use_bias=False, name="conv")(x)
        x = InstanceNorm(name="norm")(materialise(x))
        return materialise(nn.leaky_relu(x, SLOPE) if self.relu else x)


class PooledResidualBlock(nn.Module):
    """Two plain blocks, added to their input, which is averaged and projected to fit."""

    features: int
    kernel_size: PerAxis
    stride: PerAxis = 1

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        y = PlainBlock(self.features, self.kernel_size, self.stride, name="first")(x)
        y = PlainBlock(self.features, self.kernel_size, relu=False, name="second")(y)
        if max(stride := per_axis(self.stride, x.ndim - 2)) > 1:
            x = nn.avg_pool(x, stride, stride).astype(y.dtype)
        if x.shape[-1] != self.features:
            x = PlainBlock(self.features, 1, relu=False, name="project")(x)
        return materialise(nn.leaky_relu(x + y, SLOPE))


class NnUNet(nn.Module):
    """What nnU-Net calls `PlainConvUNet`, or with `residual` `ResidualEncoderUNet`.

    Inside, a volume's axes are reversed, as they are in nnU-Net. Kernels that are one slice thick
    are then plain 2D convolutions, which a CPU runs over twice as fast.

    Attributes:
      widths, strides, kernels, blocks: of each scale of the encoder, finest first.
      decoder_blocks: likewise, for all scales but the coarsest.
    """

    num_classes: int
    widths: Sequence[int]
    strides: Sequence[PerAxis]
    kernels: Sequence[PerAxis]
    blocks: Sequence[int]
    decoder_blocks: Sequence[int]
    residual: bool = False
    remat: bool = False

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        chex.assert_rank(images, {4, 5})
        chex.assert_type(images, float)
        rank = images.ndim - 2
        strides, kernels = (
            [slice_shape(per_axis(each, rank)) for each in sizes]
            for sizes in (self.strides, self.kernels)
        )
        turn = jax.vmap(functools.partial(reverse_axes, rank=rank))
        plain = rematerialised(PlainBlock, self.remat)
        encode = rematerialised(PooledResidualBlock, self.remat) if self.residual else plain

        x, skips = pad_to_multiple(turn(images), np.prod(strides, axis=0).tolist()), []
        if self.residual:
            x = plain(self.widths[0], kernels[0], name="stem")(x, train)
        for k, width in enumerate(self.widths):
            for b in range(self.blocks[k]):
                stride = 1 if b else strides[k]
                x = encode(width, kernels[k], stride, name=f"encode{k}_{b}")(x, train)
            skips.append(x)

        up = functools.partial(Conv, padding=0, transposed=True)
        for k in reversed(range(len(self.widths) - 1)):
            width, stride = self.widths[k], strides[k + 1]
            x = concatenate([up(width, stride, stride, name=f"up{k}")(x), skips[k]])
            for b in range(self.decoder_blocks[k]):
                x = plain(width, kernels[k], name=f"decode{k}_{b}")(x, train)

        logits = Conv(self.num_classes, 1, name="logits")(x)
        return crop(turn(logits), images.shape[1:-1]).astype(jnp.float32)
