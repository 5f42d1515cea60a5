"""TernausNet (Iglovikov and Shvets, arXiv 1801.05746), as RAUNet's paper compares it."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from raunet_jax.models.encoders.vgg import VGG11
from raunet_jax.models.layers import Conv, mostly_background, rematerialised
from raunet_jax.ops.compiler import concatenate
from raunet_jax.ops.pyramid import crop, halve_by_maximum, pad_to_multiple
from raunet_jax.ops.relu import relu

_DECODER = ((512, 256), (512, 256), (512, 128), (256, 64), (128, 32))


class UpBlock(nn.Module):
    """A 3x3 convolution, and a 4x4 transposed one that doubles the size."""

    middle: int
    features: int

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        x = relu(Conv(self.middle, 3, name="conv")(x))
        return relu(Conv(self.features, 4, 2, transposed=True, name="up")(x))


class TernausNet(nn.Module):
    """A U-Net on a VGG11 encoder. It has no batch norm, so it needs no `axis_name`.

    >>> model, images = TernausNet(num_classes=11), jnp.zeros((1, 544, 960, 3))
    >>> logits, _ = jax.eval_shape(model.init_with_output, jax.random.key(0), images)
    >>> logits.shape
    (1, 544, 960, 11)
    """

    num_classes: int
    remat: bool = False

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        chex.assert_rank(images, 4)
        chex.assert_type(images, float)
        up = rematerialised(UpBlock, self.remat)
        skips = VGG11(remat=self.remat, name="encoder")(pad_to_multiple(images, 32), train)
        x = halve_by_maximum(skips[-1])
        for i, (widths, low) in enumerate(zip(_DECODER, reversed(skips), strict=True)):
            x = concatenate([up(*widths, name=f"decoder{i}")(x, train), low])
        x = relu(Conv(32, 3, name="head")(x))
        logits = Conv(self.num_classes, 1, bias_init=mostly_background, name="logits")(x)
        return crop(logits, images.shape[1:-1]).astype(jnp.float32)
