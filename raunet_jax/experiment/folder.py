"""What a run folder holds already, and what a new run would record there."""

from etils import epath

from raunet_jax.config import Config
from raunet_jax.errors import InputError
from raunet_jax.evaluation.output import REPORT_FILE
from raunet_jax.experiment import bundle
from raunet_jax.experiment import record as records
from raunet_jax.experiment.record import Record
from raunet_jax.experiment.survey import CheckedData
from raunet_jax.io.paths import resolved
from raunet_jax.training import log
from raunet_jax.training.loop import best_checkpoint, last_checkpoints

VALIDATION = "validation"
_OWN_NAMES = (bundle.FILE, "checkpoints", "best", VALIDATION, REPORT_FILE, log.METRICS, log.EVENTS)


def begun_run(folder: epath.Path, config: Config) -> Record | None:
    """The record of a run in `folder` that has something to lose, if `config` continues it."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--workdir {folder} is a file. Give a folder.")
    if not (folder / records.FILE).exists():
        if taken := [name for name in _OWN_NAMES if (folder / name).exists()]:
            raise InputError(
                f"{folder} is not a run folder, yet holds {taken[0]}, which a run would overwrite. "
                "Choose another --workdir."
            )
        return None
    saved = records.read_record(folder)
    if not last_checkpoints(folder).steps():
        if best_checkpoint(folder).steps():
            raise InputError(
                f"{folder} has lost its checkpoints, so it can predict but not resume. To train on "
                "from its weights, choose another --workdir and set train.init_from to this one."
            )
        return None
    records.check_same_config(saved, config, folder)
    return saved


def new_record(config: Config, data: CheckedData) -> Record:
    """The record of a run of `config` on `data`."""
    if config.data.root:  # So that the run resumes from any working directory.
        root = str(resolved(config.data.root))
        config = config.model_copy(update={"data": config.data.model_copy(update={"root": root})})
    return Record(
        config=config,
        classes=data.dataset.classes,
        plan=data.plan,
        patch=data.patch,
        split={side: [case.name for case in cases] for side, cases in data.dataset.sides.items()},
        checksums={name: summary.checksum for name, summary in data.summaries.items()},
        versions=records.package_versions(),
    )
