"""Validation of a run: quick along the way, and in full for its last and its best weights."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from raunet_jax.core.pytrees import Variables
from raunet_jax.data.case import Case
from raunet_jax.evaluation.measure import measure_cases
from raunet_jax.evaluation.score_files import read_scores, write_scores
from raunet_jax.evaluation.scores import Scores, score
from raunet_jax.inference.segmenter import Segmenter
from raunet_jax.models.network import Network
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.runtime.hosts import is_first_host, on_first_host


class Validated(NamedTuple):
    """The weights after `step`, as a segmenter, with their full scores."""

    step: int
    segmenter: Segmenter
    scores: Scores


@dataclass(frozen=True)
class Validator:
    """Scores `cases`, and writes the results into the run folder. Every host calls it."""

    spec: ModelSpec
    network: Network
    cases: Sequence[Case]
    run: RunFolder

    def __call__(self, step: int, variables: Variables, *, last: int) -> Mapping[str, float]:
        """The metrics to log. Surface distances, curves and intervals wait for the `last` step."""
        scores = self._score(step, variables, full=step == last)
        key = scores.headline
        return {
            "score": getattr(scores.mean, key),
            **scores.mean.model_dump(include={"dice", "iou", "pooled_dice", "pooled_iou"}),
            **{f"{key}/{name}": getattr(each, key) for name, each in scores.structures.items()},
        }

    def finish(self) -> Validated | None:
        """The best checkpoint, if there is one.

        Its scores and the last step's are first brought up to date with the `scores` section.
        """
        if not (best := self.run.read_best()):
            return None
        for step in dict.fromkeys([self.run.checkpoints.steps()[-1], best.step]):
            if not on_first_host(functools.partial(self._is_current, step)):
                weights = best if step == best.step else self.run.read_weights("last")
                self._score(step, weights.arrays, full=True)
                on_first_host(lambda: self.run.report_file.unlink(missing_ok=True))
        scores = read_scores(self.run.validation(best.step))
        return Validated(best.step, self._segmenter(best.arrays), scores)

    def _segmenter(self, variables: Variables) -> Segmenter:
        return self.spec.predictor(self.spec.windowed(self.network, variables))

    def _is_current(self, step: int) -> bool:
        scores = self.run.read_scores(step)
        return bool(scores and scores.full and scores.settings == self.spec.scores)

    def _score(self, step: int, variables: Variables, *, full: bool) -> Scores:
        classes, settings = self.spec.classes, self.spec.scores
        measures = measure_cases(self._segmenter(variables), self.cases, classes, settings, full)
        scores = score(measures, classes, settings)
        if is_first_host():
            write_scores(scores, self.run.validation(step))
        return scores
