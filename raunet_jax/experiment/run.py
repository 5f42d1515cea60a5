"""A whole run, as one function of a config and a folder."""

import contextlib
import functools
import math
import os
from collections.abc import Sequence

import flax.linen as nn
import jax
from etils import epath

from raunet_jax.checkpoint import checksum, fill
from raunet_jax.config import Config, load_config
from raunet_jax.data.augment import Augmenter
from raunet_jax.data.prepared import prepare_cases
from raunet_jax.data.sampling import batches, sample_stream
from raunet_jax.errors import InputError
from raunet_jax.evaluation.output import REPORT_FILE
from raunet_jax.evaluation.scores import Scores
from raunet_jax.experiment import record as records
from raunet_jax.experiment.folder import begun_run, new_record
from raunet_jax.experiment.lock import exclusive
from raunet_jax.experiment.parts import Loss, Parts
from raunet_jax.experiment.reporting import report_run
from raunet_jax.experiment.survey import CheckedData, check_data
from raunet_jax.experiment.validation import Validator
from raunet_jax.experiment.weights import initial_variables, read_best
from raunet_jax.ops.compiler import cache_compilations
from raunet_jax.parallel import AXIS, DataParallel, gather, on_first_host
from raunet_jax.progress import console
from raunet_jax.training.loop import fit, last_checkpoints
from raunet_jax.training.monitor import Monitor
from raunet_jax.training.optimiser import make_optimiser, make_schedule
from raunet_jax.training.step import initial_state, make_step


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
      overrides: settings such as `train.steps=100`.
      network: your own, in place of the config's. See `Parts`.
      loss: likewise.

    Returns:
      The validation scores of the best checkpoint, if there are validation cases.
    """
    own = {"model={name: own}": network, "loss.name=own": loss}
    overrides = [*overrides, *(key for key, part in own.items() if part is not None)]
    config = load_config(config, overrides)
    cache_compilations()
    folder = epath.Path(workdir).expanduser()
    devices = DataParallel(config.train.parallel, config.train.batch_size)
    begun_run(folder, config)  # So that a wrong folder is refused before the data is read.
    data = check_data(config)
    with contextlib.ExitStack() as stack:
        on_first_host(lambda: stack.enter_context(exclusive(folder)))
        record, saved = new_record(config, data), begun_run(folder, config)
        if saved:
            records.check_same_data(saved, record, folder)
            if saved.versions != record.versions:
                console.print(f"This run began with other packages: {saved.versions}")
            record = record.model_copy(
                update={"plan": saved.plan, "patch": saved.patch, "versions": saved.versions}
            )
        parts = Parts(record, network, loss)
        validator = Validator(parts, data.dataset.validation, folder)
        _fit(record, parts, data, validator, folder, devices)
        if saved and saved.config.scores != config.scores:
            stored = records.read_record(folder)
            stored.config = stored.config.model_copy(update={"scores": config.scores})
            on_first_host(lambda: stored.write(folder))
        scores, variables = validator.finish()
        on_first_host(lambda: report_run(record, validator, scores, variables))
        return scores


def _fit(
    record: records.Record,
    parts: Parts,
    data: CheckedData,
    validator: Validator,
    folder: epath.Path,
    devices: DataParallel,
) -> None:
    config, cases, validation = record.config, data.dataset.train, data.dataset.validation
    size, average = config.train.batch_size, config.optimiser.average
    total = config.train.total_steps(len(cases))
    last, best = last_checkpoints(folder).newest(), read_best(folder)
    steps = range(last[0] if last else 0, total)
    if not steps:
        console.print(f"{folder} has had {steps.start} steps already. Raise train.steps to go on.")
    if steps.start > total:
        return

    model, loss, dtype = parts.model(AXIS), parts.loss(), parts.dtype
    schedule = make_schedule(config.optimiser, steps=total, batch_size=size, cases=len(cases))
    optimiser = make_optimiser(config.optimiser, schedule)
    begin = functools.partial(initial_state, optimiser=optimiser, average=average is not None)
    if last:
        if config.model.name == "own":
            parts.check_fit(last[1]["variables"], folder)
        state = fill(jax.eval_shape(begin, last[1]["variables"]), last[1])
    else:
        state = begin(initial_variables(parts))
    if jax.process_count() > 1 and len(set(gather(checksum(state)))) > 1:
        raise InputError(
            f"The hosts would start from different weights. All must see one {folder}."
        )
    prepared = prepare_cases(cases, record.classes, record.plan, config.loss.entropy, data.cache)
    augment = Augmenter(config.augment, record.patch, record.plan.spacing or (1, 1))
    stream = sample_stream(
        prepared, record.classes, config.patches, record.patch, augment.box, config.seed
    )
    step = make_step(model, loss, optimiser, augment, dtype=dtype, average=average)

    if steps:
        on_first_host(lambda: record.write(folder))
        on_first_host(lambda: (folder / REPORT_FILE).unlink(missing_ok=True))
        console.print(
            f"{len(cases)} cases to train on and {len(validation)} to validate on; {record.plan}; "
            f"cached in {data.cache}.\n{'Resuming' if last else 'Starting'} {folder} at step "
            f"{steps.start} of {total}, on {jax.device_count()} {jax.default_backend().upper()} "
            f"device(s) in {dtype}. The first step waits for compilation."
        )
    fit(
        state,
        step,
        batches(stream, size, devices.places, steps),
        steps,
        devices=devices,
        monitor=Monitor([case.name for case in cases], schedule),
        validate=functools.partial(validator, last=total) if validation else None,
        folder=folder,
        settings=config.train,
        best_score=best[2]["score"] if best else -math.inf,
    )
