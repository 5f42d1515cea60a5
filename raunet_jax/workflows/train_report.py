"""The report of a run: its curves, and the scores and masks of its best checkpoint."""

from collections.abc import Iterator, Sequence

import numpy as np

from raunet_jax.data.case import Case
from raunet_jax.data.preprocess import preprocess_labels
from raunet_jax.entropy import multiscale_entropy
from raunet_jax.evaluation.report import Example, notable_cases, write_report
from raunet_jax.inference.segmenter import Segmenter
from raunet_jax.ops.resample import resample_nearest
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.training.metrics_log import read_metrics
from raunet_jax.workflows.train_validation import Validated


def report_run(
    run: RunFolder, record: RunRecord, validation: Sequence[Case], best: Validated | None
) -> None:
    """Writes the run's report, unless it is there. Whatever outdates a report removes it."""
    if run.report_file.exists():
        return
    config = record.config
    facts = {
        "Network": ", ".join(f"{key} {value}" for key, value in config.model),
        "Loss": config.loss.name + (" with entropy weights" if config.loss.entropy else ""),
        "Cases": ", ".join(f"{len(names)} {split}" for split, names in record.split.items()),
        "Preprocessing": str(record.plan),
        "Batches": f"{config.train.batch_size} patches of {'x'.join(map(str, record.patch))}",
    }
    if config.data.phantoms:
        facts["Data"] = "synthetic phantoms, whose scores say nothing of accuracy on patients"
    if best:
        facts["Scored"] = f"the validation cases, at step {best.step}"
        if trial := run.read_trial(best.step):
            facts["Coarse to fine"] = str(trial)
    write_report(
        run.report_file,
        run.path.name,
        record.classes,
        scores=best.scores if best else None,
        facts=facts,
        metrics=read_metrics(run.path),
        examples=_examples(record, validation, best) if best else (),
    )


def _examples(record: RunRecord, cases: Sequence[Case], best: Validated) -> Iterator[Example]:
    by_name = {case.name: case for case in cases}
    for kind, name in notable_cases(best.scores).items():
        yield _example(kind, by_name[name], record, best.segmenter)


def _example(kind: str, case: Case, record: RunRecord, segmenter: Segmenter) -> Example:
    scan, truth = case.read(record.classes)
    grid, weights = scan.geometry, None
    if entropy := record.config.loss.entropy:
        uncropped = record.plan.model_copy(update={"nnunet": None})
        labels = preprocess_labels(truth, scan, uncropped)
        weights = np.asarray(multiscale_entropy(labels, len(record.classes), sigmas=entropy.sigmas))
        weights = grid.from_canonical(resample_nearest(weights, grid.canonical().shape))
    return Example(kind, case.name, scan, truth, segmenter(scan).labels, weights)
