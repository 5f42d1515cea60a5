"""The training step of a config, traced with shapes in place of its weights and its data."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from raunet_jax.config import Config
from raunet_jax.config.choices import with_choices
from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.label_encoding import encoding_of
from raunet_jax.data.augment import Augmenter
from raunet_jax.data.class_table import class_table
from raunet_jax.data.sampling import piece
from raunet_jax.models.network import Network
from raunet_jax.runtime.devices import AXIS, DataParallel
from raunet_jax.training.loss import make_loss
from raunet_jax.training.optimiser import make_schedule
from raunet_jax.training.packing import is_worth_packing, packed_length
from raunet_jax.training.trainer import Trainer
from raunet_jax.workflows.check import check_data

_CASES = 100  # With no data, these only set the numbers in the learning rate's schedule.


class Task(NamedTuple):
    """A config with its plan filled in, and what the step has to know of the data."""

    config: Config
    classes: ClassTable
    patch: tuple[int, ...]
    channels: int
    spacing: tuple[float, ...] | None

    @classmethod
    def of(cls, config: Config) -> Self:
        """From the data if the config has any. Otherwise a volume has one channel."""
        if config.data.root or config.data.phantoms:
            data = check_data(config)
            planned, plan = with_choices(config, data.choices), data.plan
            return cls(planned, data.dataset.classes, data.patch, plan.channels, plan.spacing)
        patch = config.patches.size or config.preprocess.size
        if config.budget or not patch or not config.data.classes:
            raise InputError(
                "This config's step depends on its data, so set data.root. Without data, it needs "
                "data.classes, patches.size or preprocess.size, and no budget."
            )
        channels = 3 if len(patch) == 2 else 1
        return cls(
            config, class_table(config.data, None), patch, channels, config.preprocess.spacing
        )


def input_ratio(task: Task, parallel: DataParallel) -> float:
    """The voxels that go to a device in a step, over those of its patches: a mean of 1000 steps."""
    augment = Augmenter(task.config.augment, task.patch, task.spacing or (1,) * len(task.patch))
    if not is_worth_packing(augment, parallel):
        return math.prod(augment.box) / math.prod(task.patch)
    share, box = len(parallel.places) // len(parallel.own), np.array(augment.box)
    pieces = (piece((box - 1) / 2 + augment.reach(0, i), box) for i in range(1000 * share))
    voxels = np.reshape([math.prod(high - low) for low, high in pieces], (-1, share)).sum(1)
    return statistics.fmean(map(packed_length, voxels)) / share / math.prod(task.patch)


def lower(task: Task, devices: Sequence[jax.Device]) -> jax.stages.Lowered:
    """The step that `train` would run on these devices, on cases much larger than a patch."""
    config, encoding = task.config, encoding_of(task.classes)
    size, steps = config.train.batch(len(devices)), config.train.total_steps(_CASES, len(devices))
    shape, outputs = (*task.patch, task.channels), encoding.num_outputs(task.classes)
    precision = "float32" if config.train.precision == "float32" else "bfloat16"
    network = Network.build(config.model, shape, outputs, precision)
    loss = make_loss(config.loss, task.classes, encoding)
    schedule = make_schedule(config.optimiser, steps=steps, batch_size=size, cases=_CASES)
    trainer = Trainer.of(
        config, network, loss, spacing=task.spacing, schedule=schedule, steps=steps
    )
    parallel = DataParallel("jit", size, devices)

    def placed(shape: Sequence[int], dtype: type, *axes: str) -> jax.ShapeDtypeStruct:
        sharding = NamedSharding(parallel.mesh, PartitionSpec(*axes))
        return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

    box = trainer.augment.box
    sample = dict.fromkeys(["seed", "index", "case"], ((), np.uint32)) | {
        "image": ((*box, task.channels), np.float16),
        "labels": (box, np.uint8),
        "centre": ((len(box),), np.float32),
        "signal": ((), np.int32),
    }
    if config.loss.entropy:
        sample["weights"] = box, np.float16
    batch = {key: placed((size, *shape), dtype, AXIS) for key, (shape, dtype) in sample.items()}
    state = jax.eval_shape(trainer.first_state, network.shapes())
    state = jax.tree.map(lambda each: placed(each.shape, each.dtype), state)
    return parallel.compile(trainer.step).lower(state, batch)
