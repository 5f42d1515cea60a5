"""Weights saved by PyTorch, as our variables: ImageNet encoders, and the authors' RAUNet.

A `source` is a `.safetensors` file, or the name of a model on huggingface.co that has one.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath
from flax import traverse_util
from safetensors import SafetensorError
from safetensors.numpy import load

from raunet_jax.errors import InputError
from raunet_jax.models.resnet import STAGES
from raunet_jax.models.ternausnet import VGG_STAGES

Tensors = Mapping[str, np.ndarray]
_Names = dict[str, str]
"""For the path of each of our convolutions and norms, PyTorch's name of that layer."""

_NORM = {
    "weight": "params/{}/scale",
    "bias": "params/{}/bias",
    "running_mean": "batch_stats/{}/mean",
    "running_var": "batch_stats/{}/var",
}


def read_tensors(source: epath.PathLike) -> Tensors:
    """A state dict, without the `module.` that `DataParallel` puts before its names."""
    try:
        tensors = load(_fetch(str(source)).read_bytes())
    except (OSError, SafetensorError, KeyError) as error:
        raise InputError(f"{source} cannot be read as float safetensors ({error}).") from error
    return {name.removeprefix("module."): tensor for name, tensor in tensors.items()}


def resnet34_variables(tensors: Tensors) -> dict[str, Any]:
    """The variables of `RAUNet`'s `encoder`, from timm's or torchvision's names."""
    return _convert(tensors, _resnet("", "conv1", "bn1", "layer"), "ResNet34")


def vgg11_variables(tensors: Tensors) -> dict[str, Any]:
    """The variables of `TernausNet`'s `encoder`, from timm's or torchvision's names."""
    ours = [f"stage{k}_{i}" for k, widths in enumerate(VGG_STAGES) for i in range(len(widths))]
    theirs = [f"features.{i}" for i in (0, 3, 6, 8, 11, 13, 16, 18)]
    return _convert(tensors, dict(zip(ours, theirs, strict=True)), "VGG11")


def raunet_variables(tensors: Tensors) -> dict[str, Any]:
    """The variables of `RAUNet(project=True)`, from the names in the authors' release.

    Their network ends in `log_softmax`, and ours just before it. If theirs has one output, which
    is the logit of the foreground, ours has two, and the first is 0.
    """
    names = _resnet("encoder/", "firstconv", "firstbn", "encoder")
    for i in range(4):
        ours, theirs = f"decoder{i}", f"decoder{4 - i}"
        names |= _block(f"{ours}/narrow", f"{theirs}.conv1", f"{theirs}.norm1")
        names |= _block(f"{ours}/up", f"{theirs}.deconv2", f"{theirs}.norm2")
        names |= _block(f"{ours}/widen", f"{theirs}.conv3", f"{theirs}.norm3")
    for i in range(3):
        ours, theirs = f"attention{i}", f"gau{3 - i}"
        for part, n in {"high": 1, "low": 2, "project": 4}.items():
            names |= _block(f"{ours}/{part}", f"{theirs}.conv{n}.0", f"{theirs}.conv{n}.1")
        names[f"{ours}/mix"] = f"{theirs}.conv3.0"
    names |= {"head_up": "finaldeconv1", "head_conv": "finalconv2", "logits": "finalconv3"}
    variables = _convert(tensors, names, "RAUNet of the authors' release")
    logits = variables["params"]["logits"]
    if len(logits["bias"]) == 1:
        logits |= {key: np.concatenate([0 * w, w], -1) for key, w in logits.items()}
    return variables


def _convert(tensors: Tensors, names: _Names, network: str) -> dict[str, Any]:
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


def _block(ours: str, conv: str, norm: str) -> _Names:
    return {f"{ours}/conv": conv, f"{ours}/norm": norm}


def _resnet(prefix: str, conv: str, norm: str, stages: str) -> _Names:
    names = _block(f"{prefix}stem", conv, norm)
    for stage, (_, count) in enumerate(STAGES):
        for i in range(count):
            ours, theirs = f"{prefix}stage{stage}_{i}", f"{stages}{stage + 1}.{i}"
            names |= _block(f"{ours}/first", f"{theirs}.conv1", f"{theirs}.bn1")
            names |= _block(f"{ours}/second", f"{theirs}.conv2", f"{theirs}.bn2")
            if stage and not i:
                shortcut = f"{theirs}.downsample"
                names |= _block(f"{ours}/shortcut", f"{shortcut}.0", f"{shortcut}.1")
    return names


def _fetch(source: str) -> epath.Path:
    if source.lower().endswith(".safetensors"):
        return epath.Path(source).expanduser()
    if source.lower().endswith((".pt", ".pth")):
        raise InputError(
            f"{source} is a pickle, which can run code when it is opened. In PyTorch, save the "
            "network with safetensors.torch.save_file(model.state_dict(), 'raunet.safetensors')."
        )
    from huggingface_hub import hf_hub_download

    try:
        return epath.Path(hf_hub_download(source, "model.safetensors"))
    except Exception as error:  # The client raises those of its HTTP library too.
        raise InputError(
            f"{source} cannot be downloaded from huggingface.co ({type(error).__name__}). Set "
            "model.weights to a local .safetensors file, or to null to start from random weights."
        ) from error
