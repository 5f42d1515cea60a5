"""What all inputs of one `predict` share: the model, the writers and the output folder."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from etils import epath

from raunet_jax import io, overlay
from raunet_jax.config.predict_settings import Role
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.inference.outputs import OPTIONAL_OUTPUTS, writers_of
from raunet_jax.inference.outputs.mask import MASK_ENDINGS, MaskWriter
from raunet_jax.inference.outputs.output_folder import OutputFolder
from raunet_jax.inference.outputs.video_summary import (
    FrameRecord,
    VideoSummary,
    earlier_video_endings,
    frame_name,
)
from raunet_jax.inference.outputs.writer import Destination, OutputWriter
from raunet_jax.inference.segmenter import Segmentation, Segmenter
from raunet_jax.inference.video_options import VideoOptions
from raunet_jax.io.video_frames import TimedFrame
from raunet_jax.io.video_writing import encodable
from raunet_jax.ops.run_lengths import tally

if TYPE_CHECKING:
    from av import VideoFrame

FRAME_THREADS = 32
"""The most frames that are worked on at once, if there are as many cores."""

DoneFrame = tuple[FrameRecord, "VideoFrame | None"]
"""A frame whose files are written, and its picture for the overlay, if there is to be one."""


@dataclasses.dataclass(frozen=True)
class Job:
    """Several threads may use it at once.

    Attributes:
      writers: for the outputs beside the mask.
      colours: `predict.colours`.
      identity: the model and all its settings, as text.
      roles: `predict.roles`.
    """

    segmenter: Segmenter
    folder: OutputFolder
    writers: Sequence[OutputWriter]
    colours: Mapping[str, str]
    video: VideoOptions
    identity: str
    roles: Mapping[str, Role] = dataclasses.field(default_factory=dict)

    def segment(self, scan: Scan, name: object) -> Segmentation:
        """With all that the writers need. An error begins with `name`."""
        probabilities = any(writer.needs_probabilities for writer in self.writers)
        try:
            result = self.segmenter(scan, probabilities=probabilities)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        if any(writer.needs_image for writer in self.writers):
            return dataclasses.replace(result, image=scan.array)
        return result

    def write(self, result: Segmentation, destination: Destination) -> None:
        """Writes the mask and the other outputs."""
        for writer in (MaskWriter(), *self.writers):
            writer.write(result, destination)

    @functools.cached_property
    def possible_writers(self) -> list[OutputWriter]:
        """Those that an earlier `predict` may have used."""
        return [each for each in writers_of(OPTIONAL_OUTPUTS) if self.segmenter.rank in each.ranks]

    def possible_video_endings(self, base: epath.Path) -> list[str]:
        """Of the files that an earlier `predict` may have written for a video."""
        labels = np.zeros((1, 1), np.uint8)
        frame = Segmentation(labels, None, Geometry(labels.shape), self.segmenter.classes)
        beside_masks = [e for writer in self.possible_writers for e in writer.endings(frame)]
        return earlier_video_endings(base, beside_masks)

    def predict_frame(self, frame: TimedFrame, video: Destination, name: object) -> DoneFrame:
        """Each frame of a video is a scan named `<video>/000000` and so on."""
        pixels, own = frame.pixels(), frame_name(frame.number)
        result = self.segment(Scan(pixels, Geometry(pixels.shape[:2])), name)
        self.write(result, destination := Destination(video.path(own), video.sources, self.colours))
        files = {own + ending: digest for ending, digest in destination.written().items()}
        counts, _ = tally(result.labels)
        areas = [counts[number] for number in result.classes.foreground]
        height, width = result.labels.shape
        record = FrameRecord(
            frame.number, frame.time, frame.duration, (height, width), areas, files
        )
        return record, self._drawn(pixels, result.labels) if self.video.overlay else None

    def redraw_frame(self, frame: TimedFrame, video: Destination) -> "VideoFrame":
        """The picture for the overlay, from the mask that `predict_frame` wrote."""
        mask = video.path(frame_name(frame.number) + MASK_ENDINGS["frame"])
        labels, _ = io.read_labels(mask, self.segmenter.classes)
        return self._drawn(frame.pixels(), labels)

    def summary(self, base: epath.Path, name: str) -> VideoSummary:
        """The tables and timeline of the video called `name`, to be written at `base`."""
        return VideoSummary(base, name, self.segmenter.classes, self._palette, self.video)

    @functools.cached_property
    def _palette(self) -> np.ndarray:
        return overlay.class_colours(self.segmenter.classes, self.colours)

    def _drawn(self, pixels: np.ndarray, labels: np.ndarray) -> "VideoFrame":
        return encodable(overlay.blend(pixels, labels, self.segmenter.classes, self._palette))
