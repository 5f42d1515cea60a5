"""Scoring a folder of masks, with the classes and the layout of a model or a config."""

from collections.abc import Sequence

from etils import epath

from raunet_jax.config import Config, apply_overrides
from raunet_jax.data.sources import find_dataset, pair_predictions
from raunet_jax.data.sources.class_table import class_table
from raunet_jax.errors import InputError
from raunet_jax.evaluation.files import classes_in, measure_files
from raunet_jax.evaluation.output import write_scores
from raunet_jax.evaluation.scores import Scores, score
from raunet_jax.experiment.record import read_record


def evaluate(
    pred: epath.PathLike,
    truth: epath.PathLike,
    output: epath.PathLike,
    *,
    model: epath.PathLike | None = None,
    config: Config | None = None,
    overrides: Sequence[str] = (),
    only_predicted: bool = False,
) -> Scores:
    """Scores the masks under `pred` against those under `truth`, and writes the results.

    Args:
      model: a run or a bundle. With neither it nor `config`, each label value is a class.
      overrides: settings of the `scores` section, such as `scores.tolerance=1`.
      only_predicted: leave out the truths that have no prediction.
    """
    if fixed := [override for override in overrides if not override.startswith("scores.")]:
        raise InputError(f"--set {fixed[0]}: without --config, only scores.* can be set.")
    classes = None
    if model:
        record = read_record(model)
        config, classes = record.config, record.classes
    elif config:
        declared = config.data.classes
        classes = class_table(config.data, None) if declared else find_dataset(config.data).classes
    settings = apply_overrides(config or Config(model={"name": "own"}), overrides).scores
    pairs = pair_predictions(pred, truth, config and config.data, only_predicted=only_predicted)
    classes = classes or classes_in(pairs)
    scores = score(measure_files(pairs, classes, settings), classes, settings)
    write_scores(scores, epath.Path(output).expanduser())
    return scores
