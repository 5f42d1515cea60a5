"""Predicting files: frames, volumes and videos in, masks and the other outputs out."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from etils import epath

from raunet_jax import io, overlay
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.discovery.find_inputs import Input
from raunet_jax.inference.outputs import OPTIONAL_OUTPUTS, writers_of
from raunet_jax.inference.outputs.mask import MaskWriter
from raunet_jax.inference.outputs.output_folder import OutputFolder
from raunet_jax.inference.outputs.video_summary import (
    FrameSummary,
    earlier_video_endings,
    summarise_frame,
    write_video_summary,
)
from raunet_jax.inference.outputs.writer import Destination, OutputWriter
from raunet_jax.inference.segmenter import Segmentation, Segmenter
from raunet_jax.io.video import TimedFrame
from raunet_jax.ops.boxes import memory_order
from raunet_jax.runtime.progress import progress_bar
from raunet_jax.runtime.threads import map_ahead

_FRAME_THREADS = 32
"""The most frames that are worked on at once, if there are as many cores."""
_OVERLAP_BYTES = 2**29
"""A volume or a result that is larger shares the memory with no other."""


def read_scan(paths: Sequence[epath.Path], segmenter: Segmenter) -> Scan:
    """An image, read as those of the segmenter's training were."""
    return io.read_image(paths, channels=segmenter.channels, bits=segmenter.classes.frame_bits)


def predict_files(
    segmenter: Segmenter,
    inputs: Sequence[Input],
    folder: OutputFolder,
    writers: Sequence[OutputWriter] = (),
    colours: Mapping[str, str] | None = None,
) -> list[str | None]:
    """Writes what it can in `folder`, and returns for each input why it failed, if it did.

    Args:
      writers: for the outputs beside the mask.
      colours: `predict.colours`.
    """
    problems: list[str | None] = []
    job = _Job(segmenter, writers, colours or {}, folder)
    with folder.opened(), progress_bar("Predicting", len(inputs)) as advance:
        for kind, alike in itertools.groupby(inputs, lambda each: each.kind):
            work = {"frame": job.frames, "volume": job.volumes, "video": job.videos}[kind]
            with contextlib.closing(work(list(alike))) as outcomes:
                for problem in outcomes:
                    problems.append(problem)
                    advance()
    return problems


def _problem[**P](work: Callable[P, object], *args: P.args, **options: P.kwargs) -> str | None:
    try:
        work(*args, **options)
    except InputError as error:
        return str(error)
    return None


def _content_digest(scan: Scan) -> str:
    """A hash of the pixels and of where they lie."""
    array, affine = scan.array, scan.geometry.affine
    layout = array.shape, array.dtype.str, list(map(int, memory_order(array)))
    digest = hashlib.sha256(ascii((layout, None if affine is None else affine.tolist())).encode())
    digest.update(array.ravel("K").data)
    return digest.hexdigest()[:32]


@dataclasses.dataclass(frozen=True)
class _Job:
    segmenter: Segmenter
    writers: Sequence[OutputWriter]
    colours: Mapping[str, str]
    folder: OutputFolder

    def frames(self, inputs: Sequence[Input]) -> Generator[str | None]:
        def predict(each: Input) -> None:
            scan = read_scan(each.paths, self.segmenter)
            self._save(each, _content_digest(scan), self._segment(scan, each))

        return map_ahead(lambda each: _problem(predict, each), inputs, _FRAME_THREADS)

    def volumes(self, inputs: Sequence[Input]) -> Generator[str | None]:
        """Reads the next and writes the last while one is segmented."""
        with ThreadPoolExecutor(2) as pool:
            reading: Future[tuple[Scan, str]] | None = None
            writing: Future[str | None] | None = None
            for each, following in itertools.pairwise([*inputs, None]):
                assert each is not None
                problem, current, reading = None, reading, None
                try:
                    scan, content = current.result() if current else self._read(each)
                    if following and scan.array.nbytes <= _OVERLAP_BYTES:
                        reading = pool.submit(self._read, following)
                    result = self._segment(scan, each)
                    del scan, current
                except InputError as error:
                    problem = str(error)
                if writing:
                    yield writing.result()
                    writing = None
                if problem:
                    yield problem
                    continue
                arrays = [a for a in (result.labels, result.probabilities) if a is not None]
                if following and sum(array.nbytes for array in arrays) <= _OVERLAP_BYTES:
                    writing = pool.submit(_problem, self._save, each, content, result)
                else:
                    yield _problem(self._save, each, content, result)
                del result, arrays

    def videos(self, inputs: Sequence[Input]) -> Generator[str | None]:
        return (_problem(self._video, each) for each in inputs)

    def _read(self, each: Input) -> tuple[Scan, str]:
        scan = read_scan(each.paths, self.segmenter)
        self.folder.check(each, content := _content_digest(scan))
        return scan, content

    def _segment(self, scan: Scan, each: Input) -> Segmentation:
        probabilities = any(writer.needs_probabilities for writer in self.writers)
        try:
            return self.segmenter(scan, probabilities=probabilities)
        except InputError as error:
            raise InputError(f"{each.paths[0]}: {error}") from error

    @functools.cached_property
    def _possible_writers(self) -> list[OutputWriter]:
        return [each for each in writers_of(OPTIONAL_OUTPUTS) if self.segmenter.rank in each.ranks]

    def _write(self, result: Segmentation, destination: Destination) -> None:
        for writer in (MaskWriter(), *self.writers):
            writer.write(result, destination)

    def _save(self, each: Input, content: str, result: Segmentation) -> None:
        def possible(base: epath.Path) -> list[str]:
            return [e for w in self._possible_writers for e in w.earlier_endings(result, base)]

        with self.folder.replacing(each, content, possible, self.colours) as destination:
            self._write(result, destination)

    def _video(self, each: Input) -> None:
        """Each frame is a scan named `<name>/000000` and so on."""
        classes = self.segmenter.classes
        colours = overlay.class_colours(classes, self.colours)
        beside_masks: list[str] = []

        def segment(numbered: tuple[int, TimedFrame]) -> FrameSummary:
            number, frame = numbered
            pixels = frame.pixels()
            result = self._segment(Scan(pixels, Geometry(pixels.shape[:2])), each)
            self._write(result, dataclasses.replace(draft, base=draft.path(f"/{number:06d}")))
            if number == 0:
                beside_masks.extend(e for w in self._possible_writers for e in w.endings(result))
            return summarise_frame(frame, pixels, result, colours)

        def counted(summaries: Iterator[FrameSummary]) -> Iterator[FrameSummary]:
            for summary in summaries:
                yield summary
                advance()

        possible = functools.partial(earlier_video_endings, beside_masks=beside_masks)
        with io.VideoReader(each.paths[0]) as video:
            self.folder.check(each, video.digest)
            with (
                self.folder.replacing(each, video.digest, possible, self.colours) as draft,
                progress_bar(each.name, video.count or None) as advance,
                contextlib.closing(
                    map_ahead(segment, enumerate(video.timed()), _FRAME_THREADS)
                ) as summaries,
            ):
                write_video_summary(counted(summaries), video, classes, draft)
            if video.loss:
                raise InputError(
                    f"{each.paths[0]}: is truncated or damaged: {video.loss}. The frames that can "
                    "be decoded were written. For the rest, copy or export it again, and predict "
                    "it with --overwrite."
                )
