"""Running a study: each trial as an ordinary run, judged at its last step."""

from collections import defaultdict
from collections.abc import Sequence

import jax
from etils import epath

from raunet_jax.config.study import Trial
from raunet_jax.core.errors import InputError
from raunet_jax.data.dataset import find_dataset
from raunet_jax.evaluation.comparison import Outcome
from raunet_jax.evaluation.score_files import read_scores
from raunet_jax.runs.resuming import begun_run
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.runtime.progress import console
from raunet_jax.training.metrics_log import read_metrics
from raunet_jax.workflows.train import train


def run_study(trials: Sequence[Trial], folder: epath.Path) -> dict[str, list[Outcome]]:
    """Trains or resumes each trial under `folder`. On several hosts, each calls this.

    The best checkpoint is not used: it was chosen on the very cases that are scored.
    """
    _check(trials, folder)
    outcomes = defaultdict(list)
    for number, trial in enumerate(trials, 1):
        console.print(f"Run {number} of {len(trials)}: {trial.folder}")
        run = RunFolder(folder / trial.folder)
        train(trial.config, run.path)
        jax.clear_caches()
        steps = run.checkpoints.steps()[-1]
        scores, curves = read_scores(run.validation(steps)), read_metrics(run.path)
        outcomes[trial.variant].append(Outcome(run.path.name, steps, scores, curves))
    return outcomes


def _check(trials: Sequence[Trial], folder: epath.Path) -> None:
    """Refuses now what would otherwise stop the study after hours."""
    cases: dict[str, list[str]] = {}
    for trial in trials:
        run = RunFolder(folder / trial.folder)
        begun_run(run, trial.config)
        data = find_dataset(trial.config.data)
        names, done = [case.name for case in data.validation], run.checkpoints.steps()
        if done and done[-1] > trial.config.train.total_steps(len(data.train)):
            raise InputError(
                f"{run} has had {done[-1]} steps, which is more than the study "
                "now asks for. Choose another --output."
            )
        if not names:
            raise InputError("A study needs validation cases. Set data.split.validation.")
        if cases.setdefault(trial.folder.rpartition("/")[2], names) != names:
            raise InputError(f"{trial.variant} validates on other cases than {trials[0].variant}.")
