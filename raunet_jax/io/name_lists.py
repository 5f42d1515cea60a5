"""The list of class names that an annotation tool leaves beside a mask.

LabelMe and others number the classes of each picture afresh, so that only the list says what a
mask's numbers mean.
"""

import functools
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from etils import epath

from raunet_jax.io.checks import decoding
from raunet_jax.io.paths import is_remote, stem

BACKGROUND = "background"
"""The one spelling that a list's name for the background is given."""

_OWN_LISTS = ("_names.txt", "_labels.txt", "_labels.json", "_ColorTable.ctbl", ".ctbl", ".label")
_OWN_NOTES = (".txt", ".json")  # These may as well hold a caption, boxes or a scanner's settings.
_FOLDER_LISTS = ("label_names.txt", "class_names.txt", "classes.txt", "labels.txt", "labels.json")
_BACKGROUND = re.compile(r"[_ ]*(background|bg|clear label|unlabell?ed)[_ ]*", re.I)
_NAME = r"(?P<name>.*?[^\W\d].*?)"
_NUMBERED_LINES = [
    re.compile(r'(?P<number>\d+)(\s+[\d.]+){6}\s+"(?P<name>.*)"'),  # ITK-SNAP
    re.compile(rf"(?P<number>\d+)[\s:,=]+{_NAME}(\s+\d+){{4}}"),  # 3D Slicer, FreeSurfer
    re.compile(rf"(?P<number>\d+)[\s:,=]+{_NAME}"),
    re.compile(rf"{_NAME}\s*[:,=\t]\s*(?P<number>\d+)"),
]


@dataclass(frozen=True)
class NameList:
    """The name of each number of a mask. A background at 0 goes without saying, and is left out.

    Attributes:
      is_numbered: whether the list says where it starts. If not, it is taken to start at 1.
    """

    file: str
    names: Mapping[int, str]
    is_numbered: bool = True


def names_beside(mask: epath.PathLike) -> NameList | None:
    """The list that is named after `mask`, or else that of its folder; `None` if there is none."""
    folder, own = os.path.dirname(mask), stem(mask)
    notes = [own + ending for ending in _OWN_NOTES]
    names = [*(own + ending for ending in _OWN_LISTS), *notes, *_FOLDER_LISTS]
    for name in _existing(folder, names):
        file = epath.Path(folder) / name
        with decoding(str(file)):
            found = _parse(file)
        if found and (found.is_numbered or name not in notes):
            return found
    return None


def _existing(folder: str, names: list[str]) -> list[str]:
    """A bucket is listed once, since a request for each name and mask would take minutes."""
    if is_remote(folder):
        return [name for name in names if name in _listing(folder)]
    return [name for name in names if os.path.isfile(os.path.join(folder, name))]


@functools.lru_cache(maxsize=1024)
def _listing(folder: str) -> frozenset[str]:
    with decoding(folder):
        return frozenset(file.name for file in epath.Path(folder).iterdir())


def _parse(file: epath.Path) -> NameList | None:
    text = file.read_bytes().decode("utf-8-sig", errors="replace")
    entries = _json_entries(text) if file.suffix == ".json" else _text_entries(text)
    if not entries:
        return None
    is_numbered = True
    if isinstance(entries, list):
        entries = entries[entries[0] == "__ignore__" :]  # LabelMe's name for -1.
        is_numbered = any(map(_BACKGROUND.fullmatch, entries[:1]))
        entries = dict(enumerate(entries, 0 if is_numbered else 1))
    names = {n: BACKGROUND if _BACKGROUND.fullmatch(name) else name for n, name in entries.items()}
    if names.get(0) == BACKGROUND:
        del names[0]
    return NameList(str(file), names, is_numbered)


def _text_entries(text: str) -> dict[int, str] | list[str] | None:
    lines = [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]
    for pattern in _NUMBERED_LINES:
        matches = [match for line in lines if (match := pattern.fullmatch(line))]
        if len(matches) == len(lines):
            return _distinct([(int(match["number"]), match["name"]) for match in matches])
    return lines if all(re.fullmatch(r"[^:]*[^\W\d][^:]*", line) for line in lines) else None


def _json_entries(text: str) -> dict[int, str] | list[str] | None:
    try:
        data = json.loads(text)
    except ValueError:
        return None
    if isinstance(data, dict):
        data = next((data[key] for key in ("labels", "classes", "names") if key in data), data)
    if isinstance(data, list):
        return data if all(isinstance(name, str) for name in data) else None
    if not isinstance(data, dict):
        return None
    if all(key.isdecimal() and isinstance(name, str) for key, name in data.items()):
        return {int(key): name for key, name in data.items()}
    # Names with numbers are told from settings, such as a width, by counting up from 0 or 1.
    if all(type(number) is int for number in data.values()) and {0, 1} & set(data.values()):
        return _distinct([(number, name) for name, number in data.items()])
    return None


def _distinct(entries: list[tuple[int, str]]) -> dict[int, str] | None:
    names = dict(entries)
    return names if len(names) == len(entries) else None
