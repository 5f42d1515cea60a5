"""Where a new run's weights come from: the seed, ImageNet, or another run or bundle."""

import dataclasses

import jax
import numpy as np

from raunet_jax.core.errors import InputError
from raunet_jax.core.pytrees import Variables, fill, flatten
from raunet_jax.models.network import Network
from raunet_jax.runs.loading import read_spec, read_variables
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.runtime.devices import to_host
from raunet_jax.runtime.progress import console


def initial_variables(record: RunRecord, network: Network) -> Variables:
    """Random weights, replaced by those of `train.init_from`, or else of `model.weights`."""
    config = record.config
    random = to_host(jax.jit(network.initialise)(jax.random.key(config.seed, impl="rbg")))
    if config.train.init_from:
        return _transfer(random, record.spec, network, config.train.init_from)
    return config.model.with_pretrained(random)


def _transfer(variables: Variables, spec: ModelSpec, network: Network, folder: str) -> Variables:
    """Copies all weights but those that belong to one class, if the classes differ."""
    source = read_spec(folder)
    ours, theirs = flatten(variables), flatten(read_variables(folder))
    their_outputs = source.encoding.num_outputs(source.classes)
    same_classes = source.classes.names == spec.classes.names
    mismatch = InputError(
        f"train.init_from: {folder} holds another network, or one for other channels. Give this "
        "run the same model section."
    )
    if ours.keys() != theirs.keys():
        raise mismatch
    # A weight belongs to a class if it lies on an axis that grows with the number of classes.
    grown = ours if same_classes else flatten(_with_one_more_class(spec, network).shapes())
    for name, own in ours.items():
        per_class = np.subtract(grown[name].shape, own.shape)
        shared = own.shape - per_class * network.outputs
        if theirs[name].shape != tuple(shared + per_class * their_outputs):
            raise mismatch
        part = () if same_classes else tuple(map(slice, shared))
        own[part] = theirs[name][part]
    console.print(f"Starting from {folder}{'' if same_classes else ', with new class outputs'}.")
    return fill(variables, ours)


def _with_one_more_class(spec: ModelSpec, network: Network) -> Network:
    classes = dataclasses.replace(spec.classes, names=(*spec.classes.names, ""))
    return spec.model_copy(update={"classes": classes}).build_network(network.module)
