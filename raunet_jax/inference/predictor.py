"""From a scan to its mask, with one network or an ensemble, in bounded memory."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from raunet_jax.classes import ClassTable
from raunet_jax.data.plan import Plan
from raunet_jax.data.preprocess import preprocess_image, restore
from raunet_jax.errors import InputError
from raunet_jax.geometry import Scan, reverse_axes, slice_shape
from raunet_jax.inference.components import remove_small_components
from raunet_jax.inference.windows import blend_windows
from raunet_jax.ops.compiler import jit, materialise
from raunet_jax.ops.resample import join


@dataclass(frozen=True)
class Member:
    """A network with its preprocessing. All its windows have one shape, so it compiles once.

    Attributes:
      network: from images `[batch, *window, channels]` to logits. As a `Partial`, its weights
        are arguments of the compiled program, not constants in it.
      mirror: the axes whose flips are averaged over.
    """

    network: jax.tree_util.Partial
    plan: Plan
    window: tuple[int, ...]
    overlap: float = 0.5
    mirror: tuple[int, ...] = ()

    def logits(self, scan: Scan, *, argmax: bool = False) -> Iterator[np.ndarray]:
        """Slabs of logits, or of their argmax, on the scan's own grid as `Geometry.to_slices`."""
        apply = functools.partial(_compiled(), self.network, self.mirror)
        image = reverse_axes(preprocess_image(scan, self.plan), self.plan.rank)
        blended = blend_windows(apply, image, slice_shape(self.window), self.overlap)
        return restore(map(_finite, blended), scan.geometry, self.plan, argmax=argmax)


@dataclass(frozen=True)
class Prediction:
    """On the scan's grid: uint8 class numbers, and if asked, probabilities times 255."""

    labels: np.ndarray
    probabilities: np.ndarray | None


@dataclass(frozen=True)
class Predictor:
    """Averages its members' probabilities on the scan's grid, so their plans may differ.

    Attributes:
      min_size: see `remove_small_components`.
    """

    members: Sequence[Member]
    classes: ClassTable
    min_size: float = 0

    def __call__(self, scan: Scan, *, probabilities: bool = False) -> Prediction:
        geometry = scan.geometry
        labels = np.empty(geometry.shape, np.uint8, "F" if geometry.affine is not None else "C")
        shares = None
        if probabilities:
            shares = np.empty_like(labels, shape=(*geometry.shape, len(self.classes)))
        if shares is None and len(self.members) == 1:
            join(self.members[0].logits(scan, argmax=True), geometry.to_slices(labels))
        else:
            start = 0
            for slabs in zip(*(member.logits(scan) for member in self.members), strict=True):
                mean = np.mean([special.softmax(slab, -1) for slab in slabs], 0)
                rows, start = slice(start, start + len(mean)), start + len(mean)
                geometry.to_slices(labels)[rows] = mean.argmax(-1)
                if shares is not None:
                    geometry.to_slices(shares)[rows] = np.rint(255 * mean)
        if self.min_size:
            remove_small_components(labels, geometry.spacing, self.min_size)
        return Prediction(labels, shares)


def _finite(slab: np.ndarray) -> np.ndarray:
    if not np.isfinite(slab.sum()):
        raise InputError("the network's output is not finite; its training has diverged.")
    return slab


@functools.cache  # `jit` starts a backend, which an import must not.
def _compiled() -> Any:
    return jit(_weighted_logits, static_argnums=1)


def _weighted_logits(
    network: jax.tree_util.Partial,
    mirror: tuple[int, ...],
    window: jax.Array,
    weights: Sequence[jax.Array],
) -> jax.Array:
    flips = [axes for n in range(len(mirror) + 1) for axes in itertools.combinations(mirror, n)]
    views = jnp.stack([jnp.flip(reverse_axes(window, len(weights)), axes) for axes in flips])
    outputs = jax.lax.map(network, views[:, None])[:, 0] if mirror else network(views)
    logits = sum(jnp.flip(y, axes) for y, axes in zip(outputs, flips, strict=True)) / len(flips)
    logits = reverse_axes(materialise(logits), len(weights))
    return logits * functools.reduce(jnp.multiply, jnp.ix_(*weights))[..., None]
