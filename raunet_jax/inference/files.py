"""Predicting files: frames, volumes and videos in, masks out."""

import contextlib
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.data.sources import Input
from raunet_jax.errors import InputError
from raunet_jax.geometry import Geometry, Scan
from raunet_jax.inference.ledger import Ledger
from raunet_jax.inference.planning import planning_paths, write_planning
from raunet_jax.inference.predictor import Predictor
from raunet_jax.io.paths import resolved
from raunet_jax.io.tables import write_csv
from raunet_jax.overlay import blend
from raunet_jax.progress import progress_bar
from raunet_jax.threads import map_ahead

_ENDINGS = {"frame": ".png", "volume": ".nii.gz", "video": ".overlay.mp4"}


def checked_inputs(
    found: Sequence[Input], output: epath.Path, *, overwrite: bool = False
) -> list[Input]:
    """`found`, less the masks of an earlier `predict` into `output`.

    Raises:
      InputError: if an output would replace an input, or any file that `Ledger` protects.
    """
    ledger = Ledger(output, overwrite)
    inputs = [each for each in found if not ledger.wrote(each.paths[0])]
    if not inputs:
        raise InputError(f"The input holds nothing but the masks that predict wrote to {output}.")
    sources = {resolved(path) for each in inputs for path in each.paths}
    for each in inputs:
        target = output / (each.name + _ENDINGS[each.kind])
        if resolved(target) in sources:
            raise InputError(f"The output {target} is one of the inputs. Choose another --output.")
        ledger.check(target, each.paths[0])
    return inputs


def predict_files(
    predictor: Predictor,
    inputs: Sequence[Input],
    output: epath.Path,
    *,
    probabilities: bool = False,
    planning: bool = False,
    overwrite: bool = False,
) -> list[str | None]:
    """Writes what it can under `output`, and returns for each input why it failed, if it did.

    A video gives `<name>/000000.png` and so on, `<name>.overlay.mp4` and `<name>.areas.csv`.
    """
    problems: list[str | None] = []
    with (
        contextlib.closing(Ledger(output, overwrite)) as ledger,
        progress_bar("Predicting", len(inputs)) as advance,
    ):
        writer = _Writer(predictor, output, probabilities, planning, ledger)
        for kind, alike in itertools.groupby(inputs, lambda each: each.kind):
            # Memory holds one volume at a time, and a video has threads of its own.
            for problem in (map_ahead if kind == "frame" else map)(writer.attempt, alike):
                problems.append(problem)
                advance()
    return problems


@dataclass(frozen=True)
class _Writer:
    predictor: Predictor
    folder: epath.Path
    probabilities: bool
    planning: bool
    ledger: Ledger

    def attempt(self, each: Input) -> str | None:
        try:
            if each.kind == "video":
                self._video(each.name, each.paths[0])
            else:
                scan = io.read_image(each.paths, channels=self.predictor.members[0].plan.channels)
                self._scan(scan, each.name, each.paths[0])
        except InputError as error:
            return str(error)
        return None

    def _scan(self, scan: Scan, name: str, source: epath.Path) -> np.ndarray:
        try:
            prediction = self.predictor(scan, probabilities=self.probabilities)
        except InputError as error:
            raise InputError(f"{source}: {error}") from error
        labels, grid, classes = prediction.labels, scan.geometry, self.predictor.classes
        base, volume = self.folder / name, grid.affine is not None
        writing = functools.partial(self.ledger.writing, source=source)
        with writing(self.folder / (name + _ENDINGS["volume" if volume else "frame"])) as mask:
            io.write_mask(mask, labels, grid, classes)
        shares = io.probabilities_path(mask, grid)
        # These belong to the mask that was just replaced.
        for path in [shares, *(planning_paths(base, classes) if volume else ())]:
            if self.ledger.wrote(path, None if self.ledger.overwrite else source):
                path.unlink()
        if prediction.probabilities is not None:
            with writing(shares):
                io.write_probabilities(shares, prediction.probabilities, grid)
        if self.planning and volume:
            write_planning(base, labels, grid, classes, writing)
        return labels

    def _video(self, name: str, source: epath.Path) -> None:
        classes = self.predictor.classes
        names, areas = classes.names[classes.foreground.start :], []

        def segment(numbered: tuple[int, np.ndarray]) -> tuple[np.ndarray, list[int]]:
            number, frame = numbered
            scan = Scan(frame, Geometry(frame.shape[:2]))
            labels = self._scan(scan, f"{name}/{number:06d}", source)
            counts = [int(np.count_nonzero(labels == c)) for c in classes.foreground]
            return blend(frame, labels, classes), counts

        with (
            io.VideoReader(source) as frames,
            self.ledger.writing(self.folder / f"{name}.areas.csv", source) as table,
        ):
            with (
                self.ledger.writing(self.folder / (name + _ENDINGS["video"]), source) as path,
                io.VideoWriter(path, frames.rate) as overlay,
                progress_bar(name, frames.count) as advance,
                contextlib.closing(map_ahead(segment, enumerate(frames))) as results,
            ):
                for number, (picture, counts) in enumerate(results):
                    overlay.write(picture)
                    areas.append([number, "; ".join(itertools.compress(names, counts)), *counts])
                    advance()
            write_csv(table, [["frame", "present", *names], *areas])
