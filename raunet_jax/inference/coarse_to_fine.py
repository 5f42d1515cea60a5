"""Choosing the sliding windows that are worth running.

The coarse pass runs as few of them as cover all but the air. It sees every voxel at full
resolution, so no structure is too small for it. A window is least sure near its edges, so if it
finds foreground there, or is in doubt, a few more are run that have those places in their core. The
result is the usual blend, of the windows that were run.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from raunet_jax.core.label_encoding import LabelEncoding
from raunet_jax.inference.sliding_window import Window

CELL = 4
"""Air and foreground are located to cells of this many voxels a side."""

_DOUBT = 0.1
"""A voxel with a lower probability of foreground is empty."""
_CORE = 0.01
"""Along each axis, a window's core has at least this fraction of the heaviest window's weight."""
_AIR = 0.02
"""Air is within this fraction of the image's range of its darkest value."""


class Finding(NamedTuple):
    """What one window showed.

    Attributes:
      cells: which of its cells may hold foreground.
      lowest: the lowest probability of foreground, of one voxel in each cell.
      background: its logits at that voxel.
    """

    cells: Any
    lowest: Any
    background: Any


class Coverage(NamedTuple):
    """The windows that were run.

    Attributes:
      run: 1 for each of them and 0 for the others, by their place along each axis.
      weights: for each axis, `[places, voxels]`.
      background: the logits for the voxels that none of them covers.
    """

    run: Any
    weights: Sequence[Any]
    background: Any

    def mean(self, sums: Any, top: int = 0) -> Any:
        """Logits from the `sums` of weighted logits, which begin at the row `top`."""
        xp, total = sums.__array_namespace__(), self.run
        for weights in (self.weights[0][:, top : top + len(sums)], *self.weights[1:]):
            total = xp.tensordot(total, weights, (0, 0))
        is_bare = total == 0
        logits = sums / (total + is_bare)[..., None]
        if xp is not np:
            return xp.where(is_bare[..., None], self.background, logits)
        logits[is_bare] = self.background  # It saves a pass over them all.
        return logits


def search(
    windows: Sequence[Window],
    occupied: np.ndarray,
    run: Callable[[Sequence[Window]], Iterable[Finding]],
) -> Coverage:
    """Runs those of `sliding_windows` that matter, each once.

    Args:
      occupied: the image's `occupied_cells`.
      run: adds the windows' weighted logits to the blend, and gives each one's `finding`.
    """
    places = [_places(windows, axis) for axis in range(occupied.ndim)]
    weights = [_weights(each, axis) for axis, each in enumerate(places)]
    cores = [_cores(each) for each in weights]
    suspect = np.zeros_like(occupied)
    wanted = np.zeros([*map(len, places)], bool)
    for tile in _tiles([[w.covers[a] for w in each] for a, each in enumerate(places)], occupied):
        wanted[tile] = True
    done, lowest, background = np.zeros_like(wanted), np.inf, None
    while not done.all():
        if not (wanted & ~done).any():
            if lowest < _DOUBT:
                break
            wanted[...] = True  # Nothing has shown yet what background looks like.
        batch = list(itertools.compress(windows, (wanted & ~done).ravel()))
        done |= wanted
        for window, found in zip(batch, jax.device_get(list(run(batch))), strict=True):
            _mark(suspect, found.cells, window)
            if background is None or found.lowest < lowest:
                lowest, background = found.lowest, found.background
        wanted = _covering(suspect, cores, done)
    return Coverage(done.astype(np.float32), weights, background)


@functools.partial(jax.jit, static_argnums=0)
def finding(encoding: LabelEncoding, weighted: jax.Array, weights: Sequence[jax.Array]) -> Finding:
    """Of a window's `weighted_logits`."""
    logits: Any = weighted / functools.reduce(jnp.multiply, jnp.ix_(*weights))[..., None]
    foreground = jnp.asarray(encoding.foreground(encoding.probabilities(logits)))
    cells = cell_maxima(foreground[..., None])[..., 0] >= _DOUBT
    sample = (slice(None, None, CELL),) * foreground.ndim
    foreground, logits = foreground[sample].ravel(), logits[sample].reshape(-1, logits.shape[-1])
    return Finding(cells, foreground.min(), logits[foreground.argmin()])


