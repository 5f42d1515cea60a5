"""The loss that a config names."""

import functools
import inspect
from collections.abc import Callable

import jax
import jax.numpy as jnp

from raunet_jax import losses
from raunet_jax.config.loss_settings import LossSettings
from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.core.errors import InputError, not_handed_over
from raunet_jax.core.label_encoding import LabelEncoding
from raunet_jax.runtime.devices import AXIS

type Loss = Callable[..., jax.Array]
"""Called as `loss(logits, labels, weights=..., axis_name=...)`, as those of `losses` can be."""


def make_loss(
    settings: LossSettings, classes: ClassTable, encoding: LabelEncoding, own: Loss | None = None
) -> Loss:
    """The loss with its options bound, or `own` if the settings say that it is a user's."""
    if settings.name == "own":
        if own is None:
            raise not_handed_over("loss", "loss")
        return own
    loss = getattr(losses, settings.name)
    options = dict(settings, background=classes.background, encoding=encoding, ignore_label=IGNORE)
    taken = inspect.signature(loss).parameters
    return functools.partial(loss, **{key: options[key] for key in options.keys() & taken})


def require_ignoring(loss: Loss, patch: tuple[int, ...], outputs: int, *, weighted: bool) -> None:
    """Raises `InputError` if a user's loss cannot take the label of padding.

    Training would otherwise skip just the batches that have some.
    """

    def of_sample(labels: jax.Array) -> jax.Array:
        weights = jnp.ones(labels.shape) if weighted else None
        return loss(jnp.zeros((*labels.shape, outputs)), labels, weights=weights, axis_name=AXIS)

    plain = jnp.zeros((1, *patch), jnp.uint8).at[:, -1].set(1)
    both = jnp.stack([plain, plain.at[:, 0].set(IGNORE)])[:, None]
    without, padded = jax.jit(jax.vmap(jax.vmap(of_sample, axis_name=AXIS)))(both)[:, 0]
    if jnp.isfinite(without) and not jnp.isfinite(padded):
        raise InputError(
            f"Your loss is not finite where labels are {IGNORE}, which marks padding and ignored "
            f"pixels. Pass ignore_label={IGNORE} to the losses that it calls."
        )
