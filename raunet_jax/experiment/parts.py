"""The network, the loss and the predictor that a config describes."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from raunet_jax import losses
from raunet_jax.checkpoint import flatten
from raunet_jax.errors import InputError
from raunet_jax.experiment.record import Blueprint
from raunet_jax.inference.predictor import Member
from raunet_jax.models import RAUNet, ResUNet, TernausNet, UNet
from raunet_jax.ops.compiler import usual_precision

Loss = Callable[..., jax.Array]

_NETWORKS = {"raunet": RAUNet, "resunet": ResUNet, "unet": UNet, "ternausnet": TernausNet}


@dataclass(frozen=True)
class Parts:
    """Builds what a blueprint names. It never names code: a part called `own` is handed over.

    Attributes:
      own_network: called as `network(images, train=...)`. Fields that it has by the names
        `num_classes`, `axis_name` and `remat` are set for it.
      own_loss: called as `loss(logits, labels, weights=..., axis_name=...)`.
    """

    blueprint: Blueprint
    own_network: nn.Module | None = None
    own_loss: Loss | None = None

    def model(self, axis_name: str | None = None) -> nn.Module:
        """The network. It needs `axis_name` only to train."""
        config, count = self.blueprint.config, len(self.blueprint.classes)
        if config.model.name == "own":
            model = _handed_over(self.own_network, "model", "network")
        else:
            options = config.model.model_dump(exclude={"name", "weights"})
            model = _NETWORKS[config.model.name](count, **options)
        remat = config.train.remat and axis_name is not None
        fields = {"num_classes": count, "axis_name": axis_name, "remat": remat}
        split = axis_name and jax.device_count() > 1
        if split and not hasattr(model, "axis_name") and set(self.shapes()) != {"params"}:
            raise InputError(
                "On several devices, the network's batch statistics must span the global batch. "
                "Give it a field `axis_name`, and pass that to its batch norms."
            )
        return model.clone(**{key: value for key, value in fields.items() if hasattr(model, key)})

    def loss(self) -> Loss:
        """The loss, with its options bound."""
        settings = self.blueprint.config.loss
        if settings.name == "own":
            return _handed_over(self.own_loss, "loss", "loss")
        loss = getattr(losses, settings.name)
        options = dict(settings, background=self.blueprint.classes.background)
        taken = inspect.signature(loss).parameters
        return functools.partial(loss, **{k: v for k, v in options.items() if k in taken})

    @property
    def dtype(self) -> jnp.dtype:
        """The type that the network computes in on this machine."""
        return jnp.dtype(self.blueprint.config.train.precision or usual_precision())

    def initialise(self, key: jax.Array) -> Any:
        """Random variables."""
        images = jnp.zeros((1, *self.blueprint.patch, self.blueprint.plan.channels))
        logits, variables = self.model().init_with_output(key, images, train=False)
        wanted = (*images.shape[:-1], len(self.blueprint.classes))
        if logits.shape != wanted:
            raise InputError(f"The network must give logits {wanted}, but gives {logits.shape}.")
        return {name: each for name, each in variables.items() if name != "auxiliary"}

    def shapes(self) -> Any:
        """The shapes of the variables."""
        return jax.eval_shape(self.initialise, jax.random.key(0))

    def check_fit(self, variables: Any, source: object) -> None:
        """Raises `InputError` unless `variables`, from `source`, are those of the network."""
        ours, theirs = (
            {name: leaf.shape for name, leaf in flatten(tree).items()}
            for tree in (self.shapes(), variables)
        )
        if wrong := sorted(name for name, _ in ours.items() ^ theirs.items()):
            raise InputError(
                f"{source} holds the weights of another network: {wrong[0]} is "
                f"{theirs.get(wrong[0], 'missing')} there, and {ours.get(wrong[0], 'missing')} "
                "here. Check the model's settings, its classes and its channels."
            )

    def member(self, variables: Any) -> Member:
        """The network with these variables, ready to predict on this host's first device."""
        variables = jax.device_put(variables, jax.local_devices()[0])
        own, config = self.own_network is not None, self.blueprint.config
        forward = self._own_forward if own else _shared_forward(self.model(), self.dtype)
        mirror = tuple(sorted(set(config.augment.mirror))) if config.predict.mirror else ()
        window = config.predict.window or self.blueprint.patch
        network = jax.tree_util.Partial(forward, variables)
        return Member(network, self.blueprint.plan, window, config.predict.overlap, mirror)

    @functools.cached_property
    def _own_forward(self) -> Callable[[Any, jax.Array], Any]:
        """Not shared, since a network with a list among its fields has no hash."""
        return _forward(self.model(), self.dtype)


def _forward(model: nn.Module, dtype: jnp.dtype) -> Callable[[Any, jax.Array], Any]:
    return lambda variables, images: model.apply(variables, images.astype(dtype), train=False)


_shared_forward = functools.cache(_forward)  # `jit` knows a function by its identity.


def _handed_over(part: Any, section: str, argument: str) -> Any:
    if part is None:
        raise InputError(
            f"{section}.name is own, and a folder never names code to run. Hand the {argument} "
            f"over from Python, with `{argument}=`."
        )
    return part
