"""Reading a video file through PyAV, one frame at a time, whole or in part."""

import contextlib
import copy
import functools
import hashlib
import itertools
from collections.abc import Generator, Iterator
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np
from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.io.checks import decoding
from raunet_jax.io.staging import local_input
from raunet_jax.io.video_decoding import Decoder
from raunet_jax.io.video_frames import FrameClock, TimedFrame
from raunet_jax.io.video_range import ALL_FRAMES, FrameRange
from raunet_jax.io.video_seeking import OPENING, Entry, FrameIndex
from raunet_jax.io.video_survey import opened, survey

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream


class VideoReader(contextlib.AbstractContextManager["VideoReader"]):
    """Iterates once over the frames that can be decoded, as `TimedFrame.pixels` gives them.

    If any of the recording is lost, iterating raises `InputError` after the last of them.

    Attributes:
      rate: the mean number of frames a second.
      count: the number of frames to expect.
      digest: a hash of the coded pictures.
      display_digest: a hash of how and when they are shown.
    """

    def __init__(self, path: epath.PathLike) -> None:
        self._name = str(path)
        with decoding(self._name), contextlib.ExitStack() as stack:
            self._file = stack.enter_context(local_input(path))
            self._survey = survey(self._file, self._name)
            with opened(self._file, self._name) as (_, stream):
                self.clock = FrameClock(stream)
                self.display_digest = _display_digest(stream, self._survey.stamps)
            self._first_clock = copy.copy(self.clock)
            self.rate, self.count = self.clock.rate, self._survey.frames
            self.digest = self._survey.digest
            self._decoder = Decoder(self._file, self._name, self._survey)
            self._decoding = stack.enter_context(contextlib.ExitStack())
            self._stack = stack.pop_all()

    def __iter__(self) -> Iterator[np.ndarray]:
        yield from (frame.pixels() for frame in self.timed())
        if loss := self.loss:
            raise InputError(f"{self._name}: cannot be read whole: {loss}.")

    def timed(
        self, wanted: FrameRange = ALL_FRAMES, known: tuple[int, Fraction] | None = None
    ) -> Iterator[TimedFrame]:
        """The frames with their numbers and times. Look at `loss` afterwards.

        Args:
          known: the number and time of a frame, before which none is needed. Some may come.
        """
        found = False
        with decoding(self._name):
            for frame in map(self.clock.place, self._pictures(self._entry(wanted, known))):
                if wanted.is_over(frame.time):
                    break
                if wanted.holds(frame.number, frame.time):
                    found = True
                    yield frame
        if not self.clock.number:
            raise InputError(f"{self._name}: cannot be read: no frame decodes. Copy it again.")
        if not found:
            raise wanted.none_in(self._name, self.clock.end)

    def frames_around(self, number: int) -> Iterator[TimedFrame]:
        """The frames from `entry_before(number)` on. Unlike `timed`, it may be called again."""
        with decoding(self._name):
            entry, self.clock = self._entry_before(number), copy.copy(self._first_clock)
            yield from map(self.clock.place, self._pictures(entry))

    def entry_before(self, number: int) -> int:
        """The frame at which decoding can begin for the frame `number`."""
        entry = self._entry_before(number)
        return entry.number if entry else 0

    @property
    def pixel_aspect(self) -> Fraction:
        """The width of an upright pixel over its height, once a frame has been read."""
        return self.clock.pixel_aspect

    @property
    def loss(self) -> str:
        """What is missing or damaged, as far as the video has been read; empty if nothing is."""
        return self._decoder.loss

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _entry(self, wanted: FrameRange, known: tuple[int, Fraction] | None) -> Entry | None:
        if not (wanted.start or known):
            return None
        if (index := self._index) is None:
            return None
        if known and index.time_of(known[0]) == known[1]:
            return index.entry(known[1])
        return index.entry(Fraction(wanted.start))

    def _entry_before(self, number: int) -> Entry | None:
        if (index := self._index) is None:
            return None
        return index.entry(index.time_of(min(number, len(index.stamps) - 1)) or Fraction(0))

    @functools.cached_property
    def _index(self) -> FrameIndex | None:
        with contextlib.closing(self._decode()) as pictures:
            index = FrameIndex.of(self._survey, self.clock, itertools.islice(pictures, OPENING))
        return None if self.loss else index

    def _pictures(self, entry: Entry | None) -> Iterator["VideoFrame"]:
        """From `entry` on, if the frame that it promises is there, and else from the start."""
        if entry:
            pictures = self._decode(entry.packet)
            for picture in pictures:
                stamp = self.clock.stamp(picture)
                if stamp == entry.stamp and not picture.is_corrupt:
                    self._decoder.count_from(entry.number + 1, from_key=entry.from_key)
                    self.clock.number, self.clock.end = entry.number, entry.time
                    return itertools.chain([picture], pictures)
                if stamp is not None and stamp >= entry.stamp:
                    break
            pictures.close()
        return self._decode()

    def _decode(self, first_packet: int = 0) -> Generator["VideoFrame"]:
        self._decoding.close()
        self._decoder = Decoder(self._file, self._name, self._survey)
        pictures = self._decoder.pictures(first_packet)
        return self._decoding.enter_context(contextlib.closing(pictures))


def _display_digest(stream: "VideoStream", stamps: np.ndarray) -> str:
    codec = stream.cctx
    timing = str(stream.time_base), str(stream.average_rate)
    shape = codec.width, codec.height, str(stream.sample_aspect_ratio), codec.coded_side_data
    colours = codec.colorspace, codec.color_range
    tags = ascii((timing, shape, colours, codec.extradata))
    return hashlib.sha256(tags.encode() + stamps.tobytes()).hexdigest()
