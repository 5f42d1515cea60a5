"""The checkpoints of a model folder's folds, and what they say of their training."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from etils import epath
from pydantic import AliasPath, BaseModel, Field, InstanceOf, ValidationError

from raunet_jax.core.errors import InputError
from raunet_jax.core.text import some
from raunet_jax.io.torch_checkpoints import StoredTensor

_VARIANTS = (
    r"\d+(epochs?|ep)|NoMirroring|onlyMirror01|NoDA|DA5|(DA)?(Seg)?[Oo]rd0|noDummy2DDA"
    r"|probabilisticOversampling(_\d+)?|warmup|CosAnneal|(Vanilla)?Ada[mn](\den\d)?"
    r"|(Dice|CE|DiceCE|Topk10|DiceTopK10)Loss|noSmooth|LS01|NoDeepSupervision"
)
_TRAINERS = re.compile(f"nnUNetTrainer(_?({_VARIANTS}))*")
"""Those that come with nnU-Net and change only how it learns. Another may change the network."""


class FoldCheckpoint(BaseModel):
    """The keys that prediction depends on."""

    trainer: str = Field(validation_alias="trainer_name", max_length=200)
    configuration: str = Field(validation_alias=AliasPath("init_args", "configuration"))
    mirror_axes: tuple[Literal[0, 1, 2], ...] | None = Field(
        default=None, validation_alias="inference_allowed_mirroring_axes"
    )
    tensors: dict[str, InstanceOf[StoredTensor]] = Field(validation_alias="network_weights")


def checked_checkpoint(content: Any) -> FoldCheckpoint:
    """Raises `InputError` unless it is from one of nnU-Net's own trainers."""
    try:
        checkpoint = FoldCheckpoint.model_validate(content)
    except ValidationError as error:
        keys = dict.fromkeys(e["loc"][0] for e in error.errors() if e["loc"])
        raise InputError(
            f"is no checkpoint of nnU-Net v2: it has no valid {some(keys) or 'keys'}."
        ) from error
    if not _TRAINERS.fullmatch(checkpoint.trainer):
        raise InputError(
            f"the trainer {checkpoint.trainer} cannot be reproduced, since it may build or run its "
            "network in its own way. Predict with nnU-Net itself, or convert a model of "
            "nnUNetTrainer or of a variant that changes only the training."
        )
    return checkpoint


def find_checkpoints(
    folder: epath.Path, folds: Sequence[str], which: str | None
) -> list[epath.Path]:
    """One for each of `folds`; if none is named, for each numbered fold, or else for `fold_all`.

    Args:
      which: `final` or `best`. Unset: the first of those that any of these folds has.
    """
    names = sorted(path.name for path in folder.iterdir() if re.fullmatch(r"fold_\d+", path.name))
    choices = (
        [[f"fold_{fold}" for fold in dict.fromkeys(folds)]] if folds else [names, ["fold_all"]]
    )
    files = [f"checkpoint_{kind}.pth" for kind in ([which] if which else ["final", "best"])]
    for file in files:
        for choice in choices:
            paths = [folder / name / file for name in choice]
            if not any(path.exists() for path in paths):
                continue
            if missing := [path.parent.name for path in paths if not path.exists()]:
                raise InputError(
                    f"{folder} has no {file} in {some(missing)}. Finish that training, or name the "
                    "other folds with --folds."
                )
            return paths
    where = some(choices[0]) if folds else "a folder such as fold_0 or fold_all"
    raise InputError(f"{folder} has no {' or '.join(files)} in {where}.")
