"""Scores as a table, as CSV and as JSON."""

import csv
import math

from etils import epath
from rich import box
from rich.table import Table
from rich.text import Text

from raunet_jax.evaluation.scores import Overlap, Scores
from raunet_jax.io.staging import local_output

JSON_FILE = "scores.json"
CSV_FILE = "scores.csv"

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def scores_table(scores: Scores, title: str | None = None) -> Table:
    """One row per class, and their mean."""
    table = Table(title=title and Text(title), box=box.SIMPLE_HEAD, collapse_padding=True)
    table.add_column("class", overflow="fold")
    for heading in ("Dice", "IoU", "pooled Dice", "pooled IoU", "cases", "absent"):
        table.add_column(heading, justify="right")
    for name, s in [*scores.classes.items(), ("mean", scores.mean)]:
        values = (s.dice, s.iou, s.pooled_dice, s.pooled_iou)
        cells = ["-" if math.isnan(value) else f"{value:.4f}" for value in values]
        table.add_row(Text(name), *cells, str(s.cases), str(s.absent))
    return table


def write_scores(scores: Scores, folder: epath.Path) -> None:
    """Writes everything as JSON, and one row per case and class as CSV."""
    with local_output(folder / JSON_FILE) as draft:
        draft.write_text(scores.model_dump_json(indent=1), "utf-8")
    with (
        local_output(folder / CSV_FILE) as draft,
        draft.open("w", encoding="utf-8", newline="") as file,
    ):
        rows = csv.writer(file)
        rows.writerow(["case", "class", *Overlap.model_fields])
        for case, overlaps in scores.cases.items():
            for name, overlap in overlaps.items():
                values = ["" if math.isnan(value) else value for _, value in overlap]
                rows.writerow([_as_text(case), _as_text(name), *values])


def read_scores(folder: epath.Path) -> Scores:
    """The inverse of `write_scores`."""
    return Scores.model_validate_json((folder / JSON_FILE).read_bytes())


def _as_text(cell: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell
