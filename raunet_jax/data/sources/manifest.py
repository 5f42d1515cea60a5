"""A CSV file that lists the cases, one a row."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.core.text import normal, some
from raunet_jax.data.label_formats import open_labels
from raunet_jax.data.names.numbering import one_spelling
from raunet_jax.data.names.split_names import splits_in_names
from raunet_jax.data.sources.field_roles import (
    Roles,
    given_role,
    group_key,
    having,
    role_of,
    spelling,
    split_of,
)
from raunet_jax.data.sources.folders import bare_name
from raunet_jax.data.sources.listing import FileCase, Listing
from raunet_jax.data.sources.tables import read_text, readings
from raunet_jax.io.paths import is_remote, user_path

_SYNONYMS = {
    "label": ("mask", "label_path", "mask_path"),
    "image": ("image_path",),
    "name": (),
}
_OWN = re.compile(r"image(_\d+)?|label|name")


class _Row(NamedTuple):
    """`cells` are by column. `has_surplus`: whether it has more than the header names."""

    path: epath.Path
    line: int
    cells: dict[str, str]
    has_surplus: bool


def list_manifest(
    paths: Sequence[epath.Path], roles: Roles, *, strict: bool = True
) -> Listing[FileCase]:
    """The cases of tables with the columns `image` (or `image_0`, `image_1`, ...) and `label`.

    Of several tables, each is the split that its file is named for.

    Args:
      strict: whether a row that lacks its group or its split is a fault.
    """
    rows = [row for path in paths for row in _rows(path, roles)]
    others = list({key: None for row in rows for key in row.cells if not _OWN.fullmatch(key)})
    table = [dict.fromkeys(others, "") | row.cells for row in rows]
    group, is_patient = group_key(others, table, roles)
    if group:
        spelt = one_spelling(cells[group] for cells in table)
        table = [cells | {group: spelt[cells[group]]} for cells in table]
    split, fold = having("split", others, roles), having("fold", others, roles)
    by_file = splits_in_names([f"{path.stem}/" for path in paths]) if len(paths) > 1 else {}
    cases, splits, problems = [], {}, []
    unclear: dict[str, dict[str, str]] = {key: {} for key in others if not role_of(key, roles)}
    firsts: dict[object, _Row] = {}
    for row, cells in zip(rows, table, strict=True):
        sides = [key for key in (*split, *fold) if key in row.cells]
        needed = [*filter(None, [group]), *sides[:1]] if strict else []
        try:
            case = _case(row, cells[group] if group else "", needed)
            for what, key in (("image", case.images), ("name", case.name)):
                if (first := firsts.setdefault(key, row)) is not row:
                    there = "" if first.path == row.path else f" of {first.path.name}"
                    raise InputError(f"it has the same {what} as line {first.line}{there}")
        except InputError as error:
            problems.append(f"{row.path}, line {row.line}: {str(error).rstrip('.')}.")
            continue
        cases.append(case)
        for key, values in unclear.items():
            values[case.name] = cells[key]
        if own := split_of(cells, split, fold) or by_file.get(f"{row.path.stem}/"):
            splits[case.name] = normal(own)
    return Listing(
        cases,
        splits,
        problems=problems,
        groups="patients" if is_patient else "given" if group else None,
        unclear=unclear,
    )


def _case(row: _Row, group: str, needed: Sequence[str]) -> FileCase:
    cells, folder = row.cells, row.path.parent
    if row.has_surplus:
        raise InputError("it has more cells than the header; put quotes around text with commas")
    channels = sorted(
        (key for key in cells if key.startswith("image") and _OWN.fullmatch(key)),
        key=lambda key: (len(key), key),
    )
    if empty := [key for key in (*channels, "label", *needed) if not cells.get(key)]:
        raise InputError(f"{some(empty)} must be filled in on every row")
    images = tuple(_locate(cells[key], folder) for key in channels)
    inside = images[0].is_relative_to(folder) and ".." not in images[0].parts
    top = folder if inside else epath.Path(images[0].anchor)
    name = normal(cells.get("name") or bare_name(images[0], top).replace("../", ""))
    labels = open_labels(_locate(cells["label"], folder))
    return FileCase(name, group or name, images, labels)


def _locate(cell: str, folder: epath.Path) -> epath.Path:
    text = cell.replace("\\", "/")
    for form in (text, normal(text), unicodedata.normalize("NFD", text)):
        if (path := user_path(form) if is_remote(form) else folder / form).exists():
            return path
    raise InputError(f"{folder / text} does not exist; paths are relative to the manifest")


def _rows(path: epath.Path, roles: Roles) -> list[_Row]:
    """The rows after the header, which may stand under a title."""
    text = read_text(path, "data.manifest")
    for rows in readings(text, path):
        for index, (_, header) in enumerate(rows):
            if not any("image" in cell.lower() or given_role(cell, roles) for cell in header):
                continue
            columns = _columns(header, roles)
            if "label" in columns and {"image", "image_0"} & set(columns):
                body = [(line, cells) for line, cells in rows[index + 1 :] if cells != header]
                _check(path, header, columns, has_rows=bool(body))
                return [_row(path, line, columns, cells) for line, cells in body]
    raise InputError(
        f"{path} has no header with the columns image (or image_0, image_1, ...) and label. "
        f"Name them so, or give those roles to your own in data.roles. It begins {text[:60]!r}."
    )


def _row(path: epath.Path, line: int, columns: list[str], cells: list[str]) -> _Row:
    named = dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False))
    named.pop("", None)
    return _Row(path, line, named, any(cells[len(columns) :]))


def _check(path: epath.Path, header: list[str], columns: list[str], has_rows: bool) -> None:
    named = list(filter(None, columns))
    if len(set(named)) < len(named) or {"image", "image_0"} <= set(named):
        raise InputError(f"{path} names a column twice in its header: {', '.join(header)}.")
    if not has_rows:
        raise InputError(f"{path} has no rows under its header.")


def _columns(header: list[str], roles: Roles) -> list[str]:
    """`image`, `label` and `name` by those names, unused columns as `""`, the rest as they are."""
    given = [given_role(cell, roles) for cell in header]
    columns = []
    for cell, role in zip(header, given, strict=True):
        own = role or spelling(cell)
        is_displaced = role is None and own in _SYNONYMS and own in given
        unused = role == "unused" or is_displaced or not own
        columns.append("" if unused else own if _OWN.fullmatch(own) else cell)
    spelt = list(map(spelling, columns))
    for column, synonyms in _SYNONYMS.items():
        if found := [name for name in (column, *synonyms) if name in spelt]:
            columns[spelt.index(found[0])] = column
    return columns
