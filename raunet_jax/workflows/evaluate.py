"""Scoring a folder of masks, with the classes and the layout of a model or a config."""

import contextlib
import dataclasses
import os
from collections.abc import Sequence

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.config import Config, load_config
from raunet_jax.config.data_settings import READING, DataSettings, PathPatterns
from raunet_jax.config.load import apply_overrides
from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.core.classes import ClassTable, is_name
from raunet_jax.core.errors import InputError
from raunet_jax.core.geometry import Scan
from raunet_jax.core.settings import Settings, listed_settings
from raunet_jax.core.text import normal
from raunet_jax.data.class_table import class_table
from raunet_jax.data.dataset import find_dataset
from raunet_jax.data.discovery.find_inputs import find_inputs
from raunet_jax.data.discovery.pair_predictions import Pair, pair_predictions
from raunet_jax.data.sources.passed_over import PassedOver
from raunet_jax.evaluation.known_cases import score_apart, spread_over_groups
from raunet_jax.evaluation.mask_files import Images, classes_in, measure_files
from raunet_jax.evaluation.report import Example, notable_cases, write_report
from raunet_jax.evaluation.score_files import REPORT_FILE, write_scores
from raunet_jax.evaluation.scores import Scores
from raunet_jax.io.paths import ZIP, user_path
from raunet_jax.io.video_stills import still_path
from raunet_jax.runs.crossval_folder import is_crossval
from raunet_jax.runs.loading import read_spec
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.runtime.progress import console
from raunet_jax.workflows.evaluate_known import known_cases

_ADJUSTABLE = ("scores.", *(f"data.{key}=" for key in READING))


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

    The cases that `model` was trained on are scored apart, under `Scores.training`.

    Args:
      pred, truth: folders of masks, which are paired by name or by the model's layout.
      output: the folder for `report.html`, `scores.csv` and `scores.json`.
      model: a run, cross-validation or bundle, for the classes, layout and `scores` settings.
      config: gives those in place of `model`. With neither, each label value is a class.
      images: what was segmented, for the report and to recognise the model's own cases. Unset:
        those under `truth`, if any.
      overrides: settings of the `scores` section, such as `scores.tolerance=1`; and those
        that say how files are read, such as `data.mask_threshold`.
      only_predicted: leave out the truths that have no prediction.
    """
    if fixed := [override for override in overrides if not override.startswith(_ADJUSTABLE)]:
        raise InputError(
            f"--set {fixed[0]}: without --config, only {listed_settings(_ADJUSTABLE)} can be set."
        )
    folder = user_path(output)
    if RunFolder(folder).record_file.exists():
        raise InputError(f"{output} is a run, whose report would be lost. Choose another --output.")
    if is_crossval(folder):
        raise InputError(
            f"{output} is a cross-validation, whose summary would be lost. Choose another --output."
        )
    spec = read_spec(model) if model else None
    task = apply_overrides(_task(spec, config), overrides)
    patterns, channels, settings = task.patterns, task.channels, task.scores
    passed = PassedOver()
    has_names = task.classes and any(is_name(v) for own in task.classes.values for v in own)
    by_name = bool(has_names) and not (patterns and patterns.labels)
    pairs = pair_predictions(
        pred,
        truth,
        patterns,
        data=task.data,
        by_name=by_name,
        only_predicted=only_predicted,
        passed=passed,
    )
    for line in passed.lines():
        console.print(line)
    reading = task.data.model_dump(include=set(READING), exclude_defaults=True)
    classes = dataclasses.replace(task.classes or classes_in(pairs), **reading)
    inputs = find_inputs(images, patterns, channels, series=classes.series) if images else []
    if not images:
        with contextlib.suppress(InputError):
            inputs = find_inputs(truth, patterns, channels, series=classes.series)
    # A zip of DICOM files may hold a series and its labels.
    truths = {pair.truth.path for pair in pairs if pair.truth.path.suffix.lower() != ZIP}
    paths = {normal(each.name): each.paths for each in inputs if each.paths[0] not in truths}
    videos = {normal(each.name): each.paths[0] for each in inputs if each.kind == "video"}
    for video, _, frame in (pair.name.rpartition("/") for pair in pairs):
        if video in videos and frame.isdecimal():
            paths[f"{video}/{frame}"] = (still_path(videos[video], int(frame)),)
    sources, lone = Images(paths, channels), [p.truth.path for p in pairs if p.name not in paths]
    known = known_cases(model, spec, lone) if model and spec else None
    measures, seen = measure_files(pairs, classes, settings, sources, known)
    groups = {pair.name: pair.group for pair in pairs if pair.named_group}
    scores = score_apart(measures, spread_over_groups(seen, groups), classes, settings)
    write_scores(scores, folder)

    pair_of = {pair.name: pair for pair in pairs}
    examples = (
        _example(kind, pair_of[name], sources, classes)
        for kind, name in notable_cases(scores).items()
    )
    facts = {"Predictions": str(pred), "Truths": str(truth)}
    if not paths:
        facts["Images"] = "not shown; give evaluate their folder with --images"
    if model and not known:
        facts["Training cases"] = "not looked for, since this bundle has no record of them"
        console.print(f"Training cases were {facts['Training cases']}.")
    write_report(
        folder / REPORT_FILE, "Evaluation", classes, scores=scores, facts=facts, examples=examples
    )
    return scores


class _Task(Settings):
    """What a model or a config says of the masks. With neither, the defaults hold."""

    classes: ClassTable | None = None
    patterns: PathPatterns | None = None
    channels: int = 1
    scores: ScoreSettings = ScoreSettings()
    data: DataSettings = DataSettings()


def _task(spec: ModelSpec | None, source: Config | str | os.PathLike | None) -> _Task:
    if spec:
        return _Task(
            classes=spec.classes,
            patterns=spec.patterns,
            channels=spec.plan.channels,
            scores=spec.scores,
        )
    if source:
        config = load_config(source)
        data = config.data
        classes = class_table(data, None) if data.classes else find_dataset(data).classes
        return _Task(classes=classes, patterns=data.patterns, scores=config.scores, data=data)
    return _Task()


def _example(kind: str, pair: Pair, images: Images, classes: ClassTable) -> Example:
    predicted, grid = io.read_labels(pair.prediction, classes)
    scan = Scan(np.broadcast_to(np.uint8(0), (*grid.shape, 1)), grid)
    if pair.name in images.paths:
        try:
            shown = images.read(pair.name, classes)
            scan, predicted = shown, io.read_labels(pair.prediction, classes, shown.geometry)[0]
        except InputError as error:
            console.print(f"The report shows {pair.name} without its image. {error}")
    truth = pair.truth.read(classes, scan.geometry)
    return Example(kind, pair.name, scan, truth, predicted)
