"""The `model` and `loss` sections of a config."""

import typing
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from raunet_jax.data.recipe import EntropySettings, Share
from raunet_jax.settings import Settings

Widths = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]


class RAUNetSettings(Settings):
    """RAUNet, for frames."""

    name: Literal["raunet"]
    """Chooses this network."""
    weights: str | None = "timm/resnet34.tv_in1k"
    """The encoder's start: a ResNet34 on huggingface.co, a `.safetensors` file, or `null`."""
    attention: Literal["aam", "gau", "none"] = "aam"
    """How the decoder takes in the encoder's stages. `none` adds them, as LinkNet34 does."""
    project: bool = False
    """Gives AAM the 1x1 projection of the authors' release."""


class _Scales(Settings):
    name: str
    widths: Widths = (32, 64, 128, 256, 320)
    """The channels of each scale, finest first."""
    depth: PositiveInt = 2
    """Convolutions at each scale, on the way down and again on the way up."""
    attention: Literal["aam", "gau", "none"] = "none"
    """Fuses each skip connection. `none` concatenates it."""
    project: bool = False
    """Gives AAM its 1x1 projection."""


class ResUNetSettings(_Scales):
    """The residual-graph U-Net, for volumes or frames."""

    name: Literal["resunet"]
    """Chooses this network."""


class UNetSettings(_Scales):
    """The U-Net, for volumes or frames."""

    name: Literal["unet"]
    """Chooses this network."""
    widths: Widths = (32, 64, 128, 256, 512)
    """The channels of each scale, finest first."""
    strided: bool = False
    """Makes it the Res. U-Net without its residual graph. Otherwise it pools and interpolates."""
    deep_supervision: bool = False
    """Applies the loss at each coarser scale too, each at half the weight of the one before."""


class TernausNetSettings(Settings):
    """TernausNet, for frames."""

    name: Literal["ternausnet"]
    """Chooses this network."""
    weights: str | None = "timm/vgg11.tv_in1k"
    """The encoder's start: a VGG11 on huggingface.co, a `.safetensors` file, or `null`."""


class OwnSettings(Settings):
    """A network of your own, which is handed over from Python."""

    name: Literal["own"]
    """Chooses it."""


ModelSettings = RAUNetSettings | ResUNetSettings | UNetSettings | TernausNetSettings | OwnSettings
MODELS: dict[str, type[Settings]] = {
    typing.get_args(each.model_fields["name"].annotation)[0]: each
    for each in typing.get_args(ModelSettings)
}


class LossSettings(Settings):
    """What training minimises."""

    name: Literal["cel_dice", "cross_entropy", "dice", "focal", "tversky", "own"] = "cel_dice"
    """The loss. `own` is handed over from Python."""
    alpha: Share = 0.2
    """For `cel_dice`, the share of the Dice term."""
    form: Literal["present", "release"] = "present"
    """For `cel_dice`: average over the foreground classes in the batch, or sum over all classes
    as the authors' release does."""
    gamma: NonNegativeFloat = 2
    """For `focal`, the exponent."""
    beta: Share = 0.7
    """For `tversky`, the cost of a missed pixel. A false alarm costs `1 - beta`."""
    entropy: EntropySettings | None = None
    """Weights the pixels by multi-scale entropy. `{}` turns it on with its defaults."""
