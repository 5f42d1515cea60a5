"""Tables and lists as spreadsheets and editors save them."""

import csv
import re
from collections.abc import Iterator
from io import StringIO

from etils import epath

from raunet_jax.core.errors import InputError

TABLES = (".csv", ".tsv")

type Rows = list[tuple[int, list[str]]]
"""The cells of each row, with its line number."""


def read_text(path: epath.Path, setting: str) -> str:
    """The text of the file that `setting` leads to."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
        if "\0" not in text:
            return text
    except UnicodeDecodeError:
        pass
    except OSError as error:
        raise InputError(f"{setting}: {path} cannot be read: {error.strerror}.") from error
    raise InputError(f'{path} is not UTF-8 text. Save it as UTF-8, or as "CSV UTF-8".')


def readings(text: str, path: epath.Path, delimiters: str = ",;\t|") -> Iterator[Rows]:
    """The rows of `text` by each delimiter in turn, less those that are empty or comments."""
    for delimiter in delimiters:
        reader = csv.reader(StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num} is not CSV: {error}.") from error
        yield [(n, cells) for n, cells in rows if any(cells) and not re.match(r"#(\s|$)", cells[0])]
