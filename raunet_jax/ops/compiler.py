"""Steering XLA for the hardware at hand. On a CPU it fuses more than is good for it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
import platformdirs
from jax import lax

_CPU_OPTIONS = {
    # This pass would remove the barriers of `materialise` before fusion.
    "xla_disable_hlo_passes": "cse_barrier_expander",
    # YNNPACK's convolutions run one after another on one core. Eigen's run side by side.
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_REDUCE,LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
    ),
}
_PLAIN = jax.make_user_context(default_value=False)  # `jit` keeps a trace for each of its values.


def jit(function: Callable, **options: Any) -> Any:
    """`jax.jit` with the settings that suit our networks. It cannot be used inside another `jit`.

    >>> float(jit(lambda x: 2 * materialise(x + 1))(1.0))
    4.0
    """
    on_cpu = jax.default_backend() == "cpu"
    return jax.jit(function, compiler_options=_CPU_OPTIONS if on_cpu else None, **options)


def plain_xla() -> AbstractContextManager[None]:
    """Within this context, networks are traced as XLA's own operations and nothing else.

    There is then no switch on the platform, no barrier and no custom gradient, as converters and
    `jax.jvp` need. The variables and the results are the same, but a CPU is slower.

    >>> with plain_xla():
    ...     jax.make_jaxpr(materialise)(1.0).eqns
    []
    """
    return _PLAIN(True)


def by_platform(
    *arguments: jax.Array, cpu: Callable[..., jax.Array], default: Callable[..., jax.Array]
) -> jax.Array:
    """Calls `cpu` in a program that is compiled for a CPU, and else `default`."""
    if _PLAIN.value:
        return default(*arguments)
    return lax.platform_dependent(*arguments, cpu=cpu, default=default)


def materialise[T](tree: T) -> T:
    """Has arrays computed once and stored, where XLA would recompute them in each consumer."""
    return tree if _PLAIN.value else lax.optimization_barrier(tree)


def concatenate(parts: Sequence[jax.Array]) -> jax.Array:
    """Joins channels. The parts are stored first, so that joining them is a plain copy."""
    return jnp.concatenate([materialise(part) for part in parts], -1)


def usual_precision() -> str:
    """The type that networks are fastest in on this machine."""
    return "float32" if jax.default_backend() == "cpu" else "bfloat16"


def cache_compilations() -> None:
    """Keeps compiled programs on disk, unless JAX has been told where to already."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("raunet_jax") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
