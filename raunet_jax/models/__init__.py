"""The networks and their parts, as Flax Linen modules.

Each network maps images `[batch, *spatial, channels]` of any size to float32 logits
`[batch, *spatial, classes]`. It computes in the dtype of the images, and keeps parameters and
statistics in float32. Under `pmap` or `shard_map`, its `axis_name` makes batch norm span the
global batch. `remat` saves memory by recomputing each block in the backward pass.
"""

from raunet_jax.models.attention import AAM, GAU
from raunet_jax.models.graph import ResidualGraph
from raunet_jax.models.raunet import RAUNet
from raunet_jax.models.resnet import ResNet34
from raunet_jax.models.resunet import ResUNet
from raunet_jax.models.ternausnet import TernausNet
from raunet_jax.models.unet import UNet

__all__ = ["AAM", "GAU", "RAUNet", "ResNet34", "ResUNet", "ResidualGraph", "TernausNet", "UNet"]
