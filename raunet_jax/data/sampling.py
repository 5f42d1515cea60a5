"""The endless stream of training samples, as a function of the seed and a sample's index.

Sample `step * batch_size + place` is the same on any number of hosts and after any restart. The
host only cuts out a box around it; `augment` takes the patch from that box on the device.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

import grain
import numpy as np

from raunet_jax.config.patch_settings import PatchSettings
from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.data.prepare import PreparedCase
from raunet_jax.runtime.threads import usable_cores

Batch = dict[str, np.ndarray]
"""`image`, `labels` and perhaps `weights` of the boxes; `centre`, of the patch within its box;
`seed` and `index`, of the stream and of the sample in it; and `case`, the number of its case."""

FILL = {"image": 0, "labels": IGNORE, "weights": 0}
"""The parts of a box, and what each holds outside its case."""
_CANDIDATES = 16
_ALWAYS = 0.9  # A class that is in this share of the cases is part of the scene, and not pasted.


def default_patch(shapes: Sequence[Sequence[int]]) -> tuple[int, ...]:
    """A whole frame, or the median volume rounded up to a multiple of 16, at most 128 a side."""
    if len(shapes[0]) == 2:
        return tuple(shapes[0])
    return tuple(min(128, 16 * int(-(-n // 16))) for n in np.median(shapes, axis=0))


def sample_stream(
    cases: Sequence[PreparedCase],
    classes: ClassTable,
    settings: PatchSettings,
    patch: Sequence[int],
    box: Sequence[int],
    seed: int,
    reach: Callable[[int, int], np.ndarray] | None = None,
) -> grain.MapDataset:
    """Samples whose boxes measure `box`, or less where no case is that large.

    Args:
      reach: `Augmenter.reach`. A sample then holds only the piece of its box that its patch is
        taken from, with the piece's `corner` in the box, and the size of the `box`.
    """
    holding = {
        c: pool
        for c in range(len(classes))
        if (pool := [i for i, case in enumerate(cases) if c in case.classes])
    }
    pools: Mapping = {None: range(len(cases))} if settings.sampling == "cases" else holding
    streams = [
        grain.MapDataset.source([(i, c) for i in pool]).shuffle(seed + (c or 0)).repeat()
        for c, pool in pools.items()
    ]
    foreground = [c for c in holding if c in classes.foreground]
    passing = [c for c in foreground if len(holding[c]) < _ALWAYS * len(cases)] or foreground
    size, sides = np.minimum(box, np.max([case.shape for case in cases], axis=0)), np.array(patch)

    def draw(index: int, choice: tuple[int, int | None]) -> Batch:
        (number, wanted), rng = choice, np.random.default_rng([seed, index])
        case = cases[number]
        if wanted is None:
            centre = _centre_inside(case, classes, settings, sides, rng)
        elif settings.sampling == "balanced":
            centre = _centre_near(case, wanted, sides, rng)
        else:
            centre = _pixel_of(case, wanted, rng) - (sides + 1) % 2 / 2
        corner, (low, high) = _box_corner(case, centre, size), (0 * size, size)
        if reach:
            low, high = piece(centre - corner + reach(seed, index), size)
        sample = _cut(case, corner + low, high - low)
        if passing and rng.random() < settings.paste:
            pasted = int(rng.choice(passing))
            donor = cases[int(rng.choice(holding[pasted]))]
            donors = _box_corner(donor, _centre_near(donor, pasted, sides, rng), size)
            sample = _paste(sample, _cut(donor, donors + low, high - low), pasted)
        sample["centre"] = (centre - corner).astype(np.float32)
        if reach:
            sample |= {"corner": low.astype(np.int32), "box": size}
        identity = {"seed": seed, "index": index, "case": number}
        return sample | {k: np.array(v, np.uint32) for k, v in identity.items()}

    return grain.MapDataset.mix(streams).map_with_index(draw)


def batches(
    stream: grain.MapDataset, batch_size: int, places: range, steps: range
) -> Iterator[Batch]:
    """For each of `steps`, the samples at `places` in its global batch, read ahead on threads."""
    return read_ahead(functools.partial(read_batch, stream, batch_size, places), steps)


def read_ahead[T](read: Callable[[int], T], steps: range) -> Iterator[T]:
    """`read` of each step, on as many threads as suit this host."""
    if not steps:
        return iter(())
    threads = min(max(4, usable_cores() // 2), 16)  # Each holds a batch.
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads)
    return iter(grain.MapDataset.range(steps.start, steps.stop).map(read).to_iter_dataset(options))


def read_batch(stream: grain.MapDataset, batch_size: int, places: range, step: int) -> Batch:
    """One item of `batches`."""
    return stacked([stream[step * batch_size + place] for place in places])


def stacked(samples: Sequence[Batch]) -> Batch:
    """The samples as a batch."""
    return {key: np.stack([sample[key] for sample in samples]) for key in samples[0]}


def _pixel_of(case: PreparedCase, wanted: int, rng: np.random.Generator) -> np.ndarray:
    return np.array(np.unravel_index(rng.choice(case.centres(wanted)), case.shape))


def _centre_inside(
    case: PreparedCase,
    classes: ClassTable,
    settings: PatchSettings,
    patch: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Along each axis, the patch lies within the case, or else holds all of it."""
    slack = case.shape - patch
    low, high = np.minimum(slack, 0), np.maximum(slack, 0)
    corner = rng.integers(low, high, endpoint=True)
    present = [c for c in case.classes if c in classes.foreground]
    if present and (chance := rng.random()) < settings.foreground + settings.lookalikes:
        pixel = _pixel_of(case, int(rng.choice(present)), rng)
        if chance >= settings.foreground:
            pixel = _lookalike(case, pixel, patch, rng)
        corner = np.where(slack > 0, np.clip(pixel - patch // 2, low, high), corner)
    return corner + (patch - 1) / 2


def _centre_near(
    case: PreparedCase, wanted: int, patch: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The patch's middle half holds a pixel of `wanted`, as far as it can stay inside the case."""
    slack = case.shape - patch
    corner = _pixel_of(case, wanted, rng) - rng.integers(patch // 4, patch - patch // 4)
    return np.where(slack > 0, np.clip(corner, 0, slack), slack // 2) + (patch - 1) / 2


def _paste(sample: Batch, donor: Batch, number: int) -> Batch:
    """`sample`, covered by the pixels of `donor` that are of this class."""
    covered = donor["labels"] == number
    pasted = {part: np.array(array) for part, array in sample.items()}
    for part in FILL.keys() & sample.keys():
        pasted[part][covered] = donor[part][covered]
    return pasted


def _lookalike(
    case: PreparedCase, pixel: np.ndarray, patch: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Of a few random pixels, the one whose intensity is nearest to that of `pixel`.

    Fewer patches can hold a pixel near an edge, so the edges are drawn more often.
    """
    shape, image = np.array(case.shape), case.open("image")
    drawn = rng.integers(-(patch // 2), shape + patch // 2, (_CANDIDATES, len(shape)))
    candidates = np.clip(drawn, 0, shape - 1)
    differences = image[*candidates.T].astype(np.float32) - image[*pixel]
    return candidates[np.abs(differences).sum(-1).argmin()]


def _box_corner(case: PreparedCase, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    corner = np.clip(np.rint(centre - (size - 1) / 2), 0, np.maximum(case.shape - size, 0))
    return corner.astype(int)


def piece(extremes: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and the end of the voxels that interpolate any point between two extremes."""
    low, high = np.floor(extremes[0] - 0.01), np.floor(extremes[1] + 0.01) + 2  # For rounding.
    return low.clip(0, size).astype(int), high.clip(0, size).astype(int)


def _cut(case: PreparedCase, corner: np.ndarray, size: np.ndarray) -> Batch:
    region, sample = tuple(map(slice, corner, corner + size)), {}
    for part, fill in FILL.items():
        if part in case.files:
            cut = case.open(part)[region]
            sample[part], shape = cut, (*size, *cut.shape[len(size) :])
            if cut.shape != shape:
                sample[part] = np.full(shape, fill, cut.dtype)
                sample[part][*map(slice, cut.shape)] = cut
    return sample
