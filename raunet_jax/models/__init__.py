"""The networks and their parts, as Flax Linen modules.

Each network maps images `[batch, *spatial, channels]` of any size to float32 logits
`[batch, *spatial, classes]`. It computes in the dtype of the images, and keeps parameters and
statistics in float32. Under `pmap` or `shard_map`, its `axis_name` makes batch norm span the
global batch. `remat` saves memory by recomputing each block in the backward pass.
"""

import lazy_loader

# The names in `__init__.pyi` load on first use, so that reading a config does not load JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
