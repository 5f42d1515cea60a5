"""One network's way over a scan: preprocess, slide a window, blend, and go back to the scan."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Scan, reverse_axes, slice_shape
from raunet_jax.core.label_encoding import LabelEncoding
from raunet_jax.data.plan import Plan
from raunet_jax.data.preprocess import preprocess_image, restore_labels, restore_logits
from raunet_jax.inference.blending import blend
from raunet_jax.inference.sliding_window import sliding_windows
from raunet_jax.ops.compiler import jit, materialise


@dataclass(frozen=True)
class WindowedNetwork:
    """A network with its preprocessing. All its windows have one shape, so it compiles once.

    Its results are slabs of the scan's own grid, in the axis order of `Geometry.to_slices`.

    Attributes:
      forward: from images `[batch, *window, channels]` to logits. As a `Partial`, its weights
        are arguments of the compiled program, not constants in it.
      mirror: the axes whose flips are averaged over, as test-time augmentation.
    """

    forward: jax.tree_util.Partial
    plan: Plan
    window: tuple[int, ...]
    overlap: float = 0.5
    mirror: tuple[int, ...] = ()
    _copies: dict = field(default_factory=dict, init=False, repr=False, compare=False)

    def forward_on(self, devices: jax.sharding.Sharding) -> jax.tree_util.Partial:
        """`forward`, with its weights on these devices. They are copied there once."""
        if devices not in self._copies:
            self._copies[devices] = jax.device_put(self.forward, devices)
        return self._copies[devices]

    def logits(self, scan: Scan) -> Iterator[np.ndarray]:
        """Slabs of logits."""
        return restore_logits(self._blended(scan), scan, self.plan)

    def labels(self, scan: Scan, encoding: LabelEncoding) -> Iterator[np.ndarray]:
        """Slabs of class numbers, which is quicker than decoding `logits`."""
        return restore_labels(self._blended(scan), scan, self.plan, encoding)

    def _blended(self, scan: Scan) -> Iterator[np.ndarray]:
        image = reverse_axes(preprocess_image(scan, self.plan), self.plan.rank)
        shape, run = image.shape[:-1], functools.partial(_compiled(), self.forward, self.mirror)
        size, as_nnunet = slice_shape(self.window), self.plan.nnunet is not None
        windows = sliding_windows(shape, size, self.overlap, as_nnunet=as_nnunet)
        outputs: Iterator = ((each, run(each.cut(image), each.weights)) for each in windows)
        if jax.default_backend() != "cpu":  # A CPU would only hold one more window's logits.
            outputs = one_ahead(outputs)
        return map(_finite, blend(outputs, shape))


def one_ahead[T](items: Iterable[T]) -> Iterator[T]:
    """Starts each item before handing on the last, so that a device works while the host adds."""
    waiting: list[T] = []
    for item in items:
        yield from waiting
        waiting = [item]
    yield from waiting


def _finite(slab: np.ndarray) -> np.ndarray:
    if not np.isfinite(slab.sum()):
        raise diverged()
    return slab


def diverged() -> InputError:
    """The error for logits that are not finite."""
    return InputError("the network's output is not finite; its training has diverged.")


@functools.cache  # `jit` starts a backend, which an import must not.
def _compiled() -> Callable[..., jax.Array]:
    return jit(weighted_logits, static_argnums=1)


def weighted_logits(
    forward: jax.tree_util.Partial,
    mirror: tuple[int, ...],
    pixels: jax.Array,
    weights: Sequence[jax.Array],
) -> jax.Array:
    """The logits of one window, averaged over its flips, times its weights along each axis."""
    flips = [axes for n in range(len(mirror) + 1) for axes in itertools.combinations(mirror, n)]
    views = jnp.stack([jnp.flip(reverse_axes(pixels, len(weights)), axes) for axes in flips])
    outputs = jax.lax.map(forward, views[:, None])[:, 0] if mirror else forward(views)
    logits = sum(jnp.flip(y, axes) for y, axes in zip(outputs, flips, strict=True)) / len(flips)
    logits = reverse_axes(materialise(logits), len(weights))
    return logits * functools.reduce(jnp.multiply, jnp.ix_(*weights))[..., None]
