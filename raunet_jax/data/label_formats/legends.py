"""Whether the masks of a data set mean the same by the same number.

A legend says what a mask's numbers stand for: it is its palette, or the list of names beside it.
Optimisers reorder palettes, and some annotation tools number each mask's classes afresh.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from raunet_jax import io
from raunet_jax.core.classes import ClassTable, LabelValue, grey_level, is_colour
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import quoted
from raunet_jax.data.label_formats.label_source import LabelSource
from raunet_jax.io.label_mapping import interpret
from raunet_jax.io.label_values import SMEARED
from raunet_jax.io.name_list_formats import BACKGROUND_NAME
from raunet_jax.io.name_lists import BACKGROUND
from raunet_jax.runtime.threads import map_cases

_EMPTY = {0, "#000000"}
_COMPARED = 100


@dataclass(frozen=True)
class MaskSurvey:
    """What a mask holds, without its pixels.

    Attributes:
      counts: the pixels of each value as stored.
      legend: the colour or name of each number that it uses, where it has one.
      palette: the colours of its palette, in use or not, if its legend is that.
    """

    name: str
    counts: Mapping[LabelValue, int]
    legend: Mapping[int, str]
    palette: frozenset[int] = frozenset()

    @classmethod
    def of(cls, values: io.LabelValues) -> Self:
        """Surveys `values`, and refuses them if they are smeared."""
        if values.is_smeared():
            raise InputError(f"{values.name}: {SMEARED}.")
        palette = frozenset(() if values.name_list else values.palette)
        return cls(values.name, values.counts(), values.legend(), palette)


def count_values(*sets: Sequence[MaskSurvey]) -> list[Counter[LabelValue]]:
    """For each set of masks, the pixels of each value that a class table should declare.

    Those are the numbers as stored if all legends agree on them, and else the colours or names.
    Two sets, such as truths and predictions, may give one number different colours.
    """
    masks = [mask for each in sets for mask in each]
    has_colours = any(is_colour(value) for mask in masks for value in mask.counts)
    disagree = _moves(masks) or any(map(_changes_meaning, sets))
    totals = [Counter[LabelValue]() for _ in sets]
    for total, each in zip(totals, sets, strict=True):
        for mask in each:
            total.update(_by_legend(mask) if disagree or has_colours else mask.counts)
    colours = [value for total in totals for value in total if is_colour(value)]
    in_colour = any(grey_level(value) is None for value in colours)
    return [_one_spelling_of_greys(total, in_colour=in_colour) for total in totals]


def check_legends(classes: ClassTable, *sets: Sequence[LabelSource]) -> None:
    """Refuses a class table that goes by numbers to which the masks give different meanings.

    Pixels are decoded only if the legends are not all alike. Masks that cannot be read are left
    for their reader to report.

    Args:
      sets: as for `count_values`.
    """
    legends = [map_cases(_whole_legend, each, "Reading palettes") for each in sets]
    if len({legend for each in legends for legend in each if legend}) < 2:
        return

    def read(source: LabelSource) -> _Reading | None:
        try:
            values = source.values(classes.segment_order)
            return _Reading(MaskSurvey.of(values), *interpret(values, classes))
        except InputError:
            return None

    found = [list(filter(None, map_cases(read, each, "Comparing palettes"))) for each in sets]
    for each in found:
        _check_none_lacks_its_list([reading.mask for reading in each])
    everything = [reading for each in found for reading in each]
    if clash := _two_classes(everything) or next(filter(None, map(_two_meanings, found)), None):
        counts = count_values(*([reading.mask for reading in each] for each in found))
        raise InputError(
            "\n".join(
                [
                    f"The masks do not agree on what their numbers mean: {clash}. Declare the "
                    "classes by colour or by name, with names of your choice:",
                    "data:",
                    *classes_yaml(set().union(*counts) - set(classes.ignore)),
                ]
            )
        )


def classes_yaml(
    values: Iterable[LabelValue], names: Mapping[LabelValue, str] | None = None
) -> list[str]:
    """The lines of a `data` section that make a class of each value, or of each of its `names`.

    >>> classes_yaml([255, 0])
    ['  classes:', '    background: 0', '    class_255: 255']
    """
    classes: dict[str, list[LabelValue]] = {}
    for value in sorted(values, key=lambda value: (isinstance(value, str), value)):
        name = (names or {}).get(value, "")
        key = BACKGROUND if BACKGROUND_NAME.fullmatch(name) else quoted(name)
        classes.setdefault(key if name else _placeholder(value), []).append(value)
    lines = [f"    {key}: {quoted(own if own[1:] else own[0])}" for key, own in classes.items()]
    if BACKGROUND not in classes:
        # EndoVis 2018 calls it `background-tissue`.
        likely = (key for key, own in classes.items() if _EMPTY & {*own} and "background" in key)
        lines.append(f"  background: {next(likely, 'null')}  # or the class that is not scored")
    return ["  classes:", *lines]


def _placeholder(value: LabelValue) -> str:
    if value in _EMPTY:
        return "background"
    if isinstance(value, int) or value.startswith("#"):
        return f"class_{value}".replace("#", "")
    return quoted(f"{value} segment" if value.casefold() == "background" else value)


@dataclass(frozen=True)
class _Reading:
    """How a class table reads a mask: each code's class, and those known only as numbers."""

    mask: MaskSurvey
    classes: Mapping[int, int]
    by_number: set[int]


