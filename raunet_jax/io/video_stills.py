"""One frame of a video, taken as a picture.

Its path is that of the video, as if that were a folder: `operation.mp4/000010.png`. `predict`
numbers a video's masks in the same way.
"""

from etils import epath


def still_path(video: epath.Path, number: int) -> epath.Path:
    """Of the frame `number`, counted from 0 in the order shown."""
    return video / f"{number:06d}.png"
