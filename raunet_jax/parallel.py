"""Devices and hosts: one step function on all of them, and work shared out by case."""

import json
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from raunet_jax.errors import InputError
from raunet_jax.ops.compiler import jit

AXIS = "batch"
"""The name of the axis over which a step's batch is split."""

_HEARTBEAT_SECONDS = 60


def join_hosts(coordinator: str | None, hosts: int | None, host: int | None) -> None:
    """Joins this process to the others. With no `coordinator`, JAX looks for the cluster."""
    jax.config.update("jax_enable_preemption_service", False)  # The trainer handles SIGTERM.
    jax.distributed.initialize(
        coordinator,
        hosts,
        host,
        cluster_detection_method="deactivate" if coordinator else None,
        coordinator_bind_address=coordinator,
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
    )


def is_first_host() -> bool:
    """Whether this is the one process that writes the run folder."""
    return jax.process_index() == 0


def gather(value: Any) -> list[Any]:
    """Every host's `value`, which must suit JSON. Each waits here for the others."""
    if jax.process_count() == 1:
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


def map_across_hosts[T](work: Callable[[Sequence[T]], list[Any]], items: Sequence[T]) -> list[Any]:
    """Gives each host's `work` a share of `items`, and all hosts every result, in order."""
    hosts = jax.process_count()
    shares = gather(work(items[jax.process_index() :: hosts]))
    return [shares[i % hosts][i // hosts] for i in range(len(items))]


def to_host(tree: Any) -> Any:
    """A NumPy copy of arrays that every device holds whole."""
    return jax.tree.map(
        lambda x: np.array(x.addressable_data(0) if isinstance(x, jax.Array) else x), tree
    )


class DataParallel:
    """Runs `step(state, batch) -> (state, metrics)` with the batch split over all devices.

    The step sees its device's share, and reduces over `AXIS` whatever must span the global
    batch. It is the same function under `jit` and under `pmap`.

    Attributes:
      places: the part of each global batch that this host must supply.
    """

    def __init__(self, mode: Literal["jit", "pmap"], batch_size: int) -> None:
        devices = sorted(jax.devices(), key=lambda device: device.process_index)
        if batch_size % len(devices):
            raise InputError(
                f"train.batch_size is {batch_size}, which {len(devices)} devices cannot share "
                f"evenly. Set it to a multiple of {len(devices)}, or use fewer devices."
            )
        own = [i for i, d in enumerate(devices) if d.process_index == jax.process_index()]
        share = batch_size // len(devices)
        self.places = range(own[0] * share, (own[-1] + 1) * share)
        self._mode, self._mesh = mode, Mesh(np.array(devices), (AXIS,))

    def compile(self, step: Callable) -> Callable:
        """The step for all devices. It takes over the memory of the state that it is given."""
        if self._mode == "pmap":
            return jax.pmap(step, AXIS, in_axes=(None, 0), out_axes=None, donate_argnums=0)
        whole, split = PartitionSpec(), PartitionSpec(AXIS)
        each = jax.shard_map(
            step, mesh=self._mesh, in_specs=(whole, split), out_specs=whole, check_vma=False
        )
        return jit(each, donate_argnums=0)

    def replicate(self, state: Any) -> Any:
        """Puts a state, which is the same on all hosts, on every device."""
        if self._mode == "pmap":
            return state
        return self._place(state, PartitionSpec())

    def shard(self, batch: Any) -> Any:
        """Deals this host's samples out to its devices."""
        if self._mode == "pmap":
            devices = jax.local_device_count()
            return jax.tree.map(lambda x: x.reshape(devices, -1, *x.shape[1:]), batch)
        return self._place(batch, PartitionSpec(AXIS))

    def _place(self, tree: Any, spec: PartitionSpec) -> Any:
        sharding = NamedSharding(self._mesh, spec)
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(sharding, x), tree)
