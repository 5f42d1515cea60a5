"""A config's optimiser, augmentation and step, put together."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import optax

from raunet_jax.config import Config
from raunet_jax.core.pytrees import Variables
from raunet_jax.data.augment import Augmenter
from raunet_jax.models.network import Network
from raunet_jax.runtime.devices import AXIS
from raunet_jax.training.loss import Loss
from raunet_jax.training.optimiser import make_optimiser
from raunet_jax.training.step import State, Step, initial_state, make_step


class Trainer(NamedTuple):
    """What a run does on its devices. It needs no data."""

    augment: Augmenter
    optimiser: optax.GradientTransformation
    step: Step
    keeps_average: bool

    @classmethod
    def of(
        cls,
        config: Config,
        network: Network,
        loss: Loss,
        *,
        spacing: Sequence[float] | None,
        schedule: optax.Schedule,
        steps: int,
    ) -> Self:
        """For a run of `steps`. Frames have no `spacing`."""
        patch = network.input_shape[:-1]
        augment = Augmenter(config.augment, patch, spacing or (1,) * len(patch))
        has_frozen = bool(getattr(config.model, "frozen_stages", 0))
        optimiser = make_optimiser(config.optimiser, schedule, has_frozen=has_frozen)
        frozen_share = config.train.frozen_norm_share
        step = make_step(
            network.for_training(AXIS, remat=config.train.remat),
            loss,
            optimiser,
            augment,
            dtype=network.dtype,
            average=config.optimiser.average,
            freeze_after=round((1 - frozen_share) * steps) if frozen_share else None,
            loss_stride=config.loss.stride,
        )
        return cls(augment, optimiser, step, config.optimiser.average is not None)

    def first_state(self, variables: Variables) -> State:
        """The state before the first step."""
        return initial_state(variables, self.optimiser, self.keeps_average)
