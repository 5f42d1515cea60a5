"""From the weights of the authors' PyTorch RAUNet to a bundle."""

from etils import epath

from raunet_jax.checkpoint import flatten
from raunet_jax.config import Config, apply_overrides
from raunet_jax.data.plan import Plan, frame_windows
from raunet_jax.data.sources.class_table import class_table
from raunet_jax.errors import InputError
from raunet_jax.experiment.bundle import new_folder, write_bundle
from raunet_jax.experiment.parts import Parts
from raunet_jax.experiment.record import Blueprint
from raunet_jax.models.pretrained import raunet_variables, read_tensors


def convert(weights: epath.PathLike, config: Config, output: epath.PathLike) -> None:
    """Writes a bundle for the classes and the frame size of `config`."""
    folder, size = new_folder(output), config.preprocess.size
    normalise = config.preprocess.normalise or "centred"
    if not (size and config.data.classes and normalise in ("centred", "imagenet")):
        raise InputError(
            "The config must set data.classes, in the order of the network's outputs, and "
            "preprocess.size. Its preprocess.normalise may be centred or imagenet."
        )
    blueprint = Blueprint(
        config=apply_overrides(config, ["model={name: raunet, project: true}"]),
        classes=class_table(config.data, None),
        plan=Plan(channels=3, normalise=normalise, windows=frame_windows(normalise), size=size),
        patch=size,
    )
    variables = raunet_variables(read_tensors(weights))
    Parts(blueprint).check_fit(variables, weights)
    write_bundle(folder, blueprint, flatten(variables))
