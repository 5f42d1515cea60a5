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
from raunet_jax.inference.blending import WholeBlend, blend
from raunet_jax.inference.coarse_to_fine import (
    Finding,
    cell_maxima,
    finding,
    occupied_cells,
    search,
)
from raunet_jax.inference.sliding_window import Window, sliding_windows
from raunet_jax.ops.compiler import jit, materialise

_KEPT_BYTES = 2**29


@dataclass
class WindowLog:
    """Counts the windows of one network on one scan, over several passes.

    On the host it keeps their outputs while there is room, so that a later pass costs little.
    """

    count: int = 0
    outputs: dict[tuple[slice, ...], jax.Array] = field(default_factory=dict)

    def output(self, window: Window, run: Callable[[], jax.Array]) -> jax.Array:
        """What `run` gives, or gave for this window before."""
        self.count += 1
        if (output := self.outputs.get(window.covers)) is None:
            output = run()
            if (len(self.outputs) + 1) * output.nbytes <= _KEPT_BYTES:
                self.outputs[window.covers] = output
        return output


@dataclass(frozen=True)
class WindowedNetwork:
    """A network with its preprocessing. All its windows have one shape, so it compiles once.

    Its results are slabs of the scan's own grid, in the axis order of `Geometry.to_slices`.

    Attributes:
      forward: from images `[batch, *window, channels]` to logits. As a `Partial`, its weights
        are arguments of the compiled program, not constants in it.
      mirror: the axes whose flips are averaged over, as test-time augmentation.
      coarse_to_fine: what the outputs mean, if the windows that they show to be empty are skipped.
      blend_bytes: the memory that it may then take for the logits of a whole scan.
      log: where its windows are noted, if anywhere.
      onednn: see `ops.compiler.jit`.
    """

    forward: jax.tree_util.Partial
    plan: Plan
    window: tuple[int, ...]
    overlap: float = 0.5
    mirror: tuple[int, ...] = ()
    coarse_to_fine: LabelEncoding | None = field(default=None, kw_only=True)
    blend_bytes: int = field(default=0, kw_only=True)
    log: WindowLog | None = field(default=None, kw_only=True)
    onednn: bool = field(default=False, kw_only=True)
    _copies: dict = field(default_factory=dict, kw_only=True, repr=False, compare=False)

    def forward_on(self, devices: jax.sharding.Sharding) -> jax.tree_util.Partial:
        """`forward`, with its weights on these devices. They are copied there once."""
        if devices not in self._copies:
            self._copies[devices] = jax.device_put(self.forward, devices)
        return self._copies[devices]

    def logits(self, scan: Scan) -> Iterator[np.ndarray]:
        """Slabs of logits."""
        return restore_logits(self.blended(scan), scan, self.plan)

    def labels(self, scan: Scan, encoding: LabelEncoding) -> Iterator[np.ndarray]:
        """Slabs of class numbers, which is quicker than decoding `logits`."""
        return restore_labels(self.blended(scan), scan, self.plan, encoding)

    def blended(self, scan: Scan) -> Iterator[np.ndarray]:
        """Slabs of logits, but on the network's own grid."""
        image = reverse_axes(preprocess_image(scan, self.plan), self.plan.rank)
        size, as_nnunet = slice_shape(self.window), self.plan.nnunet is not None
        windows = sliding_windows(image.shape[:-1], size, self.overlap, as_nnunet=as_nnunet)
        if self.coarse_to_fine and len(windows) > 1:
            return map(_finite, self._searched(image, windows))
        return map(_finite, blend(self._outputs(image, windows), image.shape[:-1]))

    def _searched(self, image: np.ndarray, windows: Sequence[Window]) -> Iterator[np.ndarray]:
        def run(batch: Sequence[Window]) -> Iterator[Finding]:
            for window, output in self._outputs(image, batch):
                yield finding(self.coarse_to_fine, output, window.weights)
                sums.add(window, output)

        darkest = image.min(tuple(range(self.plan.rank)))
        with WholeBlend(image.shape[:-1], self.blend_bytes) as sums:
            coverage, top = search(windows, occupied_cells(cell_maxima(image), darkest), run), 0
            for slab in sums.slabs():
                yield coverage.mean(slab, top)
                top += len(slab)

    def _outputs(
        self, image: np.ndarray, windows: Iterable[Window]
    ) -> Iterator[tuple[Window, jax.Array]]:
        def output(window: Window) -> jax.Array:
            def run() -> jax.Array:
                compiled = _compiled(self.onednn)
                return compiled(self.forward, self.mirror, window.cut(image), window.weights)

            return self.log.output(window, run) if self.log else run()

        outputs = ((window, output(window)) for window in windows)
        # A CPU that worked ahead would only hold one more window's logits.
        return outputs if jax.default_backend() == "cpu" else one_ahead(outputs)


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
def _compiled(onednn: bool) -> Callable[..., jax.Array]:
    return jit(weighted_logits, onednn=onednn, static_argnums=1)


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
