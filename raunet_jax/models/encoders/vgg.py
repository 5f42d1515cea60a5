"""VGG11 (Simonyan and Zisserman, arXiv 1409.1556)."""

import flax.linen as nn
import jax

from raunet_jax.core.pytrees import Variables
from raunet_jax.models.encoders.encoder import Encoder
from raunet_jax.models.layers import Conv
from raunet_jax.models.torch_layers import Tensors, convert_layers
from raunet_jax.ops.pyramid import halve_by_maximum
from raunet_jax.ops.relu import relu

_TORCH_LAYERS = ((0,), (3,), (6, 8), (11, 13), (16, 18))
"""For each stage, the places of its convolutions in PyTorch's `features`."""


class VGG11(Encoder):
    """Five stages of one or two 3x3 convolutions, without batch norm."""

    widths = (64, 128, 256, 512, 512)
    strides = (1, 2, 4, 8, 16)

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> list[jax.Array]:
        def stages(_: VGG11, x: jax.Array) -> list[jax.Array]:
            outputs = []
            for stage, (width, layers) in enumerate(zip(self.widths, _TORCH_LAYERS, strict=True)):
                x = halve_by_maximum(x) if stage else x
                for i in range(len(layers)):
                    x = relu(Conv(width, 3, name=f"stage{stage}_{i}")(x))
                outputs.append(x := self.stage_output(x, stage))
            return outputs

        return (nn.remat(stages) if self.remat else stages)(self, images)

    @classmethod
    def from_torch(cls, tensors: Tensors) -> Variables:
        names = {
            f"stage{stage}_{i}": f"features.{place}"
            for stage, layers in enumerate(_TORCH_LAYERS)
            for i, place in enumerate(layers)
        }
        classifier = "pre_logits.", "head.", "classifier."  # timm's, and torchvision's
        return convert_layers(tensors, names, cls.__name__, classifier)
