"""From label values to class numbers, and back."""

import itertools
import json

import numpy as np

from raunet_jax.core.classes import IGNORE, ClassTable, LabelValue, grey_level, is_colour, is_name
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry
from raunet_jax.core.text import wildcard
from raunet_jax.io.label_values import SMEARED, LabelValues
from raunet_jax.io.name_lists import NameList
from raunet_jax.ops.run_lengths import remap

_MOST_LISTED = 150


def to_classes(values: LabelValues, classes: ClassTable) -> np.ndarray:
    """uint8 class numbers `[*shape]`, with `IGNORE`. Undeclared values are refused."""
    values = values.thresholded(classes.mask_threshold)
    table, _ = interpret(values, classes)
    if undeclared := {c: count for c, count in values.code_counts().items() if c not in table}:
        raise _undeclared(values, undeclared, classes)
    return remap(values.codes, table, np.uint8)


def interpret(values: LabelValues, classes: ClassTable) -> tuple[dict[int, int], set[int]]:
    """The class of each declared code in use, and the codes whose legend had no say in that.

    A listed name counts first, then a palette's colour, and then the number. If the classes go
    by name, a number that has another name is undeclared.
    """
    meanings, legend = _meanings(classes), values.legend()
    if values.name_list:
        by_legend = _by_name(values, values.name_list, classes, meanings)
    else:
        by_legend = _by_colour(values, meanings)
    goes_by_name = values.name_list is not None and any(map(is_name, meanings))
    if values.segments is None and not goes_by_name:
        meanings |= {v: number for number, v in _written(classes, values.geometry).items()}
    for name in (values.segments or {}).values():
        if (number := class_of_segment(name, classes)) is not None:
            meanings[name] = number
    table = {}
    for code in values.code_counts():
        declared = [meanings[v] for v in values.spellings(code) if v in meanings]
        if declared and not (goes_by_name and code in legend):
            table[code] = declared[0]
    return table | by_legend, (table.keys() & legend.keys()) - by_legend.keys()


def class_of_segment(name: str, classes: ClassTable) -> int | None:
    """The class that declares `name`; or is called so; or has the longest `*` value that fits."""
    meanings = _meanings(classes)
    if name in meanings:
        return meanings[name]
    if name.casefold() in (called := [each.casefold() for each in classes.names]):
        return called.index(name.casefold())
    fitting = [v for v in meanings if isinstance(v, str) and "*" in v and wildcard(v)(name)]
    return meanings[max(fitting, key=len)] if fitting else None


def from_classes(labels: np.ndarray, geometry: Geometry, classes: ClassTable) -> np.ndarray:
    """The inverse of `to_classes`: integers `[*shape]`, or uint8 `[height, width, 3]` colours."""
    written = _written(classes, geometry)
    numbers = {number: value for number, value in written.items() if isinstance(value, int)}
    if len(numbers) == len(written):
        dtype = np.result_type(*map(np.min_scalar_type, numbers.values()))
        return remap(labels, numbers, dtype)
    colours = np.zeros((IGNORE + 1, 3), np.uint8)
    for number, value in written.items():
        colours[number] = list(bytes.fromhex(value[1:])) if isinstance(value, str) else value
    return colours.take(labels, axis=0)


def _meanings(classes: ClassTable) -> dict[LabelValue, int]:
    """A number in quotes means that number, as well as a segment of that name."""
    meanings: dict[LabelValue, int] = {}
    for number, values in [*enumerate(classes.values), (IGNORE, classes.ignore)]:
        for value in values:
            meanings[str(value).lower() if is_colour(value) else value] = number
            if isinstance(value, str) and value.isdecimal():
                meanings.setdefault(int(value), number)
    return meanings


def _by_name(
    values: LabelValues, listed: NameList, classes: ClassTable, meanings: dict[LabelValue, int]
) -> dict[int, int]:
    """The codes whose listed name is a declared value, or the name of a class."""
    legend = values.legend()
    declared = {code: meanings[name] for code, name in legend.items() if name in meanings}
    # Only a list that starts at 1 leaves room for a number as large as its length.
    if not listed.is_numbered and max(values.code_counts()) not in (0, len(listed.names)):
        if declared:
            raise InputError(
                f"{listed.file}: does not say whether its first name is 0 or 1 in {values.name}. "
                "Begin it with a line `background`, or begin each line with its number."
            )
        return {}
    numbers = {name.casefold(): number for number, name in enumerate(classes.names)}
    alike = {
        code: numbers[name.casefold()]
        for code, name in legend.items()
        if name.casefold() in numbers and meanings.get(code) != IGNORE
    }
    return alike | declared


def _by_colour(values: LabelValues, meanings: dict[LabelValue, int]) -> dict[int, int]:
    """The codes whose colour in the palette is declared, as a colour or as a grey level.

    With classes that are numbers, levels count only if an optimiser has plainly turned a grey
    mask into a palette: all its entries are grey, and those in use are classes.
    """
    legend = values.legend()
    levels = {code: grey_level(colour) for code, colour in legend.items()}
    by_level = {c: meanings[v] for c, v in levels.items() if v is not None and v in meanings}
    if any(map(is_colour, meanings)):
        return by_level | {c: meanings[v] for c, v in legend.items() if v in meanings}
    all_classes = by_level.keys() == values.code_counts().keys() and IGNORE not in by_level.values()
    return by_level if all_classes and values.has_grey_palette else {}


def _written(classes: ClassTable, geometry: Geometry) -> dict[int, LabelValue]:
    """The value that stands for each class in a mask: the first that the format can hold.

    A class with none, such as one of named segments, gets its own number, or if the table gives
    that another meaning, the next free one.
    """
    frame = geometry.is_frame
    rgb = frame and any(is_colour(values[0]) for values in classes.values if values)
    numbers = range(2**8) if rgb else range(2**16) if frame else range(-(2**31), 2**31)
    meanings = _meanings(classes)
    written: dict[int, LabelValue] = {}
    for value, number in meanings.items():
        if (value in numbers) if isinstance(value, int) else (rgb and is_colour(value)):
            written.setdefault(number, value)
    for number in range(len(classes)):
        if number not in written:
            taken = {*meanings, *written.values()}
            written[number] = next(n for n in itertools.count(number) if n not in taken)
    return written


def _undeclared(values: LabelValues, counts: dict[int, int], classes: ClassTable) -> InputError:
    if values.is_smeared(counts):
        return InputError(f"{values.name}: {SMEARED}. It has {len(counts):,} undeclared values.")
    meanings = _meanings(classes)
    colours = any(map(is_colour, meanings))
    names = values.legend() if values.name_list and any(map(is_name, meanings)) else {}
    found, lines = [], []
    for code, count in itertools.islice(counts.items(), _MOST_LISTED):
        spellings = values.spellings(code)
        value = next((v for v in spellings if colours and is_colour(v)), values.value(code))
        value = names.get(code, value)
        text = json.dumps(value, ensure_ascii=False)
        named = isinstance(value, str) and not is_colour(value)
        found.append(f"{text} ({count:,} {'pixels' if values.codes.ndim == 2 else 'voxels'})")
        lines.append(f"    {text if named else 'class_' + str(value).lstrip('#')}: {text}")
    if len(counts) > _MOST_LISTED:
        found.append(f"and {len(counts) - _MOST_LISTED:,} more")
    return InputError(
        f"{values.name}: has undeclared label values: {', '.join(found)}. List them in "
        "`data.ignore`, or add them, with names of your choice, to\n"
        + "\n".join(["data:", "  classes:", *lines])
    )
