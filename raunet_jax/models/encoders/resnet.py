"""ResNet 18, 34 and 50 (He et al., arXiv 1512.03385)."""

import functools
from typing import ClassVar

import flax.linen as nn
import jax

from raunet_jax.core.pytrees import Variables
from raunet_jax.models.encoders.encoder import Encoder
from raunet_jax.models.layers import ConvBlock, rematerialised
from raunet_jax.models.torch_layers import LayerNames, Tensors, block_names, convert_layers
from raunet_jax.ops.compiler import materialise
from raunet_jax.ops.conv import max_pool
from raunet_jax.ops.relu import relu


class BasicBlock(nn.Module):
    """Two 3x3 convolutions and a shortcut."""

    layers: ClassVar[tuple[str, ...]] = ("first", "second")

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
        return materialise(relu(x + y))


class Bottleneck(BasicBlock):
    """A 3x3 convolution on a quarter of the channels, between two 1x1 ones, and a shortcut."""

    layers = ("first", "second", "third")

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        block = functools.partial(ConvBlock, use_bias=False, axis_name=self.axis_name)
        y = block(self.features // 4, 1, name="first")(x, train)
        y = block(self.features // 4, 3, self.stride, name="second")(y, train)
        y = block(self.features, 1, relu=False, name="third")(y, train)
        if self.stride > 1 or x.shape[-1] != self.features:
            x = block(self.features, 1, self.stride, relu=False, name="shortcut")(x, train)
        return materialise(relu(x + y))


class ResNet34(Encoder):
    """Four stages, with `depths` blocks each."""

    widths = (64, 128, 256, 512)
    strides = (4, 8, 16, 32)
    depths: ClassVar[tuple[int, ...]] = (3, 4, 6, 3)
    block: ClassVar[type[BasicBlock]] = BasicBlock

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> list[jax.Array]:
        width = self.widths[0] // (4 if self.block is Bottleneck else 1)
        stem = ConvBlock(width, 7, 2, use_bias=False, axis_name=self.axis_name, name="stem")
        x = max_pool(stem(images, train))
        block, outputs = rematerialised(self.block, self.remat), []
        for stage, (width, depth) in enumerate(zip(self.widths, self.depths, strict=True)):
            for i in range(depth):
                stride = 2 if stage and not i else 1
                x = block(width, stride, self.axis_name, name=f"stage{stage}_{i}")(x, train)
            outputs.append(x := self.stage_output(x, stage))
        return outputs

    @classmethod
    def from_torch(cls, tensors: Tensors) -> Variables:
        names = cls.torch_names("conv1", "bn1", "layer")
        return convert_layers(tensors, names, cls.__name__, classifier=("fc.",))

    @classmethod
    def torch_names(cls, stem_conv: str, stem_norm: str, stage_prefix: str) -> LayerNames:
        """PyTorch's name of each layer, given what a state dict calls the stem and the stages."""
        names = block_names("stem", stem_conv, stem_norm)
        for stage, depth in enumerate(cls.depths):
            for i in range(depth):
                ours, theirs = f"stage{stage}_{i}", f"{stage_prefix}{stage + 1}.{i}"
                for n, layer in enumerate(cls.block.layers, 1):
                    names |= block_names(f"{ours}/{layer}", f"{theirs}.conv{n}", f"{theirs}.bn{n}")
                if not i and (stage or cls.block is Bottleneck):
                    shortcut = f"{theirs}.downsample"
                    names |= block_names(f"{ours}/shortcut", f"{shortcut}.0", f"{shortcut}.1")
        return names


class ResNet18(ResNet34):
    """Two basic blocks a stage."""

    depths = (2, 2, 2, 2)


class ResNet50(ResNet34):
    """The depths of ResNet34, in bottleneck blocks."""

    widths = (256, 512, 1024, 2048)
    block = Bottleneck
