"""Dividing cases into training, validation and test, so that no group is in two of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from raunet_jax.config.data_settings import SplitSettings
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import normal, some, wildcard
from raunet_jax.data.case import Case
from raunet_jax.data.grouped_cases import GroupedCases
from raunet_jax.data.names.split_names import fold_number, seems_held_out, usual_split
from raunet_jax.data.own_split import UNLISTED, OwnSplit

_LEAKS_LISTED = 10
_ASK_FOR_GROUPS = (
    'Set data.split.groups to a pattern that finds the patient or video, such as "{group}_*" for '
    'the first word of a name or "*_{group}_*" for the second.'
)
_LOOSE_FRAMES = (
    "No video or patient is known for the frames {}. Folds drawn at random would validate on the "
    "neighbours of training frames, and flatter the scores. Give them groups, with a {{group}} in "
    "the patterns, a column of the manifest or data.split.groups; or name the validation cases in "
    "data.split.validation; or, if no two frames show the same patient, set "
    "data.split.independent_frames to true."
)


class Split(NamedTuple):
    """The cases of each side. The other fields are as in `Dataset`."""

    train: tuple[Case, ...]
    validation: tuple[Case, ...]
    test: tuple[Case, ...]
    is_fold: bool = False
    is_drawn: bool = False
    folds: int = 0


def k_fold(groups: Sequence[str], folds: int) -> list[set[str]]:
    """nnU-Net's folds: scikit-learn's `KFold(shuffle=True, random_state=12345)` of sorted ids."""
    ordered = sorted(set(groups))
    order = np.random.RandomState(12345).permutation(len(ordered))
    return [{ordered[i] for i in fold} for fold in np.array_split(order, folds)]


def split_cases(
    cases: Sequence[Case],
    own: OwnSplit,
    settings: SplitSettings,
    grouped: GroupedCases | None = None,
) -> Split:
    """Splits `cases` as the config says, or else as the data does, or else by folds.

    Args:
      grouped: how they came by their groups, unless those are beyond doubt.
    """
    _, are_loose_frames, origin, doubt = grouped or GroupedCases([], are_loose_frames=False)
    validation = _select(cases, own.sides, settings.validation or (), "validation")
    test = _select(cases, own.sides, settings.test or (), "test")
    if both := validation & test:
        raise InputError(f"data.split.validation and data.split.test share {some(sorted(both))}.")
    named = validation | test
    sides = {name: side for name, side in own.sides.items() if name not in named}
    _check_sides(set(sides.values()), settings)
    for name, side in sides.items():
        if side == UNLISTED or (usual_split(side) == "test" and settings.test != ()):
            test.add(name)
    left_out: set[str] = set()
    if settings.train is not None:
        kept = validation | _select(cases, own.sides, settings.train, "train")
        if held_out := (kept & test) - named:
            raise InputError(
                f"data.split.train names {some(sorted(held_out))}, which the data's own split "
                "holds out. Leave them out; or set data.split.test or data.split.file to []."
            )
        if settings.validation is None:
            kept |= {name for name, side in sides.items() if usual_split(side) == "validation"}
        left_out = {case.name for case in cases} - kept
    test |= left_out
    folds, is_drawn = 0, False
    if settings.validation is None:
        validation, folds = _own_validation(sides, own.folds, settings.fold)
        if validation and validation <= left_out:
            raise InputError(
                f"data.split.train leaves out all of fold {settings.fold}, the one to validate "
                "on. Add it there, or name the validation cases in data.split.validation."
            )
        validation -= left_out
        if is_drawn := not (validation or folds):
            if are_loose_frames and not settings.independent_frames:
                raise InputError(_LOOSE_FRAMES.format(some((case.name for case in cases), 3)))
            if doubt:
                raise InputError(f"{doubt} {_ASK_FOR_GROUPS}")
            validation = _fold([case for case in cases if case.name not in test], settings)
            folds = settings.folds
    split = _divide(cases, validation, test)._replace(
        is_fold=bool(folds), is_drawn=is_drawn, folds=folds
    )
    _check(split, own, origin)
    return split


def recorded_split(
    cases: Sequence[Case], sides: Mapping[str, str], recorded: Mapping[str, Sequence[str]]
) -> Split:
    """The split of a run that has begun. A new case trains, unless the data holds it out."""
    known = {name for names in recorded.values() for name in names}
    held_out = {name for name, side in sides.items() if usual_split(side) in ("validation", "test")}
    return _divide(cases, set(recorded["validation"]), {*recorded["test"], *(held_out - known)})


def _divide(cases: Sequence[Case], validation: set[str], test: set[str]) -> Split:
    held_out = validation | test
    return Split(
        tuple(case for case in cases if case.name not in held_out),
        tuple(case for case in cases if case.name in validation),
        tuple(case for case in cases if case.name in test),
    )


def _select(
    cases: Sequence[Case], own: Mapping[str, str], entries: Sequence[str], key: str
) -> set[str]:
    known: dict[str, set[str]] = defaultdict(set)
    for case in cases if entries else ():
        for text in (case.name, case.group, own.get(case.name, case.name)):
            known[text].add(case.name)
    chosen: set[str] = set()
    problems = []
    for entry in map(normal, entries):
        texts = list(filter(wildcard(entry), known)) if "*" in entry else [entry] * (entry in known)
        chosen.update(*(known[text] for text in texts))
        if not texts:
            splits = f" The splits are {some(sorted(set(own.values())))}." if own else ""
            problems.append(
                f"data.split.{key}: {entry!r} matches no group, case or split. "
                f"The groups are {some(sorted({case.group for case in cases}))}.{splits}"
            )
    raise_problems(problems)
    return chosen


def _check_sides(sides: set[str], settings: SplitSettings) -> None:
    """Refuses to train on a split of the data's own that may be meant for something else."""
    unclear = [
        side
        for side in sorted(sides - {UNLISTED})
        if not usual_split(side) and fold_number(side) is None
        if settings.validation is None or (settings.test is None and seems_held_out(side))
    ]
    if unclear:
        raise InputError(
            f"The data has splits other than train, val and test: {some(unclear)}. Name those to "
            "keep out of training in data.split.validation and data.split.test; [] is none."
        )


