"""The schema of a config. Its defaults are the recommended pipeline."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from raunet_jax.data.recipe import (
    AugmentSettings,
    EntropySettings,
    PatchSettings,
    PreprocessSettings,
    Share,
)
from raunet_jax.data.settings import DataSettings
from raunet_jax.inference.settings import PredictSettings
from raunet_jax.settings import Settings
from raunet_jax.training.settings import OptimiserSettings, TrainSettings


class RAUNetSettings(Settings):
    """RAUNet, for frames."""

    name: Literal["raunet"]
    """Chooses this network."""
    weights: str | None = "timm/resnet34.tv_in1k"
    """The encoder's start: a model on huggingface.co, a `.safetensors` file, or `null`."""
    attention: Literal["aam", "none"] = "aam"
    """How the decoder takes in the encoder's stages. `none` adds them."""
    project: bool = False
    """Gives AAM the 1x1 projection of the authors' release."""


class ResUNetSettings(Settings):
    """The residual-graph U-Net, for volumes or frames."""

    name: Literal["resunet"]
    """Chooses this network."""
    widths: tuple[PositiveInt, ...] = Field(default=(32, 64, 128, 256, 320), min_length=1)
    """The channels of each scale, finest first."""
    depth: PositiveInt = 2
    """Convolutions in each projection."""


class LossSettings(Settings):
    """What training minimises."""

    name: Literal["cel_dice", "cross_entropy"] = "cel_dice"
    """The loss."""
    alpha: Share = 0.2
    """For `cel_dice`, the share of the Dice term."""
    entropy: EntropySettings | None = None
    """Weights the cross entropy by multi-scale entropy. `{}` turns it on with its defaults."""


class Config(Settings):
    """All that defines a run."""

    seed: int = Field(default=0, ge=0, lt=2**31)
    """The source of all randomness: initial weights, sampling and augmentation."""
    data: DataSettings = DataSettings()
    preprocess: PreprocessSettings = PreprocessSettings()
    patches: PatchSettings = PatchSettings()
    augment: AugmentSettings = AugmentSettings()
    model: Annotated[RAUNetSettings | ResUNetSettings, Field(discriminator="name")]
    loss: LossSettings = LossSettings()
    optimiser: OptimiserSettings = OptimiserSettings()
    train: TrainSettings = TrainSettings()
    predict: PredictSettings = PredictSettings()

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if self.train.batch_size == 1:
            if self.model.name == "raunet" and self.model.attention == "aam":
                raise ValueError(
                    "train.batch_size must be 2 or more: with one sample, the batch norm in AAM "
                    "makes the attention constant"
                )
            if self.optimiser.scale_with_batch:
                raise ValueError(
                    "train.batch_size must be 2 or more: optimiser.scale_with_batch makes the "
                    "learning rate 0 for one sample"
                )
        if self.predict.mirror and not self.augment.mirror:
            raise ValueError("predict.mirror needs a model trained with axes in augment.mirror")
        if self.predict.min_size and self.data.background is None:
            raise ValueError("predict.min_size needs a background class to give the pieces to")
        return self
