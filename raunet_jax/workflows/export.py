"""From a run to a bundle that can be handed on."""

import flax.linen as nn
from etils import epath

from raunet_jax.io.paths import user_path
from raunet_jax.runs.bundle import CARD_FILE, is_bundle, new_bundle_folder, write_bundle
from raunet_jax.runs.loading import find_weights, is_cut_short, read_spec, read_variables
from raunet_jax.runs.model_card import model_card, with_program_note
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
      run: a finished run, or the folder of one checkpoint of any run. Or a bundle from `convert`,
        which gains its StableHLO.
      output: a new or empty folder.
      checkpoint: the weights that validated `"best"`, or the `"last"`.
      network: your own, if the run was trained with one.
    """
    folder, spec = new_bundle_folder(output), read_spec(run, checkpoint)
    built = spec.build_network(network)
    if is_bundle(run):
        variables, old_card = read_variables(run), user_path(run) / CARD_FILE
        card = old_card.read_bytes().decode(errors="replace") if old_card.exists() else ""
    else:
        source = find_weights(run, checkpoint)
        step, variables, _ = source.read()
        is_extended = step in source.run.finished.steps()
        unfinished = is_cut_short(source.run, source.record) and not is_extended
        card = model_card(source.record, step, source.run.read_scores(step), unfinished)
    built.check_fit(variables, run)
    shape = (1, *spec.window, spec.plan.channels)
    files = {
        PROGRAM_FILE: serialise_network(built.module, variables, shape),
        CARD_FILE: with_program_note(card, spec, shape).encode(),
    }
    write_bundle(folder, spec, variables, files)
