"""The patient or video of each case: as its source gives it, or as its name suggests.

Groups that are too coarse cost only the balance of a split, and those too fine flatter its scores.
So a name belongs to the first thing in it that has a number: `patient01_clip0_0002` to `patient01`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from raunet_jax.config.data_settings import FIELD
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import some
from raunet_jax.data.names.parts import (
    FRAME,
    PATIENT,
    PIECE,
    SHORT_PATIENT,
    SITE,
    VIDEO,
    Part,
    parts_of,
)

_MANY_GROUPS = 5
_MOST_SCANS = {False: 12, True: 40}
"""More volumes than this are a cohort and not a patient, by whether there are many such groups."""


class Grouping(NamedTuple):
    """The group of each case, by the case's name.

    Attributes:
      is_known: whether the groups are patients or videos, and not merely the cases themselves.
    """

    groups: dict[str, str]
    is_known: bool


class _Guess(NamedTuple):
    """`is_sure`: a word says that it is a patient or video. `is_whole`: it has numbered pieces."""

    label: str
    is_sure: bool = False
    is_whole: bool = False


type _Names = dict[str, list[Part]]


def by_names(names: Mapping[str, str], splits: Mapping[str, str], *, frames: bool) -> Grouping:
    """The coarsest likely groups. A case that is in none is its own.

    Args:
      names: for each case, the text to go by.
      splits: the data's own split of each case that has one.

    >>> names = {name: name for name in ("a7_clip0_01", "a7_clip1_01", "a8_01", "a8_02")}
    >>> list(by_names(names, {}, frames=True).groups.values())
    ['a7', 'a7', 'a8', 'a8']
    """
    guesses = _guesses(set(names.values()), frames)
    if not guesses:
        return _by_first_word(names, splits, frames)
    found = {case: guesses.get(text, _Guess(case)) for case, text in names.items()}
    known = sum(guess.is_sure or guess.is_whole for guess in found.values())
    return Grouping({case: guess.label for case, guess in found.items()}, 2 * known > len(names))


def coarsened(groups: Mapping[str, str], names: Mapping[str, str]) -> dict[str, str]:
    """The source's `groups`, with those joined that are clearly of one patient or video."""
    guesses = _guesses(set(groups.values()), frames=True)
    above = {group: guess.label for group, guess in guesses.items() if guess.is_sure}
    patients: dict[str, set[Hashable]] = defaultdict(set)
    labels: dict[Hashable, str] = {}
    for case, text in sorted(names.items()):
        if len(patients[groups[case]]) < 2 and None not in patients[groups[case]]:
            key, label = _patient(text, parts_of(text)) or (None, "")
            patients[groups[case]].add(key)
            labels.setdefault(key, label)
    if all(len(keys) == 1 and None not in keys for keys in patients.values()):
        above = {group: labels[keys.pop()] for group, keys in patients.items()}
    sizes = Counter(above.values())
    return {case: above[g] if sizes[above.get(g, "")] > 1 else g for case, g in groups.items()}


def by_pattern(names: Mapping[str, str], pattern: str) -> Grouping:
    """The `{group}` of `data.split.groups`, which takes as little of a name as it can."""
    before, _, after = (FIELD.sub("*", part).split("*") for part in pattern.partition("{group}"))
    start, end = ("[^/]*?".join(map(re.escape, pieces)) for pieces in (before, after))
    fits = re.compile(f"(?:.*/)?{start}([^/]+?){end}").fullmatch
    found = {case: fits(name) for case, name in names.items()}
    if unfit := [names[case] for case, match in found.items() if match is None]:
        raise InputError(f"data.split.groups: {pattern!r} does not fit the cases {some(unfit)}.")
    return Grouping({case: match[1] for case, match in found.items() if match}, True)


def patient_of(name: str) -> Hashable:
    """What identifies the patient, if a word of `name` says that it names one; or else `None`."""
    return (_patient(name, parts_of(name)) or (None,))[0]


def _guesses(texts: set[str], frames: bool) -> dict[str, _Guess]:
    parts = {text: parts_of(text) for text in sorted(texts)}
    guesses: dict[str, _Guess] = {}
    labels: dict[Hashable, str] = {}
    for text, own in parts.items():
        if patient := _patient(text, own):
            guesses[text] = _Guess(labels.setdefault(*patient), is_sure=True)
    rest = {text: own for text, own in parts.items() if text not in guesses}
    return guesses | dict(_by_number(rest, 0, frames, alone=not guesses))


