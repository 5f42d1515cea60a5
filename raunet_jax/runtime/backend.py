"""Starting the devices, and refusing a CPU that stands in for an accelerator unasked."""

import importlib.util
import pkgutil
from importlib import metadata

import jax

from raunet_jax.core.errors import RunError

_ASK_FOR_CPU = "To run on the CPU, which is far slower, set JAX_PLATFORMS=cpu."


def start_devices() -> str:
    """Starts JAX's devices, and names them, as in `8 x NVIDIA H100`.

    Raises:
      RunError: if JAX is installed for an accelerator that does not start.
    """
    try:
        devices = jax.devices()
    except RuntimeError as error:
        raise RunError(f"The devices cannot start ({error}). {_ASK_FOR_CPU}") from error
    on_cpu, asked = devices[0].platform == "cpu", jax.config.values["jax_platforms"]
    if on_cpu and not asked and (plugins := _accelerator_plugins()):
        raise RunError(
            f"JAX is installed with {' and '.join(plugins)}, but found no accelerator that it can "
            f"use. Check the driver, and that this job was given a device. {_ASK_FOR_CPU}"
        )
    if jax.process_count() > 1 and not jax.distributed.is_initialized():
        raise RunError(f"These devices span {jax.process_count()} hosts. Add --distributed.")
    kind = "CPU" if on_cpu else devices[0].device_kind
    return kind if len(devices) == 1 else f"{len(devices)} x {kind}"


def _accelerator_plugins() -> list[str]:
    """JAX finds its plugins in these three places."""
    names = {each.name for each in metadata.entry_points(group="jax_plugins")}
    if (package := importlib.util.find_spec("jax_plugins")) is not None:
        names |= {each.name for each in pkgutil.iter_modules(package.submodule_search_locations)}
    if importlib.util.find_spec("libtpu") is not None:
        names.add("libtpu")
    return sorted(names)
