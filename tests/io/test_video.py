from fractions import Fraction

import av
import numpy as np
import pytest

from raunet_jax import io
from raunet_jax.core.errors import InputError


def frames(height, width, count=6):
    for index in range(count):
        frame = np.full((height, width, 3), (30 * index, 90, 200), np.uint8)
        frame[:16, :16] = 255
        yield frame


def encode(path, pictures, rotation=0, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", 25)
        stream.cctx.height, stream.cctx.width = pictures[0].shape[:2]
        stream.set_display_rotation(rotation)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode(None))


def close(a, b):
    return np.shape(a) == np.shape(b) and np.abs(np.subtract(a, b, dtype=float)).mean() < 4


@pytest.mark.parametrize("size", [(48, 64), (35, 81)])
@pytest.mark.parametrize("rate", [25.0, Fraction(30000, 1001)])
def test_frames_size_and_rate_round_trip(tmp_path, size, rate):
    path = tmp_path / "new/a.mp4"
    with io.VideoWriter(path, rate) as writer:
        for frame in frames(*size):
            writer.write(frame)
        assert not path.exists()
    with av.open(str(path)) as container:
        assert container.streams.video[0].codec_context.name == "h264"
    with io.VideoReader(path) as reader:
        assert (reader.rate, reader.count) == (rate, 6)
        assert close(list(reader), list(frames(*size)))


def test_rotation_is_applied(tmp_path):
    encode(tmp_path / "a.mp4", list(frames(48, 64)), rotation=-90)
    with io.VideoReader(tmp_path / "a.mp4") as reader:
        frame = next(iter(reader))
    assert frame.shape == (64, 48, 3)
    assert frame[:12, -12:].min() > 230


@pytest.mark.parametrize("options", [{}, {"movflags": "faststart"}])
def test_truncated_videos_are_refused(tmp_path, options):
    path = tmp_path / "a.mp4"
    encode(path, np.random.default_rng(0).integers(0, 256, (8, 48, 64, 3), np.uint8), **options)
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(InputError, match=r"a\.mp4: cannot be read"), io.VideoReader(path) as reader:
        list(reader)


def test_an_unfinished_video_leaves_nothing(tmp_path):
    def interrupted():
        with io.VideoWriter(tmp_path / "a.mp4", 25) as writer:
            writer.write(next(frames(48, 64)))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    with pytest.raises(InputError, match="no frames"), io.VideoWriter(tmp_path / "a.mp4", 25):
        pass
    assert not list(tmp_path.iterdir())
