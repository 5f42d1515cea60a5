"""The schema of a config. With a `budget`, the planner's choices replace its defaults."""

from typing import Any, Self

from pydantic import Field, model_validator

from raunet_jax.config.budget_settings import BudgetSettings
from raunet_jax.config.data_settings import DataSettings
from raunet_jax.config.loss_settings import LossSettings
from raunet_jax.config.patch_settings import AugmentSettings, PatchSettings
from raunet_jax.config.predict_settings import PredictSettings
from raunet_jax.config.preprocess_settings import PreprocessSettings
from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.config.training_settings import OptimiserSettings, TrainSettings
from raunet_jax.core.settings import Settings
from raunet_jax.models.network_settings import MODELS, LeanUNetSettings, ModelSettings

_PLANNED = "lean_unet", "lean_fpn", "raunet"
"""With a budget, a `model` section without a name is the first of these that has all its keys."""


class Config(Settings):
    """All that defines a run."""

    seed: int = Field(default=0, ge=0, lt=2**31)
    """The source of all randomness: initial weights, sampling and augmentation."""
    data: DataSettings = DataSettings()
    budget: BudgetSettings | None = None
    preprocess: PreprocessSettings = PreprocessSettings()
    patches: PatchSettings = PatchSettings()
    augment: AugmentSettings = AugmentSettings()
    model: ModelSettings = Field(default=LeanUNetSettings(name="lean_unet"), discriminator="name")
    loss: LossSettings = LossSettings()
    optimiser: OptimiserSettings = OptimiserSettings()
    train: TrainSettings = TrainSettings()
    predict: PredictSettings = PredictSettings()
    scores: ScoreSettings = ScoreSettings()

    @property
    def is_all_built_in(self) -> bool:
        """Whether neither the network nor the loss is a user's own."""
        return "own" not in (self.model.name, self.loss.name)

    @model_validator(mode="before")
    @classmethod
    def _planned_network_needs_no_name(cls, given: Any) -> Any:
        is_planned = isinstance(given, dict) and given.get("budget") is not None
        if is_planned and given.get("model") == {}:
            return {key: section for key, section in given.items() if key != "model"}
        if is_planned and isinstance(given.get("model"), dict):
            fitting = (
                n for n in _PLANNED if given["model"].keys() <= MODELS[n].model_fields.keys()
            )
            return given | {"model": {"name": next(fitting, _PLANNED[0])} | given["model"]}
        return given

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        if self.budget is None and "model" not in self.model_fields_set:
            raise ValueError(
                f"model.name must be one of {', '.join(MODELS)}. Or set "
                "budget.minutes and leave the network to the planner"
            )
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
        flips_are_open = self.budget and "mirror" not in self.augment.model_fields_set
        if not flips_are_open and (problems := self.predict.problems(self.augment.mirror)):
            raise ValueError("; ".join(problems))
        return self
