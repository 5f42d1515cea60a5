"""Files that say which cases are in which split: finding them, and reading their entries."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from etils import epath
from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    RootModel,
    TypeAdapter,
    ValidationError,
)

from raunet_jax.core.errors import InputError
from raunet_jax.core.text import some
from raunet_jax.data.names.split_names import is_only_a_split, seems_held_out, usual_split
from raunet_jax.data.sources.decathlon import DESCRIPTION
from raunet_jax.data.sources.field_roles import having, role_of, split_of
from raunet_jax.data.sources.folders import children
from raunet_jax.data.sources.tables import TABLES, Rows, read_text, readings
from raunet_jax.io.json_files import read_json

FOLDS_FILE = "splits_final.json"
_LISTS = (".txt", ".lst", ".list")
_OF_SPLITS = re.compile(r"(data_?|train_(val_)?test_|train_val_)?splits?", re.IGNORECASE)
_FOLDERS = re.compile(rf"{_OF_SPLITS.pattern}|lists?|image_?sets", re.IGNORECASE)

type Entries = dict[str, list[str]]
"""For each split, the text that stands for each of its cases or groups."""


class _Image(BaseModel):
    image: str | list[str]


class _Description(BaseModel):
    validation: list[Any] = []


class _Fold(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    train: list[str]
    val: list[str] = Field(validation_alias=AliasChoices("val", "validation"))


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


def find_lists(folders: Iterable[epath.Path], *, tables: bool) -> list[epath.Path]:
    """Files such as `train.txt` or `splits.json`, in `folders` or in a `splits` folder there.

    Args:
      tables: whether files such as `train.csv` count too.
    """
    found = []
    for path in (path for folder in folders for path in children(folder)):
        stem, suffix = os.path.splitext(path.name.lower())
        if suffix in _LISTS or (tables and suffix in TABLES):
            found += [path] * (is_only_a_split(stem) or bool(_OF_SPLITS.fullmatch(stem)))
        elif suffix == ".json":
            found += [path] * bool(_OF_SPLITS.fullmatch(stem))
        elif _FOLDERS.fullmatch(path.name) and path.is_dir():
            below = [child for child in children(path) if child.is_dir()]
            ours = [child for child in below if child.name.lower() == "segmentation"]
            found += find_lists([path, *(ours or below)], tables=tables)
    found = list(dict.fromkeys(found))
    stems = {path.stem.lower() for path in found}
    # PASCAL VOC's `trainval` repeats two others.
    return [path for path in found if not (path.stem.lower() == "trainval" and "train" in stems)]


def read_entries(
    path: epath.Path, fold: int, is_case: Callable[[str], bool]
) -> tuple[Entries, bool]:
    """The entries of a split file, and whether they are one of its folds.

    Args:
      is_case: whether a text stands for a case, which tells the column of names in a table.
    """
    if path.suffix.lower() == ".json":
        return _json_entries(path, fold)
    if path.suffix.lower() in (".pkl", ".pickle"):
        raise InputError(f"{path} is a pickle, which can run code. Save its folds as JSON.")
    text = read_text(path, "data.split.file")
    tables = list(readings(text, path, ",;\t| "))
    for rows in tables:
        for index, (_, header) in enumerate(rows[:10]):
            if len(header) > 1 and (having("split", header, {}) or having("fold", header, {})):
                return _table_entries(header, rows[index + 1 :], is_case), False
    if not _is_split(path.stem):
        raise InputError(
            f"{path} does not say which split its cases are in. Give it a column named split, or "
            "name it for one, as in test.txt. To split without it, set data.split.file to []."
        )
    lines = [(number, [line.strip()]) for number, line in enumerate(text.splitlines())]
    tables.append([row for row in lines if row[1][0] and not row[1][0].startswith("#")])
    columns = [column for rows in tables for column in _columns([cells for _, cells in rows])]
    names = max(columns, key=lambda column: sum(map(is_case, set(column))), default=[])
    has_header = names and role_of(names[0], {}) and not is_case(names[0])
    return {path.stem: names[bool(has_header) :]}, False


def _is_split(name: str) -> bool:
    return bool(usual_split(name)) or seems_held_out(name)


def _columns(rows: Sequence[list[str]]) -> list[list[str]]:
    """Those under an empty first cell are left out: they only number the rows."""
    named = [i for i, cell in enumerate(rows[0]) if cell] if rows else []
    return [[cells[i] if i < len(cells) else "" for cells in rows] for i in named]


def _table_entries(header: list[str], rows: Rows, is_case: Callable[[str], bool]) -> Entries:
    table = [
        defaultdict(str, zip(header, cells, strict=False)) for _, cells in rows if cells != header
    ]
    split, fold = having("split", header, {}), having("fold", header, {})
    others = [key for key in header if key and key not in split + fold] or [""]
    names = max(others, key=lambda key: sum(map(is_case, {row[key] for row in table})))
    entries: Entries = defaultdict(list)
    for row in table:
        entries[split_of(row, split, fold)].append(row[names])
    return entries


def _json_entries(path: epath.Path, fold: int) -> tuple[Entries, bool]:
    content = read_json(path, RootModel[list[Any] | dict[str, Any]]).root
    if isinstance(content, list):
        folds = read_json(path, list[_Fold])
        if fold >= len(folds):
            raise InputError(f"data.split.fold must be below {len(folds)}, the folds in {path}.")
        return {"train": folds[fold].train, "validation": folds[fold].val}, True
    lists = {
        key: each for key, each in content.items() if isinstance(each, list) and _is_split(key)
    }
    if not any(map(usual_split, lists)):
        raise InputError(
            f"{path} has no list named train, val or test; it has {some(content) or 'nothing'}. "
            "To split without it, set data.split.file to []."
        )
    return {split: _listed_names(items, path) for split, items in lists.items()}, False


def _listed_names(items: list[Any], path: epath.Path) -> list[str]:
    """The entries of a JSON list: names, or cases with an `image` as Decathlon lists them."""
    try:
        parsed = TypeAdapter(list[str | int | _Image]).validate_python(items)
    except ValidationError as error:
        raise InputError(f"{path} lists something other than names of cases.") from error
    images = (item.image if isinstance(item, _Image) else str(item) for item in parsed)
    return [image if isinstance(image, str) else "".join(image[:1]) for image in images]
