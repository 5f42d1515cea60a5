"""From a run to a bundle that can be handed on."""

import itertools
from collections.abc import Sequence

import flax.linen as nn
from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.core.pytrees import Variables
from raunet_jax.evaluation.score_files import read_scores
from raunet_jax.io.paths import user_path
from raunet_jax.models.folds import stack_folds
from raunet_jax.runs.bundle import CARD_FILE, is_bundle, new_bundle_folder, write_bundle
from raunet_jax.runs.crossval_folder import CrossvalFolder, is_crossval
from raunet_jax.runs.loading import (
    RunWeights,
    find_runs,
    find_weights,
    is_cut_short,
    read_spec,
    read_variables,
)
from raunet_jax.runs.model_card import crossval_card, model_card, with_program_note
from raunet_jax.runs.run_folder import Which
from raunet_jax.runs.stablehlo import PROGRAM_FILE, serialise_network


def export(
    run: epath.PathLike,
    output: epath.PathLike,
    *,
    checkpoint: Which = "best",
    network: nn.Module | None = None,
) -> None:
    """Writes a run's model as a bundle, which predicts without the run and names no case.

    Args:
      run: a finished run or cross-validation, or the folder of one checkpoint of any run. Or a
        bundle from `convert`, which gains its StableHLO.
      output: a new or empty folder.
      checkpoint: the weights that validated `"best"`, or the `"last"`.
      network: your own, if the run was trained with one.
    """
    folder, spec = new_bundle_folder(output), read_spec(run, checkpoint)
    if is_bundle(run):
        variables, card = _of_bundle(run)
    elif is_crossval(run):
        folds = find_runs(run, checkpoint)
        spec = spec.model_copy(update={"folds": len(folds)})
        variables, card = _of_crossval(CrossvalFolder(run), folds)
    else:
        variables, card = _of_run(find_weights(run, checkpoint))
    built = spec.build_network(network)
    built.check_fit(variables, run)
    shape = (1, *spec.window, spec.plan.channels)
    files = {
        PROGRAM_FILE: serialise_network(built.module, variables, shape),
        CARD_FILE: with_program_note(card, spec, shape).encode(),
    }
    write_bundle(folder, spec, variables, files)


def _of_run(source: RunWeights) -> tuple[Variables, str]:
    """Its variables and its card."""
    step, variables, _ = source.read()
    unfinished = is_cut_short(source.run, source.record) and step not in source.run.finished.steps()
    return variables, model_card(source.record, step, source.run.read_scores(step), unfinished)


def _of_crossval(crossval: CrossvalFolder, folds: Sequence[RunWeights]) -> tuple[Variables, str]:
    first = folds[0].spec
    for fold, key in itertools.product(folds, ("network", "plan", "patch")):
        if getattr(fold.spec, key) != getattr(first, key):
            raise InputError(
                f"{folds[0].run} and {fold.run} differ in their {key}, so one bundle cannot hold "
                "both. Export each fold, and give predict all of those bundles."
            )
    notes, scores = crossval.read_summary().notes, read_scores(crossval.path)
    card = crossval_card(folds[0].record, len(folds), scores, notes)
    return stack_folds([fold.read().arrays for fold in folds]), card


def _of_bundle(bundle: epath.PathLike) -> tuple[Variables, str]:
    path = user_path(bundle) / CARD_FILE
    return read_variables(bundle), path.read_bytes().decode(
        errors="replace"
    ) if path.exists() else ""
