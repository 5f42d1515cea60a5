"""Predicting files: frames, volumes and videos in, masks and the other outputs out."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.discovery.find_inputs import Input
from raunet_jax.inference.outputs import OPTIONAL_OUTPUTS, writers_of
from raunet_jax.inference.outputs.ledger import Ledger
from raunet_jax.inference.outputs.mask import MASK_ENDINGS, MaskWriter
from raunet_jax.inference.outputs.video_summary import (
    OVERLAY_ENDING,
    FrameSummary,
    summarise_frame,
    write_video_summary,
)
from raunet_jax.inference.outputs.writer import Destination, OutputWriter
from raunet_jax.inference.segmenter import Segmentation, Segmenter
from raunet_jax.io.paths import resolved
from raunet_jax.runtime.progress import progress_bar
from raunet_jax.runtime.threads import map_ahead


def checked_inputs(
    found: Sequence[Input], output: epath.Path, *, overwrite: bool = False
) -> list[Input]:
    """`found`, less the masks of an earlier `predict` into `output`.

    Raises:
      InputError: if an output would replace an input, or any file that `Ledger` protects.
    """
    ledger, endings = Ledger(output, overwrite), MASK_ENDINGS | {"video": OVERLAY_ENDING}
    inputs = [each for each in found if not ledger.wrote(each.paths[0])]
    if not inputs:
        raise InputError(f"The input holds nothing but the masks that predict wrote to {output}.")
    sources = {resolved(path) for each in inputs for path in each.paths}
    for each in inputs:
        target = output / (each.name + endings[each.kind])
        if resolved(target) in sources:
            raise InputError(f"The output {target} is one of the inputs. Choose another --output.")
        ledger.check(target, each.paths[0])
    return inputs


def predict_files(
    segmenter: Segmenter,
    inputs: Sequence[Input],
    output: epath.Path,
    writers: Sequence[OutputWriter] = (),
    *,
    overwrite: bool = False,
) -> list[str | None]:
    """Writes what it can under `output`, and returns for each input why it failed, if it did.

    Args:
      writers: for the outputs beside the mask.
    """
    problems: list[str | None] = []
    with (
        contextlib.closing(Ledger(output, overwrite)) as ledger,
        progress_bar("Predicting", len(inputs)) as advance,
    ):
        job = _Job(segmenter, writers, output, ledger)
        for kind, alike in itertools.groupby(inputs, lambda each: each.kind):
            # Memory holds one volume at a time, and a video has threads of its own.
            for problem in (map_ahead if kind == "frame" else map)(job.attempt, alike):
                problems.append(problem)
                advance()
    return problems


@dataclasses.dataclass(frozen=True)
class _Job:
    segmenter: Segmenter
    writers: Sequence[OutputWriter]
    folder: epath.Path
    ledger: Ledger

    def attempt(self, each: Input) -> str | None:
        destination = Destination(self.folder / each.name, each.paths, self.ledger)
        try:
            if each.kind == "video":
                self._video(each.name, destination)
            else:
                self._scan(io.read_image(each.paths, channels=self.segmenter.channels), destination)
        except InputError as error:
            return str(error)
        return None

    @functools.cached_property
    def _possible_writers(self) -> list[OutputWriter]:
        return [each for each in writers_of(OPTIONAL_OUTPUTS) if self.segmenter.rank in each.ranks]

    def _scan(self, scan: Scan, destination: Destination) -> Segmentation:
        probabilities = any(writer.needs_probabilities for writer in self.writers)
        try:
            result = self.segmenter(scan, probabilities=probabilities)
        except InputError as error:
            raise InputError(f"{destination.sources[0]}: {error}") from error
        MaskWriter().write(result, destination)
        for writer in self._possible_writers:  # Their files belong to the mask just replaced.
            for ending in writer.endings(result):
                destination.remove_earlier(ending)
        for writer in self.writers:
            writer.write(result, destination)
        return result

    def _video(self, name: str, destination: Destination) -> None:
        """Each frame is a scan named `<name>/000000` and so on."""

        def segment(numbered: tuple[int, np.ndarray]) -> FrameSummary:
            number, frame = numbered
            own = dataclasses.replace(destination, base=destination.base / f"{number:06d}")
            return summarise_frame(frame, self._scan(Scan(frame, Geometry(frame.shape[:2])), own))

        with (
            io.VideoReader(destination.sources[0]) as frames,
            progress_bar(name, frames.count) as advance,
            contextlib.closing(map_ahead(segment, enumerate(frames))) as summaries,
        ):

            def counted() -> Iterator[FrameSummary]:
                for summary in summaries:
                    yield summary
                    advance()

            write_video_summary(counted(), frames.rate, self.segmenter.classes, destination)
