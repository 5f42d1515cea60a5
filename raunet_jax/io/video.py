"""Video in and out through PyAV, one frame at a time, turned and timed as FFmpeg shows it."""

import contextlib
import struct
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.io.checks import decoding
from raunet_jax.io.staging import local_input, local_output
from raunet_jax.io.video_decoding import Decoder
from raunet_jax.io.video_survey import opened, survey

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream

_BT601 = 6
"""FFmpeg's number for the matrix by which PyAV converts RGB. Untagged, players guess another."""
_TICK = Fraction(1, 360_000)
"""The unit of times in the videos that are written. Every usual frame rate is a whole number."""
_LONGEST_GAP = 10
"""Seconds. As in FFmpeg, a longer step in a broadcast stream is a new clock, not a pause."""
_converters = threading.local()


@dataclass(frozen=True)
class TimedFrame:
    """A decoded frame.

    Attributes:
      time: seconds since the first frame.
      duration: seconds for which the file says that it is shown.
      crop: the rows and columns that the container says to show.
      turn: the 2x2 display matrix, rounded to right angles.
    """

    picture: "VideoFrame"
    time: Fraction
    duration: Fraction
    crop: tuple[slice, slice]
    turn: np.ndarray

    def pixels(self) -> np.ndarray:
        """Upright uint8 RGB `[height, width, 3]`. Several threads may convert frames at once."""
        pixels, turn = _converted(self.picture, "rgb24").to_ndarray()[self.crop], self.turn
        if not turn[0, 0]:
            pixels, turn = pixels.swapaxes(0, 1), turn[::-1]
        return np.ascontiguousarray(pixels[:: turn[1, 1], :: turn[0, 0]])


class VideoReader(contextlib.AbstractContextManager["VideoReader"]):
    """Iterates once over the frames that can be decoded, as `TimedFrame.pixels` gives them.

    If any of the recording is lost, iterating raises `InputError` after the last of them.

    Attributes:
      rate: the mean number of frames a second.
      count: the number of frames to expect.
      digest: a hash of the content.
      pixel_aspect: the width of an upright pixel over its height, once a frame has been read.
    """

    def __init__(self, path: epath.PathLike) -> None:
        self._name = str(path)
        with decoding(self._name), contextlib.ExitStack() as stack:
            file = stack.enter_context(local_input(path))
            found = survey(file, self._name)
            with opened(file, self._name) as (container, stream):
                self.rate = _fraction(stream.average_rate or stream.guessed_rate or 25)
                self.pixel_aspect = _fraction(stream.sample_aspect_ratio or 1)
                self._tick, self._format = _fraction(stream.time_base), container.format
                self._crop = _crop(stream)
            self.count, self.digest = found.frames, found.digest
            self._decoder = Decoder(file, self._name, found)
            self._pictures = stack.enter_context(contextlib.closing(self._decoder.pictures()))
            self._stack = stack.pop_all()

    def __iter__(self) -> Iterator[np.ndarray]:
        yield from (frame.pixels() for frame in self.timed())
        if loss := self.loss:
            raise InputError(f"{self._name}: cannot be read whole: {loss}.")

    def timed(self) -> Iterator[TimedFrame]:
        """The frames with their times, which always rise. Look at `loss` afterwards."""
        import av

        jumps = self._format.flags & av.format.Flags.ts_discont.value
        # These formats store only when a frame is decoded, which at the decoder's exit is in order.
        by_decoding = self._format.name in ("avi", "asf")
        tick, last, origin = self._tick, None, None
        with decoding(self._name):
            for picture in self._pictures:
                time = last.time + last.duration if last else Fraction(0)
                stamp = picture.dts if by_decoding else picture.best_effort_timestamp
                if stamp is not None:
                    step = stamp * tick - origin - last.time if last and origin is not None else 0
                    if last and step > 0 and not (jumps and step > _LONGEST_GAP):
                        time = last.time + step
                    origin = stamp * tick - time
                turn = _display_matrix(picture)
                if last is None and not turn[0, 0]:
                    self.pixel_aspect = 1 / self.pixel_aspect
                duration = picture.duration * tick or 1 / self.rate
                last = TimedFrame(picture, time, duration, self._crop, turn)
                yield last
        if last is None:
            raise InputError(f"{self._name}: cannot be read: no frame decodes. Copy it again.")

    @property
    def loss(self) -> str:
        """What is missing or damaged, as far as the video has been read; empty if nothing is."""
        return self._decoder.loss

    def __exit__(self, *exception: object) -> None:
        self._stack.close()


