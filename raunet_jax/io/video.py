"""Video in and out through PyAV, one frame at a time."""

import contextlib
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, Self

import numpy as np
from etils import epath

from raunet_jax.core.errors import InputError
from raunet_jax.io.checks import decoding
from raunet_jax.io.staging import local_input, local_output

_BT601 = 6
"""FFmpeg's number for the matrix by which PyAV converts RGB. Untagged, players guess another."""


class VideoReader(contextlib.AbstractContextManager["VideoReader"]):
    """Iterates once over a video's frames, as upright uint8 RGB `[height, width, 3]`.

    Attributes:
      rate: the mean number of frames a second.
      count: the number of frames, if the container states it.
    """

    def __init__(self, path: epath.PathLike) -> None:
        import av

        self._name = str(path)
        with decoding(self._name), contextlib.ExitStack() as stack:
            file = stack.enter_context(local_input(path))
            self._container = stack.enter_context(av.open(str(file.absolute())))
            if not self._container.streams.video:
                raise InputError(f"{path}: holds no video stream.")
            self._stream = self._container.streams.video[0]
            self._stream.cctx.thread_type = "AUTO"
            rate = self._stream.average_rate or self._stream.guessed_rate or 25
            self.rate = Fraction(rate.numerator, rate.denominator)
            self.count: int | None = self._stream.frames or None
            self._stack = stack.pop_all()

    def __iter__(self) -> Iterator[np.ndarray]:
        with decoding(self._name):
            for packet in self._container.demux(self._stream):
                # Threaded decoders drop the error that a cut-off packet would raise.
                if packet.is_corrupt:
                    raise OSError("a frame's data is incomplete")
                for frame in packet.decode():
                    pixels = frame.to_ndarray(format="rgb24")
                    yield np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))

    def __exit__(self, *exception: object) -> None:
        self._stack.close()


class VideoWriter:
    """Writes uint8 RGB frames as H.264 in MP4. The file appears when the block ends without error.

    Frames of even size get 4:2:0 colour, which every player shows. That cannot hold an odd size,
    so those get 4:4:4.
    """

    def __init__(self, path: epath.PathLike, rate: Fraction | float) -> None:
        self._path = path
        self._rate = Fraction(rate).limit_denominator(10_000)
        self._stream: Any = None

    def __enter__(self) -> Self:
        import av

        with contextlib.ExitStack() as stack:
            file = stack.enter_context(local_output(self._path))
            self._container = stack.enter_context(av.open(str(file.absolute()), "w", format="mp4"))
            stack.push(self._flush)
            self._stack = stack.pop_all()
        return self

    def write(self, frame: np.ndarray) -> None:
        """Appends `frame`, `[height, width, 3]`, scaled to the first one's size if it differs."""
        import av

        if self._stream is None:
            height, width = frame.shape[:2]
            options = {"crf": "20", "preset": "veryfast"}
            self._stream = self._container.add_stream("libx264", self._rate, options=options)
            codec = self._stream.cctx
            codec.height, codec.width = height, width
            codec.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"
            codec.colorspace = _BT601
        picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="rgb24")
        self._container.mux(self._stream.encode(picture))

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def _flush(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is not None:
            return
        if self._stream is None:
            raise InputError(f"{self._path}: there are no frames to write.")
        self._container.mux(self._stream.encode(None))
