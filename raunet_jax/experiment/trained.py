"""Runs and bundles, opened to predict."""

from collections.abc import Sequence

import flax.linen as nn
from etils import epath

from raunet_jax.config import apply_overrides
from raunet_jax.errors import InputError, raise_problems
from raunet_jax.experiment.bundle import read_blueprint
from raunet_jax.experiment.model import Model
from raunet_jax.experiment.parts import Parts
from raunet_jax.experiment.survey import rank_problems
from raunet_jax.experiment.weights import Which, trained_variables
from raunet_jax.inference.predictor import Predictor
from raunet_jax.ops.compiler import cache_compilations

_ADJUSTABLE = ("predict.", "preprocess.check_scale=", "train.precision=")


def open_model(
    *folders: epath.PathLike,
    checkpoint: Which = "best",
    overrides: Sequence[str] = (),
    network: nn.Module | None = None,
) -> Model:
    """Opens a run or a bundle, or several with the same classes as an ensemble.

    Args:
      overrides: settings of the `predict` section, such as `predict.mirror=true`.
      network: your own, if it was trained with one.
    """
    cache_compilations()
    if fixed := [override for override in overrides if not override.startswith(_ADJUSTABLE)]:
        raise InputError(
            f"--set {fixed[0]}: only predict.*, preprocess.check_scale and train.precision can "
            "change after training."
        )
    records = [read_blueprint(folder) for folder in folders]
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
        parts, variables = Parts(record, network), trained_variables(folder, checkpoint)
        if record.config.model.name == "own":
            parts.check_fit(variables, folder)
        members.append(parts.member(variables))
    return Model(
        Predictor(members, first.classes, first.config.predict.min_size), first.config.data
    )
