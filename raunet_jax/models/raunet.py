"""RAUNet (Ni et al., ICONIP 2019, arXiv 1909.10360)."""

import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from raunet_jax.models.attention import Attention, skip_connection
from raunet_jax.models.encoders.encoder import Encoder
from raunet_jax.models.encoders.resnet import ResNet34
from raunet_jax.models.layers import Conv, ConvBlock, mostly_background, rematerialised
from raunet_jax.ops.pyramid import crop, pad_to_multiple
from raunet_jax.ops.relu import relu


class DecoderBlock(nn.Module):
    """Narrows to a quarter of the channels, doubles the size, and widens to `features`."""

    features: int
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        block = functools.partial(ConvBlock, axis_name=self.axis_name)
        narrow = x.shape[-1] // 4
        x = block(narrow, 1, name="narrow")(x, train)
        x = block(narrow, 4, 2, transposed=True, name="up")(x, train)
        return block(self.features, 1, name="widen")(x, train)


class RAUNet(nn.Module):
    """An encoder, and a decoder that takes in its stages through attention.

    Attributes:
      attention: `"aam"`, `"gau"`, or `"none"` for a plain sum. That is the paper's BaseNet, and
        also LinkNet34.
      project: see `AAM`.
      encoder: the class of the encoder. Its stages at a quarter of the size or less are used.

    >>> model, images = RAUNet(num_classes=11), jnp.zeros((1, 544, 960, 3))
    >>> logits, _ = jax.eval_shape(model.init_with_output, jax.random.key(0), images)
    >>> logits.shape
    (1, 544, 960, 11)
    """

    num_classes: int
    attention: Attention = "aam"
    project: bool = False
    axis_name: str | None = None
    remat: bool = False
    encoder: type[Encoder] = ResNet34

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        chex.assert_rank(images, 4)
        chex.assert_type(images, float)
        decoder = rematerialised(DecoderBlock, self.remat)
        encoder = self.encoder(self.axis_name, self.remat, name="encoder")
        stages = encoder(pad_to_multiple(images, encoder.strides[-1]), train)

        x, skips = stages[-1], range(encoder.strides.index(4), len(stages) - 1)
        for i, stage in enumerate(reversed(skips)):
            x = decoder(encoder.widths[stage], self.axis_name, name=f"decoder{i}")(x, train)
            joined = skip_connection(self, f"attention{i}", x, stages[stage], train)
            x = functools.reduce(jnp.add, joined)
        x = decoder(64, self.axis_name, name=f"decoder{len(skips)}")(x, train)

        x = relu(Conv(32, 3, 2, padding=0, transposed=True, name="head_up")(x))
        x = relu(Conv(32, 3, padding=0, name="head_conv")(x))
        logits = Conv(self.num_classes, 2, padding=1, bias_init=mostly_background, name="logits")(x)
        return crop(logits, images.shape[1:-1]).astype(jnp.float32)