def cell_maxima(image: Any) -> Any:
    """The largest value of each channel in each cell, for NumPy's arrays and JAX's alike."""
    xp, spare = image.__array_namespace__(), [(0, -n % CELL) for n in image.shape[:-1]]
    image = xp.pad(image, [*spare, (0, 0)], mode="edge")
    for axis in range(image.ndim - 1):
        parts = (image[*[slice(None)] * axis, i::CELL] for i in range(CELL))
        image = functools.reduce(xp.maximum, parts)
    return image


def occupied_cells(maxima: np.ndarray, darkest: np.ndarray) -> np.ndarray:
    """Which cells hold more than air, from an image's `cell_maxima` and each channel's minimum."""
    above = maxima.astype(np.float32) - darkest
    ranges = np.percentile(above.reshape(-1, above.shape[-1]), 99, axis=0)
    return (above > _AIR * ranges).any(-1)


def _places(windows: Sequence[Window], axis: int) -> list[Window]:
    """A window for each place along an axis, in order."""
    return list({window.covers[axis].start: window for window in windows}.values())


def _weights(places: Sequence[Window], axis: int) -> np.ndarray:
    weights = np.zeros((len(places), places[-1].covers[axis].stop), np.float32)
    for row, window in zip(weights, places, strict=True):
        row[window.covers[axis]] = window.weights[axis][window.inside[axis]]
    return weights


def _cores(weights: np.ndarray) -> np.ndarray:
    """Along one axis, `[places, cells]`. Every cell is in the core of its heaviest window."""
    has_edge = cell_maxima((weights < _CORE * weights.max(0)).T).T
    heaviest = cell_maxima(weights.T).T
    return ~has_edge | (heaviest == heaviest.max(0))


def _tiles(spans: Sequence[Sequence[slice]], occupied: np.ndarray) -> Iterator[tuple[int, ...]]:
    """The places of few windows that cover all from the first occupied cell to the last."""
    if not spans:
        yield ()
        return
    used = np.flatnonzero(occupied.reshape(len(occupied), -1).any(1))
    if not len(used):
        return
    start, stop = used[0] * CELL, min((used[-1] + 1) * CELL, spans[0][-1].stop)
    while start < stop:
        place = max(i for i, span in enumerate(spans[0]) if span.start <= start)
        end = spans[0][place].stop
        layer = occupied[start // CELL : -(-end // CELL)].any(0)
        yield from ((place, *others) for others in _tiles(spans[1:], layer))
        start = end


def _mark(suspect: np.ndarray, cells: np.ndarray, window: Window) -> None:
    """Adds a window's marked `cells`, but for its padding, to the image's."""
    if not cells.any():
        return
    voxels = cells[np.ix_(*(np.arange(part.start, part.stop) // CELL for part in window.inside))]
    voxels = np.pad(voxels, [(part.start % CELL, 0) for part in window.covers])
    region = tuple(slice(part.start // CELL, -(-part.stop // CELL)) for part in window.covers)
    suspect[region] |= cell_maxima(voxels[..., None])[..., 0]


def _covering(suspect: np.ndarray, cores: Sequence[np.ndarray], done: np.ndarray) -> np.ndarray:
    """`done`, and few more windows, so that each suspect cell is in the core of one."""
    left, chosen = suspect.copy(), done.copy()

    def core_of(place: Iterable[int]) -> tuple[np.ndarray, ...]:
        return np.ix_(*(core[i] for core, i in zip(cores, place, strict=True)))

    def counted(box: tuple[np.ndarray, ...]) -> np.ndarray:
        """For each window, the cells in `box` that are left and lie in its core."""
        counts = left[box].astype(float)
        for core, cells in zip(cores, box, strict=True):
            counts = np.tensordot(counts, core[:, cells.ravel()], (0, 1))
        return counts

    for place in np.argwhere(done):
        left[core_of(place)] = False
    gains = counted(np.ix_(*map(np.arange, left.shape)))
    while gains.any():
        best = np.argwhere(gains == gains.max())[0]
        gains -= counted(box := core_of(best))
        left[box], chosen[*best] = False, True
    return chosen
