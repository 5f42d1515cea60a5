"""Watching the metrics of each step: their means, a request to stop, and non-finite losses."""

import collections
import math
import time
from collections.abc import Sequence

import numpy as np
import optax

from raunet_jax.core.errors import RunError
from raunet_jax.runtime.devices import to_host
from raunet_jax.runtime.progress import console
from raunet_jax.training.step import Arrays

_PATIENCE = 5


class Monitor:
    """Reads metrics one step late, so that the devices always have the next step queued.

    Attributes:
      signal: the signal that some host received, or 0. All hosts learn of it at the same step.
      loss: the latest finite loss.
    """

    def __init__(self, case_names: Sequence[str], schedule: optax.Schedule) -> None:
        self.signal, self.loss = 0, math.nan
        self._names, self._schedule = case_names, schedule
        self._queued: collections.deque[tuple[int, Arrays]] = collections.deque()
        self._window: list[dict] = []
        self._failures: list[np.ndarray] = []
        self._since = time.monotonic()

    def add(self, step: int, metrics: Arrays) -> None:
        """Takes the metrics of a step that may still be running, and reads those before it."""
        self.catch_up()
        self._queued.append((step, metrics))

    def catch_up(self) -> None:
        """Waits for all steps so far.

        Raises:
          RunError: if several in a row were not finite.
        """
        while self._queued:
            step, on_device = self._queued.popleft()
            metrics = to_host(on_device)
            self._window.append(metrics)
            self.signal = self.signal or int(metrics["signal"])
            if metrics["finite"]:
                self.loss, self._failures = float(metrics["loss"]), []
                continue
            self._failures.append(metrics["cases"])
            console.print(f"Step {step} was skipped: its loss or gradient is not finite.")
            if len(self._failures) >= _PATIENCE:
                self.require_finite()

    def require_finite(self) -> None:
        """Raises `RunError`, naming the cases, if the latest step was not finite."""
        if self._failures:
            counts = collections.Counter(np.concatenate(self._failures).tolist())
            raise RunError(
                f"The loss or gradient was not finite in the last {len(self._failures)} steps, on "
                f"these cases: {', '.join(self._names[i] for i, _ in counts.most_common())}. No "
                "checkpoint holds those steps. Check the cases, or lower optimiser.learning_rate."
            )

    def summary(self) -> dict[str, float]:
        """The means since the last summary."""
        self.catch_up()
        window, began, self._window, self._since = self._window, self._since, [], time.monotonic()
        good = [metrics for metrics in window if metrics["finite"]]
        means = {
            key: float(np.mean([metrics[key] for metrics in good]))
            for key in ("loss", "gradient_norm")
            if good
        }
        return {
            **means,
            "learning_rate": float(self._schedule(window[-1]["updates"])),
            "skipped_steps": len(window) - len(good),
            "seconds_per_step": (self._since - began) / len(window),
        }