def encodable(pixels: np.ndarray) -> "VideoFrame":
    """uint8 RGB in the encoder's colours. Several threads may do this ahead of `VideoWriter`.

    Frames of even size get 4:2:0 colour, which every player shows. That cannot hold an odd size,
    so those get 4:4:4.
    """
    import av

    picture = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(pixels), format="rgb24")
    return _converted(picture, "yuv444p" if picture.height % 2 or picture.width % 2 else "yuv420p")


class VideoWriter:
    """Writes frames as H.264 in MP4. The file appears when the block ends without error."""

    def __init__(
        self, path: epath.PathLike, rate: Fraction | float, pixel_aspect: Fraction = Fraction(1)
    ) -> None:
        self._path, self._pixel_aspect = path, pixel_aspect
        self._rate = Fraction(rate).limit_denominator(10_000)
        self._stream: Any = None
        self._start, self._end = -1, Fraction(0)
        self._durations: dict[int, int] = {}

    def __enter__(self) -> Self:
        import av

        with contextlib.ExitStack() as stack:
            file = stack.enter_context(local_output(self._path))
            self._container = stack.enter_context(av.open(str(file.absolute()), "w", format="mp4"))
            stack.push(self._flush)
            self._stack = stack.pop_all()
        return self

    def write(
        self,
        frame: "np.ndarray | VideoFrame",
        time: Fraction | None = None,
        duration: Fraction | None = None,
    ) -> None:
        """Appends a frame, scaled to the first one's size if it differs.

        Args:
          frame: uint8 RGB `[height, width, 3]`, or that made `encodable`.
          time: when it is shown, in seconds. Unset: when the last one ends.
          duration: for how long, if none follows. Unset: as the rate has it.
        """
        picture = encodable(frame) if isinstance(frame, np.ndarray) else frame
        if self._stream is None:
            self._add_stream(picture)
        time, duration = self._end if time is None else time, duration or 1 / self._rate
        self._start, self._end = max(round(time / _TICK), self._start + 1), time + duration
        picture.pts, picture.time_base = self._start, _TICK
        self._durations[self._start] = round(duration / _TICK)
        self._encode(picture)

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def _add_stream(self, like: "VideoFrame") -> None:
        # With B-frames, MP4 states a wrong length for a video whose frame rate varies.
        options = {"crf": "20", "preset": "veryfast", "bf": "0"}
        self._stream = self._container.add_stream("libx264", self._rate, options=options)
        codec = self._stream.cctx
        codec.height, codec.width, codec.pix_fmt = like.height, like.width, like.format.name
        codec.colorspace, codec.sample_aspect_ratio = _BT601, self._pixel_aspect
        codec.time_base, codec.thread_type = _TICK, "FRAME"

    def _encode(self, picture: "VideoFrame | None") -> None:
        for packet in self._stream.encode(picture):
            packet.duration = self._durations.pop(packet.pts)
            self._container.mux(packet)

    def _flush(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is not None:
            return
        if self._stream is None:
            raise InputError(f"{self._path}: there are no frames to write.")
        self._encode(None)


def _converted(picture: "VideoFrame", pixel_format: str) -> "VideoFrame":
    """Each thread keeps a converter for each format, as making one can cost more than using it."""
    from av.video.reformatter import VideoReformatter

    own = vars(_converters)
    if pixel_format not in own:
        own[pixel_format] = VideoReformatter()
    return own[pixel_format].reformat(picture, format=pixel_format, threads=1)


def _crop(stream: "VideoStream") -> tuple[slice, slice]:
    margins = stream.cctx.coded_side_data.get("frame_cropping", bytes(16))
    top, bottom, left, right = struct.unpack("<4I", margins)
    return slice(top, -bottom or None), slice(left, -right or None)


def _display_matrix(picture: "VideoFrame") -> np.ndarray:
    """Takes a stored pixel's `(x, y)`, as a row, to where it is shown."""
    tag = picture.side_data.get("DISPLAYMATRIX")
    if tag is None:
        return np.eye(2, dtype=int)
    matrix = np.frombuffer(tag, np.int32).reshape(3, 3)[:2, :2]
    upright = abs(matrix[0, 0]) >= abs(matrix[0, 1])
    return np.where(matrix < 0, -1, 1) * np.eye(2, dtype=int)[:: 1 if upright else -1]


def _fraction(ratio: Any) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator)
