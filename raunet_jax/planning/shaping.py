"""One of `SIZES`, fitted to the data: its spacing, patch, network and prediction window."""

import math

import numpy as np

from raunet_jax.models.network_settings import LeanUNetSettings, ResUNetSettings, UNetSettings
from raunet_jax.planning import grids
from raunet_jax.planning.draft import Draft
from raunet_jax.planning.recipe import holds_most_of_a_scan, patch_of
from raunet_jax.planning.sizes import Size
from raunet_jax.planning.survey import Survey

_SHAPED = LeanUNetSettings | ResUNetSettings | UNetSettings
_USUAL_MULTIPLE = 16  # It suits a network with up to four halvings.
_WINDOW_VOXELS = 96**3


def shape_run(draft: Draft, survey: Survey, size: Size, *, keep_network: bool = False) -> Draft:
    """`draft`, with the choices that follow from `size`."""
    given = draft.config.patches.size
    voxels = math.prod(given) if given else size.cells * size.stem**3
    spacing, reason = grids.choose_spacing(survey, voxels, size.across)
    draft = draft.choose(reason, {"preprocess.spacing": spacing})
    spacing = np.array(draft.config.preprocess.spacing or survey.spacing)
    shape = survey.shape(spacing)
    stem = np.minimum(grids.halving(spacing, np.array(given or shape)), size.stem)
    box = np.rint(given or grids.even_box(size.cells * stem.prod(), spacing, shape))

    multiples = np.full(3, _USUAL_MULTIPLE)
    if not keep_network and isinstance(draft.config.model, _SHAPED):
        draft = _shape_network(draft, size, spacing, box, stem)
    if is_lean := isinstance(model := draft.config.model, LeanUNetSettings):
        strides = model.strides or [2] * len(model.widths)
        multiples = np.prod([np.broadcast_to(each, 3) for each in strides], axis=0)
    patch = grids.rounded(box, multiples)
    draft = draft.choose(
        f"It spans {_times(patch * spacing)} mm of the median scan's {_times(survey.sides)}, and "
        "is the largest that leaves enough steps and memory.",
        {"patches.size": patch},
    )

    patch = np.array(patch_of(draft.config, survey))
    # A network that has only seen whole scans does worse in a larger window, with its padding.
    is_whole = holds_most_of_a_scan(draft.config, survey)
    if not is_lean or is_whole or patch.prod() >= _WINDOW_VOXELS:
        return draft
    whole = np.where(grids.is_flat(patch), patch, -(-shape * 1.2 // multiples) * multiples)
    window = grids.rounded(grids.even_box(_WINDOW_VOXELS, spacing, whole), multiples)
    return draft.choose(
        "Windows that are larger than the patch have fewer edges, so they need little overlap.",
        {"predict.window": np.maximum(window, patch), "predict.overlap": 0.2},
    )


def _shape_network(
    draft: Draft, size: Size, spacing: np.ndarray, box: np.ndarray, stem: np.ndarray
) -> Draft:
    model = draft.config.model
    if not isinstance(model, LeanUNetSettings):
        widths = [size.widths[0] // size.stem, *size.widths[size.stem == 1 :]]
        settings = {"model.widths": widths, "model.depth": max(size.depth[:2])}
        return draft.choose("As wide and as deep as the budget allows.", settings)
    by_scale = any(isinstance(getattr(model, key), tuple) for key in model.model_fields_set)
    scales = len(model.widths) if by_scale else None
    strides = grids.choose_strides(spacing, box, stem, scales, len(size.widths))
    used = [np.broadcast_to(each, 3) for each in model.strides or strides]
    last = np.minimum(range(len(strides)), len(size.widths) - 1)
    settings = {
        "model.widths": np.take(size.widths, last),
        "model.depth": np.take(size.depth, last),
        "model.strides": strides,
        "model.kernels": grids.choose_kernels(spacing, box, used),
    }
    return draft.choose(
        "The lean U-Net. A coarse axis is halved only once the others have caught up with it, and "
        "kernels do not cross thick slices.",
        settings,
    )


def _times(values: np.ndarray) -> str:
    return "x".join(f"{value:.0f}" for value in values)
