"""The files of a run folder."""

from typing import Literal

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.evaluation.score_files import JSON_FILE, REPORT_FILE, read_scores
from raunet_jax.evaluation.scores import Scores
from raunet_jax.io.json_files import read_json
from raunet_jax.io.paths import user_path
from raunet_jax.io.staging import local_output
from raunet_jax.runs.coarse_to_fine_trial import TRIAL_FILE, CoarseToFineTrial
from raunet_jax.runs.migrations import RUN_MIGRATIONS, read_stored, stored_text
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.runtime.checkpoints import Checkpoint, Checkpoints
from raunet_jax.training import metrics_log

type Which = Literal["best", "last"]


class RunFolder:
    """A folder that holds a run, or will.

    Attributes:
      checkpoints: the two latest states. The older is there in case the newer gets damaged.
      best: the variables that validated best, with their `score` as a note.
      finished: the variables that it predicted with, each time that it was finished and extended.
    """

    def __init__(self, path: epath.PathLike) -> None:
        self.path = user_path(path)
        self.record_file, self.report_file = self.path / "run.json", self.path / REPORT_FILE
        self.checkpoints = Checkpoints(self.path / "checkpoints", keep=2)
        self.best = Checkpoints(self.path / "best")
        self.finished = Checkpoints(self.path / "finished", keep=0)
        self._validations = self.path / "validation"

    def __str__(self) -> str:
        return str(self.path)

    def own_paths(self) -> list[epath.Path]:
        """All that training writes, beside `record_file`."""
        folders = [
            self.checkpoints.folder,
            self.best.folder,
            self.finished.folder,
            self._validations,
        ]
        logs = [self.path / metrics_log.METRICS, self.path / metrics_log.EVENTS]
        return [*folders, self.report_file, *logs]

    def read_record(self) -> RunRecord:
        """What the run says of itself."""
        if not self.record_file.exists():
            raise InputError(f"{self} is not a run folder: {self.record_file} does not exist.")
        return read_stored(self.record_file, RunRecord, RUN_MIGRATIONS)

    def write_record(self, record: RunRecord) -> None:
        """Replaces what the run says of itself."""
        with local_output(self.record_file) as draft:
            draft.write_text(stored_text(record), "utf-8")

    def validation(self, step: int) -> epath.Path:
        """The folder for the scores of the weights after `step`."""
        return self._validations / str(step)

    def read_scores(self, step: int) -> Scores | None:
        """The scores of the weights after `step`, unless there are none or they are damaged."""
        folder = self.validation(step)
        try:
            return read_scores(folder) if (folder / JSON_FILE).exists() else None
        except InputError:
            return None

    def validated_steps(self) -> list[int]:
        """The steps that have been validated."""
        folders = self._validations.iterdir() if self._validations.exists() else ()
        return sorted(int(each.name) for each in folders if each.name.isdecimal())

    def read_trial(self, step: int) -> CoarseToFineTrial | None:
        """What coarse to fine did with the weights after `step`, unless that is not known."""
        try:
            return read_json(self.validation(step) / TRIAL_FILE, CoarseToFineTrial)
        except InputError:
            return None

    def write_trial(self, step: int, trial: CoarseToFineTrial) -> None:
        """The inverse of `read_trial`."""
        with local_output(self.validation(step) / TRIAL_FILE) as draft:
            draft.write_text(trial.model_dump_json(indent=1), "utf-8")

    def forget_scores(self) -> None:
        """Removes the report, and the scores of all weights that can still predict."""
        self.report_file.unlink(missing_ok=True)
        for step in {*self.checkpoints.steps(), *self.best.steps(), *self.finished.steps()}:
            if self.validation(step).exists():
                self.validation(step).rmtree()

    def read_best(self) -> Checkpoint | None:
        """The best checkpoint, unless there is none or it is damaged."""
        try:
            return self.best.newest()
        except InputError:
            return None

    def read_weights(self, which: Which = "best") -> Checkpoint:
        """The variables that the run predicts with. Without an intact best, they are the last."""
        if which == "best" and (best := self.read_best()):
            return best
        if not (last := self.checkpoints.newest()):
            raise InputError(f"{self} has no checkpoint yet. Let it train for longer.")
        if which == "best" and last.step < self.checkpoints.steps()[-1]:
            raise InputError(
                f"The last weights of {self} are damaged. Make them again with `raunet train "
                f"--workdir {self}`, or give {self.checkpoints.folder / str(last.step)} in its "
                "place to use earlier ones."
            )
        return for_prediction(last)


def for_prediction(checkpoint: Checkpoint) -> Checkpoint:
    """Of a whole state, the variables to predict with. Variables alone are left as they are."""
    arrays = checkpoint.arrays
    return checkpoint._replace(arrays=arrays.get("average") or arrays.get("variables") or arrays)
