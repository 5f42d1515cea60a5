"""One step function on all devices, each with a part of the batch."""

from collections.abc import Callable, Sequence
from typing import Literal

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from raunet_jax.core.errors import InputError
from raunet_jax.core.pytrees import PyTree
from raunet_jax.ops.compiler import jit

AXIS = "batch"
"""The name of the axis over which a step's batch is split."""


def to_host(tree: PyTree) -> PyTree:
    """A NumPy copy of arrays that every device holds whole."""
    return jax.tree.map(
        lambda x: np.array(x.addressable_data(0) if isinstance(x, jax.Array) else x), tree
    )


class DataParallel:
    """Runs `step(state, batch) -> (state, metrics)` with the batch split over all devices.

    The step sees its device's samples, and reduces over `AXIS` whatever must span the global
    batch. It is the same function under `jit` and under `pmap`.

    Args:
      devices: by default all that JAX has.
      onednn: see `ops.compiler.jit`.

    Attributes:
      places: the part of each global batch that this host must supply.
      own: this host's devices, in the order in which they share those places.
    """

    def __init__(
        self,
        mode: Literal["jit", "pmap"],
        batch_size: int,
        devices: Sequence[jax.Device] = (),
        *,
        onednn: bool = False,
    ) -> None:
        devices = sorted(devices or jax.devices(), key=lambda device: device.process_index)
        if batch_size % len(devices):
            raise InputError(
                f"train.batch_size is {batch_size}, which {len(devices)} devices cannot share "
                f"evenly. Set it to a multiple of {len(devices)}, or use fewer devices."
            )
        own = [i for i, d in enumerate(devices) if d.process_index == jax.process_index()]
        self.own = [devices[i] for i in own]
        per_device = batch_size // len(devices)
        self.places = range(own[0] * per_device, (own[-1] + 1) * per_device)
        self.mode, self._onednn, self.mesh = mode, onednn, Mesh(np.array(devices), (AXIS,))

    def compile(self, step: Callable) -> Callable:
        """The step for all devices. It takes over the memory of the state that it is given."""
        if self.mode == "pmap":
            return jax.pmap(step, AXIS, in_axes=(None, 0), out_axes=None, donate_argnums=0)
        whole, split = PartitionSpec(), PartitionSpec(AXIS)
        each = jax.shard_map(
            step, mesh=self.mesh, in_specs=(whole, split), out_specs=whole, check_vma=False
        )
        platform = self.mesh.devices.flat[0].platform
        return jit(each, platform=platform, onednn=self._onednn, donate_argnums=0)

    def replicate(self, state: PyTree) -> PyTree:
        """Puts a state, which is the same on all hosts, on every device."""
        if self.mode == "pmap":
            return state
        return self._place(state, PartitionSpec())

    def shard(self, batch: dict) -> dict:
        """Deals this host's samples out to its devices. What `join` gave is there already."""
        if self.mode == "pmap":
            devices = jax.local_device_count()
            return jax.tree.map(lambda x: x.reshape(devices, -1, *x.shape[1:]), batch)
        on_host = {key: x for key, x in batch.items() if not isinstance(x, jax.Array)}
        return batch | self._place(on_host, PartitionSpec(AXIS))

    def join(self, shares: Sequence[jax.Array]) -> jax.Array:
        """One part of a batch, from the share that each of the `own` devices holds."""
        shape = (len(shares[0]) * self.mesh.size, *shares[0].shape[1:])
        sharding = NamedSharding(self.mesh, PartitionSpec(AXIS))
        return jax.make_array_from_single_device_arrays(shape, sharding, list(shares))

    def _place(self, tree: PyTree, spec: PartitionSpec) -> PyTree:
        sharding = NamedSharding(self.mesh, spec)
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(sharding, x), tree)
