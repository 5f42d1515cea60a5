"""YOLO's `data.yaml`, `classes.txt` or `obj.names`: the names of its classes, and its splits."""

import functools
import posixpath
from collections.abc import Mapping
from typing import NamedTuple

from etils import epath

from raunet_jax.config.parse_yaml import parse_yaml
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import normal, some
from raunet_jax.data.names.parts import shared_folders
from raunet_jax.data.sources.annotations.contents import Contents
from raunet_jax.io.annotations.files import read_text
from raunet_jax.io.name_list_formats import parse_entries

_USUAL = ("data.yaml", "dataset.yaml", "data.yml", "classes.txt", "obj.names")
_OTHER_LISTS = (".yaml", ".yml", ".names", "labels.txt", "names.txt", "classes.txt")
_LEVELS_ABOVE = 3
"""`evaluate` may be given `labels/val`, whose names lie above it."""


class Description(NamedTuple):
    """What such a file says.

    Attributes:
      splits: the folders of each split, as it spells them.
    """

    file: str
    names: Mapping[int, str]
    splits: Mapping[str, list[str]] = {}
    has_key_points: bool = False

    def split_of(self, labels: str) -> str:
        """Of a folder of labels. The paths may be another machine's, so only their ends count."""
        own = _levels(labels)
        fitting = {
            split
            for split, folders in self.splits.items()
            for levels in map(_levels, folders)
            if levels and own and (levels[-len(own) :] == own or own[-len(levels) :] == levels)
        }
        return fitting.pop() if len(fitting) == 1 else ""


class Descriptions:
    """Those of a folder. None is read until one is asked for."""

    def __init__(self, contents: Contents) -> None:
        self._top, self._read = contents.top, functools.cache(_read)
        self._files = [
            contents.top + folder + name
            for folder, names in contents.texts.items()
            for name in names
            if name.lower().endswith(_OTHER_LISTS)
        ]

    def nearest(self, labels: str) -> Description:
        """That of a folder of labels. A YAML file counts before a bare list, as in Ultralytics."""
        folder = self._top + labels
        found = list(filter(None, map(self._read, self._files or self._above())))

        def rank(each: Description) -> tuple[int, bool, int, bool]:
            shared, name = shared_folders([folder, each.file]), posixpath.basename(each.file)
            return shared, ".y" in name.lower(), -each.file[shared:].count("/"), name in _USUAL

        best = max(found, key=rank, default=Description("", {}))
        if rivals := [e.file for e in found if rank(e) == rank(best) and e.names != best.names]:
            raise InputError(
                f"{best.file} and {some(rivals)} give the classes of {folder} different names. "
                "Call the right one data.yaml, or move the others away."
            )
        return best

    def _above(self) -> list[str]:
        folders = list(epath.Path(self._top).parents)[:_LEVELS_ABOVE]
        return [str(each / name) for each in folders for name in _USUAL if (each / name).exists()]


def _read(file: str) -> Description | None:
    text = read_text(file)
    if not file.lower().endswith((".yaml", ".yml")):
        entries = parse_entries(text, ".txt", is_note=False)
        return Description(file, _numbered(entries)) if entries else None
    content = parse_yaml(text, file) if "names" in text else None
    if not isinstance(content, dict) or not (names := _numbered(content.get("names"))):
        return None
    splits = {
        key: list(map(str, value)) if isinstance(value, list) else [str(value)]
        for key in ("train", "val", "valid", "validation", "test")
        if (value := content.get(key))
    }
    return Description(file, names, splits, "kpt_shape" in content)


def _numbered(names: object) -> dict[int, str]:
    pairs = (
        names.items()
        if isinstance(names, dict)
        else enumerate(names)
        if isinstance(names, list)
        else ()
    )
    return {
        int(n): normal(str(name))
        for n, name in pairs
        if str(n).isdecimal() and name not in (None, "")
    }


def _levels(path: str) -> list[str]:
    levels = path.replace("\\", "/").split("/")
    return [level for level in levels if level.lower() not in ("", ".", "..", "images", "labels")]