def _patient(text: str, parts: list[Part]) -> tuple[Hashable, str] | None:
    """What identifies the patient that `text` names, and how it is spelt there."""
    numbered = [part for part in parts if part.number]
    sites = [part for part in numbered if part.word in SITE]
    others = [part for part in numbered if part.word not in SITE]
    for place, part in enumerate(others):
        is_named = part.word in PATIENT or (place == 0 and part.word in SHORT_PATIENT)
        if is_named and part.number.isdecimal():
            label = "_".join(text[each.start : each.end] for each in (*sites, part))
            return (*(site[:2] for site in sites), part.number), label
    return None


def _by_number(
    names: _Names, depth: int, frames: bool, alone: bool
) -> Iterator[tuple[str, _Guess]]:
    """Groups by the name up to its number `depth`, or up to a later one where that is too coarse.

    Args:
      alone: whether `names` are all the names that there are.
    """
    buckets: dict[tuple, _Names] = defaultdict(dict)
    heads: dict[tuple, tuple[str, list[Part]]] = {}
    for text, parts in names.items():
        if head := _head(parts, depth, frames):
            key = tuple(part[:2] for part in head)
            buckets[key][text] = parts
            heads.setdefault(key, (text, head))
    for key, members in buckets.items():
        text, head = heads[key]
        first, last = head[0], head[-1]
        after = [part for parts in members.values() for part in _after(parts, last)]
        is_video = frames and last.word in VIDEO and last.number.isdecimal() and bool(after)
        is_all = alone and len(members) == len(names)
        is_cohort = not frames and len(members) > _MOST_SCANS[len(buckets) >= _MANY_GROUPS]
        if not is_video and (is_all or is_cohort):
            yield from _by_number(members, depth + 1, frames, alone=True)
        elif len(members) > 1 or is_video:
            has_pieces = any(part.word in PIECE | VIDEO for part in after)
            is_whole = last.word not in FRAME and bool(after or not last.number)
            is_said = has_pieces or (is_video and last.word.startswith("vid"))
            is_sure = is_whole and is_said and bool(last.number)
            guess = _Guess(text[first.start : last.end], is_sure, is_whole)
            yield from ((member, guess) for member in members)


def _head(parts: list[Part], depth: int, frames: bool) -> list[Part]:
    """The parts up to number `depth`. A site's, frame's or clip's is the last resort."""
    has_better = any(p.number and p.word and p.word not in PIECE | SITE for p in parts)
    kept = [part for part in parts if not (has_better and part.word in PIECE)]
    passed = SITE if has_better or not frames else ()
    ends = [i for i, part in enumerate(kept) if part.number and part.word not in passed]
    first = next((i for i, part in enumerate(kept) if part.number), len(kept))
    if first and all(part.word in PIECE for part in kept[first : first + 1]):
        ends.insert(0, first - 1)  # A name without a number, as in `smith_scan2`.
    return kept[: ends[depth] + 1] if depth < len(ends) else []


def _after(parts: list[Part], last: Part) -> list[Part]:
    """The numbered parts that divide the group which `last` names."""
    place = [part[:2] for part in parts].index(last[:2])
    return [
        p
        for i, p in enumerate(parts)
        if p.number and (i > place or (i < place and p.word in PIECE))
    ]


def _by_first_word(names: Mapping[str, str], splits: Mapping[str, str], frames: bool) -> Grouping:
    """`smith_01` and `jones_01` may be patients, or kinds of picture, as `benign_01` is.

    They are taken for patients if they are many, and most lie in one of the data's own splits.
    """
    words = {case: re.findall(r"[^\W\d_]+", text) for case, text in names.items()}
    shortest = min(map(len, words.values()), default=0)
    place = next((i for i in range(shortest) if len({own[i] for own in words.values()}) > 1), None)
    groups = {case: own[place] for case, own in words.items()} if place is not None else {}
    sizes = Counter(groups.values())
    crossing = len({(group, splits.get(case)) for case, group in groups.items()}) - len(sizes)
    if (
        _MANY_GROUPS <= len(sizes) <= 0.75 * len(set(names.values()))
        and 2 * crossing < len(sizes)
        and (frames or max(sizes.values()) <= _MOST_SCANS[False])
    ):
        return Grouping(groups, True)
    return Grouping({case: case for case in names}, False)
