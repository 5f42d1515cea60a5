"""Scores as people read them: their titles, their digits, and a table for a terminal."""

import math

from rich import box
from rich.table import Table
from rich.text import Text

from raunet_jax.evaluation.scores import Scores, Summary

TITLES = {
    "dice": "Dice",
    "median_dice": "median Dice",
    "pooled_dice": "pooled Dice",
    "iou": "IoU",
    "pooled_iou": "pooled IoU",
    "hd95": "HD95",
    "asd": "surface distance",
    "surface_dice": "surface Dice",
    "auc": "AUC",
}
"""The scores of a `Summary`, as people call them."""


def shown(key: str, value: float) -> str:
    """A value of the score `key`."""
    return "-" if math.isnan(value) else f"{value:.{2 if key in ('hd95', 'asd') else 4}f}"


def summary_rows(scores: Scores) -> list[tuple[str, Summary]]:
    """The classes, their mean, and the regions."""
    return [*scores.classes.items(), ("mean", scores.mean), *scores.regions.items()]


def scores_table(scores: Scores, title: str | None = None) -> Table:
    """The main scores, to fit a terminal."""
    keys = ("dice", "pooled_dice", "iou", "hd95", "surface_dice")
    caption = f"HD95 is in {'pixels' if scores.rank == 2 else 'millimetres'}."
    if not math.isnan(among := scores.dice_among_foreground):
        caption += f" Dice among foreground pixels alone: {among:.4f}."
    table = Table(
        title=title and Text(title), caption=caption, box=box.SIMPLE_HEAD, collapse_padding=True
    )
    table.add_column("class", overflow="fold")
    for heading in (*map(TITLES.__getitem__, keys), "cases", "absent", "missed"):
        table.add_column(heading.replace(" ", "\n"), justify="right")
    for name, s in summary_rows(scores):
        cells = [shown(key, getattr(s, key)) for key in keys]
        table.add_row(Text(name), *cells, *map(str, (s.cases, s.absent, s.missed)))
    return table
