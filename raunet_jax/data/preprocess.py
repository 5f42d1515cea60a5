"""From a scan to the network's grid and scale, and from there back to the scan."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import KINDS, Geometry, Scan, reverse_axes, slice_shape
from raunet_jax.core.label_encoding import LabelEncoding
from raunet_jax.data.fingerprint import intensity_levels
from raunet_jax.data.plan import Plan
from raunet_jax.ops.resample import (
    join,
    resample_and_decode,
    resample_linear,
    resample_nearest,
    slabs_of,
)


def planned_shape(geometry: Geometry, plan: Plan) -> tuple[int, ...]:
    """The shape of the network's grid for a scan."""
    grid = geometry.canonical()
    return plan.shape(grid.shape, grid.spacing)


def preprocess_image(scan: Scan, plan: Plan) -> np.ndarray:
    """The scan in canonical orientation, normalised and resampled: float16 `[*shape, channels]`."""
    check_fit(scan, plan)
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
    scale = np.empty((4, plan.channels), np.float32)
    if plan.windows:
        scale[:] = np.transpose([(w.low, w.high, w.mean, w.std) for w in plan.windows])
    else:
        scale[2:] = _moments(scan.geometry.to_slices(scan.array))
    if plan.normalise != "ct":
        scale[0], scale[1] = -np.inf, np.inf
    return scale


def preprocess_labels(labels: np.ndarray, geometry: Geometry, plan: Plan) -> np.ndarray:
    """The labels on the grid of `preprocess_image`."""
    return resample_nearest(geometry.to_canonical(labels), planned_shape(geometry, plan))


def restore_logits(
    slabs: Iterable[np.ndarray], geometry: Geometry, plan: Plan
) -> Iterator[np.ndarray]:
    """Takes slabs of logits from the network's grid to the scan's, both as `Geometry.to_slices`."""
    return resample_linear(slabs, *_way_back(geometry, plan))


def restore_labels(
    slabs: Iterable[np.ndarray], geometry: Geometry, plan: Plan, encoding: LabelEncoding
) -> Iterator[np.ndarray]:
    """The class numbers that `restore_logits` would give, for a fraction of its work."""
    network, scan = _way_back(geometry, plan)
    return resample_and_decode(slabs, network, scan, encoding.decode_logits)


def _way_back(geometry: Geometry, plan: Plan) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return slice_shape(planned_shape(geometry, plan)), slice_shape(geometry.canonical().shape)


def _moments(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    axes, shape = tuple(range(image.ndim - 1)), image.shape[:-1]
    mean = image.mean(axes, np.float64)
    squares = sum(np.square(slab - mean).sum(axes) for slab in slabs_of(image, shape))
    std = np.sqrt(squares / math.prod(shape))
    return mean.astype(np.float32), np.where(std > 0, std, 1).astype(np.float32)


def check_fit(scan: Scan, plan: Plan) -> None:
    """Raises `InputError` if the scan is of another kind, or in other units, than the plan's."""
    image = scan.geometry.to_canonical(scan.array)
    if (scan.geometry.rank, image.shape[-1]) != (plan.rank, plan.channels):
        raise InputError(
            f"is a {KINDS[scan.geometry.rank]} of {image.shape[-1]} channels, but the model takes "
            f"a {plan.kind} of {plan.channels}."
        )
    if plan.levels:
        plan.check_scale(intensity_levels(image))
