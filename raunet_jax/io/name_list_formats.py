"""The forms in which tools write a list of class names: lines, tables, JSON and YAML."""

import csv
import json
import re

from ruamel.yaml import YAML, YAMLError

type Entries = dict[int, str] | list[str] | None

SUFFIXES = (".txt", ".json", ".yaml", ".yml", ".csv", ".tsv", ".names", ".ctbl", ".label")
BACKGROUND_NAME = re.compile(r"[_ ]*(background|bg|clear label|unlabell?ed)[_ ]*", re.I)

_KEYS = ("labels", "classes", "names", "label_names", "class_names")
_NAME = r"(?P<name>.*?[^\W\d].*?)"
_NUMBER_FIRST = [
    re.compile(r'(?P<number>\d+)(\s+[\d.]+){6}\s+"(?P<name>.*)"'),  # ITK-SNAP
    re.compile(rf"(?P<number>\d+)[\s:,=]+{_NAME}(\s+\d+){{4}}"),  # 3D Slicer, FreeSurfer
    re.compile(rf"(?P<number>\d+)[\s:,=]+{_NAME}"),
]
_NAME_FIRST = re.compile(rf"{_NAME}\s*[:,=\t]\s*(?P<number>\d+)")
_ONLY_NUMBERS = re.compile(r"([-+\d.,\s]|(?<=\d)[eE]|nan)+")
_NUMBER_COLUMN = re.compile(r"(label|class|pixel)?(id|index|value|number)?")
_NAME_COLUMN = re.compile(r"(label|class|structure)?(name)?")
_OTHER_COLUMN = re.compile(r"[rgba]|red|green|blue|alpha|rgba?|hex|colou?r.*|description|")
_BOOKKEEPING = re.compile(
    r"\b(id|idx|index|no|num|number|count|version|revision|schema|format|frame|slice|page|image|"
    r"video|camera|case|patient|subject|study|series|session|visit|site|annotator|rater|reader|"
    r"reviewer|observer|user|round|pass|attempt|batch|task|job|fold|split|phase|stage|step|status|"
    r"quality|score|grade|width|height|depth|channel|scale|time|is|has)s?\b"
)


def parse_entries(text: str, suffix: str, *, is_note: bool) -> Entries:
    """The names by their numbers, or in order. `None` if `text` is no such list.

    Args:
      is_note: whether the file's name leaves open what it holds.
    """
    if suffix in (".json", ".yaml", ".yml"):
        try:
            data = json.loads(text) if suffix == ".json" else YAML(typ="safe").load(text)
        except (ValueError, YAMLError, RecursionError):
            return None
        return _of_data(data, is_note)
    lines = [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]
    if not lines or any(map(_ONLY_NUMBERS.fullmatch, lines)):
        return None
    if table := _of_table(lines):
        return table
    if suffix in (".csv", ".tsv") and not BACKGROUND_NAME.fullmatch(lines[0]):
        # Without a header, only two columns of numbers and names tell it from a table of cases.
        entries = _of_lines(lines, is_note=True)
        is_list = isinstance(entries, dict) and not re.search(r"[,;.\t]", "".join(entries.values()))
        return entries if is_list else None
    return _of_lines(lines, is_note)


def _of_lines(lines: list[str], is_note: bool) -> Entries:
    for pattern in [*_NUMBER_FIRST, _NAME_FIRST]:
        matches = [match for line in lines if (match := pattern.fullmatch(line))]
        if len(matches) == len(lines):
            names = _distinct([(int(match["number"]), match["name"]) for match in matches])
            return None if is_note and pattern is _NAME_FIRST and _are_settings(names) else names
    return lines if all(re.fullmatch(r"[^:]*[^\W\d][^:]*", line) for line in lines) else None


def _of_table(lines: list[str]) -> dict[int, str] | None:
    """A header, a column of numbers and one of names, and at most colours and descriptions."""
    try:
        header, *rows = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))
    except csv.Error:
        return None
    titles = [re.sub("[^a-z]", "", title.lower()) for title in header]
    if not rows or any(len(row) != len(header) for row in rows):
        return None
    columns = [
        (title, [row[n].strip() for row in rows])
        for n, title in enumerate(titles)
        if not _OTHER_COLUMN.fullmatch(title)
    ]
    match sorted(columns, key=lambda column: all(map(str.isdecimal, column[1]))):
        case [(name_title, names), (number_title, numbers)] if (
            _NAME_COLUMN.fullmatch(name_title)
            and _NUMBER_COLUMN.fullmatch(number_title)
            and all(map(str.isdecimal, numbers))
            and not any(map(_ONLY_NUMBERS.fullmatch, names))
            and len(set(names)) == len(names)
        ):
            return _distinct(list(zip(map(int, numbers), names, strict=True)))
    return None


def _of_data(data: object, is_note: bool) -> Entries:
    if isinstance(data, dict) and (keys := [key for key in _KEYS if key in data]):
        data, is_note = data[keys[0]], False
    if isinstance(data, list):
        return data if all(isinstance(name, str) for name in data) else None
    if not isinstance(data, dict):
        return None
    if all(str(key).isdecimal() and isinstance(name, str) for key, name in data.items()):
        return {int(key): name for key, name in data.items()}
    if all(type(number) is int for number in data.values()):
        names = _distinct([(number, str(name)) for name, number in data.items()])
        return None if is_note and _are_settings(names) else names
    return None


def _are_settings(names: dict[int, str] | None) -> bool:
    """Whether pairs such as `round: 2` are notes on the mask, and not its classes.

    Classes include a background, or else count up without a gap and have no word of bookkeeping.
    """
    if not names or any(map(BACKGROUND_NAME.fullmatch, names.values())):
        return False
    counts_up = min(names) in (0, 1) and max(names) - min(names) == len(names) - 1
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_\d]", " ", " ".join(names.values())).lower()
    return not counts_up or _BOOKKEEPING.search(words) is not None


def _distinct(entries: list[tuple[int, str]]) -> dict[int, str] | None:
    names = dict(entries)
    return names if len(names) == len(entries) else None
