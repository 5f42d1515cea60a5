"""Adam with the learning-rate schedules of both papers, and warm-up."""

import math

import jax
import jax.numpy as jnp
import optax

from raunet_jax.config.training_settings import OptimiserSettings


def make_schedule(
    settings: OptimiserSettings, *, steps: int, batch_size: int, cases: int
) -> optax.Schedule:
    """The learning rate after a number of updates, for a run of `steps` on `cases` cases."""
    peak = settings.learning_rate * (math.sqrt(batch_size - 1) if settings.scale_with_batch else 1)
    between_drops = max(1, round(settings.decay_epochs * cases / batch_size))
    falling = {
        "linear": optax.linear_schedule(peak, 0, steps),
        "exponential": optax.exponential_decay(peak, max(1, steps - 1), settings.decay),
        "step": optax.exponential_decay(peak, between_drops, settings.decay, staircase=True),
        "constant": optax.constant_schedule(peak),
    }[settings.schedule]
    return lambda count: falling(count) * jnp.minimum(1, (count + 1) / (settings.warmup_steps + 1))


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
