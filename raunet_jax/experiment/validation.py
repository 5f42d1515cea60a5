"""Validation of a run: quick along the way, and in full for its last and its best weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from etils import epath

from raunet_jax.data.case import Case
from raunet_jax.evaluation.measure import measure_cases
from raunet_jax.evaluation.output import REPORT_FILE, read_scores, write_scores
from raunet_jax.evaluation.scores import Scores, score
from raunet_jax.experiment.folder import VALIDATION
from raunet_jax.experiment.parts import Parts
from raunet_jax.experiment.weights import read_best
from raunet_jax.inference.predictor import Predictor
from raunet_jax.parallel import is_first_host, on_first_host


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
        """The full scores and the variables of the best checkpoint, if there is one."""
        if not (best := read_best(self.folder)):
            return None, None
        step, variables, _ = best
        folder, wanted = self.folder / VALIDATION / str(step), self.parts.blueprint.config.scores
        if not on_first_host(lambda: (s := read_scores(folder)).full and s.settings == wanted):
            self._score(step, variables, full=True)
            on_first_host(lambda: (self.folder / REPORT_FILE).unlink(missing_ok=True))
        return read_scores(folder), variables

    def predictor(self, variables: Any) -> Predictor:
        """What `predict` would make of `variables`."""
        blueprint = self.parts.blueprint
        members = [self.parts.member(variables)]
        return Predictor(members, blueprint.classes, blueprint.config.predict.min_size)

    def _score(self, step: int, variables: Any, *, full: bool) -> Scores:
        classes, settings = self.parts.blueprint.classes, self.parts.blueprint.config.scores
        measures = measure_cases(self.predictor(variables), self.cases, classes, settings, full)
        scores = score(measures, classes, settings)
        if is_first_host():
            write_scores(scores, self.folder / VALIDATION / str(step))
        return scores
