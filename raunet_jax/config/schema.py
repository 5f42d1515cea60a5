"""The schema of a config. Its defaults are the recommended pipeline."""

from typing import Self

from pydantic import Field, model_validator

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.config.loss_settings import LossSettings
from raunet_jax.config.patch_settings import AugmentSettings, PatchSettings
from raunet_jax.config.predict_settings import PredictSettings
from raunet_jax.config.preprocess_settings import PreprocessSettings
from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.config.training_settings import OptimiserSettings, TrainSettings
from raunet_jax.core.settings import Settings
from raunet_jax.models.network_settings import ModelSettings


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
        if self.train.batch() == 1:
            if self.model.has_attention:
                raise ValueError(
                    "train.batch_size must be 2 or more: with one sample, batch norm makes "
                    "model.attention constant"
                )
            if self.optimiser.scale_with_batch:
                raise ValueError(
                    "train.batch_size must be 2 or more: optimiser.scale_with_batch makes the "
                    "learning rate 0 for one sample"
                )
        if problems := self.predict.problems(self.augment.mirror):
            raise ValueError("; ".join(problems))
        return self
