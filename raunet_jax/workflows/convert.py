"""From the weights of the authors' PyTorch RAUNet to a bundle."""

from etils import epath

from raunet_jax.config import Config, apply_overrides
from raunet_jax.core.errors import InputError
from raunet_jax.data.class_table import class_table
from raunet_jax.data.plan import Plan, frame_windows
from raunet_jax.models.pretrained import raunet_variables, read_tensors
from raunet_jax.runs.bundle import new_bundle_folder, write_bundle
from raunet_jax.runs.model_spec import ModelSpec


def convert(weights: epath.PathLike, config: Config, output: epath.PathLike) -> None:
    """Writes a bundle for the classes and the frame size of `config`."""
    folder, size = new_bundle_folder(output), config.preprocess.size
    normalise = config.preprocess.normalise or "centred"
    if not (size and config.data.classes and normalise in ("centred", "imagenet")):
        raise InputError(
            "The config must set data.classes, in the order of the network's outputs, and "
            "preprocess.size. Its preprocess.normalise may be centred or imagenet."
        )
    plan = Plan(channels=3, normalise=normalise, windows=frame_windows(normalise), size=size)
    config = apply_overrides(config, ["model={name: raunet, project: true}"])
    spec = ModelSpec.of(config, class_table(config.data, None), plan, patch=size)
    variables = raunet_variables(read_tensors(weights))
    spec.build_network().check_fit(variables, weights)
    write_bundle(folder, spec, variables)
