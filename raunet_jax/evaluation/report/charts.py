"""Line charts as SVG. They hold no names: the page sets those beside them, as text."""

import io
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from raunet_jax.core.classes import ClassTable
from raunet_jax.evaluation.display import TITLES
from raunet_jax.evaluation.scores import Scores
from raunet_jax.overlay import class_colours

_INK, _MUTED, _RULE = "#1c2430", "#5b6675", "#dfe3e8"
_REGION_COLOURS = ("#5b6675", "#a0522d", "#00797a", "#a01a7d", "#6b7a00", "#27348b")
_UNIT = (-0.02, 1.02)


@dataclass(frozen=True)
class Pen:
    """How a class or a region is drawn."""

    colour: str
    dashed: bool = False
    width: float = 1.4


@dataclass(frozen=True)
class Chart:
    """A picture, and the legend that belongs to it."""

    title: str
    svg: bytes
    legend: list[tuple[str, Pen]]


_Line = tuple[str, Pen, Sequence[float], Sequence[float]]


def choose_pens(classes: ClassTable, regions: Sequence[str]) -> dict[str, Pen]:
    """Each foreground class in its colour in the overlays, then the regions, dashed."""
    colours = class_colours(classes)
    pens = {classes.names[c]: Pen(f"#{colours[c].tobytes().hex()}") for c in classes.foreground}
    further = zip(regions, itertools.cycle(_REGION_COLOURS))
    return pens | {name: Pen(colour, dashed=True) for name, colour in further}


def learning_curves(
    metrics: Mapping[str, Mapping[int, float]], pens: Mapping[str, Pen]
) -> list[Chart]:
    """The loss, the validation score of each class and their mean, and the learning rate."""
    pooled = any(name.startswith("validation/pooled_dice/") for name in metrics)
    key = "pooled_dice" if pooled else "dice"
    validation = [(name, pen, f"validation/{key}/{name}") for name, pen in pens.items()]
    validation.append(("mean", Pen(_INK, width=2.4), "validation/score"))
    panels: list[tuple[str, list[tuple[str, Pen, str]], Any]] = [
        ("Training loss", [("", Pen(_INK), "loss")], None),
        (f"Validation {TITLES[key]}", validation, _UNIT),
        ("Learning rate", [("", Pen(_INK), "learning_rate")], (0, None)),
    ]
    charts = []
    for title, wanted, limits in panels:
        lines: list[_Line] = [
            (name, pen, steps, [metrics[metric][step] for step in steps])
            for name, pen, metric in wanted
            if (steps := sorted(metrics.get(metric, ())))
        ]
        if lines:
            last = max(line[2][-1] for line in lines)
            span = (0, 1.03 * max(last, 1))
            charts.append(_chart(title, lines, (3.7, 2.7), xlabel="step", xlim=span, ylim=limits))
    return charts


def precision_curves(scores: Scores, pens: Mapping[str, Pen]) -> Chart | None:
    """Precision against sensitivity, for each class and region that has both."""
    lines: list[_Line] = [
        (name, pens[name], curve.sensitivity, curve.precision)
        for name, curve in scores.curves.items()
        if np.isfinite(np.add(curve.sensitivity, curve.precision)).any()
    ]
    if not lines:
        return None
    axes = {"xlabel": "sensitivity", "ylabel": "precision", "xlim": _UNIT, "ylim": _UNIT}
    return _chart("Precision against sensitivity", lines, (5.2, 4.2), **axes)


def _chart(title: str, lines: list[_Line], size: tuple[float, float], **settings: Any) -> Chart:
    figure, (width, height) = Figure(size), size
    # Margins fixed in inches: a layout engine would draw everything twice.
    axes = figure.add_axes((0.6 / width, 0.46 / height, 1 - 0.75 / width, 1 - 0.66 / height))
    for _, pen, x, y in lines:
        style = ("o" if len(x) < 25 else "") + ("--" if pen.dashed else "-")
        axes.plot(x, y, style, color=pen.colour, linewidth=pen.width, markersize=pen.width + 1.4)
    axes.set(**settings)
    by_step = settings["xlabel"] == "step"
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=by_step))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.ticklabel_format(axis="y", scilimits=(-3, 4), useOffset=False)
    if by_step:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.tick_params(length=0, labelsize=9, labelcolor=_MUTED, gridOn=True, grid_color=_RULE)
    axes.set_frame_on(False)
    for axis, place in ((axes.xaxis, (0.5, -0.26 / height)), (axes.yaxis, (-0.42 / width, 0.5))):
        axis.label.set(color=_MUTED, size=9)
        axis.set_label_coords(*np.multiply(place, 1.2))
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Type"]))
    return Chart(title, file.getvalue(), [(name, pen) for name, pen, _, _ in lines if name])
