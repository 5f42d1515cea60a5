"""A config's data, found, checked and planned: what `check` shows, and what `train` starts from."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from etils import epath

from raunet_jax.config import Config
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.geometry import KINDS, Scan
from raunet_jax.data.cache import cache_folder
from raunet_jax.data.case import Dataset
from raunet_jax.data.dataset import find_dataset
from raunet_jax.data.fingerprint import Fingerprint, fingerprint_cases
from raunet_jax.data.plan import Plan, make_plan
from raunet_jax.data.sampling import default_patch
from raunet_jax.io.staging import local_output
from raunet_jax.models.network_settings import MODELS
from raunet_jax.overlay import overlay_sheet

_SHOWN = 12


@dataclass(frozen=True)
class CheckedData:
    """A data set without problems, and the plan made from its training cases."""

    dataset: Dataset
    fingerprints: dict[str, Fingerprint]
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
    fingerprints = fingerprint_cases(dataset, cases, cache)
    training = [fingerprints[case.name] for case in dataset.train]
    if not np.sum([s.counts for s in training], axis=0)[dataset.classes.foreground].any():
        raise InputError("No training case has any foreground. Check data.classes and the labels.")
    config.scores.structures(dataset.classes)
    plan = make_plan(training, config.preprocess, dataset.modalities, config.model.input_scale)
    problems = _rank_problems(config, plan)
    for name, fingerprint in fingerprints.items():
        try:
            plan.check_extent(fingerprint.shape, fingerprint.spacing)
            plan.shape(fingerprint.shape, fingerprint.spacing)
            plan.check_scale(fingerprint.levels, fingerprint.percentiles)
        except InputError as error:
            problems.append(f"{name}: {error}")
    raise_problems(problems)
    patch = config.patches.size or default_patch([plan.shape(s.shape, s.spacing) for s in training])
    return CheckedData(dataset, fingerprints, plan, patch, cache)


def save_sheet(data: CheckedData, path: epath.PathLike) -> None:
    """Saves overlays of evenly spread cases."""
    if not str(path).lower().endswith(".png"):
        raise InputError(f"--sheet {path} must end in .png.")
    cases = [case for split in data.dataset.splits.values() for case in split]

    def rows() -> Iterator[tuple[str, Scan, dict[str, np.ndarray]]]:
        for i in np.linspace(0, len(cases) - 1, min(_SHOWN, len(cases))).round().astype(int):
            scan, labels = cases[i].read(data.dataset.classes)
            yield cases[i].name, scan, {"labels": labels}

    with local_output(epath.Path(path).expanduser()) as draft:
        overlay_sheet(rows(), data.dataset.classes).save(draft)


def _rank_problems(config: Config, plan: Plan) -> list[str]:
    """The settings that do not suit the kind of data that the plan is for."""
    shapes = {"patches.size": config.patches.size, "predict.window": config.predict.window}
    problems = plan.rank_problems(shapes)
    if max(config.augment.mirror, default=0) >= plan.rank:
        problems.append("augment.mirror names axis 2, but frames have the axes 0 and 1.")
    if plan.rank not in config.model.ranks:
        able = [name for name, each in MODELS.items() if plan.rank in each.ranks and name != "own"]
        problems.append(
            f"{config.model.name} takes {KINDS[config.model.ranks[0]]}s, but the cases are "
            f"{plan.kind}s. Set model.name to {' or '.join(able)}."
        )
    return problems
