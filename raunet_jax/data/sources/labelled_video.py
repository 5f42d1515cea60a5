"""Videos as cases: each frame that has a mask, be that a picture or a frame of a mask video."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from etils import epath

from raunet_jax.config.data_settings import FRAME, STRUCTURE
from raunet_jax.core.errors import InputError
from raunet_jax.data.sources.folders import known_suffix
from raunet_jax.data.sources.layout import Layout, Match
from raunet_jax.data.sources.patterns import Fields
from raunet_jax.io.paths import VIDEOS
from raunet_jax.io.video_stills import count_stills, still_path


def is_video(path: epath.Path) -> bool:
    """Whether `path` is named like a video."""
    return known_suffix(path) in VIDEOS


def label_stills(layout: Layout, label: Match) -> list[Match]:
    """The mask of each frame that `label` holds. `{frame}` is spelt as `predict` numbers masks."""
    if is_video(label.path):
        stills = (still_path(label.path, n) for n in range(count_stills(label.path)))
        return [Match(each, label.pattern, label.fields | {FRAME: each.stem}) for each in stills]
    if not layout.has_frames or not label.fields.get(FRAME, "").isdecimal():
        raise InputError(
            f"{label.path}: is a mask of a video, but of which frame? Put {{frame}} in data.labels "
            "just where the frame's number is, as in 'masks/{group}/frame_{frame}.png'."
        )
    return [label._replace(fields=label.fields | {FRAME: f"{int(label.fields[FRAME]):06d}"})]


def as_stills(layout: Layout, matches: Sequence[Match]) -> Iterator[Match]:
    """`matches`, with each video that has labels replaced by its labelled frames."""
    frames: dict[frozenset, dict[str, None]] = defaultdict(dict)
    mask_videos = {}
    for label in (match for match in matches if match.pattern is layout.label):
        if is_video(label.path):
            mask_videos[_video(label.fields)] = label.path
        for still in label_stills(layout, label):
            frames[_video(label.fields)][still.fields[FRAME]] = None
            yield still
    for video in (match for match in matches if match.pattern is not layout.label):
        key = _video(video.fields)
        if key not in frames:
            yield video
        if key in mask_videos and (count := count_stills(video.path)) != len(frames[key]):
            raise InputError(
                f"{mask_videos[key]}: has {len(frames[key])} frames, and {video.path} has {count}, "
                "so masks would not fall on their frames. Export one mask for each frame."
            )
        for frame in frames.get(key, ()):
            path = still_path(video.path, int(frame))
            yield Match(path, video.pattern, video.fields | {FRAME: frame})


def _video(fields: Fields) -> frozenset:
    return frozenset(item for item in fields.items() if item[0] not in (FRAME, STRUCTURE))
