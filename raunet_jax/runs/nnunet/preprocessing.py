"""From nnU-Net's plans to a `Plan`."""

from typing import Any

from raunet_jax.core.errors import InputError
from raunet_jax.data.nnunet_steps import Interpolation, NnunetSteps
from raunet_jax.data.plan import Extent, IntensityWindow, Plan
from raunet_jax.runs.nnunet.axes import Axes
from raunet_jax.runs.nnunet.plans import Configuration, Plans, require, validating

_SCHEMES = {
    "CTNormalization": "ct",
    "ZScoreNormalization": "case",
    "NoNormalization": "none",
    "RescaleTo01Normalization": "range",
    "RGBTo01Normalization": "bytes",
}


def converted_plan(plans: Plans, configuration: Configuration, axes: Axes, channels: int) -> Plan:
    """Raises `InputError` for a step that is not built here."""
    names, masked = configuration.normalization_schemes, configuration.use_mask_for_norm
    if min(len(names), len(masked)) < channels:
        raise InputError(f"has no normalisation for some of dataset.json's {channels} channels.")
    schemes = []
    for name, has_mask in zip(names[:channels], masked, strict=False):
        require("normalisation", name, _SCHEMES)
        schemes.append("non_zero" if has_mask and _SCHEMES[name] == "case" else _SCHEMES[name])
    steps = NnunetSteps(
        axes=axes.codes,
        image=_interpolation(configuration.resampling_fn_data_kwargs),
        logits=_interpolation(configuration.resampling_fn_probabilities_kwargs),
        slice_axis=axes.theirs.index(0) if len(configuration.patch_size) == 2 else None,
    )
    require("interpolation of logits with the order", steps.logits.order, [0, 1])
    usual_spacing = plans.original_median_spacing_after_transp
    return Plan(
        channels=channels,
        normalise=schemes if len(set(schemes)) > 1 else schemes[0],
        windows=[_window(plans, c) if each == "ct" else None for c, each in enumerate(schemes)],
        spacing=axes.ours(configuration.spacing, usual_spacing[0]),
        extent=Extent.of([plans.original_median_shape_after_transp], [usual_spacing]),
        nnunet=steps,
    )


def _interpolation(arguments: dict[str, Any]) -> Interpolation:
    with validating("the resampling"):
        return Interpolation(**{k: v for k, v in arguments.items() if (k, v) != ("is_seg", False)})


def _window(plans: Plans, channel: int) -> IntensityWindow:
    if not (found := plans.foreground_intensity_properties_per_channel.get(channel)):
        raise InputError(f"lacks the foreground intensities of channel {channel}, which is CT.")
    low, high = found.percentile_00_5, found.percentile_99_5
    return IntensityWindow(low=low, high=high, mean=found.mean, std=found.std)
