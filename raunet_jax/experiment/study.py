"""Running a study: each trial as an ordinary run, judged at its last step."""

from collections import defaultdict
from collections.abc import Sequence

import jax
from etils import epath

from raunet_jax.config.study import Trial
from raunet_jax.data.sources import find_dataset
from raunet_jax.errors import InputError
from raunet_jax.evaluation.output import read_scores
from raunet_jax.evaluation.study import Outcome
from raunet_jax.experiment.folder import VALIDATION, begun_run
from raunet_jax.experiment.run import train
from raunet_jax.progress import console
from raunet_jax.training.log import read_metrics
from raunet_jax.training.loop import last_checkpoints


def run_study(trials: Sequence[Trial], folder: epath.Path) -> dict[str, list[Outcome]]:
    """Trains or resumes each trial under `folder`. On several hosts, each calls this.

    The best checkpoint is not used: it was chosen on the very cases that are scored.
    """
    _check(trials, folder)
    outcomes = defaultdict(list)
    for number, trial in enumerate(trials, 1):
        console.print(f"Run {number} of {len(trials)}: {trial.folder}")
        run = folder / trial.folder
        train(trial.config, run)
        jax.clear_caches()
        steps, curve = last_checkpoints(run).steps()[-1], read_metrics(run)
        outcome = Outcome(run.name, steps, read_scores(run / VALIDATION / str(steps)), curve)
        outcomes[trial.variant].append(outcome)
    return outcomes


def _check(trials: Sequence[Trial], folder: epath.Path) -> None:
    """Refuses now what would otherwise stop the study after hours."""
    cases: dict[str, list[str]] = {}
    for trial in trials:
        begun_run(folder / trial.folder, trial.config)
        data = find_dataset(trial.config.data)
        names, done = (
            [case.name for case in data.validation],
            last_checkpoints(folder / trial.folder).steps(),
        )
        if done and done[-1] > trial.config.train.total_steps(len(data.train)):
            raise InputError(
                f"{folder / trial.folder} has had {done[-1]} steps, which is more than the study "
                "now asks for. Choose another --output."
            )
        if not names:
            raise InputError("A study needs validation cases. Set data.split.validation.")
        if cases.setdefault(trial.folder.rpartition("/")[2], names) != names:
            raise InputError(f"{trial.variant} validates on other cases than {trials[0].variant}.")
