"""Measuring masks that lie in files against their truths."""

from collections.abc import Sequence

from raunet_jax import io
from raunet_jax.config.score_settings import ScoreSettings
from raunet_jax.core.classes import IGNORE, ClassTable, LabelValue
from raunet_jax.core.errors import InputError, raise_problems
from raunet_jax.data.discovery.pair_predictions import Pair
from raunet_jax.evaluation.measure import Measures, measure
from raunet_jax.io.label_values import SMEARED
from raunet_jax.runtime.threads import map_cases


def measure_files(
    pairs: Sequence[Pair], classes: ClassTable, settings: ScoreSettings
) -> dict[str, Measures]:
    """Measures each pair, and the probabilities that `predict` wrote beside a mask.

    Raises:
      InputError: listing all pairs that cannot be read.
    """
    settings.structures(classes)

    def attempt(pair: Pair) -> Measures | str:
        try:
            predicted, grid = io.read_labels(pair.prediction, classes)
            truth = pair.truth.read(classes, grid)
            if classes.ignore and (truth[predicted == IGNORE] != IGNORE).any():
                return (
                    f"{pair.prediction}: holds an ignored label value where the truth has a class."
                )
            probabilities = io.read_probabilities(pair.prediction, grid, len(classes))
            return measure(
                truth, predicted, probabilities, grid.spacing, pair.group, classes, settings
            )
        except InputError as error:
            return str(error)

    results = dict(zip((p.name for p in pairs), map_cases(attempt, pairs, "Scoring"), strict=True))
    raise_problems([result for result in results.values() if isinstance(result, str)])
    return {name: result for name, result in results.items() if not isinstance(result, str)}


def classes_in(pairs: Sequence[Pair]) -> ClassTable:
    """Without a model: a class for each label value in the files, with 0 as the background."""

    def values(pair: Pair) -> list[set[LabelValue]]:
        both = [pair.truth.values(), io.read_values(pair.prediction)]
        raise_problems([f"{each.name}: {SMEARED}." for each in both if each.is_smeared()])
        return [set(each.counts()) - {0, "#000000"} for each in both]

    found = map_cases(values, pairs, "Finding the classes")
    true, predicted = (set().union(*each) for each in zip(*found, strict=True))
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
