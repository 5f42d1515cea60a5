"""Pairing predicted masks with true ones for `evaluate`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from etils import epath

from raunet_jax import io
from raunet_jax.config.data_settings import DataSettings, PathPatterns
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.text import some
from raunet_jax.data.discovery.find_masks import NO_MASKS, predicted_masks, true_masks
from raunet_jax.data.discovery.find_truths import (
    Truths,
    named_labels,
)
from raunet_jax.data.discovery.stray_masks import look_like_masks
from raunet_jax.data.grouped_cases import without_splits
from raunet_jax.data.label_formats.label_source import LabelSource
from raunet_jax.data.names.groups import by_names, coarsened
from raunet_jax.data.sources.annotation_truths import annotation_truths
from raunet_jax.data.sources.folders import existing
from raunet_jax.data.sources.passed_over import PassedOver
from raunet_jax.io.images import is_frame

_LISTED = 20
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
    by_name: bool = False,
    only_predicted: bool = False,
    passed: PassedOver | None = None,
) -> list[Pair]:
    """Pairs by relative name without suffix, or by the model's `patterns`, or as the labels say.

    Args:
      data: chooses among the annotations or DICOM labels under the truth folder.
      by_name: whether those count before any masks there, as for a model that learnt from such.
      passed: is told of every file that is in no pair.

    Raises:
      InputError: unless every prediction has one truth and, except with `only_predicted`,
        every truth one prediction.
    """
    pred_top = existing(pred_folder, "The prediction folder")
    truth_top = existing(truth_folder, "The truth folder")
    passed = passed or PassedOver()
    predictions = predicted_masks(pred_top, truth_top, passed)
    hint = "" if patterns else " If the names differ by the data's layout, give --model."
    if patterns and patterns.labels:
        hint = f" Labels are expected at {patterns.labels!r}; for another layout, give --config."
    pairing = _Pairing(predictions, pred_top, truth_top, only_predicted, hint)

    def named() -> Truths | None:
        from raunet_jax.data.sources.dicom_export import dicom_truths  # pydicom is slow to load.

        is_frames = io.kind(predictions[0][1]) == "frame" if predictions else True
        found = (annotation_truths if is_frames else dicom_truths)(truth_top, data)
        return named_labels(found, [name for name, _ in predictions]) if found else None

    if (by_name or data.annotations or data.dicom) and (truths := named()):
        return pairing.pairs(truths, passed)
    if_masks = PassedOver()
    try:
        masks = true_masks(truth_top, pred_top, patterns, predictions, if_masks)
        pairs = pairing.pairs(masks, if_masks)
    except InputError:
        if truths := named():
            return pairing.pairs(truths, passed)
        raise
    # Pictures beside their annotations are named as the predictions are, too.
    files = [pair.truth.path for pair in pairs]
    if is_frame(files[0]) and not look_like_masks(files) and (truths := named()):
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
                passed.add(NO_MASKS, [path])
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
