"""The network, the loss and the predictor that a run's record describes."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from raunet_jax import losses
from raunet_jax.experiment.record import Record
from raunet_jax.inference.predictor import Member
from raunet_jax.models import RAUNet, ResUNet


def build_model(record: Record, axis_name: str | None = None) -> nn.Module:
    """The network. It needs `axis_name` only to train."""
    settings = record.config.model
    network = {"raunet": RAUNet, "resunet": ResUNet}[settings.name]
    options = settings.model_dump(exclude={"name", "weights"})
    remat = record.config.train.remat and axis_name is not None
    return network(len(record.classes), **options, axis_name=axis_name, remat=remat)


def build_loss(record: Record) -> Callable[..., jax.Array]:
    """The loss, with its options bound."""
    settings = record.config.loss
    if settings.name == "cross_entropy":
        return losses.cross_entropy
    return functools.partial(
        losses.cel_dice, alpha=settings.alpha, background=record.classes.background
    )


def compute_dtype(record: Record) -> jnp.dtype:
    """The type that the network computes in on this machine."""
    usual = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    return jnp.dtype(record.config.train.precision or usual)


def build_member(record: Record, variables: Any) -> Member:
    """The network with these variables, ready to predict on this host's first device."""
    variables = jax.device_put(variables, jax.local_devices()[0])
    network = jax.tree_util.Partial(_forward(build_model(record), compute_dtype(record)), variables)
    predict, axes = record.config.predict, tuple(sorted(set(record.config.augment.mirror)))
    window = predict.window or record.patch
    return Member(network, record.plan, window, predict.overlap, axes if predict.mirror else ())


@functools.cache  # `jit` knows a function by its identity.
def _forward(model: nn.Module, dtype: jnp.dtype) -> Callable[[Any, jax.Array], Any]:
    return lambda variables, images: model.apply(variables, images.astype(dtype), train=False)
