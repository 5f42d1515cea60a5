"""Steering XLA for the hardware at hand. On a CPU it fuses more than is good for it."""

from collections.abc import Callable, Sequence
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


def jit(function: Callable, **options: Any) -> Any:
    """`jax.jit` with the settings that suit our networks. It cannot be used inside another `jit`.

    >>> float(jit(lambda x: 2 * materialise(x + 1))(1.0))
    4.0
    """
    on_cpu = jax.default_backend() == "cpu"
    return jax.jit(function, compiler_options=_CPU_OPTIONS if on_cpu else None, **options)


def usual_precision() -> str:
    """The type that networks are fastest in on this machine."""
    return "float32" if jax.default_backend() == "cpu" else "bfloat16"


def materialise[T](tree: T) -> T:
    """Has arrays computed once and stored, where XLA would recompute them in each consumer."""
    return lax.optimization_barrier(tree)


def concatenate(parts: Sequence[jax.Array]) -> jax.Array:
    """Joins channels. Of stored arrays, that is a plain copy."""
    return jnp.concatenate([materialise(part) for part in parts], -1)


def cache_compilations() -> None:
    """Keeps compiled programs on disk, unless JAX has been told where to already."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("raunet_jax") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
