"""From a scan to the network's grid and scale, and from there back to the scan."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import KINDS, Geometry, Scan, reverse_axes, slice_shape
from raunet_jax.core.label_encoding import LabelEncoding
from raunet_jax.data.intensities import (
    fixed_scales,
    intensity_levels,
    intensity_percentiles,
    padding_of,
)
from raunet_jax.data.nnunet_preprocess import NnunetGrid
from raunet_jax.data.plan import Plan
from raunet_jax.ops.resample import (
    MIXED,
    in_step,
    join,
    resample_and_decode,
    resample_linear,
    resample_nearest,
    slabs_of,
)


def planned_shape(geometry: Geometry, plan: Plan) -> tuple[int, ...]:
    """The shape of the network's grid for a scan, before any crop."""
    grid = geometry.canonical()
    return plan.shape(grid.shape, grid.spacing)


def preprocess_image(scan: Scan, plan: Plan) -> np.ndarray:
    """The scan in canonical orientation, normalised and resampled: float16 `[*shape, channels]`.

    A model from nnU-Net has the orientation and the shape of its `NnunetGrid` instead.
    """
    check_fit(scan, plan)
    if plan.nnunet:
        return NnunetGrid(scan, plan).image()
    image = scan.geometry.to_slices(scan.array)
    source, target = image.shape[:-1], slice_shape(planned_shape(scan.geometry, plan))
    low, high, mean, std = intensity_scale(scan, plan)
    slabs = slabs_of(image, source)
    if np.isfinite([low, high]).any():
        slabs = (np.clip(slab, low, high) for slab in slabs)
    scaled = ((slab - mean) / std for slab in resample_linear(slabs, source, target))
    return reverse_axes(join(scaled, np.empty((*target, plan.channels), np.float16)), plan.rank)


def intensity_scale(scan: Scan, plan: Plan) -> np.ndarray:
    """The `low`, `high`, `mean` and `std` of each channel, as float32 `[4, channels]`.

    A channel is clipped to `low` and `high`, which may be infinite, then resampled, and then
    standardised.
    """
    image = scan.geometry.to_slices(scan.array)
    scales = [
        _own_scale(image[..., c], plan.skip_padding) if scheme == "case" else fixed
        for c, (scheme, fixed) in enumerate(zip(plan.schemes, fixed_scales(plan), strict=True))
    ]
    return np.array(scales, np.float32).T


def preprocess_labels(labels: np.ndarray, scan: Scan, plan: Plan) -> np.ndarray:
    """The scan's labels on the grid of `preprocess_image`."""
    if plan.nnunet:
        return NnunetGrid(scan, plan).labels(labels)
    geometry = scan.geometry
    return resample_nearest(geometry.to_canonical(labels), planned_shape(geometry, plan))


def restore_logits(slabs: Iterable[np.ndarray], scan: Scan, plan: Plan) -> Iterator[np.ndarray]:
    """Takes slabs of logits from the network's grid to the scan's, both as `Geometry.to_slices`."""
    if plan.nnunet:
        return NnunetGrid(scan, plan).restore(slabs)
    return resample_linear(slabs, *_way_back(scan.geometry, plan))


def restore_labels(
    slabs: Iterable[np.ndarray], scan: Scan, plan: Plan, encoding: LabelEncoding
) -> Iterator[np.ndarray]:
    """The class numbers that `restore_logits` would give, for a fraction of its work."""
    if plan.nnunet:
        return NnunetGrid(scan, plan).restore(slabs, encoding.decode_logits)
    network, own = _way_back(scan.geometry, plan)
    return resample_and_decode(slabs, network, own, encoding.decode_logits)


def restore_ensemble(
    members: Sequence[Iterable[np.ndarray]], scan: Scan, plan: Plan, encoding: LabelEncoding
) -> Iterator[np.ndarray]:
    """`restore_labels` for the mean probabilities of networks that all have `plan`'s grid.

    Where every network gives one class, so does their mean. Only the other pixels need a softmax.
    """

    def decode(joined: np.ndarray) -> np.ndarray:
        return encoding.decode(np.split(joined, len(members), -1), probabilities=False)[0]

    def settled(joined: np.ndarray) -> np.ndarray:
        first, *others = map(encoding.decode_logits, np.split(joined, len(members), -1))
        return np.where(np.all([each == first for each in others], 0), first, MIXED)

    slabs = (np.concatenate(each, -1) for each in in_step(members))
    return resample_and_decode(slabs, *_way_back(scan.geometry, plan), decode, settled)


def _way_back(geometry: Geometry, plan: Plan) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return slice_shape(planned_shape(geometry, plan)), slice_shape(geometry.canonical().shape)


def _own_scale(channel: np.ndarray, skip_padding: bool) -> tuple[float, float, float, float]:
    """Standardises by the channel's own moments. Padding is raised to the darkest other value."""
    padding = padding_of(channel) if skip_padding else None
    slabs = list(slabs_of(channel, channel.shape))
    if padding is not None and padding < channel.max():
        slabs = [slab[slab > padding] for slab in slabs]
    count = sum(slab.size for slab in slabs)
    mean = sum(slab.sum(dtype=np.float64) for slab in slabs) / count
    std = np.sqrt(sum(np.square(slab - mean).sum() for slab in slabs) / count)
    low = -np.inf if padding is None else min(slab.min() for slab in slabs if slab.size)
    return low, np.inf, mean, std or 1


def check_fit(scan: Scan, plan: Plan) -> None:
    """Raises `InputError` if the scan is of another kind, or in other units, than the plan's."""
    image = scan.geometry.to_canonical(scan.array)
    if (scan.geometry.rank, image.shape[-1]) != (plan.rank, plan.channels):
        raise InputError(
            f"is a {KINDS[scan.geometry.rank]} of {image.shape[-1]} channels, but the model takes "
            f"a {plan.kind} of {plan.channels}."
        )
    grid = scan.geometry.canonical()
    plan.check_extent(grid.shape, grid.spacing)
    if plan.levels:
        plan.check_scale(intensity_levels(image), intensity_percentiles(image))
    for c, scheme in enumerate(plan.schemes):
        if scheme == "none" and (top := np.abs(image[..., c]).max()) > np.finfo(np.float16).max:
            raise InputError(
                f"reaches {top:.4g} in channel {c}, which is too much to give a network unscaled. "
                "Give it in smaller units, or train with case for it in preprocess.normalise."
            )
