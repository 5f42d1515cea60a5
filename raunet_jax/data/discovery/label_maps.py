"""The file in which a data set names its label values, such as CVAT's `labelmap.txt`."""

import contextlib
import json
import re
from collections.abc import Collection, Iterator

from etils import epath

from raunet_jax.core.classes import LabelValue, grey_level, is_colour
from raunet_jax.data.sources.folders import children
from raunet_jax.data.sources.tables import TABLES, Rows, readings
from raunet_jax.io.name_list_formats import SUFFIXES
from raunet_jax.io.name_lists import read_list

type Names = dict[LabelValue, str]

_TELLING = re.compile("label|class|names|colou?r|mapping|categor", re.IGNORECASE)
_LARGEST = 2**18  # Bytes.
_RGB = r"(?P<r>\d+)[\s,]+(?P<g>\d+)[\s,]+(?P<b>\d+)"
_LINES = [
    re.compile(rf"(?P<name>[^#:,]*[^\W\d][^:,]*?)\s*[:,\s]\s*{_RGB}(:.*)?"),  # CVAT, and tables
    re.compile(rf"{_RGB}[\s,]+(?P<name>[^\W\d].*)"),  # CamVid
]


def find_label_map(
    root: epath.Path, mask: epath.Path, values: Collection[LabelValue]
) -> tuple[epath.Path, Names] | None:
    """The file between `root` and `mask` that names the most of `values`, if that is most of them.

    The names are keyed as `values` are spelt: by colours, or by numbers.
    """
    in_colour = any(map(is_colour, values))
    wanted = set(values) - {0, "#000000"}
    found = [
        (file, _spelt(names, in_colour))
        for folder in mask.parents
        if folder.is_relative_to(root) and folder.is_dir()
        for file in children(folder, frames=False)
        if file.name.lower().endswith(SUFFIXES) and _TELLING.search(file.name)
        for names in _readings(file, values)
    ]
    best = max(found, key=lambda each: len(wanted & each[1].keys()), default=None)
    return best if best and 2 * len(wanted & best[1].keys()) > len(wanted) else None


def _spelt(names: Names, in_colour: bool) -> Names:
    if in_colour:
        return {value: name for value, name in names.items() if is_colour(value)}
    levels = {
        value if isinstance(value, int) else grey_level(value): n for value, n in names.items()
    }
    return {} if None in levels else {level: n for level, n in levels.items() if level is not None}


def _readings(file: epath.Path, values: Collection[LabelValue]) -> Iterator[Names]:
    """A file of any other kind gives none."""
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
        if file.stat().length > _LARGEST:
            return
        text = file.read_bytes().decode("utf-8-sig", errors="replace")
        yield from _of_json(json.loads(text)) if file.suffix.lower() == ".json" else _of_lines(text)
        yield from map(_of_table, readings(text, file) if file.suffix.lower() in TABLES else ())
        listed = read_list(file, is_note=False)
        # A list without numbers may start at 0 or at 1. Only the highest value tells.
        if listed and (listed.is_numbered or len(listed.names) in values):
            yield dict[LabelValue, str](listed.names.items())


def _of_lines(text: str) -> Iterator[Names]:
    for regex in _LINES:
        found = filter(None, map(regex.fullmatch, map(str.strip, text.splitlines())))
        yield {_colour([int(each[c]) for c in "rgb"]): each["name"] for each in found}


def _of_table(rows: Rows) -> Names:
    """One with the columns `r`, `g` and `b`, and one of names, in any order."""
    header = [title.lower() for _, cells in rows[:1] for title in cells]
    named = [
        title for title in header if re.search("name|class|label", title) and "id" not in title
    ]
    if not named or not {*"rgb"} <= {*header}:
        return {}
    table = (dict(zip(header, cells, strict=False)) for _, cells in rows[1:])
    return {_colour([float(row[c]) for c in "rgb"]): row[named[0]] for row in table}


def _of_json(data: object) -> Iterator[Names]:
    """EndoVis's `[{name, color, classid}]`, and Supervisely's `{name: colour}`."""
    if isinstance(data, dict):
        yield from (
            each for own in data.values() if isinstance(own, list) for each in _of_json(own)
        )
        yield {colour: name for name, own in data.items() if (colour := _colour(own))}
    elif isinstance(data, list) and all(isinstance(entry, dict) for entry in data):
        for keys in (("color", "colour"), ("classid", "class_id", "id", "value")):
            pairs = [
                (entry[key], entry.get("name") or entry.get("title"))
                for entry in data
                for key in keys
                if key in entry
            ]
            spelt = ((own if isinstance(own, int) else _colour(own), name) for own, name in pairs)
            yield {value: str(name) for value, name in spelt if name and value != ""}


def _colour(given: object) -> str:
    """`#rrggbb`, or nothing if `given` is no colour."""
    if isinstance(given, str):
        return given.lower() if is_colour(given) else ""
    is_rgb = isinstance(given, list) and len(given) in (3, 4)
    if isinstance(given, list) and is_rgb and all(level in range(256) for level in given):
        return "#" + bytes(map(int, given[:3])).hex()
    return ""
