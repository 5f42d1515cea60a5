"""Running a study: each trial as an ordinary run, judged at its last step."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import jax
from etils import epath

from raunet_jax.config import Config
from raunet_jax.config.choices import is_set, with_choices
from raunet_jax.config.study import Trial
from raunet_jax.core.errors import InputError
from raunet_jax.data.dataset import find_dataset
from raunet_jax.evaluation.comparison import Outcome
from raunet_jax.evaluation.score_files import read_scores
from raunet_jax.evaluation.scores import Scores
from raunet_jax.models.network_settings import LeanFPNSettings
from raunet_jax.runs.first_host import shared
from raunet_jax.runs.resuming import begun_run, with_batch, with_precision
from raunet_jax.runs.run_folder import RunFolder
from raunet_jax.runtime.backend import start_devices
from raunet_jax.runtime.hosts import is_first_host, on_first_host
from raunet_jax.runtime.progress import console
from raunet_jax.training.metrics_log import read_metrics
from raunet_jax.workflows.train import train


def run_study(trials: Sequence[Trial], folder: epath.Path) -> dict[str, list[Outcome]]:
    """Trains or resumes each trial under `folder`. On several hosts, each calls this.

    The best checkpoint is not used: it was chosen on the very cases that are scored. Only the
    first host's outcomes have curves.
    """
    start_devices()
    on_first_host(lambda: _check(trials, folder, jax.device_count()))
    outcomes, validated = defaultdict(list), _ValidationCases()
    for number, trial in enumerate(trials, 1):
        console.print(f"Run {number} of {len(trials)}: {trial.folder}")
        run = RunFolder(folder / trial.folder)
        train(trial.config, run.path)
        jax.clear_caches()
        outcomes[trial.variant].append(outcome := _outcome(run))
        validated.add(trial, outcome.scores.cases)
    return outcomes


class _ValidationCases:
    """Holds all variants of one seed and fold to the same validation cases."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[str, set[str]]] = {}

    def add(self, trial: Trial, names: Collection[str]) -> None:
        repeat = trial.folder.rpartition("/")[2]
        variant, cases = self._first.setdefault(repeat, (trial.variant, set(names)))
        if cases != set(names):
            raise InputError(
                f"{trial.variant} validates on other cases than {variant}. Name the same ones for "
                "all variants in data.split.validation."
            )


def _outcome(run: RunFolder) -> Outcome:
    steps = on_first_host(run.checkpoints.steps)[-1]
    scores = shared(Scores, lambda: read_scores(run.validation(steps)))
    assert scores is not None
    return Outcome(run.path.name, steps, scores, read_metrics(run.path) if is_first_host() else {})


def _is_encoder_open(config: Config) -> bool:
    """Whether the planner has yet to choose it, so that its weights are not known."""
    is_named = is_set(config, "model.encoder") or is_set(config, "model.weights")
    return bool(config.budget) and isinstance(config.model, LeanFPNSettings) and not is_named


def _check(trials: Sequence[Trial], folder: epath.Path, devices: int) -> None:
    """Refuses now what would otherwise stop the study after hours."""
    validated = _ValidationCases()
    for trial in trials:
        run = RunFolder(folder / trial.folder)
        begun = begun_run(run, trial.config)
        config = with_choices(trial.config, begun.choices if begun else ())
        config = with_batch(with_precision(config, begun), begun, devices)
        data = find_dataset(config.data, begun.split if begun else None)
        names, done = [case.name for case in data.validation], run.checkpoints.steps()
        if done and done[-1] > config.train.total_steps(len(data.train)):
            raise InputError(
                f"{run} has had {done[-1]} steps, which is more than the study "
                "now asks for. Choose another --output."
            )
        if not names:
            raise InputError("A study needs validation cases. Set data.split.validation.")
        if begun or not config.train.init_from:  # Else its parent may yet change the split.
            validated.add(trial, names)
        if not (begun or config.train.init_from or _is_encoder_open(config)):
            config.model.fetch_weights()
        if config.scores != trials[0].config.scores:
            raise InputError(
                f"{trial.variant} and {trials[0].variant} differ in `scores`, so their scores "
                "cannot be compared. Set that section for all variants, under `set`."
            )
