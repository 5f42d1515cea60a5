"""Covering an image with overlapping windows, and blending what comes back."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from raunet_jax.ops.resample import slabs_of


class Span(NamedTuple):
    """A window along one axis.

    Attributes:
      image: the part of the image that it covers.
      window: where that part lies in the window. The rest is padding.
      weights: over the window. At each pixel, those of all spans add up to 1.
    """

    image: slice
    window: slice
    weights: np.ndarray


def spans(size: int, window: int, overlap: float) -> list[Span]:
    """Evenly spread windows with Gaussian weights, or one with a small image at its middle."""
    if size <= window:
        before = (window - size) // 2
        return [Span(slice(0, size), slice(before, before + size), np.ones(window, np.float32))]
    count = math.ceil((size - window) / max(1, int(window * (1 - overlap)))) + 1
    starts = np.linspace(0, size - window, count).round().astype(int).tolist()
    bell = np.exp(-0.5 * ((np.arange(window) - (window - 1) / 2) / (window / 8)) ** 2)
    parts, total = [slice(start, start + window) for start in starts], np.zeros(size)
    for part in parts:
        total[part] += bell
    return [Span(part, slice(0, window), (bell / total[part]).astype(np.float32)) for part in parts]


def blend_windows(
    apply: Callable[[np.ndarray, list[np.ndarray]], Any],
    image: np.ndarray,
    window: Sequence[int],
    overlap: float,
) -> Iterator[np.ndarray]:
    """The blended output for `image`, as slabs along its first axis, each as soon as it is final.

    Memory holds one window's depth of the output.

    Args:
      apply: from a window `[*window, channels]` and its weights along each axis, to its output
        `[*window, outputs]` times those weights.
    """
    shape = image.shape[:-1]
    layers, *across = (spans(n, w, overlap) for n, w in zip(shape, window, strict=True))

    def start(place: Sequence[Span]) -> tuple[Sequence[Span], Any]:
        pixels = np.zeros((*window, image.shape[-1]), image.dtype)
        pixels[*(s.window for s in place)] = image[*(s.image for s in place)]
        return place, apply(pixels, [s.weights for s in place])

    if all(len(each) == 1 for each in (layers, *across)):
        place, output = start([each[0] for each in (layers, *across)])
        yield from slabs_of(np.asarray(output)[*(s.window for s in place)], shape)
        return
    # Pairing each window with the next keeps a device busy while the host adds up.
    started = itertools.chain(map(start, itertools.product(layers, *across)), [None])
    ends = {a.image.start: b.image.start for a, b in itertools.pairwise(layers)}
    held = None
    for current, following in itertools.pairwise(started):
        assert current is not None
        (layer, *others), output = current[0], np.asarray(current[1])
        if held is None:
            held = np.zeros((min(window[0], shape[0]), *shape[1:], output.shape[-1]), np.float32)
        held[:, *(s.image for s in others)] += output[layer.window, *(s.window for s in others)]
        if following is None:
            yield from slabs_of(held, shape)
        elif following[0][0] is not layer:
            done = ends[layer.image.start] - layer.image.start
            yield from (slab.copy() for slab in slabs_of(held[:done], shape))
            for row in range(len(held)):
                held[row] = held[row + done] if row + done < len(held) else 0
