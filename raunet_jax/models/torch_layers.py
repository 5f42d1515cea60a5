"""PyTorch's convolutions and batch norms, as the variables of ours."""

from collections.abc import Mapping

import numpy as np
from flax import traverse_util

from raunet_jax.core.errors import InputError
from raunet_jax.core.pytrees import Variables

type Tensors = Mapping[str, np.ndarray]
"""A PyTorch state dict."""
type LayerNames = dict[str, str]
"""For the path of each of our convolutions and norms, PyTorch's name of that layer."""

_NORM = {
    "weight": "params/{}/scale",
    "bias": "params/{}/bias",
    "running_mean": "batch_stats/{}/mean",
    "running_var": "batch_stats/{}/var",
}


def block_names(ours: str, conv: str, norm: str) -> LayerNames:
    """The two layers of the `ConvBlock` at the path `ours`."""
    return {f"{ours}/conv": conv, f"{ours}/norm": norm}


def convert_layers(tensors: Tensors, names: LayerNames, network: str) -> Variables:
    """The float32 variables of the layers in `names`. `network` is for the error."""
    flat: dict[str, np.ndarray] = {}
    try:
        for ours, theirs in names.items():
            if ours.endswith("/norm"):
                flat |= {path.format(ours): tensors[f"{theirs}.{k}"] for k, path in _NORM.items()}
                continue
            order = (2, 3, 0, 1) if "deconv" in theirs else (2, 3, 1, 0)
            flat[f"params/{ours}/kernel"] = tensors[f"{theirs}.weight"].transpose(order)
            if f"{theirs}.bias" in tensors:
                flat[f"params/{ours}/bias"] = tensors[f"{theirs}.bias"]
    except KeyError as error:
        raise InputError(f"The weights are no {network}: they lack {error}.") from error
    return traverse_util.unflatten_dict({k: v.astype(np.float32) for k, v in flat.items()}, "/")
