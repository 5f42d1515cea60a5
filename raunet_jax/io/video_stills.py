"""One frame of a video, taken as a picture.

Its path is that of the video, as if that were a folder: `operation.mp4/000010.png`. `predict`
numbers a video's masks in the same way.
"""

import collections
import functools
import threading
from collections.abc import Iterator

import numpy as np
from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.io.paths import stamp
from raunet_jax.io.video import VideoReader
from raunet_jax.io.video_frames import TimedFrame

_KEPT = 16
"""How many frames stay at hand, since threads ask for a video's frames a little out of order."""
_OPENING = threading.Lock()


def still_path(video: epath.Path, number: int) -> epath.Path:
    """Of the frame `number`, counted from 0 in the order shown."""
    return video / f"{number:06d}.png"


def read_still(path: epath.Path) -> np.ndarray:
    """uint8 RGB, as `predict` sees that frame. Frames are quickest to read in their order."""
    return _open(path.parent).frame(int(path.stem)).pixels()


def count_stills(video: epath.Path) -> int:
    """How many frames a video has."""
    return _open(video).count()


class _OpenVideo:
    """A video that stays where it was last read."""

    def __init__(self, path: epath.Path) -> None:
        self._name, self._reader, self._lock = str(path), VideoReader(path), threading.Lock()
        self._frames: Iterator[TimedFrame] = iter(())
        self._recent = collections.deque[TimedFrame](maxlen=_KEPT)

    def frame(self, number: int) -> TimedFrame:
        with self._lock:
            if frame := self._find(number):
                return frame
            raise InputError(
                f"{self._name}: has no frame {number}. Its frames are numbered from 0 to "
                f"{self._recent[-1].number}, and labels must be numbered alike."
            )

    def count(self) -> int:
        with self._lock:
            self._find(2**31)
            return self._recent[-1].number + 1

    def _find(self, number: int) -> TimedFrame | None:
        recent = self._recent
        if recent and recent[0].number <= number <= recent[-1].number:
            return recent[number - recent[0].number]
        if not recent or not self._reader.entry_before(number) <= recent[-1].number < number:
            self._frames = self._reader.frames_around(number)
            recent.clear()
        for frame in self._frames:
            recent.append(frame)
            if frame.number == number:
                break
        if loss := self._reader.loss or ("" if recent else "no frame decodes"):
            recent.clear()
            raise InputError(
                f"{self._name}: is truncated or damaged, so labels may not fall on their frames: "
                f"{loss}. Copy it again."
            )
        return recent[-1] if recent[-1].number == number else None


def _open(video: epath.Path) -> _OpenVideo:
    with _OPENING:
        return _open_version(video, stamp(video))


@functools.lru_cache(maxsize=4)
def _open_version(video: epath.Path, version: str) -> _OpenVideo:
    """Opening a video reads all of it, so the last few are kept, until they change."""
    return _OpenVideo(video)
