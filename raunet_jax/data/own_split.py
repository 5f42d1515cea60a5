"""The split that comes with the data: from its folders, its manifest or its split files."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from etils import epath

from raunet_jax.config.data_settings import DataSettings
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import normal, some
from raunet_jax.data.case import Case
from raunet_jax.data.names.split_names import usual_split
from raunet_jax.data.sources.folders import bare_stem, existing
from raunet_jax.data.sources.listing import FileCase
from raunet_jax.data.sources.split_files import (
    find_description,
    find_folds,
    find_lists,
    read_entries,
)

UNLISTED = "unlisted"
"""The split of the cases that are in no list, where there is one of the training cases."""
_REMEDY = "Correct that file, or set data.split.file to [] to split without it."


@dataclass(frozen=True)
class OwnSplit:
    """What the data says of its split.

    Attributes:
      sides: the split of each case that has one, by the case's name, as the data spells it.
      files: those that it was read from.
      is_fold: whether it is one of their folds.
    """

    sides: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[epath.Path] = ()
    is_fold: bool = False


def own_split(
    root: epath.Path, cases: Sequence[Case], sides: Mapping[str, str], settings: DataSettings
) -> OwnSplit:
    """`sides`, which are the source's, under what any split files say."""
    named = settings.split.file
    if named is not None:
        files = [existing(root / name, "data.split.file") for name in named]
    else:
        files = find_lists(_folders(root, cases), tables=not settings.manifest)
        kinds = {*map(usual_split, sides.values()), *(usual_split(path.stem) for path in files)}
        is_open = settings.split.validation is None and "validation" not in kinds
        if is_open and (folds := find_folds(root) or find_description(root)):
            files = [path for path in files if usual_split(path.stem) == "test"] + [folds]
    if not files:
        return OwnSplit(sides)
    index = _Index(root, cases, sides)
    lists, is_fold = [], False
    for path in files:
        entries, of_folds = read_entries(path, settings.split.fold, index.is_case)
        lists += [(path, split, names) for split, names in entries.items()]
        is_fold |= of_folds
    if not any(name for _, _, names in lists for name in names):
        raise InputError(f"{some(files)} lists no case. {_REMEDY}")
    return OwnSplit(_sides(lists, index, cases, sides), files, is_fold)


def _folders(root: epath.Path, cases: Sequence[Case]) -> list[epath.Path]:
    """`root`, and the folders in it down to the last that holds all the images."""
    parents = {case.images[0].parent for case in cases if isinstance(case, FileCase)}
    above = [folder for first in sorted(parents)[:1] for folder in (first, *first.parents)]
    inside = [folder for folder in above if folder.is_relative_to(root) and folder != root]
    return [root, *(f for f in inside if all(each.is_relative_to(f) for each in parents))]


class _Index:
    """Looks up cases by whatever a list may call them."""

    def __init__(self, root: epath.Path, cases: Sequence[Case], sides: Mapping[str, str]) -> None:
        self._sides = sides
        self._whole: dict[str, set[str]] = defaultdict(set)
        self._groups: dict[str, set[str]] = defaultdict(set)
        self._tails: dict[str, set[str]] = defaultdict(set)
        for case in cases:
            files = (*case.images, case.labels.path) if isinstance(case, FileCase) else ()
            paths = [_bare(str(file).removeprefix(f"{root}/")) for file in files]
            for text in (case.name, *paths):
                self._whole[text].add(case.name)
                for tail in _tails(text):
                    self._tails[tail].add(case.name)
            for group in (case.group, *case.name.split("/")[:-1]):
                self._groups[group].add(case.name)

    def is_case(self, entry: str) -> bool:
        return bool(self.find(entry, "", loosely=True))

    def is_group(self, entry: str) -> bool:
        return _bare(entry) in self._groups

    def find(self, entry: str, split: str, *, loosely: bool) -> set[str]:
        """The cases that `entry` may mean. `loosely`: also by no more than the end of its path."""
        tails = _tails(_bare(entry))
        places = [(self._groups, tails[0]), (self._whole, tails[0]), (self._tails, tails[0])]
        places += [(self._whole, tail) for tail in tails[1:] if "/" in tail]
        places += [(self._tails, tail) for tail in tails[1:] if loosely]
        found = next((table[key] for table, key in places if key in table), set())
        if len(found) < 2 or self.is_group(entry) or not usual_split(split):
            return found
        # Each of the data's own splits may number its cases from 1.
        return {n for n in found if usual_split(self._sides.get(n)) == usual_split(split)} or found


def _bare(text: str) -> str:
    folder, slash, name = (
        normal(text)
        .strip()
        .replace("\xa0", " ")
        .replace("\\", "/")
        .removeprefix("./")
        .strip("/")
        .rpartition("/")
    )
    return folder + slash + bare_stem(name)


def _tails(path: str) -> list[str]:
    levels = path.split("/")
    return ["/".join(levels[start:]) for start in range(len(levels))]


def _sides(
    lists: Sequence[tuple[epath.Path, str, list[str]]],
    index: _Index,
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
