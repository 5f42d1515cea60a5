"""A config's data, found, checked and planned: what `check` shows, and what `train` starts from."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from etils import epath

from raunet_jax.config import Config
from raunet_jax.config.choices import Choice, with_choices
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.geometry import KINDS, Scan
from raunet_jax.data.cache import cache_folder
from raunet_jax.data.cache_space import check_space
from raunet_jax.data.case import Dataset
from raunet_jax.data.dataset import find_dataset
from raunet_jax.data.duplicates import duplicate_problems
from raunet_jax.data.fingerprint import Fingerprint, fingerprint_cases
from raunet_jax.data.flips import flip_problems
from raunet_jax.data.plan import Plan, as_cropped, make_plan
from raunet_jax.data.prepare import Recipe
from raunet_jax.data.sampling import default_patch
from raunet_jax.io.paths import user_path
from raunet_jax.io.staging import local_output
from raunet_jax.models.network_settings import MODELS
from raunet_jax.overlay import overlay_sheet
from raunet_jax.planning.frames import InheritedByFrames, plan_frames
from raunet_jax.planning.machine import Machine
from raunet_jax.planning.planner import Inherited, plan_run
from raunet_jax.planning.survey import FrameSurvey, Survey
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.workflows.fine_tune import Parent, find_parent

_SHOWN = 12


@dataclasses.dataclass(frozen=True)
class CheckedData:
    """A data set without problems, and the plan made from its training cases.

    Attributes:
      choices: the planner's, if the config has a `budget`. `with_choices` fills them in.
    """

    dataset: Dataset
    fingerprints: dict[str, Fingerprint]
    plan: Plan
    patch: tuple[int, ...]
    cache: Path
    parent: Parent | None = None
    choices: tuple[Choice, ...] = ()


def check_data(
    config: Config, *, test: bool = False, begun: RunRecord | None = None
) -> CheckedData:
    """Reads the cases, plans their preprocessing, and finds what would spoil a run.

    Args:
      test: whether the test cases must be sound too. Otherwise they are only searched for copies
        of other cases.
      begun: the run that is being resumed. It keeps its split and plan, and is not judged again.

    Raises:
      InputError: listing every problem.
    """
    parent = None if begun else find_parent(config)
    dataset = find_dataset(config.data, begun.split if begun else None)
    cache = cache_folder(config.data.cache)
    cases = dataset.train + dataset.validation + (dataset.test if test else ())
    unused = () if test or begun else dataset.test
    if parent:
        dataset, every = fingerprint_cases(dataset, cases + unused, cache)
        dataset = parent.split(dataset, every)
    else:
        dataset, every = fingerprint_cases(dataset, cases, cache, optional=unused)
    fingerprints = {case.name: every[case.name] for case in cases}
    training = [fingerprints[case.name] for case in dataset.train]
    if not np.sum([s.counts for s in training], axis=0)[dataset.classes.foreground].any():
        raise InputError("No training case has any foreground. Check data.classes and the labels.")
    config.scores.structures(dataset.classes)
    # The folds of a cross-validation have one plan, as in nnU-Net, and so share the cache.
    surveyed = dataset.train + (dataset.validation if dataset.is_fold else ())
    basis = [fingerprints[name] for name in sorted(case.name for case in surveyed)]
    choices = begun.choices if begun else _choices(config, dataset, basis, parent)
    config = with_choices(config, choices)
    scale = config.model.input_scale
    plan = begun.plan if begun else make_plan(basis, config.preprocess, dataset.modalities, scale)
    if parent:
        parent = dataclasses.replace(parent, config=config)
        plan = parent.plan(plan, training)
    problems = _rank_problems(config, plan)
    problems += config.predict.class_problems(dataset.classes, plan.rank)
    if not begun:
        positions = [s.positions for s in training]
        problems += duplicate_problems(dataset, every)
        problems += flip_problems(config.augment.mirror, positions, dataset.classes)
        problems += _unit_problems(plan, fingerprints)
    raise_problems(problems)
    patch = begun.patch if begun else config.patches.size or (parent and parent.patch(plan))
    patch = patch or default_patch([plan.shape(s.shape, s.spacing) for s in training])
    return CheckedData(dataset, fingerprints, plan, patch, cache, parent, choices)


def check_cache(config: Config, data: CheckedData) -> int:
    """The bytes that training keeps in the cache.

    Raises:
      InputError: if the disk has no room for them.
    """
    recipe = Recipe(data.dataset.classes, data.plan, config.loss.entropy, data.cache)
    sizes = recipe.sizes([data.fingerprints[case.name] for case in data.dataset.train])
    check_space(data.cache, sizes)
    return sum(sizes.values())


def save_sheet(data: CheckedData, path: epath.PathLike) -> None:
    """Saves overlays of evenly spread cases."""
    if not str(path).lower().endswith(".png"):
        raise InputError(f"--sheet {path} must end in .png.")
    cases = [case for split in data.dataset.splits.values() for case in split]

    def rows() -> Iterator[tuple[str, Scan, dict[str, np.ndarray]]]:
        for i in np.linspace(0, len(cases) - 1, min(_SHOWN, len(cases))).round().astype(int):
            scan, labels = cases[i].read(data.dataset.classes)
            yield cases[i].name, scan, {"labels": labels}

    with local_output(user_path(path)) as draft:
        overlay_sheet(rows(), data.dataset.classes).save(draft)


def _choices(
    config: Config, dataset: Dataset, basis: Sequence[Fingerprint], parent: Parent | None
) -> tuple[Choice, ...]:
    if config.budget is None:
        return ()
    # Settings that do not suit the data are named before the planner builds on them.
    raise_problems(_rank_problems(config, make_plan(basis, config.preprocess, dataset.modalities)))
    # Folds differ in size, and must not differ in their plans.
    folds = config.data.split.folds
    validated = math.ceil(len(basis) / folds) if dataset.is_fold else len(dataset.validation)
    machine = Machine.of(config.budget)
    if len(basis[0].shape) == 2:
        inherited = None
        if parent and (size := parent.spec.plan.size):
            inherited = InheritedByFrames(parent.spec.network, size, parent.spec.patch)
        frames = FrameSurvey.of(as_cropped(basis, config.preprocess), dataset.classes, validated)
        return plan_frames(config, frames, machine, inherited)
    kept = None
    if parent and (spacing := parent.spec.plan.spacing):
        kept = Inherited(parent.spec.network, spacing, parent.spec.patch)
    return plan_run(config, Survey.of(basis, dataset.classes, validated), machine, kept)


def _unit_problems(plan: Plan, fingerprints: Mapping[str, Fingerprint]) -> list[str]:
    """The cases whose spacing or intensities are in other units than the plan's."""
    problems = []
    for name, fingerprint in fingerprints.items():
        try:
            plan.check_extent(fingerprint.shape, fingerprint.spacing)
            plan.shape(fingerprint.shape, fingerprint.spacing)
            plan.check_scale(fingerprint.levels, fingerprint.percentiles)
        except InputError as error:
            problems.append(f"{name}: {error}")
    return problems


def _rank_problems(config: Config, plan: Plan) -> list[str]:
    """The settings that do not suit the kind of data that the plan is for."""
    shapes = {"patches.size": config.patches.size, "predict.window": config.predict.window}
    problems = plan.rank_problems(shapes | config.model.shapes)
    if max(config.augment.mirror, default=0) >= plan.rank:
        problems.append("augment.mirror names axis 2, but frames have the axes 0 and 1.")
    if config.augment.rotation_axis is not None and plan.rank == 2:
        problems.append("augment.rotation_axis is for volumes; for frames, remove it.")
    if plan.rank not in config.model.ranks:
        able = [name for name, each in MODELS.items() if plan.rank in each.ranks and name != "own"]
        problems.append(
            f"{config.model.name} takes {KINDS[config.model.ranks[0]]}s, but the cases are "
            f"{plan.kind}s. Set model.name to {' or '.join(able)}."
        )
    return problems
