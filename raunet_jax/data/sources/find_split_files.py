"""Finding the files that say which cases are in which split."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from etils import epath
from pydantic import BaseModel

from raunet_jax.core.errors import InputError
from raunet_jax.data.names.parts import words_of
from raunet_jax.data.names.split_names import (
    fold_number,
    is_only_a_split,
    names_a_split,
    usual_split,
)
from raunet_jax.data.sources.dataset_json import DESCRIPTION
from raunet_jax.data.sources.folders import children, known_suffix
from raunet_jax.data.sources.split_files import KEYED, read_entries
from raunet_jax.data.sources.tables import TABLES
from raunet_jax.io.json_files import read_json

FOLDS_FILE = "splits_final.json"
_LISTS = (".txt", ".lst", ".list")
_OF_SPLITS = re.compile(r"(data_?|train_(val_)?test_|train_val_)?splits?", re.IGNORECASE)
_FOLDERS = re.compile(rf"{_OF_SPLITS.pattern}|lists?|image_?sets|folds?|cv", re.IGNORECASE)
_OUTPUT = re.compile(r"(score|result|metric|log|pred|prediction|output|run)s?", re.IGNORECASE)
_MOST_BYTES = 8 * 2**20
_MOST_FILES = 50
"""A folder with more text files than this has one for each image."""


class _Description(BaseModel):
    validation: list[Any] = []


def find_folds(root: epath.Path) -> epath.Path | None:
    """`splits_final.json` in `root`, or in nnU-Net's preprocessed folder of the same data set."""
    folders = [root]
    if "raw" in root.parent.name:
        beside = root.parent.name.replace("raw", "preprocessed")
        folders.append(root.parent.parent / beside / root.name)
    if preprocessed := os.environ.get("nnUNet_preprocessed"):  # noqa: SIM112
        folders.append(epath.Path(preprocessed) / root.name)
    return next((each / FOLDS_FILE for each in folders if (each / FOLDS_FILE).exists()), None)


def find_description(root: epath.Path) -> epath.Path | None:
    """`dataset.json`, if it lists validation cases itself, as MONAI's do."""
    path = root / DESCRIPTION
    with contextlib.suppress(InputError):  # It may be another program's.
        return path if read_json(path, _Description).validation else None
    return None


def find_lists(
    folders: Sequence[epath.Path],
    is_case: Callable[[str], bool],
    *,
    suffixes_to_skip: Sequence[str] = (),
    has_splits: bool = False,
) -> list[epath.Path]:
    """The split files in `folders`, and in those folders there that hold no cases.

    One such as `test.txt` or `splits.json` counts by its name. Any other counts if it gives splits,
    by its name, its keys or a column, and most of its entries are cases.

    Args:
      has_splits: whether the source gives splits itself, so that no other table is asked.
    """
    found: dict[epath.Path, None] = {}
    tables = []
    for files, is_usual_place in _places(folders, is_case):
        files = [path for path in files if path.suffix.lower() not in suffixes_to_skip]
        for path in files:
            if is_usual_place and _is_named_as_one(path):
                found[path] = None
            elif len(files) <= _MOST_FILES and not is_case(path.stem):
                if path.suffix.lower() in TABLES and not names_a_split(path.stem):
                    tables.append(path)
                elif not (has_splits and path.suffix.lower() in TABLES):
                    found |= {path: None} if _lists_cases(path, is_case) else {}
    if not has_splits and all(usual_split(path.stem) == "test" for path in found):
        found |= dict.fromkeys([path for path in tables if _lists_cases(path, is_case)][:1])
    # PASCAL VOC's `trainval` repeats two others.
    joint = [path for path in found if re.search("train.?val", path.stem, re.IGNORECASE)]
    has_train = any(usual_split(path.stem) == "train" for path in found if path not in joint)
    return [path for path in found if not (has_train and path in joint)]


def lists_by_fold(root: epath.Path, files: Sequence[epath.Path]) -> list[list[epath.Path]]:
    """The lists of each fold, if `files` are such as `train_fold0.txt` or `1/val.txt`."""
    numbered: dict[tuple[int, ...], list[epath.Path]] = defaultdict(list)
    for path in files:
        numbers = re.findall(r"\d+", str(path).removeprefix(str(root)))
        if numbers and usual_split(path.stem):
            numbered[tuple(map(int, numbers))].append(path)
    folds = [
        own
        for _, own in sorted(numbered.items())
        if "fold" in f"{own[0].parent.name}/{own[0].name}".lower()
        or {"train"} < {usual_split(path.stem) for path in own}
    ]
    return folds if len(folds) > 1 else []


def _places(
    folders: Sequence[epath.Path], is_case: Callable[[str], bool], is_usual: bool = True
) -> Iterator[tuple[list[epath.Path], bool]]:
    """The text files of each folder to look in, and whether split files are expected there."""
    for folder in folders:
        inside = [
            p for p in children(folder, frames=False) if not (known_suffix(p) or _is_output(p))
        ]
        yield [p for p in inside if p.suffix.lower() in (*_LISTS, *TABLES, *KEYED)], is_usual
        for path in inside if is_usual else ():
            if path.suffix or path in folders or is_case(path.name) or not path.is_dir():
                continue
            with contextlib.suppress(InputError):  # Such as a `lost+found` that cannot be listed.
                below = [child for child in children(path, frames=False) if not child.suffix]
                if _FOLDERS.fullmatch(path.name):
                    ours = [child for child in below if child.name.lower() == "segmentation"]
                    lists = [child for child in ours or below if child.is_dir()]
                    for each in (path, *lists):
                        yield next(_places([each], is_case))
                elif not (path / "run.json").exists():  # A run records its own split.
                    yield from _places([path], is_case, is_usual=False)


def _is_output(path: epath.Path) -> bool:
    """Whether it is such as `test_scores.csv`, which lists cases but chooses none."""
    return any(map(_OUTPUT.fullmatch, words_of(path.stem)))


def _is_named_as_one(path: epath.Path) -> bool:
    is_list = path.suffix.lower() not in KEYED and is_only_a_split(path.stem)
    return is_list or bool(_OF_SPLITS.fullmatch(path.stem))


def _lists_cases(path: epath.Path, is_case: Callable[[str], bool]) -> bool:
    if path.name in (DESCRIPTION, FOLDS_FILE):
        return False
    with contextlib.suppress(InputError, OSError):  # It may be about anything.
        if path.stat().length > _MOST_BYTES:
            return False
        entries, _ = read_entries(path, 0, is_case)
        return any(
            2 * sum(map(is_case, names)) > len(names)
            for split, names in entries.items()
            if names_a_split(split) or fold_number(split) is not None
        )
    return False
