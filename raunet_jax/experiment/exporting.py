"""From a run to a bundle that can be handed on."""

import contextlib
from collections.abc import Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from etils import epath

from raunet_jax.checkpoint import flatten
from raunet_jax.evaluation.output import JSON_FILE, read_scores
from raunet_jax.experiment.bundle import new_folder, write_bundle
from raunet_jax.experiment.card import PROGRAM, model_card
from raunet_jax.experiment.folder import VALIDATION
from raunet_jax.experiment.parts import Parts
from raunet_jax.experiment.record import read_record
from raunet_jax.experiment.weights import Which, trained_checkpoint
from raunet_jax.io.staging import local_output


def export(
    run: epath.PathLike,
    output: epath.PathLike,
    *,
    checkpoint: Which = "best",
    network: nn.Module | None = None,
) -> None:
    """Writes the bundle of `run` into the new or empty folder `output`.

    Args:
      network: your own, if the run was trained with one.
    """
    folder, record = new_folder(output), read_record(run)
    parts, (step, variables) = Parts(record, network), trained_checkpoint(run, checkpoint)
    parts.check_fit(variables, run)
    validation = epath.Path(run).expanduser() / VALIDATION / str(step)
    scores = read_scores(validation) if (validation / JSON_FILE).exists() else None
    shape = (1, *(record.config.predict.window or record.patch), record.plan.channels)
    files = {
        PROGRAM: _program(parts.model(), variables, shape),
        "README.md": model_card(record, step, scores, shape).encode(),
    }
    for name, data in files.items():
        with local_output(folder / name) as draft:
            draft.write_bytes(data)
    write_bundle(folder, record, flatten(variables))


def _program(model: nn.Module, variables: Any, shape: tuple[int, ...]) -> bytes:
    """StableHLO for float32 windows of `shape`, with the weights as its constants."""
    network = jax.jit(lambda images: model.apply(variables, images, train=False))
    with _without_source_paths():
        lower = jax.export.export(network, platforms=["cpu", "cuda", "tpu"])
        return bytes(lower(jax.ShapeDtypeStruct(shape, jnp.float32)).serialize())


@contextlib.contextmanager
def _without_source_paths() -> Iterator[None]:
    """JAX would note, in the program, the file of every caller."""
    name = "jax_traceback_in_locations_limit"
    before = jax.config.values[name]
    jax.config.update(name, 0)
    try:
        yield
    finally:
        jax.config.update(name, before)
