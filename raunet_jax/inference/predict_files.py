"""Predicting files: frames, volumes and videos in, masks and the other outputs out."""

import contextlib
import dataclasses
import hashlib
import itertools
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from etils import epath

from raunet_jax import io
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Scan
from raunet_jax.data.discovery.find_inputs import Input
from raunet_jax.inference.job import FRAME_THREADS, Job
from raunet_jax.inference.predict_video import forget_finished, predict_video
from raunet_jax.inference.segmenter import Segmentation, Segmenter
from raunet_jax.ops.boxes import memory_order
from raunet_jax.runtime.progress import progress_bar
from raunet_jax.runtime.threads import map_ahead

_OVERLAP_BYTES = 2**29
"""A volume or a result that is larger shares the memory with no other."""


def read_scan(paths: Sequence[epath.Path], segmenter: Segmenter) -> Scan:
    """An image, read as those of the segmenter's training were."""
    return io.read_for(segmenter.classes, paths, segmenter.channels)


def predict_files(job: Job, inputs: Sequence[Input]) -> list[str | None]:
    """Writes what it can, and returns for each input why it failed, if it did."""
    problems: list[str | None] = []
    files = _Files(job)
    with job.folder.opened(), progress_bar("Predicting", len(inputs)) as advance:
        for kind, alike in itertools.groupby(inputs, lambda each: each.kind):
            work = {"frame": files.frames, "volume": files.volumes, "video": files.videos}[kind]
            with contextlib.closing(work(list(alike))) as outcomes:
                for problem in outcomes:
                    problems.append(problem)
                    advance()
    for each in inputs:
        if each.kind == "video" and not any(problems):
            forget_finished(job, each)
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


def _held_bytes(result: Segmentation) -> int:
    arrays = result.labels, result.probabilities, result.image
    return sum(array.nbytes for array in arrays if array is not None)


@dataclasses.dataclass(frozen=True)
class _Files:
    job: Job

    def frames(self, inputs: Sequence[Input]) -> Generator[str | None]:
        def predict(each: Input) -> None:
            scan = read_scan(each.paths, self.job.segmenter)
            self._save(each, _content_digest(scan), self.job.segment(scan, each.paths[0]))

        return map_ahead(lambda each: _problem(predict, each), inputs, FRAME_THREADS)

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
                    result = self.job.segment(scan, each.paths[0])
                    del scan, current
                except InputError as error:
                    problem = str(error)
                if writing:
                    yield writing.result()
                    writing = None
                if problem:
                    yield problem
                    continue
                if following and _held_bytes(result) <= _OVERLAP_BYTES:
                    writing = pool.submit(_problem, self._save, each, content, result)
                else:
                    yield _problem(self._save, each, content, result)
                del result

    def videos(self, inputs: Sequence[Input]) -> Generator[str | None]:
        return (_problem(predict_video, self.job, each) for each in inputs)

    def _read(self, each: Input) -> tuple[Scan, str]:
        scan = read_scan(each.paths, self.job.segmenter)
        self.job.folder.check(each, content := _content_digest(scan))
        return scan, content

    def _save(self, each: Input, content: str, result: Segmentation) -> None:
        job = self.job

        def possible(base: epath.Path) -> list[str]:
            return [e for w in job.possible_writers for e in w.earlier_endings(result, base)]

        with job.folder.replacing(each, content, possible, job.colours) as destination:
            job.write(result, dataclasses.replace(destination, roles=job.roles, name=each.name))
