"""Where a network's weights come from: a run folder, ImageNet, or the seed."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath

from raunet_jax.checkpoint import fill, flatten
from raunet_jax.errors import InputError
from raunet_jax.experiment.parts import build_model
from raunet_jax.experiment.record import Record, read_record
from raunet_jax.models.pretrained import resnet34_variables
from raunet_jax.parallel import to_host
from raunet_jax.progress import console
from raunet_jax.training.loop import best_checkpoint, last_checkpoints

Which = Literal["best", "last"]


def read_best(folder: epath.PathLike) -> tuple[int, dict, dict] | None:
    """The best checkpoint, unless there is none or it is damaged."""
    try:
        return best_checkpoint(folder).newest()
    except InputError:
        return None


def trained_variables(folder: epath.PathLike, which: Which = "best") -> Any:
    """The variables that a run predicts with. Without a sound best checkpoint, the last."""
    folder = epath.Path(folder).expanduser()
    if which == "best" and (best := read_best(folder)):
        return best[1]
    if last := last_checkpoints(folder).newest():
        return last[1].get("average") or last[1]["variables"]
    raise InputError(f"{folder} has no checkpoint yet. Let it train for longer.")


def initial_variables(record: Record) -> Any:
    """Random weights, replaced by those of `train.init_from`, or else of `model.weights`."""
    config, shapes = record.config, (1, *[32] * record.plan.rank, record.plan.channels)
    initialise = jax.jit(lambda key: build_model(record).init(key, jnp.zeros(shapes)))
    variables = to_host(initialise(jax.random.key(config.seed, impl="rbg")))
    if config.train.init_from:
        return _transfer(variables, record, config.train.init_from)
    if config.model.name == "raunet" and config.model.weights:
        for collection, encoder in resnet34_variables(config.model.weights).items():
            own = variables[collection]["encoder"]
            if jax.tree.map(np.shape, own) != jax.tree.map(np.shape, encoder):
                raise InputError(
                    f"model.weights: {config.model.weights} is no ResNet34 for frames of "
                    f"{record.plan.channels} channels."
                )
            variables[collection]["encoder"] = encoder
    return variables


def _transfer(variables: Any, record: Record, folder: str) -> Any:
    """Copies all weights but those that belong to one class, if the classes differ."""
    source, theirs = read_record(folder), flatten(trained_variables(folder))
    ours, same_classes = flatten(variables), source.classes.names == record.classes.names
    mismatch = InputError(
        f"train.init_from: {folder} holds another network, or one for other channels. Give this "
        "run the same model section."
    )
    if ours.keys() != theirs.keys():
        raise mismatch
    # A weight belongs to a class if it lies on an axis that grows with the number of classes.
    probe = build_model(record).clone(num_classes=len(record.classes) + 1)
    images = jnp.zeros((1, *[32] * record.plan.rank, record.plan.channels))
    grown = flatten(jax.eval_shape(probe.init, jax.random.key(0), images))
    for name, own in ours.items():
        per_class = np.subtract(grown[name].shape, own.shape)
        shared = own.shape - per_class * len(record.classes)
        if theirs[name].shape != tuple(shared + per_class * len(source.classes)):
            raise mismatch
        part = () if same_classes else tuple(map(slice, shared))
        own[part] = theirs[name][part]
    console.print(f"Starting from {folder}{'' if same_classes else ', with new class outputs'}.")
    return fill(variables, ours)
