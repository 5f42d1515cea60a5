"""A whole run, as one function of a config and a folder."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator, Sequence

import flax.linen as nn
import jax
import optax
from etils import epath

from raunet_jax.config import Config, load_config
from raunet_jax.core.errors import InputError
from raunet_jax.core.pytrees import fill
from raunet_jax.data.augment import Augmenter
from raunet_jax.data.prepare import prepare_cases
from raunet_jax.data.sampling import Batch, batches, sample_stream
from raunet_jax.evaluation.scores import Scores
from raunet_jax.io.paths import resolved
from raunet_jax.models.network import Network
from raunet_jax.ops.compiler import cache_compilations
from raunet_jax.runs.initial_weights import initial_variables
from raunet_jax.runs.lock import exclusive
from raunet_jax.runs.resuming import begun_run, continued
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.runtime.checkpoints import Checkpoint, checksum
from raunet_jax.runtime.devices import AXIS, DataParallel
from raunet_jax.runtime.hosts import gather, on_first_host
from raunet_jax.runtime.progress import console
from raunet_jax.training.loop import fit
from raunet_jax.training.loss import Loss, make_loss
from raunet_jax.training.monitor import Monitor
from raunet_jax.training.optimiser import make_optimiser, make_schedule
from raunet_jax.training.step import State, initial_state, make_step
from raunet_jax.workflows.check import CheckedData, check_data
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
    cache_compilations()
    devices = DataParallel(config.train.parallel, config.train.batch_size)
    begun_run(run, config)  # So that a wrong folder is refused before the data is read.
    data = check_data(config)
    with contextlib.ExitStack() as stack:
        on_first_host(lambda: stack.enter_context(exclusive(run.path)))
        record, saved = _new_record(config, data), begun_run(run, config)
        if saved:
            record = continued(saved, record, run)
        built = record.spec.build_network(network)
        validator = Validator(record.spec, built, data.dataset.validation, run)
        _take_steps(run, record, data, built, loss, devices, validator)
        if saved and saved.config.scores != config.scores:
            stored = run.read_record()
            stored.config = stored.config.model_copy(update={"scores": config.scores})
            on_first_host(lambda: run.write_record(stored))
        best = validator.finish()
        on_first_host(lambda: report_run(run, record, data.dataset.validation, best))
        return best.scores if best else None


def _new_record(config: Config, data: CheckedData) -> RunRecord:
    if config.data.root:  # So that the run resumes from any working directory.
        root = str(resolved(config.data.root))
        config = config.model_copy(update={"data": config.data.model_copy(update={"root": root})})
    return RunRecord(
        config=config,
        classes=data.dataset.classes,
        plan=data.plan,
        patch=data.patch,
        split={name: [case.name for case in cases] for name, cases in data.dataset.splits.items()},
        checksums={name: each.checksum for name, each in data.fingerprints.items()},
    )


def _take_steps(
    run: RunFolder,
    record: RunRecord,
    data: CheckedData,
    network: Network,
    own_loss: Loss | None,
    devices: DataParallel,
    validator: Validator,
) -> None:
    """Takes the run from its last checkpoint, or from the start, to its last step."""
    config, cases, validation = record.config, data.dataset.train, data.dataset.validation
    size, total = config.train.batch_size, config.train.total_steps(len(cases))
    last, best = run.checkpoints.newest(), run.read_best()
    steps = range(last.step if last else 0, total)
    if not steps:
        console.print(f"{run} has had {steps.start} steps already. Raise train.steps to go on.")
    if steps.start > total:
        return

    module = network.for_training(AXIS, remat=config.train.remat)
    loss = make_loss(config.loss, record.classes, record.spec.encoding, own_loss)
    schedule = make_schedule(config.optimiser, steps=total, batch_size=size, cases=len(cases))
    optimiser, average = make_optimiser(config.optimiser, schedule), config.optimiser.average
    augment = Augmenter(config.augment, record.patch, record.plan.spacing or (1, 1))
    step = make_step(module, loss, optimiser, augment, dtype=network.dtype, average=average)
    state = _starting_state(run, record, network, optimiser, last)
    stream = _batches(record, data, augment, devices, steps)

    if steps:
        on_first_host(lambda: run.write_record(record))
        on_first_host(lambda: run.report_file.unlink(missing_ok=True))
        console.print(
            f"{len(cases)} cases to train on and {len(validation)} to validate on; {record.plan}; "
            f"cached in {data.cache}.\n{'Resuming' if last else 'Starting'} {run} at step "
            f"{steps.start} of {total}, on {jax.device_count()} {jax.default_backend().upper()} "
            f"device(s) in {network.dtype}. The first step waits for compilation."
        )
    fit(
        state,
        step,
        stream,
        steps,
        devices=devices,
        monitor=Monitor([case.name for case in cases], schedule),
        validate=functools.partial(validator, last=total) if validation else None,
        checkpoints=run.checkpoints,
        best=run.best,
        log_folder=run.path,
        settings=config.train,
        best_score=best.notes["score"] if best else -math.inf,
    )


def _starting_state(
    run: RunFolder,
    record: RunRecord,
    network: Network,
    optimiser: optax.GradientTransformation,
    last: Checkpoint | None,
) -> State:
    average = record.config.optimiser.average is not None
    begin = functools.partial(initial_state, optimiser=optimiser, average=average)
    if last:
        if network.is_own:
            network.check_fit(last.arrays["variables"], run)
        state = fill(jax.eval_shape(begin, last.arrays["variables"]), last.arrays)
    else:
        state = begin(initial_variables(record, network))
    if jax.process_count() > 1 and len(set(gather(checksum(state)))) > 1:
        raise InputError(f"The hosts would start from different weights. All must see one {run}.")
    return state


def _batches(
    record: RunRecord, data: CheckedData, augment: Augmenter, devices: DataParallel, steps: range
) -> Iterator[Batch]:
    config, classes = record.config, record.classes
    cases = prepare_cases(data.dataset.train, classes, record.plan, config.loss.entropy, data.cache)
    samples = sample_stream(cases, classes, config.patches, record.patch, augment.box, config.seed)
    return batches(samples, config.train.batch_size, devices.places, steps)