def _whole_legend(source: LabelSource) -> str:
    try:
        return source.legend()
    except InputError:
        return ""


def _check_none_lacks_its_list(masks: Sequence[MaskSurvey]) -> None:
    listed = [mask for mask in masks if not all(map(is_colour, mask.legend.values()))]
    if _moves(listed) or _changes_meaning(listed):
        names = {mask.name for mask in listed}
        raise_problems(
            [
                f"{mask.name}: has no list of names beside it, and the lists of the others, such "
                f"as that of {listed[0].name}, do not agree on the numbers. Give it its own."
                for mask in masks
                if mask.name not in names and any(type(v) is int and v for v in mask.counts)
            ]
        )


def _two_classes(readings: Sequence[_Reading]) -> str | None:
    """A colour or name that is one class in one mask, and another in another."""
    first: dict[str, tuple[_Reading, int]] = {}
    for reading in readings:
        for code, meaning in reading.mask.legend.items():
            other, other_code = first.setdefault(meaning, (reading, code))
            if other.classes.get(other_code) != reading.classes.get(code):
                return (
                    f"{quoted(meaning)} is {other_code} in {other.mask.name}, and {code} in "
                    f"{reading.mask.name}"
                )
    return None


def _two_meanings(readings: Sequence[_Reading]) -> str | None:
    """A number that decides a class, and stands for something else in another mask."""
    by_number = {each.mask.name: each.by_number for each in readings}
    for code, one, other in _clashes([each.mask for each in readings]):
        if code in by_number[one.name] | by_number[other.name]:
            return (
                f"{code} is {quoted(other.legend[code])} in {other.name}, and "
                f"{quoted(one.legend[code])} in {one.name}"
            )
    return None


def _moves(masks: Sequence[MaskSurvey]) -> bool:
    pairs = {pair for mask in masks for pair in mask.legend.items()}
    return len({meaning for _, meaning in pairs}) < len(pairs)


def _changes_meaning(masks: Sequence[MaskSurvey]) -> bool:
    return any(_clashes(masks))


def _clashes(masks: Sequence[MaskSurvey]) -> Iterator[tuple[int, MaskSurvey, MaskSurvey]]:
    """Each number that stands for different things in two masks, and those masks."""
    kinds = list({(*m.legend.items(), m.palette): m for m in masks if m.legend}.values())
    for n, one in enumerate(kinds[:_COMPARED]):
        for other in itertools.islice(kinds, n + 1, None):
            codes = [c for c, means in one.legend.items() if other.legend.get(c, means) != means]
            if codes and not _is_recoloured(one, other, len(codes)):
                yield from ((code, one, other) for code in codes)


def _is_recoloured(one: MaskSurvey, other: MaskSurvey, changes: int) -> bool:
    """Whether two masks that differ in the colours of some numbers only display them differently.

    They do not if their palettes are one in two orders. Nor if each is cut to the colours in use
    and just one differs, as when an optimiser has numbered two different classes alike.
    """
    if not one.palette or not other.palette or one.palette == other.palette:
        return False
    return changes > 1 or any(len(mask.palette) > len(mask.counts) for mask in (one, other))


def _by_legend(mask: MaskSurvey) -> Counter[LabelValue]:
    counts = Counter[LabelValue]()
    for value, count in mask.counts.items():
        meaning = mask.legend.get(value) if isinstance(value, int) else None
        counts[0 if meaning == BACKGROUND else meaning or value] += count
    return counts


def _one_spelling_of_greys(counts: Counter[LabelValue], *, in_colour: bool) -> Counter[LabelValue]:
    """A colour-coded mask may happen to be all grey, and a grey one may have got a palette."""
    result = Counter[LabelValue]()
    for value, count in counts.items():
        level = grey_level(value)
        if level is None:
            result[value] += count
        else:
            result["#" + f"{level:02x}" * 3 if in_colour else level] += count
    return result
