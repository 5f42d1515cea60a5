"""A CSV file that lists the cases, one a row."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from io import StringIO

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.core.text import normal, some
from raunet_jax.data.label_formats import open_labels
from raunet_jax.data.sources.folders import bare_name
from raunet_jax.data.sources.listing import FileCase, Listing

_SYNONYMS = {"label": ("mask",), "group": ("patient", "subject", "video")}
_COLUMN = re.compile(r"image(_\d+)?|label|name|group|split")


def list_manifest(path: epath.Path) -> Listing[FileCase]:
    """The cases of a table with the columns `image` (or `image_0`, `image_1`, ...) and `label`.

    `name`, `group` and `split` are optional, and other columns are passed over.
    """
    cases, splits, problems = [], {}, []
    lines: dict[object, int] = {}
    for line, row in _rows(path):
        try:
            case = _case(row, path.parent)
            for what, key in (("image", case.images), ("name", case.name)):
                if lines.setdefault(key, line) != line:
                    raise InputError(f"it has the same {what} as line {lines[key]}")
        except InputError as error:
            problems.append(f"{path}, line {line}: {error}.")
            continue
        cases.append(case)
        if "split" in row:
            splits[case.name] = normal(row["split"])
    if not cases and not problems:
        raise InputError(f"{path} has no rows under its header.")
    return Listing(cases, splits, problems=problems)


def _case(row: dict[str, str], folder: epath.Path) -> FileCase:
    if row.get("surplus"):
        raise InputError("it has more cells than the header; put quotes around text with commas")
    if empty := [key for key, cell in row.items() if not cell and key not in ("name", "surplus")]:
        raise InputError(f"{some(empty)} must be filled in on every row")
    channels = sorted((key for key in row if key.startswith("image")), key=lambda k: (len(k), k))
    images = tuple(_locate(row[key], folder) for key in channels)
    inside = images[0].is_relative_to(folder) and ".." not in images[0].parts
    top = folder if inside else epath.Path(images[0].anchor)
    name = normal(row.get("name") or bare_name(images[0], top).replace("../", ""))
    labels = open_labels(_locate(row["label"], folder))
    return FileCase(name, normal(row.get("group", name)), images, labels)


def _locate(cell: str, folder: epath.Path) -> epath.Path:
    text = cell.replace("\\", "/")
    for spelling in (text, normal(text), unicodedata.normalize("NFD", text)):
        if (path := folder / epath.Path(spelling)).exists():
            return path
    raise InputError(f"{folder / text} does not exist; paths are relative to the manifest")


def _rows(path: epath.Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and its cells by column. Cells past the header are `surplus`."""
    header, rows = _table(path)
    columns = _columns(header)
    known = [column for column in columns if _COLUMN.fullmatch(column)]
    if len(set(known)) < len(known) or {"image", "image_0"} <= set(known):
        raise InputError(f"{path} names a column twice in its header: {', '.join(header)}.")
    for line, cells in rows:
        if any(cells) and cells != header and not re.match(r"#(\s|$)", cells[0]):
            row = dict.fromkeys(known, "") | {
                column: cell
                for column, cell in zip(columns, cells, strict=False)
                if column in known
            }
            yield line, row | {"surplus": "".join(cells[len(columns) :])}


def _columns(header: list[str]) -> list[str]:
    columns = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in header]
    for column, synonyms in _SYNONYMS.items():
        if given := [name for name in (column, *synonyms) if name in columns]:
            columns[columns.index(given[0])] = column
    return columns


def _table(path: epath.Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header, which may stand under a title, and the numbered rows after it."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
        for delimiter in ",;\t|":
            reader = csv.reader(StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
            for index, (_, cells) in enumerate(rows):
                columns = set(_columns(cells))
                if "label" in columns and columns & {"image", "image_0"}:
                    return cells, rows[index + 1 :]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f'{path} is not UTF-8 CSV text. Save it as "CSV UTF-8".') from error
    except OSError as error:
        raise InputError(f"data.manifest: {path} cannot be read: {error.strerror}.") from error
    raise InputError(
        f"{path} has no header with the columns image (or image_0, image_1, ...) and label; "
        f"name, group and split are optional. It begins {text[:60]!r}."
    )
