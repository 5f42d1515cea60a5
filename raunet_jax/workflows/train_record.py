"""A run's record: making it, and bringing the run folder up to date with it."""

from raunet_jax.config import Config
from raunet_jax.io.paths import resolved
from raunet_jax.runs.lineage import Lineage
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.workflows.check import CheckedData


def new_record(config: Config, data: CheckedData) -> RunRecord:
    """The record of a run that starts now."""
    if config.data.root:  # So that the run resumes from any working directory.
        root = str(resolved(config.data.root))
        config = config.model_copy(update={"data": config.data.model_copy(update={"root": root})})
    split = {name: [case.name for case in cases] for name, cases in data.dataset.splits.items()}
    train, validation = (
        {name: data.fingerprints[name] for name in split[key]} for key in ("train", "validation")
    )
    inherited = data.parent.spec if data.parent else Lineage()
    return RunRecord(
        config=config,
        classes=data.dataset.classes,
        plan=data.plan,
        patch=data.patch,
        choices=data.choices,
        split=split,
        checksums={name: each.checksum for name, each in (train | validation).items()},
        groups={case.name: case.group for case in data.dataset.train + data.dataset.validation},
        lineage=inherited.extended(train.values(), validation.values(), config.data.split.fold),
        warmup_steps=config.optimiser.warmup(config.train.total_steps(len(train))),
        unfinished=True,
    )


def store_record(run: RunFolder, record: RunRecord, saved: RunRecord | None, done: int) -> None:
    """Puts `record` in the place of `saved`, of a run that has had `done` steps.

    If nothing is left to train, only new settings for predicting and scoring are stored.
    """
    if saved and saved.config.predict != record.config.predict:
        run.forget_scores()
    if done < record.steps:
        if saved and not saved.unfinished and done >= saved.steps:
            weights = run.read_weights()
            run.finished.save(weights.step, weights.arrays)
        run.report_file.unlink(missing_ok=True)
    elif saved and not (saved.unfinished and done == record.steps):
        sections = {key: getattr(record.config, key) for key in ("preprocess", "predict", "scores")}
        record = saved.model_copy(update={"config": saved.config.model_copy(update=sections)})
    if record != saved:
        run.write_record(record)


def mark_finished(run: RunFolder) -> None:
    """Notes that the run has had its last step and its last validation."""
    if (record := run.read_record()).unfinished:
        run.write_record(record.model_copy(update={"unfinished": False}))
