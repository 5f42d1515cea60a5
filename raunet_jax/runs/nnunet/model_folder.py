"""A whole model folder: `plans.json`, `dataset.json` and a checkpoint for each fold."""

import contextlib
from collections.abc import Iterator, Sequence

from etils import epath

from raunet_jax.config.data_settings import PathPatterns
from raunet_jax.config.predict_settings import PredictSettings
from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.core.errors import InputError
from raunet_jax.core.pytrees import Variables, check_same_shapes
from raunet_jax.core.text import some
from raunet_jax.data.sources.dataset_json import DESCRIPTION, DatasetJson
from raunet_jax.data.sources.folders import existing
from raunet_jax.io.json_files import read_json
from raunet_jax.io.torch_checkpoints import open_checkpoint
from raunet_jax.models.folds import stack_folds
from raunet_jax.models.network_settings import NnUNetSettings
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.nnunet.axes import Axes
from raunet_jax.runs.nnunet.checkpoints import FoldCheckpoint, checked_checkpoint
from raunet_jax.runs.nnunet.network import network_settings, network_variables
from raunet_jax.runs.nnunet.plans import Plans
from raunet_jax.runs.nnunet.preprocessing import converted_plan

_PLANS = "plans.json"


def model_folder(given: epath.PathLike) -> epath.Path:
    """Raises `InputError`, with the likely remedy, unless `given` is one."""
    folder = existing(given, "--nnunet")
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Give the folder, unpacked, that holds {_PLANS}.")
    if (folder / "plans.pkl").exists() and not (folder / _PLANS).exists():
        raise InputError(f"{folder} is a model of nnU-Net v1. Only v2's can be converted.")
    for name in (_PLANS, DESCRIPTION):
        if not (folder / name).exists():
            near = [*folder.glob(f"*/{_PLANS}"), *folder.glob(f"*/*/{_PLANS}")]
            near += [path for path in [folder.parent / _PLANS] if path.exists()]
            like = some(path.parent for path in near) or "nnUNetTrainer__nnUNetPlans__3d_fullres"
            raise InputError(f"{folder} has no {name}. Give a model's own folder, such as {like}.")
    return folder


def read_model(
    folder: epath.Path, checkpoints: Sequence[epath.Path], orientation: str | None
) -> tuple[ModelSpec, Variables]:
    """The model that averages these checkpoints, and predicts as `nnUNetv2_predict` does.

    Args:
      orientation: of the training files, if it is known.
    """
    plans = read_json(folder / _PLANS, Plans)
    with _about(folder / _PLANS):
        axes = Axes.of(plans, orientation)
    specs, folds = [], []
    for path in checkpoints:
        with open_checkpoint(path) as content:
            with _about(path):
                checkpoint = checked_checkpoint(content)
            specs.append(spec := _spec(folder, plans, axes, checkpoint))
            if spec != specs[0]:
                raise InputError(f"{checkpoints[0]} and {path} are of two models. Set --folds.")
            assert isinstance(spec.network, NnUNetSettings)
            with _about(path):
                folds.append(network_variables(checkpoint.tensors, spec.network, axes))
    shapes = specs[0].build_network().shapes()
    for path, variables in zip(checkpoints, folds, strict=True):
        check_same_shapes(shapes, variables, path)
    return specs[0].model_copy(update={"folds": len(folds)}), stack_folds(folds)


def _spec(folder: epath.Path, plans: Plans, axes: Axes, checkpoint: FoldCheckpoint) -> ModelSpec:
    description = read_json(folder / DESCRIPTION, DatasetJson)
    with _about(folder / DESCRIPTION):
        classes = _classes(description)
    with _about(folder / _PLANS):
        configuration = plans.configuration(checkpoint.configuration)
        network = network_settings(configuration, axes)
        plan = converted_plan(plans, configuration, axes, len(description.channels))
    flips = [axis in (checkpoint.mirror_axes or ()) for axis in range(len(configuration.spacing))]
    return ModelSpec(
        network=network,
        classes=classes,
        plan=plan,
        patch=axes.ours(configuration.patch_size, 1),
        mirror_axes=[axis for axis, is_flipped in enumerate(axes.ours(flips, False)) if is_flipped],
        precision=None,
        averages_logits=True,
        predict=PredictSettings(mirror=any(flips)),
        patterns=PathPatterns(),
        scores=ScoreSettings().with_regions_of(classes),
    )


def _classes(description: DatasetJson) -> ClassTable:
    if not description.channels:
        raise InputError("has no channel_names. Use the file that the model was trained with.")
    classes = description.classes()
    values = [own[0] for own in classes.values]
    if not classes.regions and values != list(range(len(values))):
        raise InputError(f"labels has the values {some(values)}, but nnU-Net's must count from 0.")
    if len(classes) > IGNORE:
        raise InputError(f"has {len(classes)} classes, and at most {IGNORE} can be converted.")
    return classes


@contextlib.contextmanager
def _about(path: epath.Path) -> Iterator[None]:
    """Puts the file's name before any refusal that lacks it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error
