"""The report of a run: its curves, and the scores and masks of its best checkpoint."""

from typing import Any

import numpy as np

from raunet_jax.data.case import Case
from raunet_jax.data.preprocess import preprocess_labels
from raunet_jax.entropy import multiscale_entropy
from raunet_jax.evaluation.output import REPORT_FILE
from raunet_jax.evaluation.report import Example, notable_cases, write_report
from raunet_jax.evaluation.scores import Scores
from raunet_jax.experiment.record import Record
from raunet_jax.experiment.validation import Validator
from raunet_jax.ops.resample import resample_nearest
from raunet_jax.training.log import read_metrics
from raunet_jax.training.loop import best_checkpoint


def report_run(record: Record, validator: Validator, scores: Scores | None, variables: Any) -> None:
    """Writes the run's report, unless it is there. Whatever outdates a report removes it."""
    folder, config = validator.folder, record.config
    if (folder / REPORT_FILE).exists():
        return
    facts = {
        "Network": ", ".join(f"{key} {value}" for key, value in config.model),
        "Loss": config.loss.name + (" with entropy weights" if config.loss.entropy else ""),
        "Cases": ", ".join(f"{len(names)} {side}" for side, names in record.split.items()),
        "Preprocessing": str(record.plan),
        "Batches": f"{config.train.batch_size} patches of {'x'.join(map(str, record.patch))}",
    }
    if config.data.phantoms:
        facts["Data"] = "synthetic phantoms, whose scores say nothing of accuracy on patients"
    if scores:
        facts["Scored"] = f"the validation cases, at step {best_checkpoint(folder).steps()[-1]}"

    def example(kind: str, case: Case) -> Example:
        scan, truth = case.read(record.classes)
        grid, weights = scan.geometry, None
        if config.loss.entropy:
            labels, sigmas = preprocess_labels(truth, grid, record.plan), config.loss.entropy.sigmas
            weights = np.asarray(multiscale_entropy(labels, len(record.classes), sigmas=sigmas))
            weights = grid.from_canonical(resample_nearest(weights, grid.canonical().shape))
        predicted = validator.predictor(variables)(scan).labels
        return Example(kind, case.name, scan, truth, predicted, weights)

    cases = {case.name: case for case in validator.cases}
    chosen = notable_cases(scores) if scores else {}
    write_report(
        folder / REPORT_FILE,
        folder.name,
        record.classes,
        scores=scores,
        facts=facts,
        metrics=read_metrics(folder),
        examples=(example(kind, cases[name]) for kind, name in chosen.items()),
    )
