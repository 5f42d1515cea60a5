"""The patient or video of each case: as its source gives it, or as its name suggests.

Groups that are too coarse cost only the balance of a split, and those too fine flatter its scores.
So a name belongs to the patient, case or video that a word in it names, or else to the first thing
in it that has a number: `m01_0002` to `m01`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from raunet_jax.config.data_settings import FIELD
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import some
from raunet_jax.data.names.named_first import ordered_parts
from raunet_jax.data.names.parts import (
    CASE,
    FRAME,
    PATIENT,
    PICTURE,
    PIECE,
    SHORT_PATIENT,
    SITE,
    VIDEO,
    Part,
    parts_of,
)

MANY_GROUPS = 5
"""Fewer than this may as well be sites, years or kinds of picture."""
MOST_SCANS = {False: 12, True: 40}
"""More volumes than this are a cohort and not a patient, by whether there are many such groups."""
_YEAR_OR_CENTRE = re.compile(r"((19|20)\d\d|[Cc]\d)(?!\d)")


class Grouping(NamedTuple):
    """The group of each case, by the case's name.

    Attributes:
      is_known: whether the groups are patients or videos, and not merely the cases themselves.
      doubt: the question to ask, if the names can be read in two ways.
    """

    groups: dict[str, str]
    is_known: bool
    doubt: str = ""


class _Guess(NamedTuple):
    """A group that a name suggests.

    Attributes:
      is_sure: it is clearly a whole patient or video.
      is_whole: it has numbered pieces.
      is_named: a word calls it a case or a video.
    """

    label: str
    is_sure: bool = False
    is_whole: bool = False
    is_named: bool = False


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
    parts, depth = ordered_parts(set(names.values()), frames=frames), 0
    while _are_sites(guesses := _guesses(parts, frames, depth), names, splits):
        depth += 1
    if not guesses and (words := _by_first_word(names, frames)):
        return Grouping(words, True)
    # Two volumes of one name are one patient's, but any two videos have a `frame_0090`.
    uses = Counter(text for text in names.values() if not frames and len(text) > 1)
    found = {
        case: guesses.get(text) or _Guess(text if uses[text] > 1 else case)
        for case, text in names.items()
    }
    known = sum(guess.is_sure or guess.is_whole for guess in found.values())
    groups = {case: guess.label for case, guess in found.items()}
    return Grouping(groups, 2 * known > len(names), _doubt(guesses, parts))


def coarsened(groups: Mapping[str, str], names: Mapping[str, str]) -> dict[str, str]:
    """The source's `groups`, with those joined that are clearly of one patient or video."""
    guesses = _guesses(ordered_parts(set(groups.values()), frames=True), frames=True)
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


def _guesses(parts: _Names, frames: bool, depth: int = 0) -> dict[str, _Guess]:
    guesses: dict[str, _Guess] = {}
    labels: dict[Hashable, str] = {}
    for text, own in parts.items():
        if patient := _patient(text, own):
            guesses[text] = _Guess(labels.setdefault(*patient), is_sure=True)
    rest = {text: own for text, own in parts.items() if text not in guesses}
    return guesses | dict(_by_number(rest, depth, frames, alone=not guesses))


def _are_sites(
    guesses: Mapping[str, _Guess], names: Mapping[str, str], splits: Mapping[str, str]
) -> bool:
    """Whether the data's own split shows these groups to be sites or years, by dividing them."""
    sides: dict[str, set[str]] = defaultdict(set)
    for case in splits.keys() & names.keys():
        if guess := guesses.get(names[case]):
            if guess.is_sure or guess.is_named:
                return False
            sides[guess.label].add(splits[case])
    every = set().union(*sides.values())
    if len(every) > 1 and len(sides) < MANY_GROUPS and all(own == every for own in sides.values()):
        return True
    starts = {match[0] for label in sides if (match := _YEAR_OR_CENTRE.match(label))}
    return len(starts) == len(sides) < 2 * sum(len(own) > 1 for own in sides.values())


def _doubt(guesses: Mapping[str, _Guess], parts: _Names) -> str:
    """`a1_video3` beside `a2_video3`: few patients with many videos, or two angles on each one?"""
    pairs = {
        (guess.label, text[part.start : part.end])
        for text, guess in guesses.items()
        if not _patient(text, parts[text])
        for part in parts[text]
        if part.number and _is_rival(part, guess, text)
    }
    groups, rivals = (sorted({pair[i] for pair in pairs}) for i in (0, 1))
    if not len(groups) < len(rivals) < len(pairs):
        return ""
    return f"The names leave open whether to keep apart {some(groups, 3)}, or {some(rivals, 3)}."


def _is_rival(part: Part, guess: _Guess, text: str) -> bool:
    """Whether `part` of `text` might be the group in place of `guess`."""
    if not guess.is_named:
        return part.word in VIDEO
    is_unknown = part.word not in PIECE | PICTURE | SITE | CASE | VIDEO
    comes_first = part.end < text.rfind(guess.label)
    return is_unknown and comes_first and (bool(part.word) or text[part.end] == "/")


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
        is_cohort = not frames and len(members) > MOST_SCANS[len(buckets) >= MANY_GROUPS]
        if not is_video and (is_all or is_cohort):
            yield from _by_number(members, depth + 1, frames, alone=True)
        elif len(members) > 1 or is_video:
            has_pieces = any(part.word in PIECE | VIDEO for part in after)
            is_whole = last.word not in FRAME and bool(after or not last.number)
            is_said = has_pieces or (is_video and last.word.startswith("vid"))
            is_sure = is_whole and is_said and bool(last.number)
            guess = _Guess(
                text[first.start : last.end], is_sure, is_whole, last.word in CASE | VIDEO
            )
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


def _by_first_word(names: Mapping[str, str], frames: bool) -> dict[str, str]:
    """`smith_01` and `jones_01` are taken for patients if such words are many; or else nothing.

    A few may be kinds of picture, as `benign_01` is.
    """
    words = {case: re.findall(r"[^\W\d_]+", text) for case, text in names.items()}
    shortest = min(map(len, words.values()), default=0)
    place = next((i for i in range(shortest) if len({own[i] for own in words.values()}) > 1), None)
    groups = {case: own[place] for case, own in words.items()} if place is not None else {}
    sizes = Counter(groups.values())
    are_many = MANY_GROUPS <= len(sizes) <= 0.75 * len(set(names.values()))
    return groups if are_many and (frames or max(sizes.values()) <= MOST_SCANS[False]) else {}
