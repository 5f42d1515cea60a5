"""What a whole video gets beside its frames' masks: an overlay, and a table of areas."""

import itertools
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from raunet_jax import io, overlay
from raunet_jax.core.classes import ClassTable
from raunet_jax.inference.outputs.writer import Destination
from raunet_jax.inference.segmenter import Segmentation
from raunet_jax.io.csv_files import write_csv

OVERLAY_ENDING = ".overlay.mp4"


class FrameSummary(NamedTuple):
    """A frame with its mask drawn on it, and the pixels of each foreground class."""

    picture: np.ndarray
    areas: list[int]


def summarise_frame(frame: np.ndarray, result: Segmentation) -> FrameSummary:
    """The part of the work that can be done for many frames at once."""
    areas = [int(np.count_nonzero(result.labels == c)) for c in result.classes.foreground]
    return FrameSummary(overlay.blend(frame, result.labels, result.classes), areas)


def write_video_summary(
    frames: Iterable[FrameSummary], rate: Fraction, classes: ClassTable, destination: Destination
) -> None:
    """Streams `frames` into the overlay, and then writes the table."""
    names, rows = classes.names[classes.foreground.start :], []
    with destination.writing(".areas.csv") as table:
        with destination.writing(OVERLAY_ENDING) as path, io.VideoWriter(path, rate) as video:
            for number, (picture, areas) in enumerate(frames):
                video.write(picture)
                rows.append([number, "; ".join(itertools.compress(names, areas)), *areas])
        write_csv(table, [["frame", "present", *names], *rows])
