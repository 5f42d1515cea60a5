"""What is measured of each case, before any summary."""

import functools
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from raunet_jax import metrics
from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.data.case import Case
from raunet_jax.inference.segmenter import Segmenter
from raunet_jax.ops.boxes import bounding_box
from raunet_jax.runtime.hosts import map_across_hosts
from raunet_jax.runtime.threads import map_cases


class Measures(BaseModel):
    """One case.

    Attributes:
      surfaces: for each structure, its `metrics.surface_scores`, if they were taken.
      curves: for each structure, its `metrics.threshold_counts`, if there were probabilities.
    """

    group: str
    rank: int
    confusion: list[list[int]]
    surfaces: list[metrics.SurfaceScores] = []
    curves: list[list[list[int]]] = []


def measure(
    truth: np.ndarray,
    prediction: np.ndarray,
    probabilities: np.ndarray | None,
    spacing: Sequence[float] | None,
    group: str,
    classes: ClassTable,
    settings: ScoreSettings,
) -> Measures:
    """Compares two maps of class numbers. Surfaces are measured only if there is a `spacing`.

    Args:
      probabilities: uint8 `[*shape, classes]`.
    """
    structures, shape = settings.structures(classes), truth.shape
    # Outside this box both maps are class 0, which matters only if a structure holds it.
    whole = any(0 in numbers for numbers in structures.values())
    box = () if whole else bounding_box(truth, prediction)
    true, predicted = truth[box], prediction[box]
    counts = metrics.confusion_matrix(true, predicted, len(classes))
    counts[0, 0] += truth.size - true.size
    result = Measures(group=group, rank=truth.ndim, confusion=counts.tolist())
    ignores = counts.sum() < truth.size
    if ignores:
        predicted = np.where(true == IGNORE, IGNORE, predicted)
    for name, numbers in structures.items():
        if spacing is not None:
            scores = metrics.surface_scores(
                _among(true, numbers),
                _among(predicted, numbers),
                spacing=spacing,
                tolerance=settings.tolerances.get(name, settings.tolerance),
                worst=float(np.linalg.norm(np.multiply(shape, spacing))),
            )
            result.surfaces.append(scores)
        if probabilities is not None:
            total = functools.reduce(_saturating_add, (probabilities[..., c] for c in numbers))
            total = total * (truth != IGNORE) if ignores else total
            result.curves.append(metrics.threshold_counts(_among(truth, numbers), total).tolist())
    return result


def measure_cases(
    segmenter: Segmenter,
    cases: Sequence[Case],
    classes: ClassTable,
    settings: ScoreSettings,
    full: bool,
) -> dict[str, Measures]:
    """Segments labelled cases, shared among the hosts, and measures each on its own grid.

    Args:
      full: measure surfaces and curves too.
    """

    def work(case: Case) -> dict | str:
        try:
            scan, truth = case.read(classes)
            made = segmenter(scan, probabilities=full)
        except InputError as error:  # All hosts must learn of it.
            return f"{case.name}: {error}"
        spacing = scan.geometry.spacing if full else None
        arrays = truth, made.labels, made.probabilities
        return measure(*arrays, spacing, case.group, classes, settings).model_dump()

    results = map_across_hosts(lambda part: map_cases(work, part, "Validating", 2), cases)
    raise_problems([each for each in results if isinstance(each, str)])
    return {
        case.name: Measures.model_validate(each) for case, each in zip(cases, results, strict=True)
    }


def _among(labels: np.ndarray, numbers: Sequence[int]) -> np.ndarray:
    return functools.reduce(np.logical_or, (labels == number for number in numbers))


def _saturating_add(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a + np.minimum(b, 255 - a)
