"""Measuring masks that lie in files against their truths."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from etils import epath

from raunet_jax import io
from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.core.classes import IGNORE, ClassTable
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.core.geometry import Geometry, Scan
from raunet_jax.data.content import case_checksum, image_hash, is_simple_shape, labels_hash
from raunet_jax.data.discovery.pair_predictions import Pair
from raunet_jax.data.label_formats.legends import MaskSurvey, check_legends, count_values
from raunet_jax.data.label_formats.mask_file import MaskFile
from raunet_jax.evaluation.known_cases import Clues, KnownCases
from raunet_jax.evaluation.measure import Measures, measure
from raunet_jax.evaluation.scores import Seen
from raunet_jax.runtime.threads import map_cases


@dataclass(frozen=True)
class Images:
    """What was segmented: one file for each channel, by the name of the prediction."""

    paths: Mapping[str, Sequence[epath.Path]]
    channels: int

    def read(self, name: str, classes: ClassTable) -> Scan:
        """As training reads it."""
        return io.read_for(classes, self.paths[name], self.channels)


def measure_files(
    pairs: Sequence[Pair],
    classes: ClassTable,
    settings: ScoreSettings,
    images: Images,
    known: KnownCases | None,
) -> tuple[dict[str, Measures], dict[str, Seen | None]]:
    """Measures each pair, and the probabilities that `predict` wrote beside a mask.

    Returns:
      The measures, and what each case was to the model whose cases are `known`.

    Raises:
      InputError: listing all pairs that cannot be read.
    """
    settings.structures(classes)
    check_legends(classes, [p.truth for p in pairs], [MaskFile(p.prediction) for p in pairs])

    def clues(pair: Pair, truth: np.ndarray, grid: Geometry) -> Clues:
        found = Clues(pair.group)
        if known is None:
            return found
        if known.labels is not None and truth.min() < truth.max(where=truth != IGNORE, initial=0):
            found = found._replace(labels=labels_hash(truth, grid), simple=is_simple_shape(truth))
        if pair.name in images.paths:
            with contextlib.suppress(InputError):  # The masks can be scored without it.
                scan = images.read(pair.name, classes)
                if known.checksums:
                    truth = pair.truth.read(classes, scan.geometry)
                    found = found._replace(checksum=case_checksum(scan, truth))
                return found._replace(image=image_hash(scan))
        return found

    def attempt(pair: Pair) -> tuple[Measures, Clues] | str:
        try:
            predicted, grid = io.read_labels(pair.prediction, classes)
            truth = pair.truth.read(classes, grid)
            if classes.ignore and (truth[predicted == IGNORE] != IGNORE).any():
                return (
                    f"{pair.prediction}: holds an ignored label value where the truth has a class."
                )
            probabilities = io.read_class_probabilities(pair.prediction, grid, len(classes.outputs))
            arrays = truth, predicted, probabilities
            measures = measure(*arrays, grid.spacing, pair.group, classes, settings)
            return measures, clues(pair, truth, grid)
        except InputError as error:
            return str(error)

    results = map_cases(attempt, pairs, "Scoring")
    raise_problems([result for result in results if isinstance(result, str)])
    done = {p.name: r for p, r in zip(pairs, results, strict=True) if not isinstance(r, str)}
    seen = known.recognise({name: r[1] for name, r in done.items()}) if known else {}
    return {name: r[0] for name, r in done.items()}, {name: seen.get(name) for name in done}


def classes_in(pairs: Sequence[Pair]) -> ClassTable:
    """Without a model: a class for each label value in the files, with 0 as the background."""

    def survey(pair: Pair) -> tuple[MaskSurvey, MaskSurvey]:
        return MaskSurvey.of(pair.truth.values()), MaskSurvey.of(io.read_values(pair.prediction))

    sides = zip(*map_cases(survey, pairs, "Finding the classes"), strict=True)
    true, predicted = (set(counts) - {0, "#000000"} for counts in count_values(*sides))
    if true and predicted and not true & predicted:
        raise InputError(
            f"The truths hold the label values {sorted(map(str, true))}, and the predictions "
            f"{sorted(map(str, predicted))}: they have none in common. Give --model or --config "
            "to say which values are one class."
        )
    ordered = sorted(true | predicted, key=lambda value: (isinstance(value, str), value))
    if not 0 < len(ordered) < IGNORE:
        raise InputError(f"The masks hold {len(ordered)} values besides 0. Check the folders.")
    return ClassTable(("background", *map(str, ordered)), ((0,), *((v,) for v in ordered)))
