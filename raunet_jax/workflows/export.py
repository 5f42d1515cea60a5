"""From a run to a bundle that can be handed on."""

import itertools
from collections.abc import Sequence

import flax.linen as nn
import jax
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
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.onnx import ONNX_FILE
from raunet_jax.runs.onnx.card import onnx_section, without_onnx_section
from raunet_jax.runs.run_folder import Which
from raunet_jax.runs.stablehlo import PROGRAM_FILE, serialise_network
from raunet_jax.runtime.progress import console

_MOST_BYTES = 2**31 - 2**24
"""Of weights. FlatBuffers and Protocol Buffers end at 2 GiB, and the graph needs some of that."""


def export(
    run: epath.PathLike,
    output: epath.PathLike,
    *,
    checkpoint: Which = "best",
    network: nn.Module | None = None,
) -> None:
    """Writes a run's model as a bundle, which predicts without the run and names no case.

    With the `onnx` extra, the bundle has `network.onnx` too.

    Args:
      run: a finished run or cross-validation, or the folder of one checkpoint of any run. Or a
        bundle from `convert`, which gains its StableHLO and ONNX.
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
    files, card = {}, without_onnx_section(card)
    if (size := sum(each.nbytes for each in jax.tree.leaves(variables))) > _MOST_BYTES:
        console.print(
            f"The bundle has no {PROGRAM_FILE} or {ONNX_FILE}: they hold at most 2 GiB, and its "
            f"weights take {size / 2**30:.1f} GiB. For those, export fewer folds."
        )
    else:
        shape = (1, *spec.window, spec.plan.channels)
        files[PROGRAM_FILE] = serialise_network(built.module, variables, shape)
        card = with_program_note(card, spec, shape)
        if data := _as_onnx(spec, variables, network):
            files[ONNX_FILE] = data
            card += onnx_section(spec)
    write_bundle(folder, spec, variables, {**files, CARD_FILE: card.encode()})


def _as_onnx(spec: ModelSpec, variables: Variables, network: nn.Module | None) -> bytes | None:
    """The file, or else a line that says why the bundle goes without."""
    try:
        from raunet_jax.runs.onnx.network import serialise_onnx
    except ImportError:
        console.print(f"For {ONNX_FILE} too, install the `onnx` extra: raunet-jax[onnx].")
        return None
    try:
        return serialise_onnx(spec, variables, network)
    except Exception as error:  # A user's network can fail in any way, and the rest is still good.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        console.print(
            f"The bundle has no {ONNX_FILE}, and is otherwise complete. The network cannot be "
            f"converted: {reason.rstrip('.')}."
        )
        return None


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
