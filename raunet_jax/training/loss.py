"""The loss that a config names."""

import functools
import inspect
from collections.abc import Callable

import jax

from raunet_jax import losses
from raunet_jax.config.loss_settings import LossSettings
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import not_handed_over
from raunet_jax.core.label_encoding import LabelEncoding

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
    options = dict(settings, background=classes.background, encoding=encoding)
    taken = inspect.signature(loss).parameters
    return functools.partial(loss, **{key: options[key] for key in options.keys() & taken})
