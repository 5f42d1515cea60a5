"""A cross-validation, as one function of a config and a folder."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import numpy as np
from etils import epath
from pydantic import BaseModel

from raunet_jax import io
from raunet_jax.config import Config, load_config
from raunet_jax.config.predict_settings import POSTPROCESSING, PredictSettings
from raunet_jax.core.geometry import Scan
from raunet_jax.data.case import Case
from raunet_jax.inference.labelled_cases import map_labelled
from raunet_jax.planning.machine import Machine
from raunet_jax.runs.coarse_to_fine_trial import CoarseToFineTrial
from raunet_jax.runs.crossval_folder import CrossvalFolder, CrossvalRecord
from raunet_jax.runs.first_host import shared, shared_checkpoint
from raunet_jax.runs.host_files import collect
from raunet_jax.runs.loading import as_decided, with_predict
from raunet_jax.runs.lock import exclusive
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.runs.run_record import RunRecord
from raunet_jax.runtime.backend import start_devices
from raunet_jax.runtime.hosts import is_first_host, on_first_host
from raunet_jax.runtime.progress import console
from raunet_jax.training.loss import Loss
from raunet_jax.workflows.crossval_record import (
    cases_named,
    fold_config,
    planned_record,
    store_record,
)
from raunet_jax.workflows.crossval_summary import CrossvalScores, read_summary, summarise
from raunet_jax.workflows.train import train


def crossval(
    config: Config | str | os.PathLike,
    workdir: epath.PathLike,
    *,
    overrides: Sequence[str] = (),
    network: nn.Module | None = None,
    loss: Loss | None = None,
) -> CrossvalScores:
    """Trains every fold, or resumes, and scores each case by the fold that held it out.

    `workdir` is then a model: the ensemble of the folds, with the post-processing that helped
    those cases. On several hosts, each calls this.

    Args:
      config, overrides, network, loss: as for `train`.
      workdir: the folder for the folds' runs and the summary.
    """
    own = {"model={name: own}": network, "loss.name=own": loss}
    overrides = [*overrides, *(key for key, part in own.items() if part is not None)]
    config, folder = load_config(config, overrides), CrossvalFolder(workdir)
    start_devices()
    budget = config.budget and Machine.of(config.budget).named_in(config.budget)
    planned = _shared(CrossvalRecord, lambda: planned_record(folder, config, budget))
    with contextlib.ExitStack() as stack:
        on_first_host(lambda: stack.enter_context(exclusive(folder.path)))
        record = _shared(CrossvalRecord, lambda: store_record(folder, planned))
        as_begun = config.model_copy(update={"budget": record.budget})
        if not is_first_host():  # It may not see the folder, and keeps its masks to itself.
            folder.masks = epath.Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for number in range(record.predicted, len(record.folds)):
            run = folder.fold(number)
            console.print(f"Fold {number + 1} of {len(record.folds)}: {run}")
            train(fold_config(as_begun, number), run.path, network=network, loss=loss)
            _predict(folder, run, config, network)
            record.predicted = number + 1
            on_first_host(lambda: folder.write_record(record))
            jax.clear_caches()
        if not record.summary:
            runs = [_shared(RunRecord, folder.fold(n).read_record) for n in range(record.predicted)]
            record.summary = summarise(folder, config, runs)
            on_first_host(lambda: folder.write_record(record))
        return _shared(CrossvalScores, lambda: read_summary(folder))


def stored_config(workdir: epath.PathLike) -> Config:
    """The config of the cross-validation in `workdir`. On several hosts, each calls this."""
    start_devices()
    return _shared(CrossvalRecord, CrossvalFolder(workdir).read_record).given


def _shared[M: BaseModel](schema: type[M], read: Callable[[], M]) -> M:
    found = shared(schema, read)
    assert found is not None
    return found


def _predict(folder: CrossvalFolder, run: RunFolder, config: Config, own: nn.Module | None) -> None:
    """Writes the masks of a fold's validation cases, but for those that are there already.

    So a case that an earlier fold held out too keeps that fold's mask.
    """
    record, weights = _shared(RunRecord, run.read_record), shared_checkpoint(run.read_weights)
    assert weights is not None
    spec = as_decided(record.spec, shared(CoarseToFineTrial, lambda: run.read_trial(weights.step)))
    spec = with_predict(spec, **PredictSettings().model_dump(include={*POSTPROCESSING}))
    segment = spec.predictor(spec.windowed(spec.build_network(own), weights.arrays))
    paths = {name: folder.mask(name, spec.plan.rank) for name in record.split["validation"]}
    missing = on_first_host(lambda: [name for name, path in paths.items() if not path.exists()])

    def write(case: Case, scan: Scan, _: np.ndarray) -> bool:
        io.write_mask(paths[case.name], segment(scan).labels, scan.geometry, spec.classes)
        return True

    cases = cases_named(config, set(missing))
    map_labelled(write, bool, cases, spec.classes, "Predicting out of fold")
    collect([paths[case.name] for case in cases])
