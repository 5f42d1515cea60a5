"""All that prediction needs beside the weights. It is what a bundle stores, and no training setting
is part of it. A run has one too, worked out from its config.
"""

import dataclasses
from collections.abc import Sequence
from typing import Self

import flax.linen as nn
import jax
from pydantic import Field

from raunet_jax.config import Config, apply_overrides
from raunet_jax.config.data_settings import IMAGE_READING, DataSettings, PathPatterns
from raunet_jax.config.predict_settings import PredictSettings
from raunet_jax.config.preprocess_settings import PreprocessSettings
from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.config.training_settings import Precision, TrainSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.label_encoding import LabelEncoding, encoding_of
from raunet_jax.core.pytrees import Variables
from raunet_jax.core.settings import Settings, listed_settings
from raunet_jax.data.plan import Plan
from raunet_jax.inference.predictor import Predictor
from raunet_jax.inference.windowed_network import WindowedNetwork
from raunet_jax.models.folds import MeanOfFolds
from raunet_jax.models.network import Network
from raunet_jax.models.network_settings import ModelSettings
from raunet_jax.runs.lineage import Lineage

_ADJUSTABLE = (
    *("predict.", "preprocess.check_scale=", "train.precision="),
    *(f"data.{key}=" for key in IMAGE_READING),
)


class ModelSpec(Lineage):
    """A trained model, less its weights.

    Attributes:
      plan: the preprocessing.
      patch: the size of a training patch, which is the window unless `predict` has another.
      mirror_axes: the axes that the model has seen flipped, and so may be averaged over.
      precision: of the network's arithmetic, if it was set.
      predict: the sliding window and the post-processing.
      patterns: which files in a folder are its inputs.
      scores: how its masks are scored.
      folds: how many networks' weights it has, as `stack_folds` stacks them.
      averages_logits: whether those are averaged as nnU-Net's are, and not by their probabilities.
    """

    network: ModelSettings = Field(discriminator="name")
    classes: ClassTable
    plan: Plan
    patch: tuple[int, ...]
    mirror_axes: tuple[int, ...]
    precision: Precision | None
    predict: PredictSettings
    patterns: PathPatterns
    scores: ScoreSettings
    folds: int = 1
    averages_logits: bool = False

    @classmethod
    def of(cls, config: Config, classes: ClassTable, plan: Plan, patch: tuple[int, ...]) -> Self:
        """The model that `config` trains on data with these classes and this plan."""
        return cls(
            network=config.model,
            classes=classes,
            plan=plan.with_checks(config.preprocess),
            patch=patch,
            mirror_axes=tuple(sorted(set(config.augment.mirror))),
            precision=config.train.precision,
            predict=config.predict,
            patterns=config.data.patterns,
            scores=config.scores.with_regions_of(classes),
        )

    @property
    def encoding(self) -> LabelEncoding:
        """What the network's outputs mean, in training and in prediction."""
        return encoding_of(self.classes)

    @property
    def window(self) -> tuple[int, ...]:
        """What the network sees at once when it predicts."""
        return self.predict.window or self.patch

    def build_network(self, own: nn.Module | None = None) -> Network:
        """The network. A spec never names code, so a user's `own` has to be handed over."""
        shape, outputs = (*self.patch, self.plan.channels), self.encoding.num_outputs(self.classes)
        network = Network.build(self.network, shape, outputs, self.precision, own)
        if self.folds == 1:
            return network
        return dataclasses.replace(network, module=MeanOfFolds(network.module, self.folds))

    def windowed(self, network: Network, variables: Variables) -> WindowedNetwork:
        """`network` with these variables, ready to predict on this host's first device."""
        variables = jax.device_put(variables, jax.local_devices()[0])
        forward = jax.tree_util.Partial(network.forward, variables)
        mirror = self.mirror_axes if self.predict.mirror else ()
        sliding = self.window, self.predict.overlap, mirror
        return WindowedNetwork(forward, self.plan, *sliding, onednn=not network.is_own)

    def predictor(self, *networks: WindowedNetwork) -> Predictor:
        """The predictor of one network or an ensemble, with this model's post-processing."""
        return Predictor(networks, self.classes, self.encoding, self.predict)

    def adjusted(self, overrides: Sequence[str]) -> Self:
        """A copy with `--set` values, of those settings that may change after training."""
        if not overrides:
            return self
        if fixed := [override for override in overrides if not override.startswith(_ADJUSTABLE)]:
            raise InputError(
                f"--set {fixed[0]}: only {listed_settings(_ADJUSTABLE)} can change after training."
            )
        now = _Adjustable(predict=self.predict, train=TrainSettings(precision=self.precision))
        new = apply_overrides(now, overrides)
        raise_problems(
            self.plan.rank_problems({"predict.window": new.predict.window})
            + new.predict.problems(self.mirror_axes)
            + new.predict.class_problems(self.classes, self.plan.rank)
        )
        plan = self.plan.with_checks(new.preprocess)
        changes = {"predict": new.predict, "precision": new.train.precision, "plan": plan}
        reading = new.data.model_dump(include=set(IMAGE_READING), exclude_unset=True)
        classes = dataclasses.replace(self.classes, **reading)
        return self.model_copy(update={**changes, "classes": classes})


class _Adjustable(Settings):
    """Gives those settings the names that they have in a config."""

    predict: PredictSettings
    train: TrainSettings
    preprocess: PreprocessSettings = PreprocessSettings()
    data: DataSettings = DataSettings()
