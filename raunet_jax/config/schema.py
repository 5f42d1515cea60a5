"""The schema of a config. Its defaults are the recommended pipeline."""

from typing import Self

from pydantic import Field, model_validator

from raunet_jax.config.parts import LossSettings, ModelSettings
from raunet_jax.data.recipe import AugmentSettings, PatchSettings, PreprocessSettings
from raunet_jax.data.settings import DataSettings
from raunet_jax.evaluation.settings import ScoreSettings
from raunet_jax.inference.settings import PredictSettings
from raunet_jax.settings import Settings
from raunet_jax.training.settings import OptimiserSettings, TrainSettings


class Config(Settings):
    """All that defines a run."""

    seed: int = Field(default=0, ge=0, lt=2**31)
    """The source of all randomness: initial weights, sampling and augmentation."""
    data: DataSettings = DataSettings()
    preprocess: PreprocessSettings = PreprocessSettings()
    patches: PatchSettings = PatchSettings()
    augment: AugmentSettings = AugmentSettings()
    model: ModelSettings = Field(discriminator="name")
    loss: LossSettings = LossSettings()
    optimiser: OptimiserSettings = OptimiserSettings()
    train: TrainSettings = TrainSettings()
    predict: PredictSettings = PredictSettings()
    scores: ScoreSettings = ScoreSettings()

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if self.train.batch_size == 1:
            if getattr(self.model, "attention", "none") != "none":
                raise ValueError(
                    "train.batch_size must be 2 or more: with one sample, batch norm makes "
                    "model.attention constant"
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
