"""Whether a config and its data may continue what a run folder holds already."""

from collections.abc import Iterator
from typing import Any

from raunet_jax.config import Config
from raunet_jax.core.errors import InputError
from raunet_jax.runs.bundle import BUNDLE_FILE
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.runtime.progress import console

_MAY_CHANGE: dict[str, Any] = {
    "scores": True,
    "data": {"root", "cache"},
    "train": {
        *("steps", "epochs", "parallel", "remat"),
        *("log_every", "validate_every", "checkpoint_every", "checkpoint_minutes"),
    },
}


def begun_run(run: RunFolder, config: Config) -> RunRecord | None:
    """The record of the run, if it has something to lose. `None` means that it starts afresh.

    Raises:
      InputError: if training `config` there would overwrite anything, or mix two runs.
    """
    if run.path.exists() and not run.path.is_dir():
        raise InputError(f"--workdir {run} is a file. Give a folder.")
    if not run.record_file.exists():
        if taken := [path for path in (run.path / BUNDLE_FILE, *run.own_paths()) if path.exists()]:
            raise InputError(
                f"{run} is not a run folder, yet holds {taken[0].name}, which a run would "
                "overwrite. Choose another --workdir."
            )
        return None
    saved = run.read_record()
    if not run.checkpoints.steps():
        if run.best.steps():
            raise InputError(
                f"{run} has lost its checkpoints, so it can predict but not resume. To train on "
                "from its weights, choose another --workdir and set train.init_from to this one."
            )
        return None
    was, now = (each.model_dump(exclude=_MAY_CHANGE) for each in (saved.config, config))
    if changes := list(_differences(was, now, ())):
        raise InputError(
            f"{run} holds a run with other settings: {'; '.join(changes)}. Choose another "
            "--workdir, or leave out --config to resume this run as it was."
        )
    return saved


def continued(saved: RunRecord, new: RunRecord, run: RunFolder) -> RunRecord:
    """`new`, with the plan and the versions that the run began with.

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
    kept = {"plan": saved.plan, "patch": saved.patch, "versions": saved.versions}
    return new.model_copy(update=kept)


def _differences(was: object, now: object, path: tuple[str, ...]) -> Iterator[str]:
    if isinstance(was, dict) and isinstance(now, dict) and was.keys() == now.keys():
        for key in was:
            yield from _differences(was[key], now[key], (*path, key))
    elif was != now:
        yield f"{'.'.join(path)} was {was}, and is now {now}"
