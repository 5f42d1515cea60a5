"""How the learning rate and its warm-up follow a run's length, for frames and volumes alike."""

_SHORT_RUN = 2000  # Steps.
_LONGEST_WARMUP = 500


def rate_for(steps: int, short_runs_rate: float) -> float:
    """A longer run gets a lower rate.

    >>> rate_for(500, 6e-3), rate_for(200_000, 6e-3)
    (0.006, 0.0012)
    """
    return float(f"{short_runs_rate * min(1, _SHORT_RUN / steps) ** 0.35:.2g}")


def warmup_for(steps: int, least: int) -> int:
    """A hundredth of the run, within limits."""
    return min(_LONGEST_WARMUP, max(least, steps // 100))
