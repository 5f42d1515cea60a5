"""H100s that programs can be compiled for, though not run on."""

import jax
from jax.experimental import topologies

MEMORY = 84_929_347_584

_HARDWARE = {
    "cuda_compute_capability": "{major: 9}",
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": MEMORY,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * 2**20,
    "shared_memory_per_core": 228 * 2**10,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
}
_SOFTWARE = {
    "platform_name": '"CUDA"',
    "device_description_str": '"NVIDIA H100 80GB HBM3"',
    "runtime_version": "{major: 13}",
    "dnn_version_info": "{major: 9 minor: 12}",
}


def devices(count: int) -> list[jax.Device]:
    """So many, all on one host."""
    jax.devices()  # This loads the plugin.
    target = _as_text(_SOFTWARE | {"gpu_device_info": f"{{{_as_text(_HARDWARE)}}}"})
    host = topologies.get_topology_desc("", "cuda", target_config=target, topology=f"1x1x{count}")
    return host.devices


def _as_text(fields: dict) -> str:
    return " ".join(f"{name}: {value}" for name, value in fields.items())
