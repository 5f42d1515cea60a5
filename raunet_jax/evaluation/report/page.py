"""Putting the page together."""

import functools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from etils import epath

from raunet_jax.core.classes import ClassTable
from raunet_jax.evaluation.report.examples import Example, draw_example
from raunet_jax.io.html_pages import write_page
from raunet_jax.overlay import HEAT

if TYPE_CHECKING:
    from raunet_jax.evaluation.scores import Scores


def write_report(
    path: epath.PathLike,
    title: str,
    classes: ClassTable,
    *,
    scores: "Scores | None",
    facts: Mapping[str, str],
    metrics: Mapping[str, Mapping[int, float]] | None = None,
    examples: Iterable[Example] = (),
) -> None:
    """Writes one HTML file that runs no script and requests nothing.

    Args:
      scores: None if nothing was scored.
      facts: a short list for the top of the page.
      metrics: each metric of a run by step, as `training.log.read_metrics` gives them.
      examples: read one at a time. None is kept.
    """
    from raunet_jax.evaluation.report import charts, score_tables  # They are slow to load.

    pens = charts.choose_pens(classes, list(scores.regions) if scores else [])
    tables: dict[str, Any] = score_tables.tables(scores) if scores else {"scores": None}
    worst = next(iter(tables.get("case_means", ())), None)
    write_page(
        path,
        __package__,
        title=title,
        facts=facts,
        pens=pens,
        heat=HEAT,
        learning=charts.learning_curves(metrics or {}, pens),
        precision=charts.precision_curves(scores, pens) if scores else None,
        # A loop's variable would hold each example while the next is read.
        examples=list(map(functools.partial(draw_example, classes=classes, worst=worst), examples)),
        training=score_tables.tables(scores.training) if scores and scores.training else None,
        **tables,
    )
