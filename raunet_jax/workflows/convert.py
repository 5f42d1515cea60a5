"""From PyTorch to a bundle: the weights of the authors' RAUNet, or a model of nnU-Net v2."""

from collections.abc import Sequence

from etils import epath

from raunet_jax.config import Config, apply_overrides
from raunet_jax.core.errors import InputError
from raunet_jax.core.text import some
from raunet_jax.data.class_table import class_table
from raunet_jax.data.plan import Plan, frame_windows
from raunet_jax.models.pretrained import raunet_variables, read_tensors
from raunet_jax.runs.bundle import CARD_FILE, new_bundle_folder, write_bundle
from raunet_jax.runs.model_card import converted_card
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.nnunet.axes import checked_orientation
from raunet_jax.runs.nnunet.checkpoints import find_checkpoints
from raunet_jax.runs.nnunet.model_folder import model_folder, read_model
from raunet_jax.runtime.progress import console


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


def convert_nnunet(
    source: epath.PathLike,
    output: epath.PathLike,
    *,
    folds: Sequence[str] = (),
    checkpoint: str | None = None,
    orientation: str | None = None,
) -> None:
    """Writes a bundle that predicts as the nnU-Net model in the folder `source` does.

    Args:
      folds: numbers, or `all`. Unset: each numbered fold, or else `fold_all`.
      checkpoint: `final` or `best`. Unset: the first of those that there is.
      orientation: of the training files, such as `LPS`. Every scan is then turned to it.
    """
    folder, model = new_bundle_folder(output), model_folder(source)
    paths = find_checkpoints(model, folds, checkpoint)
    spec, variables = read_model(model, paths, orientation and checked_orientation(orientation))
    write_bundle(folder, spec, variables, {CARD_FILE: converted_card(spec).encode()})
    console.print(f"Converted {paths[0].name} of {some(path.parent.name for path in paths)}.")
    if spec.plan.nnunet and not spec.plan.nnunet.axes:
        console.print(
            "Like nnU-Net, it takes each file's axes as they are stored, so a scan that is stored "
            "unlike the training files gets a poor mask. If you know their orientation, convert "
            "with it, as in --orientation LPS, and every scan is turned to that."
        )
