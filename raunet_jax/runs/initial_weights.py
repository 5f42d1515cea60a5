"""Where a new run's weights come from: the seed, ImageNet, or another run or bundle."""

import dataclasses

import jax
import numpy as np

from raunet_jax.core.classes import ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.pytrees import Variables, fill, flatten
from raunet_jax.core.text import normal, some
from raunet_jax.models.folds import split_folds
from raunet_jax.models.layers import mostly_background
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
    if record.classes.regions:
        random = _with_empty_regions(random, network.outputs)
    if config.train.init_from:
        return _transfer(
            random, record.spec, network, config.train.init_from, config.data.split.fold
        )
    return config.model.with_pretrained(random)


def _matching_outputs(ours: ClassTable, theirs: ClassTable) -> dict[int, int]:
    """For each of our outputs that they have too, by name or as the background, their number."""
    if bool(ours.regions) != bool(theirs.regions):  # A softmax's logit is no use to a sigmoid.
        return {}
    loose = {normal(name).casefold(): number for number, name in enumerate(theirs.outputs)}
    exact = {name: number for number, name in enumerate(theirs.outputs)}
    found = [exact.get(name, loose.get(normal(name).casefold())) for name in ours.outputs]
    if ours.background and theirs.background and not ours.regions:
        found[0] = 0
    return {own: other for own, other in enumerate(found) if other is not None}


def _with_empty_regions(variables: Variables, outputs: int) -> Variables:
    """A head that starts out sure of the background would be as sure of the first region."""
    background = np.asarray(mostly_background(jax.random.key(0), (outputs,)))

    def start(weights: np.ndarray) -> np.ndarray:
        is_head = np.array_equal(weights, background)
        return np.full_like(weights, -background[0]) if is_head else weights

    return jax.tree.map(start, variables)


def _transfer(
    variables: Variables, spec: ModelSpec, network: Network, folder: str, fold: int
) -> Variables:
    """Copies all weights but those that belong to a class that the source lacks.

    Args:
      fold: which network to start from, if the source has that many. Otherwise it is the first.
    """
    source = read_spec(folder)
    fold = fold if fold < source.folds else 0
    ours = flatten(variables)
    theirs = flatten(split_folds(read_variables(folder), source.folds)[fold])
    mismatch = InputError(
        f"train.init_from: {folder} holds another network, or one for other channels. Give this "
        "run the same model section."
    )
    if ours.keys() != theirs.keys():
        raise mismatch
    matches = _matching_outputs(spec.classes, source.classes)
    our_outputs, their_outputs = network.outputs, source.encoding.num_outputs(source.classes)
    # A weight belongs to a class if it lies on an axis that grows with the number of classes.
    # Such an axis has the shared weights first, and then one or more blocks of classes.
    is_same = our_outputs == their_outputs and matches == {n: n for n in range(our_outputs)}
    grown = ours if is_same else flatten(_with_one_more_output(spec, network).shapes())
    for name, own in ours.items():
        blocks = np.subtract(grown[name].shape, own.shape)
        shared = own.shape - blocks * our_outputs
        if theirs[name].shape != tuple(shared + blocks * their_outputs):
            raise mismatch
        if blocks.any():
            target = _places(shared, blocks, our_outputs, list(matches))
            own[target] = theirs[name][_places(shared, blocks, their_outputs, [*matches.values()])]
        else:
            own[...] = theirs[name]
    new = [name for number, name in enumerate(spec.classes.outputs) if number not in matches]
    start = f"network {fold} of {folder}" if source.folds > 1 else folder
    console.print(f"Starting from {start}{f', with new outputs for {some(new)}' if new else ''}.")
    return fill(variables, ours)


def _places(shared: np.ndarray, blocks: np.ndarray, outputs: int, classes: list[int]) -> tuple:
    """An index of the shared weights, and of those that belong to `classes`."""
    axes = [
        [*range(first), *(first + block * outputs + c for block in range(count) for c in classes)]
        for first, count in zip(shared, blocks, strict=True)
    ]
    return np.ix_(*axes)


def _with_one_more_output(spec: ModelSpec, network: Network) -> Network:
    classes = dataclasses.replace(spec.classes, names=(*spec.classes.outputs, ""), regions=())
    return spec.model_copy(update={"classes": classes}).build_network(network.module)
