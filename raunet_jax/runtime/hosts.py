"""Several processes: joining them, and sharing out work by case."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from raunet_jax.core.errors import InputError
from raunet_jax.runtime.slurm import gpus_of_task

_HEARTBEAT_SECONDS = 60


def join_hosts(coordinator: str | None, hosts: int | None, host: int | None) -> None:
    """Joins this process to the others. With no `coordinator`, JAX looks for the cluster."""
    jax.config.update("jax_enable_preemption_service", False)  # The trainer handles SIGTERM.
    jax.distributed.initialize(
        coordinator,
        hosts,
        host,
        local_device_ids=None if coordinator else gpus_of_task(os.environ),
        cluster_detection_method="deactivate" if coordinator else None,
        coordinator_bind_address=coordinator,
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
    )


def host_count() -> int:
    """The number of processes. Unlike JAX's own count, this starts no device on a single host."""
    return jax.process_count() if jax.distributed.is_initialized() else 1


def host_index() -> int:
    """This process's number, from 0."""
    return jax.process_index() if host_count() > 1 else 0


def is_first_host() -> bool:
    """Whether this is the one process that writes the run folder."""
    return host_index() == 0


def gather[T](value: T) -> list[T]:
    """Every host's `value`, which must suit JSON. Each waits here for the others."""
    if host_count() == 1:
        return [value]
    data = np.frombuffer(json.dumps(value).encode(), np.uint8)
    size = int(multihost_utils.process_allgather(np.int32(len(data))).max())
    padded = np.pad(data, (0, 2 ** size.bit_length() - len(data)), constant_values=ord(" "))
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]


def on_first_host[T](work: Callable[[], T]) -> T:
    """Runs `work` once. Every host gets its result, which must suit JSON, or its `InputError`."""
    outcome: dict[str, Any] = {}
    if is_first_host():
        try:
            outcome["result"] = work()
        except (InputError, OSError) as error:
            outcome["error"] = str(error)
    outcome = gather(outcome)[0]
    if "error" in outcome:
        raise InputError(outcome["error"])
    return outcome["result"]


def map_across_hosts[T, R](work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
    """Gives each host's `work` a part of `items`, and all hosts every result, in order."""
    hosts = host_count()
    results = gather(work(items[host_index() :: hosts]))
    return [results[i % hosts][i // hosts] for i in range(len(items))]
