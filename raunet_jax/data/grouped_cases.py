"""Giving the cases of a source their groups, as `data.split.groups` says."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from raunet_jax.data.names.groups import Grouping, by_names, by_pattern, coarsened
from raunet_jax.data.names.numbering import numbers_restart, per_split
from raunet_jax.data.names.parts import shared_folders
from raunet_jax.data.names.split_names import are_splits, is_only_a_split
from raunet_jax.data.sources.listing import Listing, StoredCase


class GroupedCases[C: StoredCase](NamedTuple):
    """Cases with their groups.

    Attributes:
      are_loose_frames: whether they are frames of which no video or patient is known.
      origin: where the groups are from, as in "guessed from the names"; empty if the config or
        the source states them.
      doubt: the question to ask, if the names can be read in two ways.
    """

    cases: list[C]
    are_loose_frames: bool
    origin: str = ""
    doubt: str = ""


def grouped_cases[C: StoredCase](
    listing: Listing[C], how: str | None, sides: Mapping[str, str] | None = None
) -> GroupedCases[C]:
    """The cases, sorted by name.

    Args:
      how: `data.split.groups`.
      sides: the split of each case, where more is known of it than `listing` says.
    """
    cases = sorted(listing.cases, key=lambda case: case.name)
    given = {case.name: case.group for case in cases}
    # A `{group}` that stands for the folders `train` and `test` is none.
    repeats_split = all(group == listing.splits.get(name) for name, group in given.items())
    is_given = listing.groups and not (repeats_split and are_splits(set(given.values())))
    stated = given if is_given else {name: name for name in given}
    names = without_splits(list(given), listing.splits)
    frames = not is_given and cases[0].is_frame()
    is_pattern = "{group}" in (how or "")
    if is_pattern:
        grouping = by_pattern({name: name for name in given}, str(how))
    elif how == "given" or (is_given and listing.groups == "patients" and how != "names"):
        grouping = Grouping(stated, is_known=bool(is_given))
    elif is_given:
        grouping = Grouping(joined(given) if how == "names" else coarsened(given, names), True)
    else:
        grouping = by_names(names, sides or listing.splits, frames=frames)
    origin = "" if is_pattern or grouping.groups == stated else "guessed from the names"
    splits = dict.fromkeys(given, "train") | dict(listing.splits)
    if how == "per_split" or (
        not is_pattern
        and listing.groups != "patients"
        and numbers_restart(grouping.groups, names, splits)
    ):
        grouping = grouping._replace(groups=per_split(grouping.groups, splits))
    if (ids := listing.ids) and how != "given" and not is_pattern:
        groups = dict(ids.of_case) if ids.is_final else _linked(grouping.groups, ids.of_case)
        grouping = Grouping(per_split(groups, splits) if how == "per_split" else groups, True)
        origin = f"read from {ids.origin}"
    regrouped = [replace(case, group=grouping.groups[case.name]) for case in cases]  # type: ignore[type-var]
    return GroupedCases(regrouped, frames and not grouping.is_known, origin, grouping.doubt)


def _linked(groups: Mapping[str, str], ids: Mapping[str, str]) -> dict[str, str]:
    """`groups`, with those joined that share an id. Each goes by its first id, if it has one."""
    from scipy.cluster.hierarchy import DisjointSet  # Slow to import, and seldom needed.

    linked = DisjointSet(groups.values())
    first: dict[str, str] = {}
    for case, own in ids.items():
        linked.merge(groups[case], first.setdefault(own, groups[case]))
    labels = {linked[first[own]]: own for own in sorted(first, reverse=True)}
    return {case: labels.get(linked[group], group) for case, group in groups.items()}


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
