"""The cases that the report shows, as pictures."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.core.geometry import Scan
from raunet_jax.overlay import draw_planes

_SIZES = (384, 640)


@dataclass(frozen=True, eq=False)
class Example:
    """A case to show. All arrays lie on the scan's grid.

    Attributes:
      kind: why it is shown, such as `best`.
      scan: all zeros if there is no image.
      entropy: the weights of the loss, if it used any.
    """

    kind: str
    name: str
    scan: Scan
    truth: np.ndarray
    prediction: np.ndarray
    entropy: np.ndarray | None = None


@dataclass(frozen=True)
class Strip:
    """One plane as JPEG files by caption, and their fraction of the widest plane's width."""

    name: str
    fraction: float
    pictures: dict[str, bytes]


@dataclass(frozen=True)
class Drawn:
    """An `Example` without its arrays. `peak` is the top of the entropy map's scale."""

    kind: str
    name: str
    strips: list[Strip]
    has_image: bool
    ignores: bool
    peak: float | None


def draw_example(example: Example, classes: ClassTable, worst: str | None = None) -> Drawn:
    """Draws the image, unless it is blank, both label maps, and the entropy map if there is one.

    Args:
      worst: the name of the worst case, which is shown where it errs even if it is the only one.
    """
    errors = example.kind == "worst" or example.name == worst
    maps = {"truth": example.truth, "prediction": example.prediction}
    planes = draw_planes(
        example.scan, maps, classes, sizes=_SIZES, weights=example.entropy, errors=errors
    )
    has_image = any(plane.image.getbbox() for plane in planes)
    widest = max(plane.image.width for plane in planes)
    strips = []
    for plane in planes:
        image = plane.image if has_image else None
        pictures = {"image": image, **plane.overlays, "entropy": plane.weights}
        files = {caption: _jpeg(each) for caption, each in pictures.items() if each is not None}
        strips.append(Strip(plane.name, plane.image.width / widest, files))
    peak = None if example.entropy is None else planes[0].peak
    ignores = bool(example.truth.max() == IGNORE)
    return Drawn(example.kind, example.name, strips, has_image, ignores, peak)


def _jpeg(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90, subsampling=0)
    return file.getvalue()
