"""The lean U-Net: a residual encoder, a light decoder, and no work at full size unless asked."""

import functools
from collections.abc import Sequence

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from raunet_jax.models.layers import Conv, ConvBlock, mostly_background, rematerialised
from raunet_jax.ops.compiler import materialise
from raunet_jax.ops.conv import PerAxis, per_axis
from raunet_jax.ops.pyramid import crop, pad_to_multiple
from raunet_jax.ops.relu import relu


class ResidualBlock(nn.Module):
    """Two convolutions, whose result is added to their input."""

    kernel_size: PerAxis
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        block = functools.partial(
            ConvBlock, x.shape[-1], self.kernel_size, use_bias=False, axis_name=self.axis_name
        )
        y = block(name="first")(x, train)
        return materialise(relu(x + block(relu=False, name="second")(y, train)))


class LeanUNet(nn.Module):
    """A U-Net of rank 2 or 3 that spends its arithmetic in the encoder.

    Attributes:
      widths: the channels of each scale, finest first.
      strides: by how much each scale is smaller than the one before, as one number or one for each
        axis. The first is the stem's: at 2, only the stem and the head see the full size.
        By default all are 2.
      kernels: likewise, the kernel size at each scale. By default all are 3.
      depth: the encoder's residual blocks, as one number or one for each scale.

    >>> model = LeanUNet(5, widths=(32, 64), strides=((2, 2, 1), 2), kernels=((3, 3, 1), 3))
    >>> images = jnp.zeros((1, 67, 67, 21, 1))
    >>> jax.eval_shape(model.init_with_output, jax.random.key(0), images)[0].shape
    (1, 67, 67, 21, 5)
    """

    num_classes: int
    widths: Sequence[int] = (32, 64, 96)
    strides: Sequence[PerAxis] | None = None
    kernels: Sequence[PerAxis] | None = None
    depth: int | Sequence[int] = 1
    axis_name: str | None = None
    remat: bool = False

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        chex.assert_rank(images, {4, 5})
        chex.assert_type(images, float)
        rank, scales = images.ndim - 2, len(self.widths)
        strides = [per_axis(each, rank) for each in self.strides or [2] * scales]
        kernels = [per_axis(each, rank) for each in self.kernels or [3] * scales]
        conv = functools.partial(
            rematerialised(ConvBlock, self.remat), use_bias=False, axis_name=self.axis_name
        )
        residual = rematerialised(ResidualBlock, self.remat)

        x, skips = pad_to_multiple(images, np.prod(strides, axis=0).tolist()), []
        for k, (width, stride) in enumerate(zip(self.widths, strides, strict=True)):
            if k == 0:  # The stem's cells overlap, so that no edge falls between two of them.
                size = tuple(n + s - 1 for n, s in zip(kernels[0], stride, strict=True))
                padding = tuple(n // 2 for n in kernels[0])
                x = conv(width, size, stride, padding=padding, name="stem")(x, train)
            else:
                x = conv(width, stride, stride, padding=0, name=f"down{k}")(x, train)
            for b in range(self.depth if isinstance(self.depth, int) else self.depth[k]):
                x = residual(kernels[k], self.axis_name, name=f"block{k}_{b}")(x, train)
            skips.append(x)

        for k in reversed(range(scales - 1)):
            width, stride = self.widths[k], strides[k + 1]
            x = Conv(width, stride, stride, 0, transposed=True, use_bias=False, name=f"up{k}")(x)
            x = conv(width, kernels[k], name=f"decode{k}")(x + skips[k], train)

        head = functools.partial(Conv, transposed=True, bias_init=mostly_background, name="logits")
        logits = head(self.num_classes, strides[0], strides[0], padding=0)(x)
        return crop(logits, images.shape[1:-1]).astype(jnp.float32)
