"""How a planned run trains: its sampling, augmentation, loss and optimiser."""

from typing import Literal, NamedTuple

import numpy as np

from raunet_jax.config import Config
from raunet_jax.data.sampling import default_patch
from raunet_jax.models.network_settings import OwnSettings
from raunet_jax.planning.draft import Draft
from raunet_jax.planning.grids import is_flat
from raunet_jax.planning.machine import Machine
from raunet_jax.planning.rates import rate_for, warmup_for
from raunet_jax.planning.survey import THICK, Survey

_MOST_OF_A_SCAN = 0.5  # Patches that hold this share of one are much alike, wherever they lie.


class _Strength(NamedTuple):
    """The augmentation of a run that draws at least this many `patches` from each case."""

    patches: int
    name: str
    settings: dict[str, float]
    flips: Literal["none", "left to right", "all"] = "none"


_NONE = _Strength(0, "no", {"spatial_share": 0, "intensity_share": 0})
_STRENGTHS = (
    _NONE,
    _Strength(
        25,
        "light",
        {"rotation": 10, "zoom": 0.15, "spatial_share": 0.5, "intensity_share": 0.4}
        | {"noise": 0, "blur": 0, "gamma": 0},
    ),
    _Strength(500, "usual", {"rotation": 20, "zoom": 0.25, "spatial_share": 0.5}),
    _Strength(2000, "strong", {"rotation": 30, "zoom": 0.35, "spatial_share": 0.5}, "all"),
)
# Where all patches of a case are alike, a network learns them by heart much sooner.
_FOR_WHOLE_SCANS = (
    _NONE,
    _Strength(
        10,
        "frequent",
        {"rotation": 15, "zoom": 0.15, "spatial_share": 0.85, "intensity_share": 0.4}
        | {"noise": 0, "blur": 0, "gamma": 0.2},
        flips="left to right",
    ),
    _Strength(500, "strong", {"rotation": 30, "zoom": 0.35, "spatial_share": 0.85}, "all"),
)


def patch_of(config: Config, survey: Survey) -> tuple[int, ...]:
    """The patch of a shaped config, in which it is unset only if a user has set it to `null`."""
    shape = survey.shape(config.preprocess.spacing or survey.spacing)
    return config.patches.size or default_patch([shape.tolist()])


def holds_most_of_a_scan(config: Config, survey: Survey) -> bool:
    """Whether the patch of a shaped config does."""
    spacing = config.preprocess.spacing or survey.spacing
    return survey.share_held(patch_of(config, survey), spacing) >= _MOST_OF_A_SCAN


def choose_recipe(draft: Draft, survey: Survey, machine: Machine, *, fine_tuning: bool) -> Draft:
    """`draft`, which has its shapes and its length, with the rest."""
    config = draft.config
    batch = config.train.batch(machine.devices)
    steps = config.train.total_steps(survey.cases, machine.devices)
    spacing = np.array(config.preprocess.spacing or survey.spacing)
    patch = np.array(patch_of(config, survey))
    seen = survey.share_held(patch, spacing)
    is_whole = seen >= _MOST_OF_A_SCAN
    foreground, lookalikes = (0, 0) if is_whole else (0.67, 0.28)
    draft = draft.choose(
        f"A patch holds {seen:.0%} of a scan. These shares of them are placed on a class, drawn "
        "evenly, and on what looks like one. The rest lie anywhere.",
        {"patches.foreground": foreground, "patches.lookalikes": lookalikes},
    )
    patches = steps * batch / survey.cases
    strengths, alike = (_FOR_WHOLE_SCANS, ", all much alike") if is_whole else (_STRENGTHS, "")
    strength = [each for each in strengths if patches >= each.patches][-1]
    reason = f"Each case gives about {patches:.0f} patches{alike}: {strength.name} augmentation."
    draft = _choose_augmentation(draft, strength, reason, spacing, patch)
    draft = _choose_flips(draft, strength, survey, patch, fine_tuning)
    draft = draft.choose(
        "Dice plus cross entropy, and a cost for finding a class where there is none.",
        {"loss.name": "dice_ce", "loss.absent_weight": 2},
    )
    draft = draft.choose(
        "A few patches have other statistics than a scan, so the run ends with those that "
        "prediction uses.",
        {"train.frozen_norm_share": 0.25},
    )
    return _choose_optimiser(draft, steps, fine_tuning)


def _choose_augmentation(
    draft: Draft, strength: _Strength, reason: str, spacing: np.ndarray, patch: np.ndarray
) -> Draft:
    settings: dict[str, object] = {f"augment.{k}": v for k, v in strength.settings.items()}
    is_thick = spacing.max() > THICK * spacing.min()
    if strength.settings["spatial_share"] and (is_thick or is_flat(patch).any()):
        settings["augment.rotation_axis"] = spacing.argmax() if is_thick else patch.argmin()
        reason += " The slices are thick or few, so they turn in their plane."
    return draft.choose(reason, settings)


def _choose_flips(
    draft: Draft, strength: _Strength, survey: Survey, patch: np.ndarray, fine_tuning: bool
) -> Draft:
    if strength.flips == "all" or draft.config.predict.mirror:
        reason = "Each flip that swaps no two classes."
        return draft.choose(reason, {"augment.mirror": survey.safe_flips})
    # A converted parent may not know which of its axes runs from left to right.
    is_sideways_safe = 0 in survey.safe_flips and survey.is_two_sided and not fine_tuning
    if strength.flips == "none" or not is_sideways_safe or is_flat(patch)[0]:
        return draft
    reason = "No class keeps to one side, so scans are flipped from left to right."
    draft = draft.choose(reason, {"augment.mirror": [0]})
    if len(draft.config.augment.mirror) == 1:
        reason = "A scan is only a few windows, so its mirror image is predicted too."
        draft = draft.choose(reason, {"predict.mirror": True})
    return draft


def _choose_optimiser(draft: Draft, steps: int, fine_tuning: bool) -> Draft:
    if fine_tuning or isinstance(draft.config.model, OwnSettings):
        name, rate = "adam", 5e-4 if fine_tuning else 2e-3
        reason = "Adam, at a rate that suits trained weights or a network of your own."
    else:
        name, rate = "muon", rate_for(steps, 6e-3)
        reason = "Muon learns sooner than Adam. A longer run gets a lower rate."
    settings = {
        "optimiser.name": name,
        "optimiser.learning_rate": rate,
        "optimiser.warmup_steps": warmup_for(steps, least=30),
        "optimiser.weight_decay": 0.05,
        "optimiser.clip_norm": 12,
    }
    return draft.choose(reason, settings)
