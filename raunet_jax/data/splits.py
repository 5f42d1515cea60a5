"""Dividing cases into training, validation and test, so that no group is in two of them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from etils import epath
from pydantic import BaseModel

from raunet_jax.config.data_settings import SplitSettings
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import normal, some
from raunet_jax.data.case import Case
from raunet_jax.io.json_files import read_json

FOLDS_FILE = "splits_final.json"
_USUAL = {
    "train": ("train", "training", "tr"),
    "validation": ("val", "valid", "validation"),
    "test": ("test", "testing", "ts"),
}


class Split(NamedTuple):
    train: tuple[Case, ...]
    validation: tuple[Case, ...]
    test: tuple[Case, ...]


class _Fold(BaseModel):
    train: list[str]
    val: list[str]


def usual_split(name: str | None) -> str | None:
    """`train`, `validation` or `test`, if `name` is a usual spelling of one."""
    return next((kind for kind, names in _USUAL.items() if (name or "").lower() in names), None)


def k_fold(groups: Sequence[str], folds: int) -> list[set[str]]:
    """nnU-Net's folds: scikit-learn's `KFold(shuffle=True, random_state=12345)` of sorted ids."""
    ordered = sorted(set(groups))
    order = np.random.RandomState(12345).permutation(len(ordered))
    return [{ordered[i] for i in fold} for fold in np.array_split(order, folds)]


def split_cases(
    cases: Sequence[Case], own: Mapping[str, str], settings: SplitSettings, root: epath.Path | None
) -> Split:
    """Splits `cases` as the config says, or else as the data does, or else by folds.

    Args:
      own: the source's own split of each case that has one, by the case's name.
      root: where a `splits_final.json` may lie.
    """
    validation = _select(cases, own, settings.validation or (), "validation")
    test = _select(cases, own, settings.test or (), "test")
    if both := validation & test:
        raise InputError(f"data.split.validation and data.split.test share {some(sorted(both))}.")
    usual = {name: usual_split(own[name]) for name in own.keys() - validation - test}
    if settings.test != ():
        test |= {name for name, kind in usual.items() if kind == "test"}
    if settings.validation is None:
        if unusual := {own[name] for name, kind in usual.items() if kind is None}:
            raise InputError(
                f"The data has splits other than train, val and test: {some(sorted(unusual))}. "
                "Name those to keep out of training in data.split.validation and data.split.test."
            )
        validation = {name for name, kind in usual.items() if kind == "validation"}
        if validation and settings.fold:
            raise InputError("The data has its own validation split; remove data.split.fold.")
        if not validation and root is not None and (root / FOLDS_FILE).exists():
            train, validation = _stored_fold(root / FOLDS_FILE, cases, settings.fold)
            validation -= test
            test |= {case.name for case in cases} - train - validation
        elif not validation:
            validation = _fold([case for case in cases if case.name not in test], settings)
    held_out = validation | test
    split = Split(
        tuple(case for case in cases if case.name not in held_out),
        tuple(case for case in cases if case.name in validation),
        tuple(case for case in cases if case.name in test),
    )
    _check(split)
    return split


def _select(
    cases: Sequence[Case], own: Mapping[str, str], entries: Sequence[str], key: str
) -> set[str]:
    chosen: set[str] = set()
    problems = []
    for entry in entries:
        fits = re.compile(".*".join(map(re.escape, normal(entry).split("*")))).fullmatch
        names = {
            case.name
            for case in cases
            if any(map(fits, (case.name, case.group, own.get(case.name, case.name))))
        }
        chosen |= names
        if not names:
            splits = f" The splits are {some(sorted(set(own.values())))}." if own else ""
            problems.append(
                f"data.split.{key}: {entry!r} matches no group, case or split. "
                f"The groups are {some(sorted({case.group for case in cases}))}.{splits}"
            )
    raise_problems(problems)
    return chosen


def _fold(cases: Sequence[Case], settings: SplitSettings) -> set[str]:
    groups = sorted({case.group for case in cases})
    if settings.fold >= settings.folds:
        raise InputError(f"data.split.fold must be below data.split.folds, {settings.folds}.")
    if len(groups) < settings.folds:
        raise InputError(
            f"{settings.folds} folds need as many groups, but there are {len(groups)}: "
            f"{some(groups)}. Lower data.split.folds, or set data.split.validation to the groups "
            "to validate on, or to [] for none."
        )
    held_out = k_fold(groups, settings.folds)[settings.fold]
    return {case.name for case in cases if case.group in held_out}


def _stored_fold(path: epath.Path, cases: Sequence[Case], fold: int) -> tuple[set[str], set[str]]:
    folds = read_json(path, list[_Fold])
    if fold >= len(folds):
        raise InputError(f"data.split.fold must be below {len(folds)}, the folds in {path}.")
    train, validation = set(map(normal, folds[fold].train)), set(map(normal, folds[fold].val))
    remedy = "Correct that file, or set data.split.validation to split without it."
    if both := train & validation:
        raise InputError(f"{path} has {some(sorted(both))} on both sides of fold {fold}. {remedy}")
    if missing := (train | validation) - {case.name for case in cases}:
        raise InputError(f"{path} lists cases not found: {some(sorted(missing))}. {remedy}")
    return train, validation


def _check(split: Split) -> None:
    if not split.train:
        raise InputError("No case is left to train on. Hold out fewer in data.split.")
    places: dict[str, dict[str, str]] = defaultdict(dict)
    for part, cases in split._asdict().items():
        for case in cases:
            places[case.group].setdefault(part, case.name)
    raise_problems(
        [
            f"The group {group!r} is in "
            f"{' and in '.join(f'{part} ({name})' for part, name in found.items())}. A patient or "
            "video must stay on one side: name whole groups in data.split.validation and .test."
            for group, found in places.items()
            if len(found) > 1
        ]
    )
