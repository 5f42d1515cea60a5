"""What a whole video gets beside its frames' masks: an overlay, and a table of areas."""

import contextlib
import itertools
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from etils import epath

from raunet_jax import io, overlay
from raunet_jax.core.classes import ClassTable
from raunet_jax.inference.outputs.writer import Destination
from raunet_jax.inference.segmenter import Segmentation
from raunet_jax.io.csv_files import write_csv
from raunet_jax.io.video import TimedFrame, encodable
from raunet_jax.ops.run_lengths import tally

if TYPE_CHECKING:
    from av import VideoFrame

OVERLAY_ENDING, _TABLE_ENDING = ".overlay.mp4", ".areas.csv"
FRAME_ENDING = re.compile(r"/\d{6,}\.png")
"""The ending of each frame's mask."""


class FrameSummary(NamedTuple):
    """A frame with its mask drawn on it, when it is shown, and the pixels of each class."""

    picture: "VideoFrame"
    time: Fraction
    duration: Fraction
    areas: list[int]


def summarise_frame(
    frame: TimedFrame, pixels: np.ndarray, result: Segmentation, colours: np.ndarray
) -> FrameSummary:
    """The part of the work that can be done for many frames at once."""
    counts, _ = tally(result.labels)
    picture = encodable(overlay.blend(pixels, result.labels, result.classes, colours))
    areas = [counts[number] for number in result.classes.foreground]
    return FrameSummary(picture, frame.time, frame.duration, areas)


def write_video_summary(
    frames: Iterable[FrameSummary],
    source: io.VideoReader,
    classes: ClassTable,
    destination: Destination,
) -> None:
    """Streams `frames` into the overlay, and then writes the table."""
    names, rows = classes.names[classes.foreground.start :], []
    with destination.writing(OVERLAY_ENDING) as path, contextlib.ExitStack() as stack:
        for number, (picture, time, duration, areas) in enumerate(frames):
            if number == 0:  # Only a frame tells which way up the pixels are.
                video = stack.enter_context(io.VideoWriter(path, source.rate, source.pixel_aspect))
            video.write(picture, time, duration)
            present = "; ".join(itertools.compress(names, areas))
            rows.append([number, present, *areas, round(float(time), 6)])
    with destination.writing(_TABLE_ENDING) as path:
        write_csv(path, [["frame", "present", *names, "time_seconds"], *rows])


def earlier_video_endings(base: epath.Path, beside_masks: Iterable[str]) -> list[str]:
    """Of the files that a video of any length may have at `base`.

    Args:
      beside_masks: the endings that a frame may have beside its mask's.
    """
    names = [path.name for path in base.iterdir()] if base.is_dir() else []
    # A frame's other files may have outlived its mask.
    masks = sorted(filter(FRAME_ENDING.fullmatch, {f"/{n.partition('.')[0]}.png" for n in names}))
    others = [mask.removesuffix(".png") + ending for ending in beside_masks for mask in masks]
    return [OVERLAY_ENDING, _TABLE_ENDING, *masks, *others]
