"""The files of a cross-validation: a run for each fold, their masks, and one summary."""

from typing import Any
from urllib.parse import quote

from etils import epath
from pydantic import BaseModel, Field, field_serializer

from raunet_jax.config import Config
from raunet_jax.config.budget_settings import BudgetSettings
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import KINDS
from raunet_jax.evaluation.case_scores import Score
from raunet_jax.evaluation.score_files import CSV_FILE, JSON_FILE, REPORT_FILE
from raunet_jax.inference.outputs.mask import MASK_ENDINGS
from raunet_jax.io.paths import user_path
from raunet_jax.io.staging import local_output
from raunet_jax.runs.listings import forget_listings
from raunet_jax.runs.migrations import FORMAT, read_stored, stored_text
from raunet_jax.runs.run_folder import RunFolder

RECORD_FILE = "crossval.json"


class FoldScores(BaseModel):
    """The Dice of one fold's cases, by class and as their `mean`, before post-processing and after.

    For frames it is the pooled Dice.
    """

    fold: int
    cases: int
    before: dict[str, Score]
    after: dict[str, Score]


class CrossvalSummary(BaseModel):
    """What a cross-validation found, beside the scores of all its cases. See `CrossvalScores`."""

    folds: list[FoldScores]
    postprocessing: dict[str, Any]
    notes: list[str]


class CrossvalRecord(BaseModel):
    """The content of `crossval.json`.

    Attributes:
      given: the config, before any planning.
      budget: the config's, with the devices that it began on, so that all folds get one plan.
      folds: the names of each fold's `train` and `validation` cases.
      predicted: how many folds, from the first on, are trained and have their masks.
      summary: unset until it is finished.
    """

    format: int = FORMAT
    given: Config
    budget: BudgetSettings | None = None
    folds: list[dict[str, list[str]]] = Field(min_length=1)
    predicted: int = 0
    summary: CrossvalSummary | None = None

    @field_serializer("given")
    def _only_what_is_set(self, config: Config) -> dict[str, Any]:
        """A default that was written out would no longer be the planner's to choose."""
        return config.model_dump(mode="json", exclude_unset=True)


class CrossvalFolder:
    """A folder that holds a cross-validation, or will.

    Attributes:
      masks: the out-of-fold masks, before post-processing.
      before: for their scores. Those after post-processing lie in the folder itself.
    """

    def __init__(self, path: epath.PathLike) -> None:
        self.path = user_path(path)
        self.record_file, self.report_file = self.path / RECORD_FILE, self.path / REPORT_FILE
        self.folds_file = self.path / "fold_scores.csv"
        self.masks, self.before = self.path / "out_of_fold", self.path / "before_postprocessing"

    def __str__(self) -> str:
        return str(self.path)

    def own_paths(self) -> list[epath.Path]:
        """All that it writes, beside `record_file` and the runs."""
        scores = [self.path / JSON_FILE, self.path / CSV_FILE]
        return [self.masks, self.before, self.report_file, self.folds_file, *scores]

    def fold(self, number: int) -> RunFolder:
        """The run of one fold."""
        return RunFolder(self.path / f"fold{number}")

    def mask(self, name: str, rank: int) -> epath.Path:
        """The out-of-fold mask of a case. A name cannot lead out of the folder."""
        parts = name.replace("%", "%25").split("/")
        if {"", ".", ".."} & {*parts}:
            parts = [quote(name, safe="", errors="surrogateescape")]
        return self.masks / f"{'/'.join(parts)}{MASK_ENDINGS[KINDS[rank]]}"

    def read_record(self) -> CrossvalRecord:
        """What it says of itself."""
        if not self.record_file.exists():
            raise InputError(
                f"{self} holds no cross-validation: {self.record_file} does not exist."
            )
        return read_stored(self.record_file, CrossvalRecord, {})

    def read_summary(self) -> CrossvalSummary:
        """Its summary. Without one it is no model yet, and is refused."""
        if (record := self.read_record()).summary:
            return record.summary
        done, count = record.predicted, len(record.folds)
        state = f"{done} of its {count} folds are done" if done < count else "it has no summary"
        alone = f" To use one fold alone, give {self.fold(0)} in its place." if done else ""
        raise InputError(
            f"{self} is unfinished: {state}. Finish it with `raunet crossval --workdir {self}`."
            + alone
        )

    def write_record(self, record: CrossvalRecord) -> None:
        """Replaces what it says of itself."""
        with local_output(self.record_file) as draft:
            draft.write_text(stored_text(record), "utf-8")


def is_crossval(folder: epath.PathLike) -> bool:
    """Whether `crossval` wrote this folder."""
    forget_listings(user_path(folder))
    return CrossvalFolder(folder).record_file.exists()
