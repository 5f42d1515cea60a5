"""Where a network's weights come from: a run, a bundle, ImageNet, or the seed."""

import dataclasses
from typing import Any, Literal

import jax
import numpy as np
from etils import epath

from raunet_jax.checkpoint import fill, flatten
from raunet_jax.classes import ClassTable
from raunet_jax.errors import InputError
from raunet_jax.experiment import bundle
from raunet_jax.experiment.parts import Parts
from raunet_jax.models import pretrained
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


def trained_checkpoint(folder: epath.PathLike, which: Which = "best") -> tuple[int, Any]:
    """The step and the variables that a run predicts with. Without a sound best, the last."""
    folder = epath.Path(folder).expanduser()
    if which == "best" and (best := read_best(folder)):
        return best[:2]
    if last := last_checkpoints(folder).newest():
        return last[0], last[1].get("average") or last[1]["variables"]
    raise InputError(f"{folder} has no checkpoint yet. Let it train for longer.")


def trained_variables(folder: epath.PathLike, which: Which = "best") -> Any:
    """The variables of a run or a bundle."""
    if bundle.is_bundle(folder):
        return bundle.read_variables(folder)
    return trained_checkpoint(folder, which)[1]


def initial_variables(parts: Parts) -> Any:
    """Random weights, replaced by those of `train.init_from`, or else of `model.weights`."""
    config = parts.blueprint.config
    variables = to_host(jax.jit(parts.initialise)(jax.random.key(config.seed, impl="rbg")))
    if config.train.init_from:
        return _transfer(variables, parts, config.train.init_from)
    if source := getattr(config.model, "weights", None):
        raunet = config.model.name == "raunet"
        convert = pretrained.resnet34_variables if raunet else pretrained.vgg11_variables
        for collection, encoder in convert(pretrained.read_tensors(source)).items():
            variables[collection]["encoder"] = encoder
        parts.check_fit(variables, f"model.weights: {source}")
    return variables


def _transfer(variables: Any, parts: Parts, folder: str) -> Any:
    """Copies all weights but those that belong to one class, if the classes differ."""
    record, source = parts.blueprint, bundle.read_blueprint(folder)
    theirs = flatten(trained_variables(folder))
    ours, same_classes = flatten(variables), source.classes.names == record.classes.names
    mismatch = InputError(
        f"train.init_from: {folder} holds another network, or one for other channels. Give this "
        "run the same model section."
    )
    if ours.keys() != theirs.keys():
        raise mismatch
    # A weight belongs to a class if it lies on an axis that grows with the number of classes.
    probe = record.model_copy(update={"classes": ClassTable(("", *record.classes.names), ())})
    grown = ours if same_classes else flatten(dataclasses.replace(parts, blueprint=probe).shapes())
    for name, own in ours.items():
        per_class = np.subtract(grown[name].shape, own.shape)
        shared = own.shape - per_class * len(record.classes)
        if theirs[name].shape != tuple(shared + per_class * len(source.classes)):
            raise mismatch
        part = () if same_classes else tuple(map(slice, shared))
        own[part] = theirs[name][part]
    console.print(f"Starting from {folder}{'' if same_classes else ', with new class outputs'}.")
    return fill(variables, ours)
