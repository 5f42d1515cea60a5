"""Ranking the cases, and choosing those to show."""

import math
import statistics
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from raunet_jax.evaluation.scores import Scores


def ranked_cases(scores: "Scores") -> dict[str, float]:
    """Each case's mean Dice, over what `mean` averages, from the worst up. Some cases have none."""
    means, averaged = [], scores.averaged
    for case, structures in scores.cases.items():
        values = [structures[name].dice for name in averaged]
        if values := [value for value in values if not math.isnan(value)]:
            means.append((statistics.fmean(values), case))
    return {case: mean for mean, case in sorted(means)}


def notable_cases(scores: "Scores") -> dict[str, str]:
    """The names of the `best`, `median` and `worst` case, as `ranked_cases` has them.

    The best and the median have true foreground where such cases exist. No case is named twice,
    so two cases give no median, and one gives the best alone.
    """
    ranked = list(ranked_cases(scores))
    if not ranked:
        return {}
    pool = [c for c in ranked if any(scores.cases[c][name].true_pixels for name in scores.classes)]
    pool = pool or ranked
    best, worst = pool[-1], ranked[0]
    chosen = {"best": best}
    if between := ranked[1 : ranked.index(best)]:
        middle = pool[(len(pool) - 1) // 2]
        others = [case for case in pool[:-1] if case != worst] or between
        chosen["median"] = others[len(others) // 2] if middle in (best, worst) else middle
    return chosen if worst == best else chosen | {"worst": worst}
