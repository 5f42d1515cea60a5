"""Putting the page together."""

import base64
import functools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import jinja2
from etils import epath

from raunet_jax.core.classes import ClassTable
from raunet_jax.evaluation.report.examples import Example, draw_example
from raunet_jax.io.staging import local_output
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
    page = _template().render(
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
    with local_output(path) as draft:
        draft.write_text(page, "utf-8", errors="backslashreplace")  # File names may not be UTF-8.


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("raunet_jax.evaluation.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template("page.html")
