"""Whether a config and its data may continue what a run folder holds already."""

from collections.abc import Iterator
from typing import Any

from raunet_jax.config import Config
from raunet_jax.config.choices import with_choices
from raunet_jax.core.errors import InputError
from raunet_jax.ops.compiler import fastest_precision
from raunet_jax.runs.bundle import BUNDLE_FILE
from raunet_jax.runs.crossval_folder import is_crossval
from raunet_jax.runs.listings import forget_listings
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.runtime.progress import console
from raunet_jax.training.optimiser import Ramp

MAY_CHANGE: dict[str, Any] = {
    "predict": True,
    "scores": True,
    "preprocess": {"check_scale"},
    "data": {"root", "cache"},
    "train": {
        *("steps", "epochs", "min_batch_size", "parallel", "remat"),
        *("log_every", "validate_every", "checkpoint_every", "checkpoint_minutes"),
    },
}
_FIXED_AT_THE_START = (
    *("first_format", "classes", "plan", "patch", "lineage"),
    *("warmup_steps", "ramp", "versions"),
)


def begun_run(run: RunFolder, config: Config) -> RunRecord | None:
    """The record of the run, if it has something to lose. `None` means that it starts afresh.

    Raises:
      InputError: if training `config` there would overwrite anything, or mix two runs.
    """
    forget_listings(run.path)
    if run.path.exists() and not run.path.is_dir():
        raise InputError(f"--workdir {run} is a file. Give a folder.")
    if not run.record_file.exists():
        if is_crossval(run.path):
            raise InputError(
                f"{run} holds a cross-validation. Resume it with `raunet crossval`, or choose "
                "another --workdir."
            )
        if taken := [path for path in (run.path / BUNDLE_FILE, *run.own_paths()) if path.exists()]:
            raise InputError(
                f"{run} is not a run folder, yet holds {taken[0].name}, which a run would "
                "overwrite. Choose another --workdir."
            )
        return None
    saved = run.read_record()
    if not run.checkpoints.steps():
        if run.best.steps() or run.finished.steps():
            raise InputError(
                f"{run} has lost its checkpoints, so it can predict but not resume. To train on "
                "from its weights, choose another --workdir and set train.init_from to this one."
            )
        return None
    config = with_precision(with_choices(config, saved.choices), saved)
    was = saved.config.model_dump(exclude=MAY_CHANGE)
    now = with_batch(config, saved, devices=1).model_dump(exclude=MAY_CHANGE)
    # A `data` setting that is newer than the run is let through, since `continued` checks the data.
    was["data"] = saved.config.data.model_dump(exclude=MAY_CHANGE["data"], exclude_unset=True)
    if config.preprocess.crop_borders in (None, saved.plan.crop_borders):
        del was["preprocess"]["crop_borders"]
    if changes := list(differences(was, now)):
        raise InputError(
            f"{run} holds a run with other settings: {'; '.join(changes)}. Choose another "
            "--workdir, or leave out --config to resume this run as it was."
        )
    return saved


def with_batch(config: Config, begun: RunRecord | None, devices: int) -> Config:
    """`config` with `train.batch_size` filled in. A run keeps the batch that it began with."""
    train, size = config.train, config.train.batch(devices)
    if begun and not train.batch_size:
        was = begun.config.train
        if train.min_batch_size in (was.min_batch_size, was.batch_size):
            size = was.batch()
    return config.model_copy(update={"train": train.model_copy(update={"batch_size": size})})


def with_precision(config: Config, begun: RunRecord | None) -> Config:
    """`config`, with an unset `train.precision` as `fastest` if the run begins in bfloat16.

    Otherwise it stays unset, so that a run in float32 is not rounded on a newer CPU.
    """
    if begun:
        is_fastest = begun.config.train.precision == "fastest"
    else:  # A CPU's bfloat16 needs oneDNN, which a user's own code does not get.
        is_fastest = config.is_all_built_in and fastest_precision() == "bfloat16"
    if config.train.precision or not is_fastest:
        return config
    train = config.train.model_copy(update={"precision": "fastest"})
    return config.model_copy(update={"train": train})


def as_first_read(config: Config, begun: RunRecord | None) -> Config:
    """`config`, reading pictures as format 1 did if the run began in it."""
    if not begun or begun.first_format > 1:
        return config
    data = config.data.model_copy(update={"masks_drawn_on": "upright", "frame_bits": 16})
    return config.model_copy(update={"data": data})


def continued(saved: RunRecord, new: RunRecord, run: RunFolder, updates: int) -> RunRecord:
    """`new`, with what was fixed when the run began, to go on after `updates`.

    Raises:
      InputError: if the cases, their split or their classes have changed.
    """
    changed = {name for name, _ in saved.checksums.items() ^ new.checksums.items()}
    changed |= set(saved.split["train"]) ^ set(new.split["train"])
    if changed or saved.classes != new.classes:
        what = f"{len(changed)} cases, such as {min(changed)}," if changed else "the classes"
        raise InputError(
            f"{run} holds a run on other data: {what} have changed since it began. Choose "
            "another --workdir; train.init_from can start it from this run's weights."
        )
    if saved.versions != new.versions:
        console.print(f"This run began with other packages: {saved.versions}")
    record = new.model_copy(update={key: getattr(saved, key) for key in _FIXED_AT_THE_START})
    if not saved.lineage.trained_on:  # Format 1 stored no hashes.
        record.lineage = new.lineage
    if (
        updates
        and record.steps > saved.steps
        and record.schedule(updates) > saved.schedule(updates)
    ):
        record.ramp = Ramp(updates=updates, rate=float(saved.schedule(updates - 1)))
    return record


def differences(was: object, now: object, path: tuple[str, ...] = ()) -> Iterator[str]:
    """How two dumped configs differ, in the settings that `was` has."""
    if isinstance(was, dict) and isinstance(now, dict) and was.keys() <= now.keys():
        for key in was:
            yield from differences(was[key], now[key], (*path, key))
    elif was != now:
        yield f"{'.'.join(path)} was {was}, and is now {now}"
