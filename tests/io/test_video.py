import contextlib
import struct
from fractions import Fraction
from types import SimpleNamespace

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


def encode(path, pictures, codec="libx264", *, turn=(0,), times=None, aspect=1, **options):
    """`times` are in milliseconds."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 25)
        stream.cctx.height, stream.cctx.width = pictures[0].shape[:2]
        stream.cctx.sample_aspect_ratio, stream.cctx.gop_size = aspect, 12
        if times:
            stream.cctx.time_base, stream.cctx.max_b_frames = Fraction(1, 1000), 0
        if turn != (0,):
            stream.set_display_rotation(*turn)
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            if times:
                frame.pts, frame.time_base = times[number], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def noise(count=30):
    return np.random.default_rng(0).integers(0, 256, (count, 32, 48, 3), np.uint8)


def read(path):
    """The times of the frames, and the loss."""
    with io.VideoReader(path) as reader:
        return [float(frame.time) for frame in reader.timed()], reader.loss


def decodable(path):
    """How many frames FFmpeg gives in one thread, if errors are passed over."""
    count = 0
    with av.open(str(path)) as container:
        container.streams.video[0].cctx.thread_count = 1
        for packet in container.demux(video=0):
            with contextlib.suppress(av.FFmpegError):
                count += len(packet.decode())
    return count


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


@pytest.mark.parametrize("vflip", [False, True])
@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_turns_flips_and_wide_pixels(tmp_path, degrees, hflip, vflip):
    stored = list(frames(48, 64, 2))
    path = encode(tmp_path / "a.mp4", stored, turn=(degrees, hflip, vflip), aspect=Fraction(4, 3))
    # FFmpeg's `-display_rotation` is anticlockwise, and its flips come after it.
    shown = np.rot90(stored, degrees // 90, (1, 2))[:, :: -1 if vflip else 1, :: -1 if hflip else 1]
    with io.VideoReader(path) as reader:
        assert close(list(reader), shown)
        assert reader.pixel_aspect == (Fraction(3, 4) if degrees % 180 else Fraction(4, 3))


def test_a_clean_aperture_is_cut_out_before_turning(tmp_path):
    stored = np.array(list(frames(48, 64, 2)))
    path = encode(tmp_path / "a.mp4", stored, turn=(90,))
    data = bytearray(path.read_bytes())
    # 40 wide and 32 high, with its centre 4 to the left of the picture's.
    aperture = struct.pack(">I4s8i", 40, b"clap", 40, 1, 32, 1, -4, 1, 0, 1)
    for box in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.rindex(box) - 4
        data[at : at + 4] = (int.from_bytes(data[at : at + 4]) + 40).to_bytes(4)
    at = data.rindex(b"avcC") - 4
    path.write_bytes(data[:at] + aperture + data[at:])
    with io.VideoReader(path) as reader:
        assert close(list(reader), np.rot90(stored[:, 8:40, 8:48], 1, (1, 2)))


@pytest.mark.parametrize("ending", ["mp4", "mkv", "ts"])
def test_a_varying_rate_and_wide_pixels_reach_the_copy(tmp_path, ending):
    times = [0, 40, 80, 400, 410, 5000, 5040]
    path = encode(tmp_path / f"a.{ending}", noise(7), times=times, aspect=Fraction(4, 3))
    with io.VideoReader(path) as reader:
        with io.VideoWriter(tmp_path / "b.mp4", reader.rate, reader.pixel_aspect) as writer:
            for frame in reader.timed():
                writer.write(frame.pixels(), frame.time, frame.duration)
        assert not reader.loss
    with av.open(str(tmp_path / "b.mp4")) as copy:
        assert [round(1000 * frame.time) for frame in copy.decode(video=0)] == times
        assert copy.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
        # A transport stream does not say how long its last frame lasts.
        assert 5.04 < copy.duration / av.time_base < (6 if ending == "ts" else 5.1)


FORMATS = {
    **dict.fromkeys(["mkv", "ts", "mts", "m2ts", "flv", "avi"], "libx264"),
    **dict.fromkeys(["mpg", "mxf"], "mpeg2video"),
    **dict.fromkeys(["webm", "ogv"], "libvpx"),
}


@pytest.mark.parametrize("ending", FORMATS)
def test_a_whole_video_has_no_loss_and_half_of_one_gives_its_frames(tmp_path, ending):
    path = encode(tmp_path / f"a.{ending}", noise(), FORMATS[ending])
    assert io.kind(path) == "video"
    assert read(path) == ([number / 25 for number in range(30)], "")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    times, loss = read(path)
    assert 0 < len(times) == decodable(path) < 30
    assert loss


@pytest.mark.parametrize("rest", [False, True], ids=["cut", "lost"])
def test_a_transport_stream_that_lacks_whole_packets(tmp_path, rest):
    path = encode(tmp_path / "a.ts", noise())
    with av.open(str(path)) as container:
        at = [packet.pos for packet in container.demux()][17] + 188
    data = path.read_bytes()
    path.write_bytes(data[:at] + data[at + 188 :] * rest)
    times, loss = read(path)
    assert len(times) == decodable(path)
    assert loss


def places(path):
    with av.open(str(path)) as container:
        return [packet.pos for packet in container.demux() if packet.size]


@pytest.mark.parametrize("zeroed", [False, True], ids=["dropped", "zeroed"])
@pytest.mark.parametrize(
    ("ending", "codec"), [("wmv", "wmv2"), ("mxf", "mpeg2video"), ("avi", "ffvhuff")]
)
def test_frames_lost_in_the_middle_are_named(tmp_path, ending, codec, zeroed):
    path = encode(tmp_path / f"a.{ending}", noise(), codec)
    assert read(path) == ([number / 25 for number in range(30)], "")
    starts, data = sorted(set(places(path))), path.read_bytes()
    # The place of a frame in AVI is behind its header.
    start, stop = (at - 8 * (ending == "avi") for at in starts[len(starts) // 2 :][:2])
    path.write_bytes(data[:start] + bytes(stop - start) * zeroed + data[stop:])
    times, loss = read(path)
    assert len(times) == decodable(path) < 30
    assert ("is missing" if ending == "wmv" else "only 29 of 30 frames") in loss


def x264(path, steps, coding="bframes=3"):
    """A frame at each of `steps`, in 25ths of a second."""
    with av.open(str(path), "w") as container:
        options = {"x264-params": f"{coding}:keyint=12:b-adapt=0:scenecut=0"}
        stream = container.add_stream("libx264", 25, options=options)
        stream.cctx.height, stream.cctx.width = 32, 48
        for step, picture in zip(steps, noise(len(steps)), strict=True):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts = step
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def copy(source, target, *, skip=0, early=0, hold=0):
    """Leaves out `skip` packets, begins `early` seconds before 0, and holds the last frame."""
    with av.open(str(source)) as old, av.open(target, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        stream.time_base = Fraction(1, 25)
        packets = [packet for packet in old.demux() if packet.size][skip:]
        shift = packets[0].pts + int(early / packets[0].time_base)
        packets[-1].duration += int(hold / packets[-1].time_base)
        for packet in packets:
            packet.stream, packet.pts, packet.dts = stream, packet.pts - shift, packet.dts - shift
            new.mux(packet)


@pytest.mark.parametrize("ending", ["avi", "wmv", "ts"])
def test_pauses_and_a_late_last_frame_are_no_loss(tmp_path, ending):
    # Even steps up to the last ones are what a transport stream has if it is cut, too.
    steps = [*range(10), *range(10 if ending == "ts" else 40, 58), 60, 65]
    copy(x264(tmp_path / "a.ts", steps), str(path := tmp_path / f"b.{ending}"), hold=3)
    times, loss = read(path)
    assert (len(times), loss) == (len(steps), "")


def test_an_avi_from_a_pipe_is_whole(tmp_path):
    source, path = encode(tmp_path / "a.mp4", noise(), "mpeg4"), tmp_path / "b.avi"
    with path.open("wb") as file:
        copy(source, SimpleNamespace(name=path.name, write=file.write))
    assert read(path) == ([number / 25 for number in range(30)], "")


def test_frames_that_an_edit_list_hides_are_no_loss(tmp_path):
    copy(encode(tmp_path / "a.mp4", noise()), str(tmp_path / "b.mp4"), early=Fraction(5, 25))
    assert read(tmp_path / "b.mp4") == ([number / 25 for number in range(25)], "")


@pytest.mark.parametrize("ending", ["ts", "avi", "mxf", "h264"])
@pytest.mark.parametrize("coding", ["open-gop=1", "intra-refresh=1:bframes=0"])
def test_a_clip_whose_first_frames_need_earlier_ones_is_whole(tmp_path, coding, ending):
    source = x264(tmp_path / "a.ts", range(40), coding)
    with av.open(str(source)) as container:
        key = [n for n, packet in enumerate(container.demux()) if packet.is_keyframe][1]
    copy(source, str(path := tmp_path / f"b.{ending}"), skip=key)
    times, loss = read(path)
    assert len(times) == decodable(path) < 40 - key
    assert not loss


def test_frames_that_the_decoder_passes_over_are_named(tmp_path):
    path = encode(tmp_path / "a.mp4", noise())
    with av.open(str(path)) as container:
        packets = [(packet.pos, packet.size) for packet in container.demux()]
    data = bytearray(path.read_bytes())
    for at, _ in packets[15:18]:
        data[at + 4] = 24  # A kind of unit that H.264 leaves unspecified.
    path.write_bytes(data)
    times, loss = read(path)
    assert f"only {len(times)} of 30 frames decode" in loss


def test_a_last_frame_without_a_duration_is_no_loss(tmp_path):
    assert read(encode(tmp_path / "a.flv", noise(1), "flv")) == ([0], "")


def test_a_recording_may_begin_between_key_frames(tmp_path):
    path = encode(tmp_path / "a.ts", noise())
    with av.open(str(path)) as container:
        at = [packet.pos for packet in container.demux()][5]
    path.write_bytes(path.read_bytes()[at:])
    assert read(path) == ([number / 25 for number in range(decodable(path))], "")


@pytest.mark.parametrize("number", [3, 57, 58, 59])
def test_a_bad_packet_costs_no_other_frame(tmp_path, number):
    path = encode(tmp_path / "a.mp4", noise(60))
    with av.open(str(path)) as container:
        at, size = [(packet.pos, packet.size) for packet in container.demux()][number]
    data = path.read_bytes()
    path.write_bytes(data[:at] + b"\xff" * size + data[at + size :])
    times, loss = read(path)
    assert 50 < len(times) == decodable(path) < 60
    assert "damaged near frame" in loss


@pytest.mark.parametrize("options", [{}, {"movflags": "faststart"}])
def test_iterating_over_a_truncated_video_fails(tmp_path, options):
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
