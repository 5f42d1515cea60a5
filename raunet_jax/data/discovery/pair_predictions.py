"""Pairing predicted masks with true ones for `evaluate`."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from etils import epath

from raunet_jax import io
from raunet_jax.config.data_settings import DataSettings, PathPatterns
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import normal, some
from raunet_jax.data.discovery.find_truths import (
    Truths,
    gathered_masks,
    named_labels,
    single_masks,
)
from raunet_jax.data.discovery.hidden_words import revealed
from raunet_jax.data.discovery.roles import images_and_labels, known_layouts
from raunet_jax.data.discovery.stray_masks import hold_labels
from raunet_jax.data.grouped_cases import without_splits
from raunet_jax.data.label_formats import holds_labels
from raunet_jax.data.label_formats.label_source import LabelSource
from raunet_jax.data.names.groups import by_names, coarsened
from raunet_jax.data.sources.annotation_truths import annotation_truths
from raunet_jax.data.sources.folders import bare_name, existing, walk
from raunet_jax.data.sources.passed_over import PassedOver
from raunet_jax.io.images import is_frame
from raunet_jax.io.paths import is_dicom

_BY_PRODUCT = re.compile(r"\.(probabilities|overlay|timeline)\.", re.IGNORECASE)
_LISTED = 20
_NO_MASKS = "that are no masks, or copies of them"
_OTHER_MASKS = "that are not the labels of the data's layout"
_NO_SETTINGS = DataSettings()


@dataclass(frozen=True)
class Pair:
    """A prediction and its truth.

    Attributes:
      name: the prediction's relative path, without a suffix.
      group: its patient or video: as the layout gives it or its name suggests, or else a frame's
        folder. A case that is in none is its own.
      named_group: whether the layout gives it.
    """

    name: str
    group: str
    prediction: epath.Path
    truth: LabelSource
    named_group: bool = False


def pair_predictions(
    pred_folder: epath.PathLike,
    truth_folder: epath.PathLike,
    patterns: PathPatterns | None,
    *,
    data: DataSettings = _NO_SETTINGS,
    only_predicted: bool = False,
    passed: PassedOver | None = None,
) -> list[Pair]:
    """Pairs by relative name without suffix, or by the model's `patterns`, or as the labels say.

    Args:
      data: chooses among the annotations or DICOM labels under the truth folder.
      passed: is told of every file that is in no pair.

    Raises:
      InputError: unless every prediction has one truth and, except with `only_predicted`,
        every truth one prediction.
    """
    pred_top = existing(pred_folder, "The prediction folder")
    truth_top = existing(truth_folder, "The truth folder")
    passed = passed or PassedOver()
    predictions = _predictions(pred_top, truth_top, passed)
    hint = "" if patterns else " If the names differ by the data's layout, give --model."
    if patterns and patterns.labels:
        hint = f" Labels are expected at {patterns.labels!r}; for another layout, give --config."
    pairing = _Pairing(predictions, pred_top, truth_top, only_predicted, hint)

    def named() -> Truths | None:
        from raunet_jax.data.sources.dicom_export import dicom_truths  # pydicom is slow to load.

        is_frames = io.kind(predictions[0][1]) == "frame" if predictions else True
        found = (annotation_truths if is_frames else dicom_truths)(truth_top, data)
        return named_labels(found, [name for name, _ in predictions]) if found else None

    if (data.annotations or data.dicom) and (truths := named()):
        return pairing.pairs(truths, passed)
    if_masks = PassedOver()
    try:
        pairs = pairing.pairs(
            _masks(truth_top, pred_top, patterns, predictions, if_masks), if_masks
        )
    except InputError:
        if truths := named():
            return pairing.pairs(truths, passed)
        raise
    # Pictures beside their annotations are named as the predictions are, too.
    files = [pair.truth.path for pair in pairs]
    if is_frame(files[0]) and not hold_labels(files) and (truths := named()):
        return pairing.pairs(truths, passed)
    for reason, paths in if_masks.files.items():
        passed.add(reason, paths)
    return pairs


@dataclass(frozen=True)
class _Pairing:
    """The predictions by their names, and what messages need."""

    predictions: Sequence[tuple[str, epath.Path]]
    pred_top: epath.Path
    truth_top: epath.Path
    only_predicted: bool
    hint: str

    def pairs(self, truths: Truths, passed: PassedOver) -> list[Pair]:
        pairs, unpaired, problems, others = [], [], [], truths.others
        names = {name for name, _ in self.predictions}
        claims: dict[str, list[epath.Path]] = defaultdict(list)
        for name, path in self.predictions:
            found = truths.find(name)
            # `--per-structure` writes each mask a second time, in parts.
            if not found and name.rpartition("." if is_frame(path) else "/")[0] in names:
                passed.add(_NO_MASKS, [path])
                continue
            found = [truth for truth in found if truth not in others] or found
            if found and others.get(found[0]):
                passed.add(_OTHER_MASKS, [path])
                continue
            for truth in found:
                claims[truth].append(path)
                pairs.append((name, path, truth))
            if not found:
                unpaired.append(path)
            elif len(found) > 1:
                problems.append(
                    f"{path} fits several truths: {some(found)}. Narrow --truth to one."
                )
        problems += [
            f"{some(paths)} are all predictions of {self.truth_top / truth}. Keep one."
            for truth, paths in claims.items()
            if len(paths) > 1
        ]
        missing = [truth for truth in truths.labels if truth not in claims]
        if claims.keys() - others.keys():
            passed.add(_OTHER_MASKS, (truths.labels[each].path for each in others.keys() - claims))
            missing = [truth for truth in missing if truth not in others]
        if self.only_predicted:
            passed.add("that have no prediction", (truths.labels[each].path for each in missing))
        elif missing:
            problems.append(
                f"These truths in {self.truth_top} have no prediction: {some(missing, _LISTED)}. "
                f"Predict them too, narrow --truth, or give --only-predicted.{self.hint}"
            )
        optional = {
            path for name, path in self.predictions if pairs and not truths.needs_truth(name)
        }
        passed.add("that are predictions of unlabelled images", optional.intersection(unpaired))
        if unpaired := [path for path in unpaired if path not in optional]:
            listed = some((path.relative_to(self.pred_top) for path in unpaired), _LISTED)
            problems.append(
                f"These predictions in {self.pred_top} have no truth: {listed}. "
                f"Add their labels, or narrow --pred.{self.hint}"
            )
        if not pairs and not problems:
            problems.append(
                f"No prediction in {self.pred_top} is of an image that {self.truth_top} labels."
            )
        raise_problems(problems)
        return _grouped(sorted(pairs), truths)


def _grouped(found: Sequence[tuple[str, epath.Path, str]], truths: Truths) -> list[Pair]:
    """The pairs of these names, predictions and truths, grouped as for training."""
    given = {name: truths.groups[truth] for name, _, truth in found if truth in truths.groups}
    names = without_splits([name for name, _, _ in found], {})
    frames = io.kind(found[0][1]) == "frame"
    guess = by_names(names, {}, frames=frames)
    groups: Mapping[str, str] = guess.groups | coarsened(given, {n: names[n] for n in given})
    if frames and not guess.is_known:
        groups = {n: groups[n] if n in given else n.rpartition("/")[0] or n for n in names}
    return [
        Pair(name, groups[name], prediction, truths.labels[truth], named_group=name in given)
        for name, prediction, truth in found
    ]


def _predictions(
    top: epath.Path, other: epath.Path, passed: PassedOver
) -> list[tuple[str, epath.Path]]:
    masks = _mask_files(_files(top, other, passed), top, passed)
    # `--planning` writes each mask a second time, for Slicer.
    copies = {p.with_name(p.name.removesuffix(".nii.gz") + ".seg.nrrd") for p in masks}
    predictions = [path for path in masks if io.kind(path) and path not in copies]
    passed.add(_NO_MASKS, set(masks) - set(predictions))
    return [(normal(bare_name(path, top)), path) for path in predictions]


def _masks(
    top: epath.Path,
    other: epath.Path,
    patterns: PathPatterns | None,
    predictions: Sequence[tuple[str, epath.Path]],
    passed: PassedOver,
) -> Truths:
    """The truths under `top` that are masks."""
    files = _files(top, other, passed)
    layouts = known_layouts(revealed(patterns, [*files, *(path for _, path in predictions)]))
    names, own = [name for name, _ in predictions], layouts[0]
    if not (truths := gathered_masks(files, top, own, names)):
        series = {p for p in files if patterns and is_dicom(p) and own.role(p)[0] is own.label}
        masks = _mask_files(files, top, passed, series)
        images, _ = images_and_labels(masks, layouts)
        passed.add("that are images", images)
        # A structure's mask must not be taken for a label map.
        plain = [layout for layout in layouts if not layout.has_structures]
        truths = single_masks([path for path in masks if path not in images], top, plain)
    if not (patterns and patterns.labels):
        return truths
    # `predict` also segments what lies beside a layout's images, such as those of the other eye.
    fitting = {name for name in names if own.images[0].match(name.split("/")) is not None}
    is_layout = any(map(truths.find, fitting))

    def needs_truth(name: str) -> bool:
        is_beside = is_layout and name not in fitting and len(own.images) == 1
        return truths.needs_truth(name) and not (is_beside or patterns.partly_labelled)

    return dataclasses.replace(truths, needs_truth=needs_truth)


def _files(top: epath.Path, other: epath.Path, passed: PassedOver) -> list[epath.Path]:
    """Those under `top`, less those of the `other` folder if that lies within it."""
    nested = other != top and other.is_relative_to(top)
    return [path for path in walk(top, passed) if not (nested and path.is_relative_to(other))]


def _mask_files(
    files: list[epath.Path],
    top: epath.Path,
    passed: PassedOver,
    series: Collection[epath.Path] = (),
) -> list[epath.Path]:
    """A DICOM series is an image, unless it is among `series`."""
    masks = [
        path
        for path in files
        if holds_labels(path) and not _BY_PRODUCT.search(path.name)
        if path in series or not (io.kind(path) and is_dicom(path))
    ]
    scored = {path for path in files if ".probabilities." in path.name.lower()}
    passed.add(_NO_MASKS, set(files) - set(masks) - scored)
    if not masks:
        raise InputError(f"{top} holds no masks: no PNG, NIfTI, NRRD or other label file.")
    return masks
