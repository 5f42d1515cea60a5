"""Validation of a run: quick along the way, and in full for its last and its best weights."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from etils import epath

from raunet_jax.data.case import Case
from raunet_jax.evaluation.measure import measure_cases
from raunet_jax.evaluation.output import JSON_FILE, REPORT_FILE, read_scores, write_scores
from raunet_jax.evaluation.scores import Scores, score
from raunet_jax.experiment.folder import VALIDATION
from raunet_jax.experiment.parts import Parts
from raunet_jax.experiment.weights import read_best, trained_variables
from raunet_jax.inference.predictor import Predictor
from raunet_jax.parallel import is_first_host, on_first_host
from raunet_jax.training.loop import last_checkpoints


@dataclass(frozen=True)
class Validator:
    """Scores `cases`, and writes the results into the run `folder`. Every host calls it."""

    parts: Parts
    cases: Sequence[Case]
    folder: epath.Path

    def __call__(self, step: int, variables: Any, *, last: int) -> Mapping[str, float]:
        """The metrics to log. Surface distances, curves and intervals wait for the `last` step."""
        scores = self._score(step, variables, full=step == last)
        key = scores.headline
        return {
            "score": getattr(scores.mean, key),
            **scores.mean.model_dump(include={"dice", "iou", "pooled_dice", "pooled_iou"}),
            **{f"{key}/{name}": getattr(each, key) for name, each in scores.structures.items()},
        }

    def finish(self) -> tuple[Scores | None, Any]:
        """The full scores and the variables of the best checkpoint, if there is one.

        It also brings the last step's scores up to date with the `scores` section.
        """
        if not (best := read_best(self.folder)):
            return None, None
        last = last_checkpoints(self.folder).steps()[-1]
        for step in dict.fromkeys([last, best[0]]):
            if not on_first_host(functools.partial(self._is_current, step)):
                variables = best[1] if step == best[0] else trained_variables(self.folder, "last")
                self._score(step, variables, full=True)
                on_first_host(lambda: (self.folder / REPORT_FILE).unlink(missing_ok=True))
        return read_scores(self.folder / VALIDATION / str(best[0])), best[1]

    def predictor(self, variables: Any) -> Predictor:
        """What `predict` would make of `variables`."""
        blueprint = self.parts.blueprint
        members = [self.parts.member(variables)]
        return Predictor(members, blueprint.classes, blueprint.config.predict.min_size)

    def _is_current(self, step: int) -> bool:
        folder = self.folder / VALIDATION / str(step)
        scores = read_scores(folder) if (folder / JSON_FILE).exists() else None
        return bool(
            scores and scores.full and scores.settings == self.parts.blueprint.config.scores
        )

    def _score(self, step: int, variables: Any, *, full: bool) -> Scores:
        classes, settings = self.parts.blueprint.classes, self.parts.blueprint.config.scores
        measures = measure_cases(self.predictor(variables), self.cases, classes, settings, full)
        scores = score(measures, classes, settings)
        if is_first_host():
            write_scores(scores, self.folder / VALIDATION / str(step))
        return scores
