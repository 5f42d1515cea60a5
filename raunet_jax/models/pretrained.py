"""ImageNet weights for `ResNet34`, converted from their PyTorch layout."""

from typing import Any

import numpy as np
from etils import epath
from flax import traverse_util
from safetensors import SafetensorError
from safetensors.numpy import load

from raunet_jax.errors import InputError
from raunet_jax.models.resnet import STAGES

IMAGENET = "timm/resnet34.tv_in1k"

_NORM = {
    "weight": ("params", "scale"),
    "bias": ("params", "bias"),
    "running_mean": ("batch_stats", "mean"),
    "running_var": ("batch_stats", "var"),
}


def resnet34_variables(source: str = IMAGENET) -> dict[str, Any]:
    """The `params` and `batch_stats` of `ResNet34`, which is the `encoder` of `RAUNet`.

    Args:
      source: a `.safetensors` file with timm's or torchvision's names, or the name of a model
        on huggingface.co that has one.
    """
    try:
        tensors = load(_fetch(source).read_bytes())
        flat = {}
        for block, (conv, norm) in _blocks().items():
            flat["params", *block, "conv", "kernel"] = tensors[f"{conv}.weight"].transpose(
                2, 3, 1, 0
            )
            for theirs, (collection, ours) in _NORM.items():
                flat[collection, *block, "norm", ours] = tensors[f"{norm}.{theirs}"]
    except (OSError, SafetensorError) as error:
        raise InputError(f"model.weights: {source} cannot be read ({error}).") from error
    except KeyError as error:
        raise InputError(f"model.weights: {source} is no ResNet34: it lacks {error}.") from error
    return traverse_util.unflatten_dict({k: np.float32(v) for k, v in flat.items()})


def _fetch(source: str) -> epath.Path:
    if source.lower().endswith(".safetensors"):
        return epath.Path(source).expanduser()
    from huggingface_hub import hf_hub_download

    try:
        return epath.Path(hf_hub_download(source, "model.safetensors"))
    except Exception as error:  # The client raises those of its HTTP library too.
        raise InputError(
            f"model.weights: {source} cannot be downloaded from huggingface.co "
            f"({type(error).__name__}). Set it to a local .safetensors file, or to null to start "
            "from random weights."
        ) from error


def _blocks() -> dict[tuple[str, ...], tuple[str, str]]:
    """For each of our `ConvBlock`s, PyTorch's names for its convolution and its norm."""
    blocks: dict[tuple[str, ...], tuple[str, str]] = {("stem",): ("conv1", "bn1")}
    for stage, (_, count) in enumerate(STAGES):
        for i in range(count):
            ours, theirs = f"stage{stage}_{i}", f"layer{stage + 1}.{i}"
            blocks[ours, "first"] = (f"{theirs}.conv1", f"{theirs}.bn1")
            blocks[ours, "second"] = (f"{theirs}.conv2", f"{theirs}.bn2")
            if stage and not i:
                blocks[ours, "shortcut"] = (f"{theirs}.downsample.0", f"{theirs}.downsample.1")
    return blocks
