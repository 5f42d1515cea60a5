"""The ResNet34 encoder."""

import functools

import flax.linen as nn
import jax

from raunet_jax.models.layers import ConvBlock, rematerialised
from raunet_jax.ops.compiler import materialise
from raunet_jax.ops.conv import max_pool

STAGES = ((64, 3), (128, 4), (256, 6), (512, 3))
"""The width and the number of blocks of each stage."""


class BasicBlock(nn.Module):
    """Two 3x3 convolutions and a shortcut."""

    features: int
    stride: int
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        block = functools.partial(
            ConvBlock, self.features, use_bias=False, axis_name=self.axis_name
        )
        y = block(3, self.stride, name="first")(x, train)
        y = block(3, relu=False, name="second")(y, train)
        if self.stride > 1:
            x = block(1, self.stride, relu=False, name="shortcut")(x, train)
        return materialise(nn.relu(x + y))


class ResNet34(nn.Module):
    """Maps frames to the outputs of the four stages, at 1/4 to 1/32 of their size."""

    axis_name: str | None = None
    remat: bool = False

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> list[jax.Array]:
        stem = ConvBlock(STAGES[0][0], 7, 2, use_bias=False, axis_name=self.axis_name, name="stem")
        x = max_pool(stem(images, train))
        block, outputs = rematerialised(BasicBlock, self.remat), []
        for stage, (features, blocks) in enumerate(STAGES):
            for i in range(blocks):
                stride = 2 if stage and not i else 1
                x = block(features, stride, self.axis_name, name=f"stage{stage}_{i}")(x, train)
            outputs.append(x)
        return outputs
