"""A whole run, as one function of a config and a folder."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence

import flax.linen as nn
import jax
import numpy as np
from etils import epath

from raunet_jax.config import Config, load_config
from raunet_jax.config.choices import plan_text, with_choices
from raunet_jax.core.errors import InputError
from raunet_jax.core.pytrees import fill
from raunet_jax.data.augment import Augmenter
from raunet_jax.data.prepare import prepare_cases
from raunet_jax.data.sampling import Batch, sample_stream
from raunet_jax.evaluation.scores import Scores
from raunet_jax.models.network import Network
from raunet_jax.ops.compiler import cache_compilations
from raunet_jax.runs.first_host import shared, shared_checkpoint
from raunet_jax.runs.initial_weights import initial_variables
from raunet_jax.runs.lock import exclusive
from raunet_jax.runs.resuming import as_first_read, begun_run, continued, with_batch, with_precision
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.runtime.backend import start_devices
from raunet_jax.runtime.checkpoints import Checkpoint, checksum
from raunet_jax.runtime.devices import DataParallel
from raunet_jax.runtime.hosts import gather, host_count, on_first_host
from raunet_jax.runtime.progress import console
from raunet_jax.training.loop import fit
from raunet_jax.training.loss import Loss, make_loss, require_ignoring
from raunet_jax.training.monitor import Monitor
from raunet_jax.training.packing import device_batches
from raunet_jax.training.step import State
from raunet_jax.training.trainer import Trainer
from raunet_jax.workflows.check import CheckedData, check_data
from raunet_jax.workflows.train_record import mark_finished, new_record, store_record
from raunet_jax.workflows.train_report import report_run
from raunet_jax.workflows.train_validation import Validator


def train(
    config: Config | str | os.PathLike,
    workdir: epath.PathLike,
    *,
    overrides: Sequence[str] = (),
    network: nn.Module | None = None,
    loss: Loss | None = None,
) -> Scores | None:
    """Trains, or resumes the run in `workdir`. On several hosts, each calls this.

    Args:
      config: a YAML file, the name of a shipped config, or a `Config`.
      workdir: the run folder.
      overrides: settings such as `train.steps=100`.
      network: your own, in place of the config's. It is called as `network(images, train=...)`.
        Fields that it has by the names `num_classes`, `axis_name` and `remat` are set for it.
      loss: your own, called as `loss(logits, labels, weights=..., axis_name=...)`.

    Returns:
      The validation scores of the best checkpoint, if there are validation cases.
    """
    own = {"model={name: own}": network, "loss.name=own": loss}
    overrides = [*overrides, *(key for key, part in own.items() if part is not None)]
    config, run = load_config(config, overrides), RunFolder(workdir)
    device_names = start_devices()
    cache_compilations()
    find_begun = functools.partial(begun_run, run, config)
    begun = shared(RunRecord, find_begun)  # A wrong folder is refused before the data is read.
    data = check_data(as_first_read(config, begun), begun=begun)
    config = with_precision(with_choices(config, data.choices), begun)
    config, devices = _share_batch(config, run, begun)
    with contextlib.ExitStack() as stack:
        on_first_host(lambda: stack.enter_context(exclusive(run.path)))
        saved = shared(RunRecord, find_begun)
        if bool(saved) != bool(begun):
            raise InputError(f"{run} changed while the data was read. Run the same command again.")
        record, last = new_record(config, data), shared_checkpoint(run.checkpoints.newest)
        if saved and last:
            record = continued(saved, record, run, int(last.arrays["updates"]))
        spec = record.spec.model_copy(update={"classes": data.dataset.classes})
        built = spec.build_network(network)
        validator = Validator(spec, built, data.dataset.validation, run)
        steps = range(last.step if last else 0, record.steps)

        trainer = _trainer(record, data, built, loss)
        state = _starting_state(run, record, built, trainer, last)
        stream = _batches(record, data, trainer.augment, devices, steps)
        on_first_host(lambda: store_record(run, record, saved, steps.start))
        _announce(run, record, data, steps, f"{device_names} in {built.dtype}")
        if steps.start <= steps.stop:
            validate = functools.partial(validator, last=steps.stop)
            fit(
                state,
                trainer.step,
                stream,
                steps,
                devices=devices,
                monitor=Monitor(record.split["train"], record.schedule),
                validate=validate if validator.cases else None,
                checkpoints=run.checkpoints,
                best=run.best,
                log_folder=run.path,
                settings=config.train,
                best_score=validator.best_score(),
            )
            on_first_host(lambda: mark_finished(run))
        best = validator.finish()
        as_read = record.model_copy(update={"classes": spec.classes})
        on_first_host(lambda: report_run(run, as_read, data.dataset.validation, best))
        return best.scores if best else None


def stored_config(workdir: epath.PathLike) -> Config:
    """The config of the run in `workdir`. On several hosts, each calls this."""
    start_devices()
    record = shared(RunRecord, RunFolder(workdir).read_record)
    assert record is not None
    return record.config


def _share_batch(
    given: Config, run: RunFolder, begun: RunRecord | None
) -> tuple[Config, DataParallel]:
    """The config with its batch filled in, and the devices that share that batch."""
    count = jax.device_count()
    config = with_batch(given, begun, count)
    size = config.train.batch()
    if begun and size % count:
        raise InputError(
            f"{run} began with batches of {size}, which {count} devices cannot share evenly. "
            f"Resume it on a number of devices that divides {size}."
        )
    if not begun and size != given.train.batch():
        console.print(
            f"train.min_batch_size is {given.train.min_batch_size}. The batch is rounded up to "
            f"{size}, so that {count} devices can share it."
        )
    return config, DataParallel(config.train.parallel, size, onednn=config.is_all_built_in)


def _trainer(
    record: RunRecord, data: CheckedData, network: Network, own_loss: Loss | None
) -> Trainer:
    config, spacing = record.config, record.plan.spacing
    loss = make_loss(config.loss, record.classes, record.spec.encoding, own_loss)
    if loss is own_loss and _has_ignored_pixels(record, data):
        weighted = config.loss.entropy is not None
        require_ignoring(loss, record.patch, network.outputs, weighted=weighted)
    return Trainer.of(
        config, network, loss, spacing=spacing, schedule=record.schedule, steps=record.steps
    )


def _has_ignored_pixels(record: RunRecord, data: CheckedData) -> bool:
    """Whether a label is ignored, or a patch can reach past the edge of its case."""
    config, cases = record.config, (data.fingerprints[name] for name in record.split["train"])
    strays = config.augment.spatial_share or config.patches.sampling == "classes"
    shapes = [record.plan.shape(case.shape, case.spacing) for case in cases]
    return bool(record.classes.ignore or strays or np.less(shapes, record.patch).any())


def _announce(run: RunFolder, record: RunRecord, data: CheckedData, steps: range, on: str) -> None:
    if not steps:
        console.print(f"{run} has had {steps.start} steps already. Raise train.steps to go on.")
        return
    if record.choices and not steps.start:
        console.print(plan_text(record.choices))
    recipe = f"Batches of {record.config.train.batch_size}"
    if record.warmup_steps not in (None, record.config.optimiser.warmup_steps):
        recipe += f"; warm-up cut to {record.warmup_steps} steps by optimiser.warmup_share"
    console.print(
        f"{len(data.dataset.train)} cases to train on and {len(data.dataset.validation)} to "
        f"validate on; {record.plan}; cached in {data.cache}.\n{recipe}.\n"
        f"{'Resuming' if steps.start else 'Starting'} {run} at step {steps.start} of {steps.stop}, "
        f"on {on}. The first step waits for compilation."
    )


def _starting_state(
    run: RunFolder, record: RunRecord, network: Network, trainer: Trainer, last: Checkpoint | None
) -> State:
    if last:
        if network.is_own:
            network.check_fit(last.arrays["variables"], run)
        state = fill(jax.eval_shape(trainer.first_state, last.arrays["variables"]), last.arrays)
    else:
        state = trainer.first_state(initial_variables(record, network))
        if host_count() > 1 and len(set(gather(checksum(state)))) > 1:
            raise InputError(
                "The hosts would start from different weights. All must see the same "
                "train.init_from and model.weights."
            )
    return state


def _batches(
    record: RunRecord, data: CheckedData, augment: Augmenter, devices: DataParallel, steps: range
) -> Iterator[Batch]:
    config, classes = record.config, data.dataset.classes
    cases = prepare_cases(
        data.dataset.train, classes, record.plan, config.loss.entropy, data.cache, data.fingerprints
    )
    stream = functools.partial(
        sample_stream, cases, classes, config.patches, record.patch, augment.box, config.seed
    )
    return device_batches(stream, augment, config.train.batch(), devices, steps)
