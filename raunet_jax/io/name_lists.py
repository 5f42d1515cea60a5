"""The list of class names that an annotation tool leaves beside a mask.

LabelMe and others number the classes of each picture afresh, so that only the list says what a
mask's numbers mean.
"""

import functools
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass

from etils import epath

from raunet_jax.io.checks import decoding
from raunet_jax.io.name_list_formats import BACKGROUND_NAME, SUFFIXES, parse_entries
from raunet_jax.io.paths import is_part, is_remote, is_still, stem

BACKGROUND = "background"
"""The one spelling that a list's name for the background is given."""

_TITLES = ("label_names", "class_names", "classes", "labels", "names")
_TITLED = [title + suffix for title in _TITLES for suffix in SUFFIXES]
_OWN_LISTS = [
    *(mark + name for mark in "_.-" for name in _TITLED),
    *("_ColorTable.ctbl", ".ctbl", ".label", ".names"),
]
_NOTES = (".txt", ".json", ".yaml", ".yml", ".csv", ".tsv")
"""Files with these endings may as well hold a caption, boxes or a scanner's settings."""
_SETTLED_SECONDS = 2  # A folder's time of change may be this coarse.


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
    if is_still(mask) or is_part(mask):  # It is inside a file.
        return None
    folder, own = os.path.dirname(mask), stem(mask)
    if not (present := _possible_lists(folder)):
        return None
    notes = [*(own + ending for ending in _NOTES), "info.yaml"]
    for name in [*(own + ending for ending in _OWN_LISTS), *notes, *_TITLED]:
        if name in present:
            file, is_note = epath.Path(folder) / name, name in notes
            with decoding(str(file)):
                found = read_list(file, is_note=is_note)
            if found and (found.is_numbered or not is_note):
                return found
    return None


def _possible_lists(folder: str) -> frozenset[str]:
    """A folder is listed once, and again if it changes. Asking for each name would take minutes."""
    if is_remote(folder):
        return _listing(folder, None)
    with decoding(folder):
        changed = os.stat(folder or ".").st_mtime
    now = time.time()
    return _listing(
        os.path.abspath(folder), changed if abs(now - changed) > _SETTLED_SECONDS else now
    )


@functools.lru_cache(maxsize=1024)
def _listing(folder: str, version: float | None) -> frozenset[str]:
    with decoding(folder):
        names = (
            [f.name for f in epath.Path(folder).iterdir()]
            if version is None
            else os.listdir(folder)
        )
    return frozenset(name for name in names if name.endswith(SUFFIXES))


def read_list(file: epath.Path, *, is_note: bool) -> NameList | None:
    """The list in `file`, if it holds one. `is_note` is as for `parse_entries`."""
    text = file.read_bytes().decode("utf-8-sig", errors="replace")
    if not (entries := parse_entries(text, file.suffix, is_note=is_note)):
        return None
    is_numbered = True
    if isinstance(entries, list):
        entries = entries[entries[0] == "__ignore__" :]  # LabelMe's name for -1.
        is_numbered = any(map(BACKGROUND_NAME.fullmatch, entries[:1]))
        entries = dict(enumerate(entries, 0 if is_numbered else 1))
    names = {n: BACKGROUND if BACKGROUND_NAME.fullmatch(s) else s for n, s in entries.items()}
    if names.get(0) == BACKGROUND:
        del names[0]
    return NameList(str(file), names, is_numbered)
