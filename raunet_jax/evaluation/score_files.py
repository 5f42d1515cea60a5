"""Scores as CSV and as JSON."""

from etils import epath

from raunet_jax.evaluation.scores import CaseScores, Scores
from raunet_jax.io.csv_files import write_csv
from raunet_jax.io.staging import local_output

JSON_FILE = "scores.json"
CSV_FILE = "scores.csv"
REPORT_FILE = "report.html"


def write_scores(scores: Scores, folder: epath.Path) -> None:
    """Writes everything as JSON, and one row per case and structure as CSV."""
    with local_output(folder / JSON_FILE) as draft:
        draft.write_text(scores.model_dump_json(indent=1), "utf-8")
    rows = [
        [case, name, *dict(each).values()]
        for case, structures in scores.cases.items()
        for name, each in structures.items()
    ]
    write_csv(folder / CSV_FILE, [["case", "class", *CaseScores.model_fields], *rows])


def read_scores(folder: epath.Path) -> Scores:
    """The inverse of `write_scores`."""
    return Scores.model_validate_json((folder / JSON_FILE).read_bytes())
