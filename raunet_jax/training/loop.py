"""The training loop: steps, with logging, validation and checkpoints between them."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Mapping

import numpy as np
from etils import epath

from raunet_jax.config.training_settings import TrainSettings
from raunet_jax.core.errors import Stopped
from raunet_jax.core.pytrees import Variables
from raunet_jax.data.sampling import Batch
from raunet_jax.runtime.checkpoints import BackgroundSaver, Checkpoints
from raunet_jax.runtime.devices import DataParallel, to_host
from raunet_jax.runtime.hosts import gather, is_first_host
from raunet_jax.runtime.progress import console, progress_bar
from raunet_jax.training.metrics_log import MetricsLog
from raunet_jax.training.monitor import Monitor
from raunet_jax.training.signals import StopRequest
from raunet_jax.training.step import State, Step

Validate = Callable[[int, Variables], Mapping[str, float]]
"""From a step and a model's variables to metrics. The one named `score` picks the best."""


def fit(
    state: State,
    step_function: Step,
    batches: Iterable[Batch],
    steps: range,
    *,
    devices: DataParallel,
    monitor: Monitor,
    validate: Validate | None,
    checkpoints: Checkpoints,
    best: Checkpoints,
    log_folder: epath.Path,
    settings: TrainSettings,
    best_score: float = -math.inf,
) -> None:
    """Takes `state`, which has had `steps.start` steps, to `steps.stop`. Every host calls this.

    The state is saved before each validation, which may be long. One that was cut short is made
    up for on resuming.

    Args:
      checkpoints: for whole states.
      best: for the variables whose validation beats `best_score`, with their `score` as a note.

    Raises:
      Stopped: after saving, if any host got SIGTERM or Ctrl-C.
    """
    run_step, state = devices.compile(step_function), devices.replicate(state)
    step, saved_at = steps.start, time.monotonic()
    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(StopRequest())
        saver = stack.enter_context(BackgroundSaver())
        advance = stack.enter_context(progress_bar("Training", steps.stop, steps.start))
        log = None
        if is_first_host():
            log = stack.enter_context(contextlib.closing(MetricsLog(log_folder, steps.start)))

        def validates(step: int) -> bool:
            return bool(validate and step) and (
                step == steps.stop or step % settings.validate_every == 0
            )

        def run_validation(step: int) -> None:
            nonlocal best_score
            assert validate is not None
            variables = to_host(state.for_prediction)
            scores = validate(step, variables)
            console.print(f"Step {step}: validation Dice {scores['score']:.4f}")
            if log and scores["score"] > best_score:
                best_score = scores["score"]
                saver.save(best, step, variables, score=best_score)
                saver.check(wait=True)  # The log's line marks the validation as complete.
            if log:
                log.write(step, {f"validation/{name}": value for name, value in scores.items()})

        if validates(steps.start) and not gather(log and log.last_validated == steps.start)[0]:
            run_validation(steps.start)
        for step, batch in enumerate(batches, steps.start + 1):
            signal = np.full(len(devices.places), stop.number, np.int32)
            state, metrics = run_step(state, devices.shard({**batch, "signal": signal}))
            monitor.add(step, metrics)
            saver.check()

            milestone = step == steps.stop or validates(step)
            if milestone or step % settings.log_every == 0:
                summary = monitor.summary()
                if log:
                    log.write(step, summary)
            overdue = time.monotonic() - saved_at > 60 * settings.checkpoint_minutes
            due = milestone or monitor.signal or overdue or step % settings.checkpoint_every == 0
            if log and due:
                saver.save(checkpoints, step, to_host(state))
                log.upload()
                saved_at = time.monotonic()
            if monitor.signal:
                monitor.catch_up()
                break
            if validates(step):
                run_validation(step)
            advance(f"loss {monitor.loss:.4f}" if math.isfinite(monitor.loss) else "")
    # The other hosts wait here for the last checkpoint. A signal may have come after the last step.
    if number := max(gather(stop.number)):
        raise Stopped(step, number)
    monitor.require_finite()
