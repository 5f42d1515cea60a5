"""Which of its node's GPUs a Slurm task uses. Left to itself, JAX would take just one."""

import re
from collections.abc import Mapping

from raunet_jax.core.errors import InputError


def gpus_of_task(environment: Mapping[str, str]) -> list[int] | None:
    """Its share of the GPUs that it sees, or `None` outside a Slurm job with GPUs.

    >>> job = {"SLURM_GPUS_ON_NODE": "4", "SLURM_STEP_TASKS_PER_NODE": "2(x3)", "SLURM_NODEID": "0"}
    >>> gpus_of_task(job | {"SLURM_LOCALID": "1"})
    [2, 3]
    """
    listed = environment.get("CUDA_VISIBLE_DEVICES")
    on_node = int(environment.get("SLURM_GPUS_ON_NODE", 0))
    visible = len(listed.split(",")) if listed else on_node
    if "SLURM_LOCALID" not in environment or not visible:
        return None
    if "SLURM_GPUS_PER_TASK" in environment or visible < on_node:  # Slurm has dealt them out.
        return list(range(visible))
    tasks = _tasks_on_node(environment)
    if visible % tasks:
        raise InputError(
            f"{tasks} Slurm tasks on this node cannot share its {visible} GPUs evenly. Start one "
            "task a node, or one a GPU."
        )
    share, place = visible // tasks, int(environment["SLURM_LOCALID"])
    return list(range(place * share, (place + 1) * share))


def _tasks_on_node(environment: Mapping[str, str]) -> int:
    """Slurm writes `2(x3),1` for three nodes with two tasks and then a node with one."""
    counts = environment.get("SLURM_STEP_TASKS_PER_NODE")
    if counts is None:
        return int(environment["SLURM_NTASKS"]) // int(environment.get("SLURM_STEP_NUM_NODES", 1))
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", counts)
    by_node = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    return by_node[int(environment.get("SLURM_NODEID", 0))]
