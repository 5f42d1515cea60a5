"""Runs, their single checkpoints, cross-validations and bundles alike, opened as a model."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import flax.linen as nn
from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.core.pytrees import Variables
from raunet_jax.inference.windowed_network import WindowedNetwork
from raunet_jax.io.paths import user_path
from raunet_jax.models.folds import split_folds
from raunet_jax.runs.bundle import is_bundle, read_bundle, read_bundle_weights
from raunet_jax.runs.coarse_to_fine_trial import CoarseToFineTrial
from raunet_jax.runs.crossval_folder import CrossvalFolder, is_crossval
from raunet_jax.runs.lineage import Lineage
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.run_folder import RunFolder, Which, for_prediction
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.runtime.checkpoints import Checkpoint, Checkpoints
from raunet_jax.runtime.progress import console


@dataclass(frozen=True)
class RunWeights:
    """The weights of a run that were asked for. `read` gives the variables to predict with."""

    run: RunFolder
    record: RunRecord
    read: Callable[[], Checkpoint]
    step: int

    @property
    def spec(self) -> ModelSpec:
        """The run's spec, with what validation decided for these weights."""
        return as_decided(self.record.spec, self.run.read_trial(self.step))


def with_predict(spec: ModelSpec, **changes: object) -> ModelSpec:
    """`spec`, with other values for some `predict` settings."""
    return spec.model_copy(update={"predict": spec.predict.model_copy(update=changes)})


def as_decided(spec: ModelSpec, trial: CoarseToFineTrial | None) -> ModelSpec:
    """`spec`, going coarse to fine if its config left that open and the `trial` chose it."""
    if trial and spec.predict.coarse_to_fine is None:
        return with_predict(spec, coarse_to_fine=trial.chosen)
    return spec


def find_weights(folder: epath.PathLike, which: Which = "best") -> RunWeights:
    """The weights that a run folder, or the folder of one of its checkpoints, stands for.

    Raises:
      InputError: if the run is unfinished. `"last"` or a checkpoint's folder asks for it even so.
        One of format 1 is not refused, since it never was.
    """
    path = user_path(folder)
    if is_crossval(path):
        CrossvalFolder(path).read_summary()
        raise InputError(
            f"{path} is a cross-validation, which has a run for each fold. Give one, such as "
            f"{CrossvalFolder(path).fold(0)}."
        )
    run = RunFolder(path.parent.parent)
    for store in (run.checkpoints, run.best, run.finished):
        if path.name.isdecimal() and store.folder == path.parent and run.record_file.exists():
            read = functools.partial(_read_step, store, int(path.name))
            return RunWeights(run, run.read_record(), read, int(path.name))
    run = RunFolder(path)
    record = run.read_record()
    if which == "last" or not record.unfinished:
        steps = (which == "best" and run.best.steps()) or run.checkpoints.steps() or [0]
        read = functools.partial(_read_and_remark, run, record, which)
        return RunWeights(run, record, read, steps[-1])
    if steps := run.finished.steps():
        return RunWeights(run, record, functools.partial(_read_finished, run), steps[-1])
    raise InputError(_unfinished(run, record))


def find_runs(folder: epath.PathLike, which: Which = "best") -> list[RunWeights]:
    """`find_weights` of a run, or of each fold of a finished cross-validation."""
    if not is_crossval(folder):
        return [find_weights(folder, which)]
    crossval = CrossvalFolder(folder)
    crossval.read_summary()
    numbers = range(len(crossval.read_record().folds))
    return [find_weights(crossval.fold(number).path, which) for number in numbers]


def is_cut_short(run: RunFolder, record: RunRecord) -> bool:
    """Whether the run still has steps to take. Of format 1, only its checkpoints tell."""
    return max(run.checkpoints.steps(), default=record.steps) < record.steps


def read_spec(folder: epath.PathLike, which: Which = "best") -> ModelSpec:
    """The spec of a run or a bundle. A cross-validation's is its first fold's, with the ensemble's
    `predict` settings and the cases of all folds."""
    if is_bundle(folder):
        return read_bundle(folder)
    specs = [each.spec for each in find_runs(folder, which)]
    if not is_crossval(folder):
        return specs[0]
    seen = {
        key: frozenset().union(*(getattr(spec, key) for spec in specs))
        for key, value in Lineage()
        if isinstance(value, frozenset)
    }
    seen["validated_on"] -= seen["trained_on"]
    rules = CrossvalFolder(folder).read_summary().postprocessing
    return with_predict(for_ensemble(specs), **rules).model_copy(update=seen)


def for_ensemble(specs: Sequence[ModelSpec]) -> ModelSpec:
    """The first of `specs`, going coarse to fine only if they all do.

    If they differ in precision it has none, so that no CPU rounds a network trained in float32.
    """
    first = specs[0]
    if any(spec.precision != first.precision for spec in specs):
        first = first.model_copy(update={"precision": None})
    return with_predict(first, coarse_to_fine=all(s.predict.coarse_to_fine for s in specs))


def find_members(folder: epath.PathLike, which: Which) -> list[tuple[epath.PathLike, ModelSpec]]:
    """The runs or the bundle that `folder` stands for, each with the spec to load it by."""
    spec = read_spec(folder, which)
    if not is_crossval(folder):
        return [(folder, spec)]
    runs = find_runs(folder, which)
    return [(each.run.path, with_predict(each.spec, **dict(spec.predict))) for each in runs]


def read_variables(folder: epath.PathLike, which: Which = "best") -> Variables:
    """The variables of a run or a bundle."""
    if is_bundle(folder):
        return read_bundle_weights(folder)
    return find_weights(folder, which).read().arrays


def load_networks(
    folder: epath.PathLike, spec: ModelSpec, which: Which, own: nn.Module | None
) -> list[WindowedNetwork]:
    """The network of `spec` with the variables in `folder`, ready to predict.

    A bundle of our own folds gives one for each, so that their probabilities are averaged as in
    the folder that it came from. Those of nnU-Net stay one network, which averages their logits.
    """
    folds = [read_variables(folder, which)]
    if not spec.averages_logits:
        folds, spec = split_folds(folds[0], spec.folds), spec.model_copy(update={"folds": 1})
    network = spec.build_network(own)
    if network.is_own:
        network.check_fit(folds[0], folder)
    return [spec.windowed(network, variables) for variables in folds]


def _read_step(store: Checkpoints, step: int) -> Checkpoint:
    return for_prediction(store.read(step))


def _read_and_remark(run: RunFolder, record: RunRecord, which: Which) -> Checkpoint:
    weights = run.read_weights(which)
    if is_cut_short(run, record):
        console.print(
            f"{run} is unfinished: using its weights of step {weights.step:,} of {record.steps:,}."
        )
    return weights


def _read_finished(run: RunFolder) -> Checkpoint:
    step = run.finished.steps()[-1]
    console.print(f"The extension of {run} is unfinished, so its weights of step {step} are used.")
    return run.finished.read(step)


def _unfinished(run: RunFolder, record: RunRecord) -> str:
    done = max(run.checkpoints.steps(), default=0)
    state = f"has had {done:,} of its {record.steps:,} steps"
    if done >= record.steps:
        state = "has had all its steps, but not its last validation"
    message = f"{run} is unfinished: it {state}. Finish it with `raunet train --workdir {run}`."
    for store in (run.best, run.checkpoints):
        if steps := store.steps():
            checkpoint = store.folder / str(steps[-1])
            return f"{message} To use its weights as they are, give {checkpoint} in its place."
    return message
