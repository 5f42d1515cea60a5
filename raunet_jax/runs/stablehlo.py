"""A network with its weights as a StableHLO program, which runs without this package."""

import contextlib
from collections.abc import Iterator

import flax.linen as nn
import jax
import jax.numpy as jnp

from raunet_jax.core.pytrees import Variables

PROGRAM_FILE = "network.stablehlo"


def serialise_network(module: nn.Module, variables: Variables, shape: tuple[int, ...]) -> bytes:
    """The program for float32 windows of `shape`. It keeps the fast paths for a CPU."""
    network = jax.jit(lambda images: module.apply(variables, images, train=False))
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
