"""Any network, ours or a user's, as the trainer and the predictor use it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp

from raunet_jax.core.errors import InputError
from raunet_jax.core.pytrees import Variables, check_same_shapes
from raunet_jax.models.network_settings import NetworkSettings, OwnSettings
from raunet_jax.ops.compiler import arithmetic_in, plain_xla, precision_here

type Forward = Callable[[Variables, jax.Array], jax.Array]


@dataclass(frozen=True, eq=False)
class Network:
    """A Flax module, with the input and the number of outputs that it is built for.

    Attributes:
      module: called as `module(images, train=...)`.
      input_shape: `[*patch, channels]`.
      dtype: the type that it computes in.
      is_own: whether a user handed it over. Only then can it differ from what its settings say.
    """

    module: nn.Module
    input_shape: tuple[int, ...]
    outputs: int
    dtype: jnp.dtype
    is_own: bool

    @classmethod
    def build(
        cls,
        settings: NetworkSettings,
        input_shape: tuple[int, ...],
        outputs: int,
        precision: str | None,
        own: nn.Module | None = None,
    ) -> Self:
        """The network of `settings`, or `own` if they say that it is a user's.

        Fields that `own` has by the names `num_classes`, `axis_name` and `remat` are set for it.
        """
        is_own = own is not None and isinstance(settings, OwnSettings)
        module = own if own is not None and is_own else settings.build(outputs)
        module = _with_fields(module, num_classes=outputs, axis_name=None, remat=False)
        return cls(module, input_shape, outputs, jnp.dtype(precision_here(precision)), is_own)

    def for_training(self, axis_name: str, *, remat: bool) -> nn.Module:
        """The module, with batch statistics that span the devices along `axis_name`."""
        unaware = jax.device_count() > 1 and not hasattr(self.module, "axis_name")
        if unaware and set(self.shapes()) != {"params"}:
            raise InputError(
                "On several devices, the network's batch statistics must span the global batch. "
                "Give it a field `axis_name`, and pass that to its batch norms."
            )
        return _with_fields(self.module, axis_name=axis_name, remat=remat)

    @functools.cached_property
    def forward(self) -> Forward:
        """From variables and images to logits, for prediction.

        `jit` knows a function by its identity, so equal networks share this one, and with it their
        compiled programs. A user's network may have no hash, so it gets its own.
        """
        return (_forward if self.is_own else _shared_forward)(self.module, self.dtype)

    def initialise(self, key: jax.Array) -> Variables:
        """Random variables."""
        images = jnp.zeros((1, *self.input_shape))
        with plain_xla():  # Only the variables are kept, so the fast paths need not be traced.
            logits, variables = self.module.init_with_output(key, images, train=False)
        wanted = (*images.shape[:-1], self.outputs)
        if logits.shape != wanted:
            raise InputError(f"The network must give logits {wanted}, but gives {logits.shape}.")
        return {name: each for name, each in variables.items() if name != "auxiliary"}

    def shapes(self) -> Variables:
        """The shapes of the variables."""
        return jax.eval_shape(self.initialise, jax.random.key(0))

    def check_fit(self, variables: Variables, source: object) -> None:
        """Raises `InputError` unless `variables`, from `source`, are those of this network."""
        check_same_shapes(self.shapes(), variables, source)


def _with_fields(module: nn.Module, **fields: Any) -> nn.Module:
    return module.clone(**{key: value for key, value in fields.items() if hasattr(module, key)})


def _forward(module: nn.Module, dtype: jnp.dtype) -> Callable[[Variables, jax.Array], Any]:
    def forward(variables: Variables, images: jax.Array) -> Any:
        with arithmetic_in(dtype):
            return module.apply(variables, images.astype(dtype), train=False)

    return forward


_shared_forward = functools.cache(_forward)
