"""Checking AVI, MXF and WMV files against their own lists. FFmpeg skips their holes in silence."""

import struct
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.video.stream import VideoStream

_UNKNOWN_AVI_LENGTH = 2**30
"""What FFmpeg puts in the header when it writes to a pipe."""
_ASF_DATA = struct.Struct("<16xQ16xQ2x")
"""The header of a WMV's Data Object: its size, and the number of its packets."""
_ASF_MARK = b"\x82\0\0"
"""How each of those packets begins. It is usual, but optional."""


def missing(
    file: Path, container: "InputContainer", video: "VideoStream", frames: int, last: int
) -> str | None:
    """What `file` lists and does not hold, in words; empty if nothing, None if it has no list.

    Args:
      frames: how many it holds.
      last: the time stamp of the last one, which in AVI is its number.
    """
    match container.format.name:
        case "asf":
            return _missing_asf_packets(file)
        case "avi" if (indexed := _indexed_frames(file, video.index)) > 1 and indexed >= frames:
            lost = indexed - frames
        case "avi" if 0 < video.frames < _UNKNOWN_AVI_LENGTH:
            # Unlike the index, the header counts the empty frames that stand for a pause.
            lost = video.frames - 1 - last
        case "mxf" if container.duration_estimation_method == "stream":
            lost = (video.duration or 0) - frames
        case _:
            return None
    return f"it holds only {frames} of {frames + lost} frames" if lost > 0 else ""


def _indexed_frames(avi: Path, stream: int) -> int:
    """FFmpeg adds to the index what it reads, so here it may read only one frame."""
    import av

    with av.open(str(avi.absolute()), options={"probesize": "32"}) as container:
        return len(container.streams[stream].index_entries)


def _missing_asf_packets(asf: Path) -> str | None:
    """A WMV lists no frames, and its rate may vary. But its packets are all of one size."""
    end = asf.stat().st_size
    with asf.open("rb", buffering=0) as stream:
        stream.seek(data := int.from_bytes(stream.read(24)[16:], "little"))
        header = stream.read(_ASF_DATA.size + len(_ASF_MARK))
        if header[_ASF_DATA.size :] != _ASF_MARK:
            return None
        size, count = _ASF_DATA.unpack_from(header)
        length, rest = divmod(size - _ASF_DATA.size, count or 1)
        if rest or not count or length <= 0:  # A live recording states neither.
            return None
        for number in range(count):
            start = stream.seek(data + _ASF_DATA.size + number * length)
            if start + length > end or stream.read(len(_ASF_MARK)) != _ASF_MARK:
                return f"packet {number + 1} of {count} is missing"
    return ""
