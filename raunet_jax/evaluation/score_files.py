"""Scores as CSV and as JSON."""

from collections.abc import Iterator

from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.evaluation.case_scores import CaseScores
from raunet_jax.evaluation.scores import Scores
from raunet_jax.io.csv_files import write_csv
from raunet_jax.io.json_files import read_json
from raunet_jax.io.staging import local_output

JSON_FILE = "scores.json"
CSV_FILE = "scores.csv"
TRAINING_CSV_FILE = "training_scores.csv"
REPORT_FILE = "report.html"


def write_scores(scores: Scores, folder: epath.Path) -> None:
    """Writes everything as JSON, and one row per case and structure as CSV."""
    with local_output(folder / JSON_FILE) as draft:
        draft.write_text(scores.model_dump_json(indent=1), "utf-8")
    write_csv(folder / CSV_FILE, _rows(scores))
    if scores.training:
        write_csv(folder / TRAINING_CSV_FILE, _rows(scores.training))
    else:
        (folder / TRAINING_CSV_FILE).unlink(missing_ok=True)


def read_scores(folder: epath.Path) -> Scores:
    """The inverse of `write_scores`."""
    try:
        return read_json(folder / JSON_FILE, Scores)
    except InputError as error:
        raise InputError(f"{error} Restore it, or delete it and score again.") from error


def _rows(scores: Scores) -> Iterator[list[object]]:
    yield ["case", "class", *CaseScores.model_fields, *(["seen"] if scores.seen else [])]
    for case, structures in scores.listed_cases(scores.cases).items():
        mark = [scores.seen.get(case, "")] if scores.seen else []
        for name, each in structures.items():
            yield [case, name, *dict(each).values(), *mark]
