"""Runs and bundles alike, opened as a model."""

import flax.linen as nn
from etils import epath

from raunet_jax.core.pytrees import Variables
from raunet_jax.inference.windowed_network import WindowedNetwork
from raunet_jax.runs.bundle import is_bundle, read_bundle, read_bundle_weights
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.run_folder import RunFolder, Which


def read_spec(folder: epath.PathLike) -> ModelSpec:
    """The spec of a run or a bundle."""
    return read_bundle(folder) if is_bundle(folder) else RunFolder(folder).read_record().spec


def read_variables(folder: epath.PathLike, which: Which = "best") -> Variables:
    """The variables of a run or a bundle."""
    if is_bundle(folder):
        return read_bundle_weights(folder)
    return RunFolder(folder).read_weights(which).arrays


def load_network(
    folder: epath.PathLike, spec: ModelSpec, which: Which, own: nn.Module | None
) -> WindowedNetwork:
    """The network of `spec` with the variables in `folder`, ready to predict."""
    network, variables = spec.build_network(own), read_variables(folder, which)
    if network.is_own:
        network.check_fit(variables, folder)
    return spec.windowed(network, variables)
