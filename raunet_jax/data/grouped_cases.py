"""Giving the cases of a source their groups, as `data.split.groups` says."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from raunet_jax.data.names.groups import Grouping, by_names, by_pattern, coarsened
from raunet_jax.data.names.parts import shared_folders
from raunet_jax.data.names.split_names import are_splits, is_only_a_split
from raunet_jax.data.sources.listing import Listing, StoredCase


class GroupedCases[C: StoredCase](NamedTuple):
    """`are_loose_frames`: whether they are frames of which no video or patient is known."""

    cases: list[C]
    are_loose_frames: bool


def grouped_cases[C: StoredCase](listing: Listing[C], how: str | None) -> GroupedCases[C]:
    """The cases, sorted by name. `how` is `data.split.groups`."""
    cases = sorted(listing.cases, key=lambda case: case.name)
    given = {case.name: case.group for case in cases}
    # A `{group}` that stands for the folders `train` and `test` is none.
    repeats_split = all(group == listing.splits.get(name) for name, group in given.items())
    is_given = listing.groups and not (repeats_split and are_splits(set(given.values())))
    names = without_splits(list(given), listing.splits)
    frames = not is_given and cases[0].is_frame()
    if how not in (None, "names", "given"):
        grouping = by_pattern({name: name for name in given}, str(how))
    elif not is_given and how == "given":
        grouping = Grouping({name: name for name in given}, is_known=False)
    elif not is_given:
        grouping = by_names(names, listing.splits, frames=frames)
    elif how == "names":
        grouping = Grouping(joined(given), is_known=True)
    else:
        is_final = how == "given" or listing.groups == "patients"
        grouping = Grouping(given if is_final else coarsened(given, names), is_known=True)
    regrouped = [replace(case, group=grouping.groups[case.name]) for case in cases]  # type: ignore[type-var]
    return GroupedCases(regrouped, frames and not grouping.is_known)


def joined(groups: Mapping[str, str]) -> dict[str, str]:
    """`groups`, with those joined whose own names suggest one patient or video."""
    above = by_names({group: group for group in groups.values()}, {}, frames=False).groups
    return {name: above[group] for name, group in groups.items()}


def without_splits(names: list[str], splits: Mapping[str, str]) -> dict[str, str]:
    """Each name less the folders that all have in common, and those that are splits."""
    texts = {}
    for name in names:
        *folders, last = name.split("/")
        kept = [f for f in folders if f != splits.get(name) and not is_only_a_split(f)]
        texts[name] = "/".join([*kept, last])
    start = shared_folders(texts.values())
    return {name: text[start:] for name, text in texts.items()}
