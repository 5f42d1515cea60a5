"""Fitting a run to its budget: the largest size that still gets enough steps, and its schedule."""

import math
from typing import NamedTuple

import numpy as np

from raunet_jax.config import Config
from raunet_jax.config.choices import Choice, is_set
from raunet_jax.inference.sliding_window import sliding_windows
from raunet_jax.models.network_settings import LeanUNetSettings, ModelSettings, OwnSettings
from raunet_jax.planning import cost, recipe
from raunet_jax.planning.draft import Draft
from raunet_jax.planning.machine import Machine
from raunet_jax.planning.shaping import shape_run
from raunet_jax.planning.sizes import SIZES, Size
from raunet_jax.planning.survey import Survey

_USUAL_MINUTES = {"cpu": 10, "accelerator": 480}
_LEAST_TRAINING = 0.5  # Of the budget, however long the rest takes.
_OVERRUN = 1.2
_MOST_STEPS = 250_000
_MOST_BATCH = 8  # On each device.
_VALIDATIONS, _STEPS_BETWEEN, _VALIDATION_SHARE = 5, 5000, 0.05
_EXAMPLES = 3  # The report predicts them again.


class Inherited(NamedTuple):
    """What a run keeps of the model that it is fine-tuned from."""

    network: ModelSettings
    spacing: tuple[float, ...]
    patch: tuple[int, ...]


class _Fit(NamedTuple):
    """A shaped run, and what it would cost. Times are in seconds."""

    size: Size
    draft: Draft
    work: cost.Work
    step: float
    validation: float
    rest: float
    steps: int


def plan_run(
    config: Config, survey: Survey, machine: Machine, parent: Inherited | None = None
) -> tuple[Choice, ...]:
    """The choices for all that `config` leaves open. It is a pure function of its arguments."""
    assert config.budget is not None
    minutes = config.budget.minutes or _USUAL_MINUTES["cpu" if machine.is_cpu else "accelerator"]
    draft = Draft(config)
    if parent:
        kept = {"preprocess.spacing": parent.spacing, "patches.size": parent.patch}
        model = {"model": parent.network.model_dump(mode="json")}
        draft = draft.choose("As in the model of train.init_from.", kept | model)

    def fit(size: Size) -> _Fit:
        shaped = shape_run(draft, survey, size, keep_network=parent is not None)
        return _fit(shaped, survey, machine, size, 60 * minutes)

    def is_affordable(each: _Fit) -> bool:
        memory = each.work.step_gb(machine, _batch(each.draft.config, machine))
        return each.steps >= each.size.steps and memory <= machine.memory_gb

    best = fit(SIZES[0])
    for size in SIZES[1:]:
        if not is_affordable(larger := fit(size)):
            break
        best = larger
    # Where a larger patch would show nothing more, the time goes to detail.
    is_ours = isinstance(best.draft.config.model, LeanUNetSettings) and not any(
        is_set(config, f"model.{key}") for key in ("widths", "strides", "kernels", "depth")
    )
    if is_ours and best.size.stem > 1 and recipe.holds_most_of_a_scan(best.draft.config, survey):
        finer = fit(best.size.at_full_size())
        best = finer if is_affordable(finer) else best
    draft = _schedule(best, survey, machine, minutes)
    return recipe.choose_recipe(draft, survey, machine, fine_tuning=parent is not None).choices


def _batch(config: Config, machine: Machine, least: int = 2) -> int:
    train = config.train
    if not is_set(config, "train.min_batch_size"):
        train = train.model_copy(update={"min_batch_size": least})
    return train.batch(machine.devices)


def _fit(draft: Draft, survey: Survey, machine: Machine, size: Size, seconds: float) -> _Fit:
    config, model = draft.config, draft.config.model
    if isinstance(model, OwnSettings):  # Its cost is not known, so that of ours stands in.
        model = shape_run(Draft(Config(budget={})), survey, size).config.model
    shape = survey.shape(config.preprocess.spacing or survey.spacing)
    patch = recipe.patch_of(config, survey)
    work = cost.count_work(model, patch, survey.channels, survey.outputs)
    window = config.predict.window or patch
    windows = len(sliding_windows(shape.tolist(), window, config.predict.overlap))
    flips = config.augment.mirror if is_set(config, "augment.mirror") else survey.safe_flips
    views = 2 ** len(flips) if config.predict.mirror else 1
    case = work.forward_seconds(machine, views * windows * math.prod(window))
    case += cost.scoring_seconds(survey, machine)
    validation = survey.validated * case
    rest = cost.start_seconds(survey, machine) + min(survey.validated, _EXAMPLES) * case
    step = work.step_seconds(machine, _batch(config, machine))
    training = max(seconds - rest - validation, _LEAST_TRAINING * seconds)
    return _Fit(size, draft, work, step, validation, rest, int(training / step))


def _schedule(fit: _Fit, survey: Survey, machine: Machine, minutes: float) -> Draft:
    """The batch, the steps and the validations."""
    draft, training = fit.draft, fit.steps * fit.step
    affordable = int(_VALIDATION_SHARE * training / fit.validation) if fit.validation else 0
    validations = max(1, min(affordable, fit.steps // _STEPS_BETWEEN, _VALIDATIONS))
    training -= (validations - 1) * fit.validation

    least, reason = 2, "Many small steps learn more in a given time than a few large ones."
    while training / fit.work.step_seconds(machine, least) > _MOST_STEPS:
        memory = fit.work.step_gb(machine, 2 * least)
        if memory > machine.memory_gb or 2 * least > _MOST_BATCH * machine.devices:
            break
        least, reason = 2 * least, "There is time to spare for larger batches."
    draft = draft.choose(reason, {"train.min_batch_size": least})
    batch = _batch(draft.config, machine)
    step = fit.work.step_seconds(machine, batch)

    # A length in epochs is the user's, and `null` says so.
    steps = None if is_set(draft.config, "train.epochs") else _round(training / step)
    reason = "As many as fit the budget." if steps else "The length is that of train.epochs."
    draft = draft.choose(reason, {"train.steps": steps})
    length = draft.config.train.total_steps(survey.cases, machine.devices)
    draft = draft.choose(
        f"It validates {validations} time(s), in about {fit.validation:.2g} s each.",
        {"train.validate_every": math.ceil(length / validations)},
    )
    total = fit.rest + length * step + validations * fit.validation
    memory = fit.work.step_gb(machine, batch)
    outlook = (
        f"The budget is {minutes:g} minutes on {machine}. By a count of its operations, a step "
        f"takes {step:.2g} s and {memory:.3g} GB, and the whole run {total / 60:.3g} minutes."
    )
    if length == steps and total > _OVERRUN * 60 * minutes:
        outlook += (
            " THAT IS OVER THE BUDGET: reading and validating the cases take most of it. Give more "
            "minutes or devices, or validate on fewer cases with data.split."
        )
    if memory > machine.memory_gb:
        outlook += (
            f" THAT IS OVER THE MEMORY of {machine.memory_gb:g} GB. Set a smaller patches.size, or "
            "train.remat=true."
        )
    return draft.remark(outlook)


def _round(steps: float) -> int:
    """Down to three significant digits."""
    whole = int(np.clip(steps, 1, _MOST_STEPS))
    return whole - whole % 10 ** max(len(str(whole)) - 3, 0)
