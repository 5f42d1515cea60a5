"""Finished runs, opened to predict."""

import functools
from collections.abc import Sequence

from etils import epath

from raunet_jax.config import apply_overrides
from raunet_jax.data.sources import find_inputs
from raunet_jax.errors import InputError, raise_problems
from raunet_jax.experiment.parts import Parts
from raunet_jax.experiment.record import read_record
from raunet_jax.experiment.survey import rank_problems
from raunet_jax.experiment.weights import Which, trained_variables
from raunet_jax.inference.files import checked_inputs, predict_files
from raunet_jax.inference.predictor import Predictor
from raunet_jax.io.paths import resolved
from raunet_jax.parallel import gather, map_across_hosts

_ADJUSTABLE = ("predict.", "preprocess.check_scale=", "train.precision=")


def open_runs(
    *folders: epath.PathLike, checkpoint: Which = "best", overrides: Sequence[str] = ()
) -> Predictor:
    """The predictor of a run, or of an ensemble of runs with the same classes.

    Args:
      overrides: settings of the `predict` section, such as `predict.mirror=true`.
    """
    if fixed := [override for override in overrides if not override.startswith(_ADJUSTABLE)]:
        raise InputError(
            f"--set {fixed[0]}: only predict.*, preprocess.check_scale and train.precision can "
            "change after training."
        )
    records = [read_record(folder) for folder in folders]
    first, members = records[0], []
    for folder, record in zip(folders, records, strict=True):
        record.config = apply_overrides(record.config, overrides)
        raise_problems(rank_problems(record.config, record.plan))
        if not record.config.preprocess.check_scale:
            record.plan = record.plan.model_copy(update={"levels": ()})
        tasks = [(r.classes, r.plan.rank, r.plan.channels) for r in (first, record)]
        if tasks[0] != tasks[1]:
            raise InputError(
                f"{folders[0]} and {folder} cannot be averaged: their classes or inputs differ."
            )
        members.append(Parts(record).member(trained_variables(folder, checkpoint)))
    return Predictor(members, first.classes, first.config.predict.min_size)


def predict_path(
    folders: Sequence[epath.PathLike],
    source: epath.PathLike,
    output: epath.PathLike,
    *,
    checkpoint: Which = "best",
    overrides: Sequence[str] = (),
    probabilities: bool = False,
    overwrite: bool = False,
) -> tuple[int, list[str]]:
    """Segments all that is at or under `source`, shared among the hosts.

    Returns:
      How many inputs were written, and a message for each that failed.
    """
    record, target = read_record(folders[0]), resolved(output)
    found = find_inputs(source, record.config.data, record.plan.channels)
    inputs = checked_inputs(found, target, overwrite=overwrite)
    gather(None)  # No host writes until all have listed the inputs.
    predictor = open_runs(*folders, checkpoint=checkpoint, overrides=overrides)
    write = functools.partial(
        predict_files, predictor, output=target, probabilities=probabilities, overwrite=overwrite
    )
    problems = [problem for problem in map_across_hosts(write, inputs) if problem]
    return len(inputs) - len(problems), problems
