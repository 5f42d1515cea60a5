"""From label values to class numbers, and back."""

import itertools
import json

import numpy as np

from raunet_jax.core.classes import IGNORE, ClassTable, LabelValue, is_colour
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry
from raunet_jax.io.label_values import SMEARED, LabelValues
from raunet_jax.ops.run_lengths import remap

_MOST_LISTED = 150


def to_classes(values: LabelValues, classes: ClassTable) -> np.ndarray:
    """uint8 class numbers `[*shape]`, with `IGNORE`. Undeclared values are refused."""
    meanings = _meanings(classes)
    if values.segments is None:
        meanings |= {v: number for number, v in _written(classes, values.geometry).items()}
    table, undeclared = {}, {}
    for code, count in values.code_counts().items():
        if declared := [meanings[v] for v in values.spellings(code) if v in meanings]:
            table[code] = declared[0]
        else:
            undeclared[code] = count
    if undeclared:
        raise _undeclared(values, undeclared, colours=any(map(is_colour, meanings)))
    return remap(values.codes, table, np.uint8)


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
    return colours[labels]


def _meanings(classes: ClassTable) -> dict[LabelValue, int]:
    """A number in quotes means that number, as well as a segment of that name."""
    meanings: dict[LabelValue, int] = {}
    for number, values in [*enumerate(classes.values), (IGNORE, classes.ignore)]:
        for value in values:
            meanings[str(value).lower() if is_colour(value) else value] = number
            if isinstance(value, str) and value.isdecimal():
                meanings.setdefault(int(value), number)
    return meanings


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


def _undeclared(values: LabelValues, counts: dict[int, int], *, colours: bool) -> InputError:
    if values.is_smeared(counts):
        return InputError(f"{values.name}: {SMEARED}. It has {len(counts):,} undeclared values.")
    found, lines = [], []
    for code, count in itertools.islice(counts.items(), _MOST_LISTED):
        spellings = values.spellings(code)
        value = next((v for v in spellings if colours and is_colour(v)), values.value(code))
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
