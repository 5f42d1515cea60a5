"""The split that comes with the data: from its folders, its manifest or its split files."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from etils import epath

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import some
from raunet_jax.data.case import Case
from raunet_jax.data.names.parts import shared_folders
from raunet_jax.data.names.split_names import seems_held_out, usual_split
from raunet_jax.data.sources.case_index import CaseIndex
from raunet_jax.data.sources.find_split_files import (
    find_description,
    find_folds,
    find_lists,
    lists_by_fold,
)
from raunet_jax.data.sources.folders import existing
from raunet_jax.data.sources.listing import FileCase
from raunet_jax.data.sources.split_files import read_entries
from raunet_jax.data.sources.tables import TABLES

UNLISTED = "unlisted"
"""The split of the cases that are in no list, where there is one of the training cases."""
_REMEDY = "Correct that file, or set data.split.file to the files to use, or to [] for none."


@dataclass(frozen=True)
class OwnSplit:
    """What the data says of its split.

    Attributes:
      sides: the split of each case that has one, by the case's name, as the data spells it.
      files: those that it was read from.
      folds: how many folds they have, if it is one of those.
    """

    sides: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[epath.Path] = ()
    folds: int = 0


def own_split(
    root: epath.Path, cases: Sequence[Case], sides: Mapping[str, str], settings: DataSettings
) -> OwnSplit:
    """`sides`, which are the source's, under what any split files say."""
    index = functools.cache(lambda: CaseIndex(root, cases, sides))
    if settings.split.file is None:
        files = _find_files(root, cases, sides, settings, index)
    else:
        files = [existing(root / name, "data.split.file") for name in settings.split.file]
    if not files:
        return OwnSplit(sides)
    folds = lists_by_fold(root, files)
    chosen = _of_fold(files, folds, settings.split.fold) if folds else files
    lists, count = [], 0
    for path in chosen:
        entries, of_folds = read_entries(path, settings.split.fold, index().is_case)
        for split, names in entries.items():
            kind = usual_split(split) if folds else None
            lists.append((path, kind or split, names))
            count = max(count, of_folds, len(folds) if kind == "validation" else 0)
    if not any(name for _, _, names in lists for name in names):
        raise InputError(f"{some(files)} lists no case. {_REMEDY}")
    return OwnSplit(_sides(lists, index(), cases, sides), files, count)


def _of_fold(
    files: Sequence[epath.Path], folds: Sequence[list[epath.Path]], fold: int
) -> list[epath.Path]:
    """The lists of one of `folds`, and those of `files` that hold cases out of them all."""
    if fold >= len(folds):
        raise InputError(f"data.split.fold must be below {len(folds)}, the data's own folds.")
    others = [path for path in files if not any(path in own for own in folds)]
    return [*folds[fold], *(p for p in others if usual_split(p.stem) in ("test", None))]


def _find_files(
    root: epath.Path,
    cases: Sequence[Case],
    sides: Mapping[str, str],
    settings: DataSettings,
    index: Callable[[], CaseIndex],
) -> list[epath.Path]:
    files = find_lists(
        _folders(root, cases),
        lambda entry: index().is_case(entry),
        suffixes_to_skip=TABLES if settings.manifest else (),
        has_splits=bool(sides),
    )
    kinds = {*map(usual_split, sides.values()), *(usual_split(path.stem) for path in files)}
    is_open = settings.split.validation is None and "validation" not in kinds
    if is_open and (folds := find_folds(root) or find_description(root)):
        held_out = (p for p in files if usual_split(p.stem) == "test" or seems_held_out(p.stem))
        return [*held_out, folds]
    return files


def _folders(root: epath.Path, cases: Sequence[Case]) -> list[epath.Path]:
    """`root`, and the folders in it that hold all the images, or all the labels."""
    files = [(c.images[0], c.labels.path) for c in cases if isinstance(c, FileCase)]
    folders = [root]
    for alike in zip(*files, strict=True):
        names = [str(path) for path in {path.parts[:-1]: path for path in alike}.values()]
        shared = epath.Path(names[0][: shared_folders(names)])
        folders += [each for each in (shared, *shared.parents) if each.is_relative_to(root)]
    # The frames of one video have that in common, and the series of one zip have that.
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]


def _sides(
    lists: Sequence[tuple[epath.Path, str, list[str]]],
    index: CaseIndex,
    cases: Sequence[Case],
    own: Mapping[str, str],
) -> dict[str, str]:
    kinds = {usual_split(split) for _, split, _ in lists}
    listed: dict[str, tuple[epath.Path, str]] = {}
    problems = []
    for path, split, entries in lists:
        kind = usual_split(split)
        # Public test sets come without labels. What is in no list is held out all the same.
        may_lack = kind == "test" and "train" in kinds
        found = {e: index.find(e, split, loosely=not may_lack) for e in filter(None, entries)}
        if not may_lack and (missing := [entry for entry in found if not found[entry]]):
            problems.append(f"{path} lists cases not found: {some(sorted(missing))}. {_REMEDY}")
        if vague := [e for e in found if len(found[e]) > 1 and not index.is_group(e)]:
            problems.append(
                f"{path} lists {vague[0]}, which may be any of {some(sorted(found[vague[0]]))}. "
                f"Give the folder too. {_REMEDY}"
            )
            continue
        names = sorted(set().union(*found.values()))
        if not split and names:
            problems.append(f"{path} gives no split for {some(names)}. {_REMEDY}")
        both = [n for n in names if not _same(listed.setdefault(n, (path, split))[1], split)]
        if both:
            other, side = listed[both[0]]
            where = f"{path} has" if other == path else f"{other} and {path} have"
            problems.append(f"{where} {some(both)} on both sides, {side} and {split}. {_REMEDY}")
    raise_problems(problems)
    sides = dict(own)
    for case in cases:
        kind = usual_split(own.get(case.name))
        if case.name in listed and kind != "test":
            sides[case.name] = listed[case.name][1]
        elif "train" in kinds and kind != "test" and (kind != "validation" or kind in kinds):
            sides[case.name] = UNLISTED
    return sides


def _same(split: str, other: str) -> bool:
    return (usual_split(split) or split) == (usual_split(other) or other)
