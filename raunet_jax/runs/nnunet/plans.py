"""nnU-Net's `plans.json`, in its present form and in that before version 2.3."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from raunet_jax.core.errors import InputError
from raunet_jax.core.text import some

_RESAMPLERS = ["resample_data_or_seg_to_shape"]


class Intensities(BaseModel, allow_inf_nan=False):
    """Of the training foreground in one channel."""

    mean: float
    std: float
    percentile_00_5: float
    percentile_99_5: float


class Architecture(BaseModel):
    """A network's class, and the arguments that it is built with."""

    network_class_name: str
    arch_kwargs: dict[str, Any]


class Configuration(BaseModel, allow_inf_nan=False):
    """One of a plan's configurations, such as `3d_fullres`. Axes are as nnU-Net transposes them."""

    patch_size: list[PositiveInt] = Field(min_length=2, max_length=3)
    spacing: list[PositiveFloat] = Field(min_length=2, max_length=3)
    normalization_schemes: list[str]
    use_mask_for_norm: list[bool]
    preprocessor_name: str
    resampling_fn_data: str
    resampling_fn_data_kwargs: dict[str, Any]
    resampling_fn_probabilities: str
    resampling_fn_probabilities_kwargs: dict[str, Any]
    architecture: Architecture


def _is_an_order(axes: list[int]) -> list[int]:
    if sorted(axes) != [0, 1, 2]:
        raise ValueError("must hold each of 0, 1 and 2")
    return axes


class Plans(BaseModel, allow_inf_nan=False):
    """The keys that prediction depends on."""

    configurations: dict[str, dict[str, Any]]
    transpose_forward: Annotated[list[int], AfterValidator(_is_an_order)]
    image_reader_writer: str
    label_manager: str = "LabelManager"
    original_median_spacing_after_transp: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    original_median_shape_after_transp: tuple[PositiveInt, PositiveInt, PositiveInt]
    foreground_intensity_properties_per_channel: dict[int, Intensities] = {}

    def configuration(self, name: str) -> Configuration:
        """With what it inherits. Raises `InputError` if it has a step that is not built here."""
        fields: dict[str, Any] = {}
        left, ancestor = dict(self.configurations), name
        while ancestor:
            if ancestor not in left:
                raise InputError(f"lacks the configuration {ancestor}. Use the model's own file.")
            fields = left.pop(ancestor) | fields
            ancestor = fields.pop("inherits_from", "")
        if previous := fields.get("previous_stage"):
            raise InputError(
                f"{name} is the second stage of a cascade, which cannot be converted. Convert the "
                f"model of {previous}, or one of 3d_fullres."
            )
        with validating(f"configurations.{name}"):
            if "architecture" not in fields:
                fields["architecture"] = _OldArchitecture(**fields).updated()
            found = Configuration(**fields)
        if len(found.spacing) != len(found.patch_size):
            raise InputError(f"{name} needs a spacing for each axis of its patch_size.")
        require("label manager", self.label_manager, ["LabelManager"])
        require("preprocessor", found.preprocessor_name, ["DefaultPreprocessor"])
        require("resampling", found.resampling_fn_data, _RESAMPLERS)
        require("resampling", found.resampling_fn_probabilities, _RESAMPLERS)
        return found


class _OldArchitecture(BaseModel):
    UNet_class_name: str
    UNet_base_num_features: int
    unet_max_num_features: int
    n_conv_per_stage_encoder: list[int]
    n_conv_per_stage_decoder: list[int]
    conv_kernel_sizes: list[list[int]]
    pool_op_kernel_sizes: list[list[int]]

    def updated(self) -> Architecture:
        scales = range(len(self.n_conv_per_stage_encoder))
        widths = [self.UNet_base_num_features * 2**k for k in scales]
        arguments = {
            "n_stages": len(scales),
            "features_per_stage": [min(width, self.unet_max_num_features) for width in widths],
            "kernel_sizes": self.conv_kernel_sizes,
            "strides": self.pool_op_kernel_sizes,
            "n_conv_per_stage": self.n_conv_per_stage_encoder,
            "n_conv_per_stage_decoder": self.n_conv_per_stage_decoder,
            "norm_op": "InstanceNorm3d",
            "norm_op_kwargs": {"affine": True},
            "nonlin": "LeakyReLU",
        }
        return Architecture(network_class_name=self.UNet_class_name, arch_kwargs=arguments)


def require(what: str, found: object, known: Collection[object]) -> None:
    """Refuses, by its name, a part of a model that is none of those that are built here."""
    if not any(found == each for each in known):
        raise InputError(
            f"the {what} {found} cannot be reproduced; only {some(known)} can. Predict with "
            "nnU-Net itself, or convert a model that was trained without it."
        )


@contextlib.contextmanager
def validating(key: str) -> Iterator[None]:
    """Turns pydantic's findings about the part of the plans at `key` into an `InputError`."""
    try:
        yield
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise InputError(
            f"{key} cannot be reproduced ({some(faults, 3)}). Use the file as nnU-Net wrote it."
        ) from error
