"""How a planned run on frames trains: its sampling, augmentation, loss and optimiser."""

from raunet_jax.models.network_settings import LeanFPNSettings
from raunet_jax.planning.draft import Draft
from raunet_jax.planning.machine import Machine
from raunet_jax.planning.rates import rate_for, warmup_for
from raunet_jax.planning.survey import FrameSurvey

_RARE = 0.25  # A class is rare if it is in fewer of the frames.
_USUAL = {
    **{"rotation": 20, "zoom": 0.25, "shift": 0.1, "spatial_share": 1, "intensity_share": 0.8},
    **{"colour": 0.15, "white_balance": 0.4, "noise": 0, "blur": 0, "gamma": 0},
}
_STRONG = _USUAL | {"rotation": 30, "zoom": 0.4, "noise": 0.1, "blur": 1, "gamma": 0.4}
_STRONG_FROM = 200  # Samples of each frame.
_ENCODER_FACTORS = {"convnext_tiny": 0.1, "dinov2_small": 0.02}
"""Larger encoders have more to forget, and so get a lower rate than the usual 0.2."""


def choose_recipe(
    draft: Draft, survey: FrameSurvey, machine: Machine, *, fine_tuning: bool
) -> Draft:
    """`draft`, which has its sizes and its length, with the rest."""
    train = draft.config.train
    steps = train.total_steps(survey.cases, machine.devices)
    rare = [name for name, share in survey.presence.items() if 0 < share < _RARE]
    if rare and not {"foreground", "lookalikes"} & draft.config.patches.model_fields_set:
        draft = draft.choose(
            f"{len(rare)} class(es) are in under {_RARE:.0%} of the frames, so each class gets as "
            "many samples as any other.",
            {"patches.sampling": "balanced"},
        )
    if rare:
        reason = "Most samples get an instrument from another frame, so that it is seen more often."
        draft = draft.choose(reason, {"patches.paste": 0.8})
    samples = steps * train.batch(machine.devices) / survey.cases
    name, strength = ("strong", _STRONG) if samples >= _STRONG_FROM else ("usual", _USUAL)
    draft = draft.choose(
        f"Each frame gives about {samples:.0f} samples: {name} augmentation. Colours differ from "
        "one operation to the next.",
        {f"augment.{key}": value for key, value in strength.items()},
    )
    flips = [axis for axis in survey.safe_flips if axis == 1 or not survey.has_an_up]
    if draft.config.predict.mirror and not flips:  # That needs an axis to average over.
        flips = list(survey.safe_flips)
    draft = draft.choose(
        "Each flip that swaps no two classes, but not up and down if a class keeps to the top or "
        "the bottom.",
        {"augment.mirror": flips},
    )
    is_coarse = isinstance(draft.config.model, LeanFPNSettings) and draft.config.loss.name != "own"
    draft = draft.choose(
        "Cross entropy plus the Lovász loss, which stands in for each class's IoU.",
        {"loss.name": "lovasz_ce", "loss.stride": 2 if is_coarse else 1},
    )
    return _choose_optimiser(draft, steps, fine_tuning)


def _choose_optimiser(draft: Draft, steps: int, fine_tuning: bool) -> Draft:
    model = draft.config.model
    is_pretrained = fine_tuning or getattr(model, "weights", None)
    factor = _ENCODER_FACTORS.get(getattr(model, "encoder", ""), 0.2) if is_pretrained else 1
    settings = {
        "optimiser.learning_rate": rate_for(steps, 1e-3 if fine_tuning else 3e-3),
        "optimiser.encoder_factor": factor,
        "optimiser.warmup_steps": warmup_for(steps, least=40),
        "optimiser.weight_decay": 0.05,
        "optimiser.clip_norm": 5,
    }
    return draft.choose("A longer run gets a lower rate, and so do trained weights.", settings)
