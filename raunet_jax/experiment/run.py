"""A whole run, as one function of a config and a folder."""

import contextlib
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
from etils import epath

from raunet_jax.checkpoint import checksum, fill
from raunet_jax.config import Config
from raunet_jax.data.augment import Augmenter
from raunet_jax.data.case import Case
from raunet_jax.data.prepared import prepare_cases
from raunet_jax.data.sampling import batches, sample_stream
from raunet_jax.errors import InputError
from raunet_jax.evaluation.compare import compare_cases
from raunet_jax.evaluation.output import read_scores, write_scores
from raunet_jax.evaluation.scores import Scores, score
from raunet_jax.experiment import record as records
from raunet_jax.experiment.folder import VALIDATION, begun_run, new_record
from raunet_jax.experiment.lock import exclusive
from raunet_jax.experiment.parts import build_loss, build_member, build_model, compute_dtype
from raunet_jax.experiment.record import Record
from raunet_jax.experiment.survey import CheckedData, check_data
from raunet_jax.experiment.weights import initial_variables, read_best
from raunet_jax.inference.predictor import Predictor
from raunet_jax.parallel import AXIS, DataParallel, gather, is_first_host, on_first_host
from raunet_jax.progress import console
from raunet_jax.training.loop import best_checkpoint, fit, last_checkpoints
from raunet_jax.training.monitor import Monitor
from raunet_jax.training.optimiser import make_optimiser, make_schedule
from raunet_jax.training.step import initial_state, make_step


def train(config: Config, workdir: epath.PathLike) -> Scores | None:
    """Trains, or resumes the run in `workdir`. On several hosts, each calls this.

    Returns:
      The validation scores of the best checkpoint, if there are validation cases.
    """
    folder = epath.Path(workdir).expanduser()
    devices = DataParallel(config.train.parallel, config.train.batch_size)
    saved = begun_run(folder, config)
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
        _fit(record, data, folder, devices)
    best = best_checkpoint(folder).steps()
    return read_scores(folder / VALIDATION / str(best[-1])) if best else None


def _fit(record: Record, data: CheckedData, folder: epath.Path, devices: DataParallel) -> None:
    config, cases, validation = record.config, data.dataset.train, data.dataset.validation
    size, average = config.train.batch_size, config.optimiser.average
    total = config.train.steps or math.ceil(config.train.epochs * len(cases) / size)
    last, best = last_checkpoints(folder).newest(), read_best(folder)
    steps = range(last[0] if last else 0, total)
    if not steps:
        console.print(f"{folder} has had {steps.start} steps already. Raise train.steps to go on.")
    if steps.start > total:
        return

    schedule = make_schedule(config.optimiser, steps=total, batch_size=size, cases=len(cases))
    optimiser = make_optimiser(config.optimiser, schedule)
    begin = functools.partial(initial_state, optimiser=optimiser, average=average is not None)
    if last:
        state = fill(jax.eval_shape(begin, last[1]["variables"]), last[1])
    else:
        state = begin(initial_variables(record))
    if jax.process_count() > 1 and len(set(gather(checksum(state)))) > 1:
        raise InputError(
            f"The hosts would start from different weights. All must see one {folder}."
        )
    prepared = prepare_cases(cases, record.classes, record.plan, config.loss.entropy, data.cache)
    augment = Augmenter(config.augment, record.patch, record.plan.spacing or (1, 1), config.seed)
    stream = sample_stream(
        prepared, record.classes, config.patches, record.patch, augment.box, config.seed
    )
    model, dtype = build_model(record, AXIS), compute_dtype(record)
    step = make_step(model, build_loss(record), optimiser, augment, dtype=dtype, average=average)

    if steps:
        on_first_host(lambda: record.write(folder))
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
        validate=functools.partial(_validate, record, validation, folder) if validation else None,
        folder=folder,
        settings=config.train,
        best_score=best[2]["score"] if best else -math.inf,
    )


def _validate(
    record: Record, cases: Sequence[Case], folder: epath.Path, step: int, variables: Any
) -> Mapping[str, float]:
    """Frames are judged by pooled Dice, as RAUNet's paper does; volumes by the mean over cases."""
    classes = record.classes
    predict = Predictor([build_member(record, variables)], classes, record.config.predict.min_size)
    scores = score(compare_cases(lambda scan: predict(scan).labels, cases, classes), classes)
    if is_first_host():
        write_scores(scores, folder / VALIDATION / str(step))
    key = "pooled_dice" if record.plan.rank == 2 else "dice"
    return {
        "score": getattr(scores.mean, key),
        **scores.mean.model_dump(exclude={"cases", "absent"}),
        **{f"{key}/{name}": getattr(each, key) for name, each in scores.classes.items()},
    }
