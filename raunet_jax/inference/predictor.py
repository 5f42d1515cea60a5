"""From a scan to its mask, with one network or an ensemble, in bounded memory."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from raunet_jax.classes import ClassTable
from raunet_jax.data.plan import Plan
from raunet_jax.data.preprocess import preprocess_image, restore
from raunet_jax.errors import InputError
from raunet_jax.geometry import Scan
from raunet_jax.inference.components import remove_small_components
from raunet_jax.inference.windows import blend_windows
from raunet_jax.ops.compiler import jit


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

    def logits(self, scan: Scan) -> Iterator[np.ndarray]:
        """Slabs of logits on the scan's own grid, in canonical orientation."""
        apply = functools.partial(_weighted_logits, self.network, self.mirror)
        image = preprocess_image(scan, self.plan)
        blended = blend_windows(apply, image, self.window, self.overlap)
        return restore(blended, scan.geometry, self.plan)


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
        start = 0
        for slabs in zip(*(member.logits(scan) for member in self.members), strict=True):
            scores, rows = slabs[0], slice(start, start + len(slabs[0]))
            if not all(np.isfinite(slab.sum()) for slab in slabs):
                raise InputError("the network's output is not finite; its training has diverged.")
            if probabilities or len(slabs) > 1:
                scores = sum(special.softmax(slab, -1) for slab in slabs) / len(slabs)
            geometry.to_canonical(labels)[rows] = scores.argmax(-1)
            if shares is not None:
                geometry.to_canonical(shares)[rows] = np.rint(255 * scores)
            start = rows.stop
        if self.min_size:
            remove_small_components(labels, geometry.spacing, self.min_size)
        return Prediction(labels, shares)


@functools.partial(jit, static_argnums=1)
def _weighted_logits(
    network: jax.tree_util.Partial,
    mirror: tuple[int, ...],
    window: jax.Array,
    weights: Sequence[jax.Array],
) -> jax.Array:
    flips = [axes for n in range(len(mirror) + 1) for axes in itertools.combinations(mirror, n)]
    views = jnp.stack([jnp.flip(window, axes) for axes in flips])
    outputs = jax.lax.map(network, views[:, None])[:, 0] if mirror else network(views)
    logits = sum(jnp.flip(y, axes) for y, axes in zip(outputs, flips, strict=True)) / len(flips)
    return logits * functools.reduce(jnp.multiply, jnp.ix_(*weights))[..., None]
