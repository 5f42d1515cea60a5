"""A config's data, found, checked and planned: what `check` shows, and what `train` starts from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from raunet_jax.config import Config
from raunet_jax.data.cache import cache_folder
from raunet_jax.data.case import Dataset
from raunet_jax.data.plan import Plan, make_plan
from raunet_jax.data.sampling import default_patch
from raunet_jax.data.sources import find_dataset
from raunet_jax.data.survey import Summary, survey
from raunet_jax.errors import InputError, raise_problems


@dataclass(frozen=True)
class CheckedData:
    """A data set without problems, and the plan made from its training cases."""

    dataset: Dataset
    summaries: dict[str, Summary]
    plan: Plan
    patch: tuple[int, ...]
    cache: Path


def check_data(config: Config, *, test: bool = False) -> CheckedData:
    """Reads the training and validation cases, and with `test` the others too.

    Raises:
      InputError: listing every problem.
    """
    dataset, cache = find_dataset(config.data), cache_folder(config.data.cache)
    cases = dataset.train + dataset.validation + (dataset.test if test else ())
    summaries = survey(dataset, cases, cache)
    training = [summaries[case.name] for case in dataset.train]
    if not np.sum([s.counts for s in training], axis=0)[dataset.classes.foreground].any():
        raise InputError("No training case has any foreground. Check data.classes and the labels.")
    config.scores.structures(dataset.classes)
    plan = make_plan(training, config.preprocess, dataset.modality)
    problems = rank_problems(config, plan)
    for name, summary in summaries.items():
        try:
            plan.shape(summary.shape, summary.spacing)
            plan.check_scale(summary.levels)
        except InputError as error:
            problems.append(f"{name}: {error}")
    raise_problems(problems)
    patch = config.patches.size or default_patch([plan.shape(s.shape, s.spacing) for s in training])
    return CheckedData(dataset, summaries, plan, patch, cache)


def rank_problems(config: Config, plan: Plan) -> list[str]:
    """The settings that do not suit the kind of data that the plan is for."""
    kind = "frames" if plan.rank == 2 else "volumes"
    problems = [
        f"{key} has {len(shape)} numbers, but the cases are {kind}, which need {plan.rank}."
        for key, shape in {
            "patches.size": config.patches.size,
            "predict.window": config.predict.window,
        }.items()
        if shape and len(shape) != plan.rank
    ]
    if max(config.augment.mirror, default=0) >= plan.rank:
        problems.append("augment.mirror names axis 2, but frames have the axes 0 and 1.")
    if config.model.name in ("raunet", "ternausnet") and plan.rank == 3:
        problems.append(
            f"{config.model.name} takes frames, but the cases are volumes. Set model.name to "
            "resunet or unet."
        )
    return problems
