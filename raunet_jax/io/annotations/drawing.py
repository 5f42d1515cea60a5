"""What all annotation tools have in common: named shapes, drawn on a picture."""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from raunet_jax.core.errors import InputError
from raunet_jax.core.text import normal
from raunet_jax.io.checks import decoding

type Size = tuple[int, int]
"""Height and width."""
type Fill = Callable[[Any, Size], np.ndarray]
"""From a shape's outline, as its file has it, to a boolean mask."""

MOST_PIXELS = 179_000_000
"""Pillow reads no picture that is larger."""
MOST_FRAMES = 2_000_000
_BACKGROUND = re.compile(r"_*background_*", re.IGNORECASE)


class Shape(NamedTuple):
    """One object. It is not rasterised until its picture is read.

    Attributes:
      fill: `None` for what has no area, such as a key point.
      lacks_outline: whether it has an area, but the file does not give it, as with a bare box.
      is_box: whether it is an upright box that its tool fills, or a point that it makes a dot of.
    """

    label: str
    fill: Fill | None = None
    outline: Any = None
    lacks_outline: bool = False
    is_box: bool = False

    def mask(self, size: Size) -> np.ndarray:
        """The pixels that it covers."""
        return self.fill(self.outline, size) if self.fill else np.zeros(size, bool)


class Video(NamedTuple):
    """The video that a drawing is on.

    Attributes:
      name: as the export gives it; it may be empty.
      frames: those that could be annotated, if the export lists only those that were.
      pictures: the start of the paths under which its frames may have been exported.
      offset: what the export adds to a frame's number in those paths.
    """

    name: str
    frames: range = range(0)
    pictures: str = ""
    offset: int = 0


class Drawing(NamedTuple):
    """The shapes of one picture, from bottom to top.

    Attributes:
      pictures: the paths at which it may be, from the folder of `file`; the likeliest first.
      size: the picture's, if the file states it.
      task: the part of `file` that it is in, if that has several, such as CVAT's tasks.
      has_picture: whether `file` holds the picture too.
    """

    file: str
    pictures: tuple[str, ...]
    shapes: Sequence[Shape] = ()
    size: Size | None = None
    split: str = ""
    task: str = ""
    video: Video | None = None
    frame: int = 0
    has_picture: bool = False

    def of_frame(self, frame: int, shapes: Sequence[Shape] = ()) -> "Drawing":
        """Another drawing on the same video."""
        assert self.video is not None
        start, number = self.video.pictures, frame + self.video.offset
        pictures = (f"{start}{number:06d}",) if start else ()
        return self._replace(pictures=pictures, shapes=shapes, frame=frame)


class AnnotationFile(NamedTuple):
    """What a file holds.

    Attributes:
      classes: those that it declares, in their order.
      is_of_one_picture: whether its format has a file for each picture.
    """

    format: str
    drawings: Sequence[Drawing]
    classes: Sequence[str] = ()
    is_of_one_picture: bool = False


@functools.lru_cache(maxsize=1024)
def class_name(stated: object) -> str:
    """As a config spells it. Scripts write some as numbers."""
    if stated is None or not str(stated).strip():
        raise ValueError("a class has no name")
    return normal(str(stated))


def is_background(label: str) -> bool:
    """Whether shapes of this name rub out those below them, which is how CVAT makes holes."""
    return _BACKGROUND.fullmatch(label) is not None


def stated_size(file: str, height: Any, width: Any) -> Size | None:
    """A picture's size as `file` claims it, once it is known to be safe to allocate."""
    if not height or not width:
        return None
    size = int(float(height)), int(float(width))
    if min(size) < 1 or math.prod(size) > MOST_PIXELS:
        raise InputError(
            f"{file}: claims a picture of {width}x{height} pixels, and the limit is "
            f"{MOST_PIXELS:,} in all. Export it again."
        )
    return size


def stated_frames(file: str, start: int, stop: int, step: int = 1) -> range:
    """A video's frames as `file` claims them, once they are known to be safe to list."""
    if start < 0 or stop - start > MOST_FRAMES * step:
        raise InputError(
            f"{file}: claims a video with the frames {start:,} to {stop - 1:,}, and the limit is "
            f"{MOST_FRAMES:,} in all. Export it again."
        )
    return range(start, stop, step)


@contextlib.contextmanager
def parsing(name: str) -> Iterator[None]:
    """`decoding`, for a file that is made of named fields."""
    with decoding(name):
        try:
            yield
        except KeyError as error:
            raise InputError(f"{name}: lacks the field {error}. Export it again.") from error
