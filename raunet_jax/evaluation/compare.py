"""Comparing masks with their truths: as files, or as a predictor makes them."""

from collections.abc import Callable, Sequence

import numpy as np

from raunet_jax import io
from raunet_jax.classes import IGNORE, ClassTable, LabelValue
from raunet_jax.data.cache import map_cases
from raunet_jax.data.case import Case
from raunet_jax.data.sources import Pair
from raunet_jax.errors import InputError, raise_problems
from raunet_jax.geometry import Scan
from raunet_jax.io.values import SMEARED
from raunet_jax.metrics import confusion_matrix
from raunet_jax.parallel import map_across_hosts

Confusions = dict[str, np.ndarray]


def compare_cases(
    segment: Callable[[Scan], np.ndarray], cases: Sequence[Case], classes: ClassTable
) -> Confusions:
    """Segments labelled cases, shared among the hosts, and counts on each case's own grid."""

    def count(case: Case) -> list:
        scan, truth = case.read(classes)
        try:
            return confusion_matrix(truth, segment(scan), len(classes)).tolist()
        except InputError as error:
            raise InputError(f"{case.name}: {error}") from error

    counts = map_across_hosts(lambda share: map_cases(count, share, "Validating", 2), cases)
    return {case.name: np.array(c) for case, c in zip(cases, counts, strict=True)}


def compare_files(pairs: Sequence[Pair], classes: ClassTable) -> Confusions:
    """Counts each pair of files. Raises one `InputError` that lists all that are unreadable."""

    def count(pair: Pair) -> np.ndarray | str:
        try:
            predicted, grid = io.read_labels(pair.prediction, classes)
            truth, _ = io.read_labels(pair.truth, classes, like=grid)
            return confusion_matrix(truth, predicted, len(classes))
        except InputError as error:
            return str(error)
        except ValueError:
            return f"{pair.prediction}: holds an ignored label value where the truth has a class."

    results = map_cases(count, pairs, "Scoring")
    raise_problems([result for result in results if isinstance(result, str)])
    return {pair.name: np.asarray(r) for pair, r in zip(pairs, results, strict=True)}


def classes_in(pairs: Sequence[Pair]) -> ClassTable:
    """Without a model: a class for each label value in the files, with 0 as the background."""

    def values(pair: Pair) -> list[set[LabelValue]]:
        both = [io.read_values(path) for path in (pair.truth, pair.prediction)]
        raise_problems([f"{each.name}: {SMEARED}." for each in both if each.is_smeared()])
        return [set(each.counts()) - {0, "#000000"} for each in both]

    found = map_cases(values, pairs, "Finding the classes")
    true, predicted = (set().union(*side) for side in zip(*found, strict=True))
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
