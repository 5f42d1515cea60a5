"""Numbers in the names of groups: one spelt in two ways, and those that start again in a split."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from raunet_jax.core.text import normal
from raunet_jax.data.names.groups import patient_of
from raunet_jax.data.names.parts import CASE, VIDEO, parts_of

_DENSE = 0.75
"""The share of the numbers from first to last that a split has, if it counts its own groups."""


def one_spelling(ids: Iterable[str]) -> dict[str, str]:
    """The first spelling of each id, however it was typed or a spreadsheet saved it.

    >>> list(one_spelling(["P2", "p 02", "3", "3.0", "30"]).values())
    ['P2', 'P2', '3', '3', '30']
    """
    first: dict[str, str] = {}
    spelt = {}
    for text in ids:
        key = re.sub(r"^(\d+)\.0+$", r"\1", " ".join(normal(text).casefold().split()))
        key = re.sub(r"(?<=[^\W\d_])[-_ ](?=\d)", "", re.sub(r"(?<!\d)0+(?=\d)", "", key))
        spelt[text] = first.setdefault(key, normal(text))
    return spelt


def per_split(groups: Mapping[str, str], splits: Mapping[str, str]) -> dict[str, str]:
    """`groups`, with each that is in several of `splits` divided: `train/seq_1`, `test/seq_1`."""
    sides: dict[str, set[str]] = defaultdict(set)
    for case, group in groups.items():
        sides[group].add(splits[case])
    return {
        case: f"{splits[case]}/{group}" if len(sides[group]) > 1 else group
        for case, group in groups.items()
    }


def numbers_restart(
    groups: Mapping[str, str], names: Mapping[str, str], splits: Mapping[str, str]
) -> bool:
    """Whether the groups that several splits have are namesakes, since each counts from the start.

    Then the names of their cases recur too. Patients and videos are never taken for namesakes.

    Args:
      names: for each case, its name without its split.
    """
    members: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for case, group in groups.items():
        members[group][splits[case]].add(names[case])
    shared = {group: sides for group, sides in members.items() if len(sides) > 1}
    if not shared or not all(set.intersection(*sides.values()) for sides in shared.values()):
        return False
    numbers: dict[str, set[int]] = defaultdict(set)
    fewest = 1
    for group, sides in members.items():
        last = next((p for p in reversed(parts_of(group)) if p.number.isdecimal()), None)
        if group in shared:
            if last is None or last.word.startswith("vid") or patient_of(group):
                return False
            fewest = 2 if last.word in CASE | VIDEO else fewest
        for side in sides:
            numbers[side].update([int(last.number)] if last else [])
    sharing = {side for sides in shared.values() for side in sides}
    largest, *others = sorted((numbers[side] for side in sorted(sharing)), key=len, reverse=True)
    return all(
        min(own) <= min(largest) and len(own) >= max(fewest, _DENSE * (max(own) - min(own) + 1))
        for own in others
    )
