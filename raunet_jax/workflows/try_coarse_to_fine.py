"""A full validation that also finds whether coarse to fine loses anything."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from raunet_jax.core.geometry import Scan
from raunet_jax.data.case import Case
from raunet_jax.evaluation.measure import MANY_CLASSES, Measures, measure
from raunet_jax.evaluation.scores import Scores, score
from raunet_jax.inference.labelled_cases import map_labelled
from raunet_jax.inference.postprocess import connected_pieces
from raunet_jax.inference.windowed_network import WindowedNetwork, WindowLog
from raunet_jax.ops.boxes import bounding_box
from raunet_jax.runs.coarse_to_fine_trial import CoarseToFineTrial
from raunet_jax.runs.loading import with_predict
from raunet_jax.runs.model_spec import ModelSpec

_DICE_TOLERANCE = 0.002
"""What a class or region may lose. Their mean may lose half as much."""
_LEAST_SKIPPED = 0.1
"""Cases in which a smaller fraction of the windows is skipped do not show that it is safe."""


class _BothWays(BaseModel):
    plain: Measures
    coarse: Measures
    windows: int
    windows_run: int
    pieces_lost: int


def try_coarse_to_fine(
    spec: ModelSpec, network: WindowedNetwork, cases: Sequence[Case]
) -> tuple[Scores, CoarseToFineTrial | None]:
    """The full scores of the way that is chosen, and why it is. Every host calls this.

    Coarse to fine runs only windows that the plain pass has run, so it takes their outputs from
    there. The curves are always the plain pass's, since probabilities are slow to resample.
    There is no trial if each case is one window.
    """
    classes, settings = spec.classes, spec.scores
    plain_spec, coarse_spec = (with_predict(spec, coarse_to_fine=on) for on in (False, True))

    def both_ways(case: Case, scan: Scan, truth: np.ndarray) -> _BothWays:
        log, spacing = WindowLog(), scan.geometry.spacing
        logged = dataclasses.replace(network, log=log)
        made = plain_spec.predictor(logged)(scan, probabilities=True)
        labels, windows, lost = made.labels, log.count, 0
        plain = measure(truth, labels, made.probabilities, spacing, case.group, classes, settings)
        coarse = plain
        del made
        if windows > 1:
            log.count = 0
            quick = coarse_spec.predictor(logged)(scan).labels
            if not np.array_equal(quick, labels):
                coarse = measure(truth, quick, None, spacing, case.group, classes, settings)
                coarse.curves, lost = plain.curves, lost_pieces(truth, labels, quick)
        return _BothWays(
            plain=plain, coarse=coarse, windows=windows, windows_run=log.count, pieces_lost=lost
        )

    threads = 1 if spec.plan.rank == 3 and len(classes) > MANY_CLASSES else 2
    results = map_labelled(both_ways, _BothWays, cases, classes, "Validating", threads)
    plain = score({name: each.plain for name, each in results.items()}, classes, settings)
    if all(each.windows <= 1 for each in results.values()):
        return plain, None
    coarse = score({name: each.coarse for name, each in results.items()}, classes, settings)
    trial = _judged(results, plain, coarse)
    return coarse if trial.chosen else plain, trial


def lost_pieces(truth: np.ndarray, before: np.ndarray, after: np.ndarray) -> int:
    """How many connected pieces of `truth` are found, with their class, only `before`."""
    box, lost = bounding_box(truth), 0
    truth, before, after = truth[box], before[box], after[box]
    for number in np.unique(truth[(before == truth) & (after != truth) & (truth > 0)]):
        own = bounding_box(truth == number)
        pieces, _ = connected_pieces(truth[own] == number)
        found, kept = (np.unique(pieces[each[own] == number]) for each in (before, after))
        lost += int(np.count_nonzero(np.setdiff1d(found, kept)))
    return lost


def _judged(results: Mapping[str, _BothWays], plain: Scores, coarse: Scores) -> CoarseToFineTrial:
    key = plain.headline
    falls = [
        getattr(each, key) - getattr(coarse.structures[name], key)
        for name, each in plain.structures.items()
    ]
    dice_lost = float(np.nanmax([0, *falls]))
    windows = sum(each.windows for each in results.values())
    windows_run = sum(each.windows_run for each in results.values())
    pieces_lost = sum(each.pieces_lost for each in results.values())
    is_safe = (
        not pieces_lost
        and dice_lost <= _DICE_TOLERANCE
        and plain.headline_score - coarse.headline_score <= _DICE_TOLERANCE / 2
    )
    return CoarseToFineTrial(
        windows=windows,
        windows_run=windows_run,
        dice_lost=dice_lost,
        pieces_lost=pieces_lost,
        chosen=is_safe and windows_run <= (1 - _LEAST_SKIPPED) * windows,
    )
