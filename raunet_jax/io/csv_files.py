"""CSV files that a spreadsheet shows as they are."""

import csv
import math
from collections.abc import Iterable, Sequence

from etils import epath

from raunet_jax.io.staging import local_output

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: epath.PathLike, rows: Iterable[Sequence[object]]) -> None:
    """NaN becomes an empty cell. Text that would run as a formula gets a leading `'`."""
    with (
        local_output(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return "" if isinstance(value, float) and math.isnan(value) else value
