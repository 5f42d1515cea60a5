"""Scoring a folder of masks, with the classes and the layout of a model or a config."""

import contextlib
import os
from collections.abc import Sequence

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.classes import ClassTable
from raunet_jax.config import Config, load_config
from raunet_jax.data.sources import Pair, find_dataset, find_inputs, pair_predictions
from raunet_jax.data.sources.class_table import class_table
from raunet_jax.data.sources.names import normal
from raunet_jax.errors import InputError
from raunet_jax.evaluation.files import classes_in, measure_files
from raunet_jax.evaluation.output import REPORT_FILE, write_scores
from raunet_jax.evaluation.report import Example, notable_cases, write_report
from raunet_jax.evaluation.scores import Scores, score
from raunet_jax.experiment import record as records
from raunet_jax.experiment.bundle import read_blueprint
from raunet_jax.geometry import Scan
from raunet_jax.io.images import reorder
from raunet_jax.progress import console


def evaluate(
    pred: epath.PathLike,
    truth: epath.PathLike,
    output: epath.PathLike,
    *,
    model: epath.PathLike | None = None,
    config: Config | str | os.PathLike | None = None,
    images: epath.PathLike | None = None,
    overrides: Sequence[str] = (),
    only_predicted: bool = False,
) -> Scores:
    """Scores the masks under `pred` against those under `truth`, and writes the results.

    Args:
      model: a run or a bundle. With neither it nor `config`, each label value is a class.
      images: what was segmented, for the report. Unset: those under `truth`, if any.
      overrides: settings of the `scores` section, such as `scores.tolerance=1`.
      only_predicted: leave out the truths that have no prediction.
    """
    if fixed := [override for override in overrides if not override.startswith("scores.")]:
        raise InputError(f"--set {fixed[0]}: without --config, only scores.* can be set.")
    classes, channels, folder = None, 1, epath.Path(output).expanduser()
    if (folder / records.FILE).exists():
        raise InputError(f"{output} is a run, whose report would be lost. Choose another --output.")
    known = load_config(config or Config(model={"name": "own"}))
    if model:
        record = read_blueprint(model)
        known, classes, channels = record.config, record.classes, record.plan.channels
    elif config:
        declared = known.data.classes
        classes = class_table(known.data, None) if declared else find_dataset(known.data).classes
    data, settings = known.data if model or config else None, load_config(known, overrides).scores
    pairs = pair_predictions(pred, truth, data, only_predicted=only_predicted)
    classes = classes or classes_in(pairs)
    inputs = find_inputs(images, data, channels) if images else []
    if not images:
        with contextlib.suppress(InputError):
            inputs = find_inputs(truth, data, channels)
    scores = score(measure_files(pairs, classes, settings), classes, settings)
    write_scores(scores, folder)

    by_name = {pair.name: pair for pair in pairs}
    truths = {pair.truth for pair in pairs}
    sources = {normal(each.name): each.paths for each in inputs if each.paths[0] not in truths}
    examples = (
        _example(kind, by_name[name], sources.get(name), channels, classes)
        for kind, name in notable_cases(scores).items()
    )
    facts = {"Predictions": str(pred), "Truths": str(truth)}
    if not sources:
        facts["Images"] = "not shown; give evaluate their folder with --images"
    write_report(
        folder / REPORT_FILE, "Evaluation", classes, scores=scores, facts=facts, examples=examples
    )
    return scores


def _example(
    kind: str, pair: Pair, image: Sequence[epath.Path] | None, channels: int, classes: ClassTable
) -> Example:
    predicted, grid = io.read_labels(pair.prediction, classes)
    scan = Scan(np.broadcast_to(np.uint8(0), (*grid.shape, 1)), grid)
    if image:
        try:
            shown = io.read_image(image, channels=channels)
            names = str(pair.prediction), str(image[0])
            scan, predicted = shown, reorder(predicted, grid, shown.geometry, *names)
        except InputError as error:
            console.print(f"The report shows {pair.name} without its image. {error}")
    truth, _ = io.read_labels(pair.truth, classes, like=scan.geometry)
    return Example(kind, pair.name, scan, truth, predicted)