def _own_validation(sides: Mapping[str, str], count: int, fold: int) -> tuple[set[str], int]:
    """The data's own validation cases, and how many folds it has if they are one.

    Args:
      count: the folds of its split files.
    """
    names = {name for name, side in sides.items() if usual_split(side) == "validation"}
    if names and fold and not count:
        raise InputError("The data has its own validation split; remove data.split.fold.")
    numbers = {side: fold_number(side) for side in set(sides.values())}
    folds = sorted({number for number in numbers.values() if number is not None})
    if names or count or not folds:
        return names, count
    if fold >= len(folds):
        raise InputError(f"data.split.fold must be below {len(folds)}, the data's own folds.")
    return {name for name, side in sides.items() if numbers[side] == folds[fold]}, len(folds)


def _fold(cases: Sequence[Case], settings: SplitSettings) -> set[str]:
    groups = sorted({case.group for case in cases})
    if settings.fold >= settings.folds:
        raise InputError(f"data.split.fold must be below data.split.folds, {settings.folds}.")
    if len(groups) < settings.folds:
        raise InputError(
            f"{settings.folds} folds need as many groups, but there are {len(groups)}: "
            f"{some(groups)}. Lower data.split.folds, or set data.split.validation to the groups "
            "to validate on, or to [] for none. If these are not the patients or videos, set "
            "data.split.groups."
        )
    held_out = k_fold(groups, settings.folds)[settings.fold]
    return {case.name for case in cases if case.group in held_out}


def _check(split: Split, own: OwnSplit, origin: str) -> None:
    if not split.train:
        raise InputError("No case is left to train on. Hold out fewer in data.split.")
    places: dict[str, dict[str, str]] = defaultdict(dict)
    for part, cases in zip(Split._fields, split[:3], strict=False):
        for case in cases:
            places[case.group].setdefault(part, case.name)
    leaks = [
        f"The group {group!r} is in "
        f"{' and in '.join(f'{part} ({name})' for part, name in found.items())}."
        for group, found in places.items()
        if len(found) > 1
    ]
    if leaks:
        more = [f"So are {len(leaks) - _LEAKS_LISTED} more."] * (len(leaks) > _LEAKS_LISTED)
        remedy = (
            "A patient or video must stay on one side: name whole groups in data.split.validation "
            "and data.split.test, or move the files."
        )
        if origin:
            remedy += (
                f" These groups were {origin}. If they are not patients or videos, set "
                "data.split.groups to `given`, or to a pattern that finds the right ones."
            )
        placed = {
            (c.group, own.sides[c.name]) for side in split[:3] for c in side if c.name in own.sides
        }
        if not own.files and len(placed) > len(dict(placed)):
            remedy += (
                " If each of the data's splits numbers its own patients or videos, set "
                "data.split.groups to `per_split`."
            )
        if own.files:
            remedy += f" To split without {some(own.files)}, set data.split.file to []."
        raise InputError("\n".join([*leaks[:_LEAKS_LISTED], *more, remedy]))
