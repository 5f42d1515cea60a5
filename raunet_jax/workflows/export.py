"""From a run to a bundle that can be handed on."""

import flax.linen as nn
from etils import epath

from raunet_jax.io.staging import local_output
from raunet_jax.runs.bundle import new_bundle_folder, write_bundle
from raunet_jax.runs.model_card import model_card
from raunet_jax.runs.run_folder import RunFolder, Which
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
      run: a run folder.
      output: a new or empty folder.
      checkpoint: the weights that validated `"best"`, or the `"last"`.
      network: your own, if the run was trained with one.
    """
    folder, source = new_bundle_folder(output), RunFolder(run)
    record = source.read_record()
    spec = record.spec
    built, (step, variables, _) = spec.build_network(network), source.read_weights(checkpoint)
    built.check_fit(variables, run)
    shape = (1, *spec.window, spec.plan.channels)
    files = {
        PROGRAM_FILE: serialise_network(built.module, variables, shape),
        "README.md": model_card(record, step, source.read_scores(step), shape).encode(),
    }
    for name, data in files.items():
        with local_output(folder / name) as draft:
            draft.write_bytes(data)
    write_bundle(folder, spec, variables)
