"""Steering XLA for the hardware at hand. On a CPU it fuses more than is good for it."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import platformdirs
from jax import lax
from jax.typing import DTypeLike

from raunet_jax.ops.cpu import heap, processor

_OPTIONS: dict[str, dict[str, Any]] = {
    "cpu": {
        # Keeps convolutions from YNNPACK. It is slower than oneDNN or Eigen, and lacks bfloat16.
        "xla_cpu_experimental_ynn_fusion_type": (
            "LIBRARY_FUSION_TYPE_REDUCE,LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
        ),
        # Layers of one shape are then optimised once, which halves the compilation of a large
        # step. In return nothing is fused across an inner `jit`: see `fusible`.
        "xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE",
        "xla_backend_optimization_level": 2,  # The preset's own level, 1, compiles more slowly.
        "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    },
    # XLA would turn each volume to channels first and back, and tensor cores want channels last.
    "gpu": {"xla_gpu_force_conv_nhwc": True},
}
# What is being traced for: "plain", "gpu", "onednn" or "any". `jax.jit` keeps a trace for each.
_TARGET = jax.make_user_context(default_value="any")


def jit(
    function: Callable, *, platform: str | None = None, onednn: bool = False, **options: Any
) -> Any:
    """`jax.jit` with the settings that suit our networks. It cannot be used inside another `jit`.

    Args:
      platform: of the devices that it will run on, if they are not JAX's default ones.
      onednn: on a CPU, hand convolutions to oneDNN. Ask for it only if they all come from
        `ops.conv`, which keeps XLA from fusing anything into them. XLA gets some of that wrong.

    >>> float(jit(lambda x: 2 * materialise(x + 1))(1.0))
    4.0
    """
    platform = platform or jax.default_backend()
    wanted, target = _OPTIONS.get(platform, {}), "gpu" if platform == "gpu" else "any"
    flags = os.environ.get("XLA_FLAGS", "")  # What a user has set there stays as it is.
    known = {name: v for name, v in wanted.items() if name not in flags and _is_known(name, v)}
    heap.trim_after_compiling()
    if onednn and platform == "cpu" and _has_onednn():
        known, target = known | _onednn_options(), "onednn"

    @functools.wraps(function)
    def traced(*arguments: Any, **keywords: Any) -> Any:
        with _TARGET(target) if _TARGET.value == "any" else nullcontext():
            return function(*arguments, **keywords)

    return jax.jit(traced, compiler_options=known or None, **options)


@functools.cache
def _is_known(name: str, value: Any) -> bool:
    """The options are XLA's private ones, which any release may rename. They only add speed."""
    try:
        jax.jit(lambda: None).lower().compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _onednn_options() -> dict[str, Any]:
    left_out = [
        "onednn-ops-rewriter",  # It would hand over whatever looks like a norm or a softmax.
        processor.identity(),  # No pass has this name. It is here to be part of the cache's key.
    ]
    return {
        "xla_cpu_experimental_onednn_custom_call": True,
        "xla_disable_hlo_passes": ",".join(left_out),
    }


@functools.cache
def _has_onednn() -> bool:
    """Whether this build of XLA hands convolutions to oneDNN. Those for ARM do not."""
    if "onednn_custom_call=false" in os.environ.get("XLA_FLAGS", ""):
        return False
    on_cpu = jax.sharding.NamedSharding(
        jax.sharding.Mesh(jax.local_devices(backend="cpu")[:1], "x"), jax.P()
    )
    x = jax.ShapeDtypeStruct((8, 8, 3, 3), jnp.float32, sharding=on_cpu)
    probe = jax.jit(lambda x, kernel: lax.conv(x, kernel, (1, 1), "SAME")).lower(x, x)
    try:
        return "__onednn$convolution" in (probe.compile(_onednn_options()).as_text() or "")
    except jax.errors.JaxRuntimeError:
        return False


def plain_xla() -> AbstractContextManager[None]:
    """Within this context, networks are traced as XLA's own operations and nothing else.

    There is then no switch on the platform, no barrier and no custom gradient, as converters and
    `jax.jvp` need. The variables and the results are the same, but a CPU is slower.

    >>> with plain_xla():
    ...     jax.make_jaxpr(materialise)(1.0).eqns
    []
    """
    return _TARGET("plain")


def tracing_for(*targets: str) -> bool:
    """Whether this is within `jit` for one of these: `"gpu"`, or `"onednn"` on a CPU."""
    return _TARGET.value in targets


def by_platform(
    *arguments: jax.Array, cpu: Callable, gpu: Callable, default: Callable, **options: Any
) -> jax.Array:
    """Calls the function for the platform that the program is compiled for, with `options`."""
    cpu, gpu, default = (functools.partial(each, **options) for each in (cpu, gpu, default))
    if _TARGET.value == "any":
        return lax.platform_dependent(*arguments, cpu=cpu, cuda=gpu, default=default)
    return {"onednn": cpu, "gpu": gpu, "plain": default}[_TARGET.value](*arguments)


def materialise[T](tree: T) -> T:
    """Has arrays computed once and stored, where a CPU would recompute them in each consumer."""
    return lax.optimization_barrier(tree) if tracing_for("any", "onednn") else tree


@contextmanager
def fusible() -> Iterator[None]:
    """Within this context, inner `jit`s such as `jnp.where`'s are traced in line, so that a CPU can
    fuse them with their neighbours. Loops are unrolled too, so it is for code that has none."""
    with jax.disable_jit():
        yield


def concatenate(parts: Sequence[jax.Array]) -> jax.Array:
    """Joins channels. The parts are stored first, so that joining them is a plain copy."""
    return jnp.concatenate([materialise(part) for part in parts], -1)


def fastest_precision() -> str:
    """The type that our networks are fastest in on this machine."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return "bfloat16" if processor.has_bfloat16() and _has_onednn() else "float32"
    before_ampere = str(getattr(device, "compute_capability", "")).startswith(("5.", "6.", "7."))
    return "float32" if before_ampere else "bfloat16"


def precision_here(setting: str | None) -> str:
    """The type that a model's `train.precision` means on this machine.

    A model that is stored without one may have been trained in float32, so a CPU keeps to that.
    """
    if setting is None and jax.local_devices()[0].platform == "cpu":
        return "float32"
    return fastest_precision() if setting in (None, "fastest") else str(setting)


def arithmetic_in(dtype: DTypeLike) -> AbstractContextManager[None]:
    """Keeps float32 products in float32, where accelerators would round them to fewer bits."""
    return jax.default_matmul_precision("float32") if dtype == jnp.float32 else nullcontext()


def cache_compilations() -> None:
    """Keeps compiled programs on disk, unless JAX has been told where to already."""
    if jax.distributed.is_initialized() and jax.default_backend() == "gpu":
        # Hosts tune a program together, so one that had it cached would leave the others waiting.
        jax.config.update("jax_enable_compilation_cache", False)
    elif jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("raunet_jax") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
