"""From a run to a bundle that can be handed on."""

import flax.linen as nn
from etils import epath

from raunet_jax.runs.bundle import CARD_FILE, new_bundle_folder, write_bundle
from raunet_jax.runs.loading import find_weights, is_cut_short
from raunet_jax.runs.model_card import model_card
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
      run: a finished run, or the folder of one checkpoint of any run.
      output: a new or empty folder.
      checkpoint: the weights that validated `"best"`, or the `"last"`.
      network: your own, if the run was trained with one.
    """
    folder, source = new_bundle_folder(output), find_weights(run, checkpoint)
    spec = source.record.spec
    built, (step, variables, _) = spec.build_network(network), source.read()
    built.check_fit(variables, run)
    shape = (1, *spec.window, spec.plan.channels)
    unfinished = is_cut_short(source.run, source.record) and step not in source.run.finished.steps()
    card = model_card(source.record, step, source.run.read_scores(step), shape, unfinished)
    files = {
        PROGRAM_FILE: serialise_network(built.module, variables, shape),
        CARD_FILE: card.encode(),
    }
    write_bundle(folder, spec, variables, files)
