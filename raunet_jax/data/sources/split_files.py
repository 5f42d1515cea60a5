"""Reading the files that say which cases are in which split."""

from collections import defaultdict
from collections.abc import Callable, Sequence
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

from raunet_jax.config.parse_yaml import parse_yaml
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import some
from raunet_jax.data.names.split_names import fold_number, names_a_split
from raunet_jax.data.sources.field_roles import having, role_of, split_of
from raunet_jax.data.sources.tables import Rows, read_text, readings
from raunet_jax.io.json_files import read_json

KEYED = (".json", ".yaml", ".yml")

type Entries = dict[str, list[str]]
"""For each split, the text that stands for each of its cases or groups."""


class _Image(BaseModel):
    image: str | list[str]


class _Fold(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    train: list[str]
    val: list[str] = Field(validation_alias=AliasChoices("val", "validation"))


def read_entries(
    path: epath.Path, fold: int, is_case: Callable[[str], bool]
) -> tuple[Entries, int]:
    """The entries of a split file, or of one of its folds, and how many folds it has.

    Args:
      is_case: whether a text stands for a case, which tells the column of names in a table.
    """
    if path.suffix.lower() in KEYED:
        return _keyed_entries(path, fold)
    if path.suffix.lower() in (".pkl", ".pickle"):
        raise InputError(f"{path} is a pickle, which can run code. Save its folds as JSON.")
    text = read_text(path, "data.split.file")
    tables = list(readings(text, path, ",;\t| "))
    for rows in tables:
        for index, (_, header) in enumerate(rows[:10]):
            if len(header) > 1 and (having("split", header, {}) or having("fold", header, {})):
                return _table_entries(header, rows[index + 1 :], is_case), 0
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
    return {path.stem: names[bool(has_header) :]}, 0


def _is_split(name: str) -> bool:
    return names_a_split(name) or fold_number(name) is not None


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


def _keyed_entries(path: epath.Path, fold: int) -> tuple[Entries, int]:
    if path.suffix.lower() == ".json":
        content = read_json(path, RootModel[Any]).root
    else:
        content = parse_yaml(read_text(path, "data.split.file"), str(path))
    if isinstance(content, list) and _is_split(path.stem):
        content = {path.stem: content}
    if not isinstance(content, dict):
        try:
            folds = TypeAdapter(list[_Fold]).validate_python(content)
        except ValidationError as error:
            raise InputError(
                f"{path} is not valid: it must hold a list for each split, or folds that each have "
                "`train` and `val`. A plain list must be named for its split, as in test.json."
            ) from error
        if fold >= len(folds):
            raise InputError(f"data.split.fold must be below {len(folds)}, the folds in {path}.")
        return {"train": folds[fold].train, "validation": folds[fold].val}, len(folds)
    lists = {
        str(key): each
        for key, each in content.items()
        if isinstance(each, list) and _is_split(str(key))
    }
    if not lists:
        raise InputError(
            f"{path} has no list named train, val or test; it has {some(content) or 'nothing'}. "
            "To split without it, set data.split.file to []."
        )
    return {split: _listed_names(items, path) for split, items in lists.items()}, 0


def _listed_names(items: list[Any], path: epath.Path) -> list[str]:
    """The entries of a list: names, or cases with an `image` as Decathlon lists them."""
    try:
        parsed = TypeAdapter(list[str | int | _Image]).validate_python(items)
    except ValidationError as error:
        raise InputError(f"{path} lists something other than names of cases.") from error
    images = (item.image if isinstance(item, _Image) else str(item) for item in parsed)
    return [image if isinstance(image, str) else "".join(image[:1]) for image in images]
