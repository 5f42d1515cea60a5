"""Predicting files: frames, volumes and videos in, masks out."""

import contextlib
from collections.abc import Sequence

from etils import epath

from raunet_jax import io
from raunet_jax.data.sources import Input
from raunet_jax.errors import InputError
from raunet_jax.geometry import Geometry, Scan
from raunet_jax.inference.ledger import Ledger
from raunet_jax.inference.predictor import Prediction, Predictor
from raunet_jax.io.paths import resolved
from raunet_jax.overlay import blend
from raunet_jax.progress import progress_bar

_ENDINGS = {"frame": ".png", "volume": ".nii.gz", "video": ".overlay.mp4"}
_PROBABILITIES = {"frame": ".probabilities.npz", "volume": ".probabilities.nii.gz"}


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
    overwrite: bool = False,
) -> list[str | None]:
    """Writes what it can under `output`, and returns for each input why it failed, if it did.

    A video gives `<name>/000000.png` and so on, one per frame, and `<name>.overlay.mp4`.
    """
    problems: list[str | None] = []
    with (
        contextlib.closing(Ledger(output, overwrite)) as ledger,
        progress_bar("Predicting", len(inputs)) as advance,
    ):
        writer = _Writer(predictor, output, probabilities, ledger)
        for each in inputs:
            try:
                if each.kind == "video":
                    writer.video(each)
                else:
                    scan = io.read_image(each.paths, channels=predictor.members[0].plan.channels)
                    writer.scan(scan, each.name, each.paths[0])
                problems.append(None)
            except InputError as error:
                problems.append(str(error))
            advance()
    return problems


class _Writer:
    def __init__(
        self, predictor: Predictor, folder: epath.Path, probabilities: bool, ledger: Ledger
    ) -> None:
        self._predictor, self._folder = predictor, folder
        self._probabilities, self._ledger = probabilities, ledger

    def scan(self, scan: Scan, name: str, source: epath.Path) -> Prediction:
        try:
            prediction = self._predictor(scan, probabilities=self._probabilities)
        except InputError as error:
            raise InputError(f"{source}: {error}") from error
        kind = "frame" if scan.geometry.affine is None else "volume"
        with self._ledger.writing(self._folder / (name + _ENDINGS[kind]), source) as path:
            io.write_mask(path, prediction.labels, scan.geometry, self._predictor.classes)
        path = self._folder / (name + _PROBABILITIES[kind])
        if prediction.probabilities is not None:
            with self._ledger.writing(path, source):
                io.write_probabilities(path, prediction.probabilities, scan.geometry)
        elif self._ledger.wrote(path):  # It belongs to the mask that was just replaced.
            path.unlink()
        return prediction

    def video(self, video: Input) -> None:
        source, path = video.paths[0], self._folder / (video.name + _ENDINGS["video"])
        with (
            io.VideoReader(source) as frames,
            self._ledger.writing(path, source),
            io.VideoWriter(path, frames.rate) as overlay,
            progress_bar(video.name, frames.count) as advance,
        ):
            for number, frame in enumerate(frames):
                scan = Scan(frame, Geometry(frame.shape[:2]))
                labels = self.scan(scan, f"{video.name}/{number:06d}", source).labels
                overlay.write(blend(frame, labels, self._predictor.classes))
                advance()
