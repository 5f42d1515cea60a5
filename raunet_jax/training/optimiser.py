"""Adam with the learning-rate schedules of both papers, and warm-up."""

import math

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from pydantic import NonNegativeInt, PositiveFloat

from raunet_jax.config.training_settings import OptimiserSettings
from raunet_jax.core.settings import Settings

MAX_RISE = 1.05
"""The most that the learning rate is multiplied by in one step, once a run is made longer."""


class Ramp(Settings):
    """After `updates`, the learning rate rises from `rate` until it meets the schedule."""

    updates: NonNegativeInt
    rate: PositiveFloat


def make_schedule(
    settings: OptimiserSettings,
    *,
    steps: int,
    batch_size: int,
    cases: int,
    warmup: int | None = None,
    ramp: Ramp | None = None,
) -> optax.Schedule:
    """The learning rate after a number of updates, for a run of `steps` on `cases` cases.

    Args:
      warmup: in place of `settings.warmup_steps`.
    """
    peak = settings.learning_rate * (math.sqrt(batch_size - 1) if settings.scale_with_batch else 1)
    between_drops = max(1, round(settings.decay_epochs * cases / batch_size))
    falling = {
        "linear": optax.linear_schedule(peak, 0, steps),
        "exponential": optax.exponential_decay(peak, max(1, steps - 1), settings.decay),
        "step": optax.exponential_decay(peak, between_drops, settings.decay, staircase=True),
        "constant": optax.constant_schedule(peak),
    }[settings.schedule]
    rising = settings.warmup_steps if warmup is None else warmup

    def rate(count: ArrayLike) -> jax.Array:
        planned = falling(count) * jnp.minimum(1, (count + 1) / (rising + 1))
        if ramp is None:
            return planned
        return jnp.minimum(planned, ramp.rate * MAX_RISE ** jnp.maximum(count - ramp.updates, 0))

    return rate


def make_optimiser(
    settings: OptimiserSettings, schedule: optax.Schedule
) -> optax.GradientTransformation:
    """Adam, with the clipping, the weight decay and the encoder's rate of `settings`."""
    clip = optax.clip_by_global_norm(settings.clip_norm) if settings.clip_norm else optax.identity()
    adam = optax.adamw(
        schedule,
        weight_decay=settings.weight_decay,
        mask=lambda params: jax.tree.map(lambda p: p.ndim > 1, params),
    )
    encoder = optax.masked(
        optax.scale(settings.encoder_factor),
        lambda params: {name: name == "encoder" for name in params},
    )
    return optax.named_chain(("clip", clip), ("adam", adam), ("encoder", encoder))
