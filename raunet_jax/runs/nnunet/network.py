"""From nnU-Net's architecture and state dict to the settings and variables of `NnUNet`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import traverse_util
from pydantic import BaseModel, ConfigDict, PositiveInt

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import slice_shape
from raunet_jax.core.pytrees import Variables
from raunet_jax.core.text import some
from raunet_jax.io.torch_checkpoints import StoredTensor
from raunet_jax.models.network_settings import NnUNetSettings
from raunet_jax.models.nnunet import EPSILON, SLOPE
from raunet_jax.models.torch_layers import LayerNames, block_names
from raunet_jax.runs.nnunet.axes import Axes
from raunet_jax.runs.nnunet.plans import Configuration, require, validating

_IS_RESIDUAL = {"PlainConvUNet": False, "ResidualEncoderUNet": True}
_NO_EFFECT = ("conv_op", "conv_bias", "dropout_op", "dropout_op_kwargs", "deep_supervision")
"""Arguments that change nothing in prediction, or that the weights show."""
_SPARE = ("decoder.encoder.", "decoder.seg_layers.")
"""Second names of the encoder's weights, and the heads of deep supervision."""


class _Arguments(BaseModel):
    """One value stands for all scales, and one kernel size or stride for all axes."""

    model_config = ConfigDict(extra="forbid")

    n_stages: PositiveInt
    features_per_stage: int | list[int]
    kernel_sizes: int | list[int | list[int]]
    strides: int | list[int | list[int]]
    n_conv_per_stage: int | list[int] = []
    n_blocks_per_stage: int | list[int] = []
    n_conv_per_stage_decoder: int | list[int]
    norm_op: str | None = None
    norm_op_kwargs: dict[str, Any] | None = None
    nonlin: str | None = None
    nonlin_kwargs: dict[str, Any] | None = None
    nonlin_first: bool = False


def network_settings(configuration: Configuration, axes: Axes) -> NnUNetSettings:
    """A 2D network becomes a 3D one whose kernels and windows are one slice thick."""
    architecture, rank = configuration.architecture, len(configuration.patch_size)
    require("architecture", name := _last_word(architecture.network_class_name), _IS_RESIDUAL)
    with validating("arch_kwargs"):
        given = _Arguments(
            **{key: each for key, each in architecture.arch_kwargs.items() if key not in _NO_EFFECT}
        )
        _require_usual_layers(given)

        def by_scale(value: Any, count: int = given.n_stages) -> list[Any]:
            return value if isinstance(value, list) else [value] * count

        def by_axis(sizes: Any) -> list[tuple[int, ...]]:
            each = [by_scale(size, rank) for size in by_scale(sizes)]
            if any(len(size) != rank for size in each):
                raise InputError(f"{sizes} in arch_kwargs must have {rank} numbers for each scale.")
            return [axes.ours(size, 1) for size in each]

        return NnUNetSettings(
            name="nnunet",
            widths=by_scale(given.features_per_stage),
            strides=by_axis(given.strides),
            kernels=by_axis(given.kernel_sizes),
            blocks=by_scale(given.n_blocks_per_stage or given.n_conv_per_stage),
            decoder_blocks=by_scale(given.n_conv_per_stage_decoder, given.n_stages - 1)[::-1],
            residual=_IS_RESIDUAL[name],
        )


def _require_usual_layers(given: _Arguments) -> None:
    require("norm", _last_word(given.norm_op), ["InstanceNorm3d", "InstanceNorm2d"])
    usual = {"affine": True, "eps": EPSILON, "track_running_stats": False}
    options = usual | {"affine": False} | (given.norm_op_kwargs or {})
    require("norm with", {key: options[key] for key in usual}, [usual])
    require("activation", _last_word(given.nonlin), ["LeakyReLU"])
    require("negative_slope", (given.nonlin_kwargs or {}).get("negative_slope", SLOPE), [SLOPE])
    require("setting nonlin_first =", given.nonlin_first, [False])


def _last_word(path: str | None) -> str:
    return str(path).rpartition(".")[2]


def network_variables(
    tensors: Mapping[str, StoredTensor], settings: NnUNetSettings, axes: Axes
) -> Variables:
    """Raises `InputError` if a tensor is missing, or is left over."""
    left = {
        name.removeprefix("module.").removeprefix("_orig_mod."): t for name, t in tensors.items()
    }

    def take(name: str) -> np.ndarray:
        if name not in left:
            raise InputError(f"lacks the weights {name}, so it is not the network of plans.json.")
        if not np.isfinite(tensor := left.pop(name).read()).all():
            raise InputError(f"{name} is not finite, so its training has diverged.")
        return tensor

    spatial = [2 + axis for axis in slice_shape(axes.theirs)]  # `NnUNet` reverses its axes.
    flat: dict[str, np.ndarray] = {}
    for ours, theirs in _layer_names(settings).items():
        weight, bias = take(f"{theirs}.weight"), f"{theirs}.bias"
        if ours.endswith("/norm"):
            flat |= {f"{ours}/scale": weight, f"{ours}/bias": take(bias)}
            continue
        channels = (0, 1) if ours.startswith("up") else (1, 0)
        weight = np.expand_dims(weight, tuple(range(2, 7 - weight.ndim)))
        flat[f"{ours}/kernel"] = weight.transpose(*spatial, *channels)
        if ours.endswith("/conv"):  # Instance norm cancels its bias.
            left.pop(bias, None)
        else:
            zeros = np.zeros(weight.shape[channels[1]], np.float32)
            flat[f"{ours}/bias"] = take(bias) if bias in left else zeros
    if extra := [name for name in left if not (name.startswith(_SPARE) or "all_modules" in name)]:
        raise InputError(
            f"has the weights {some(extra, 3)}, for which the network of plans.json has no place."
        )
    return {"params": traverse_util.unflatten_dict(flat, "/")}


def _layer_names(settings: NnUNetSettings) -> LayerNames:
    blocks = {"stem": "encoder.stem.convs.0"} if settings.residual else {}
    for k, width in enumerate(settings.widths):
        for b in range(settings.blocks[k]):
            ours, theirs = f"encode{k}_{b}", f"encoder.stages.{k}.blocks.{b}"
            if not settings.residual:
                blocks[ours] = f"encoder.stages.{k}.0.convs.{b}"
                continue
            blocks |= {f"{ours}/first": f"{theirs}.conv1", f"{ours}/second": f"{theirs}.conv2"}
            if k and not b and width != settings.widths[k - 1]:
                is_pooled = np.max(settings.strides[k]) > 1
                blocks[f"{ours}/project"] = f"{theirs}.skip.{int(is_pooled)}"
    last = len(settings.decoder_blocks) - 1  # They count the decoder's scales from the coarsest.
    names = {"logits": f"decoder.seg_layers.{last}"}
    for k, count in enumerate(settings.decoder_blocks):
        names[f"up{k}"] = f"decoder.transpconvs.{last - k}"
        blocks |= {f"decode{k}_{b}": f"decoder.stages.{last - k}.convs.{b}" for b in range(count)}
    for ours, theirs in blocks.items():
        names |= block_names(ours, f"{theirs}.conv", f"{theirs}.norm")
    return names
