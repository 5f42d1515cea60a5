"""The networks, as Flax Linen modules.

Each maps images `[batch, *spatial, channels]` of any size to float32 logits
`[batch, *spatial, classes]`. It computes in the dtype of the images, and keeps parameters and
statistics in float32. Under `pmap` or `shard_map`, its `axis_name` makes batch norm span the
global batch. `remat` saves memory by recomputing each block in the backward pass.
"""

from raunet_jax.models.attention import AAM
from raunet_jax.models.raunet import RAUNet
from raunet_jax.models.resnet import ResNet34
from raunet_jax.models.resunet import ResUNet

__all__ = ["AAM", "RAUNet", "ResNet34", "ResUNet"]
