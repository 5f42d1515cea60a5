"""Scores predicted masks against true ones: Dice and IoU per case and class."""

import argparse
import math
import sys

from raunet_jax import cli
from raunet_jax.config import load_config
from raunet_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pred", required=True, metavar="FOLDER", help="the predicted masks")
    parser.add_argument("--truth", required=True, metavar="FOLDER", help="the true masks")
    parser.add_argument("--output", required=True, metavar="FOLDER", help="for the CSV and JSON")
    parser.add_argument(
        "--model",
        metavar="RUN",
        help="take classes and layout from this run, or from --config; with neither, each label "
        "value is a class",
    )
    cli.add_config(parser, required=False)
    parser.add_argument(
        "--only-predicted", action="store_true", help="leave out truths that have no prediction"
    )
    parser.add_argument(
        "--absent-scores-one",
        action="store_true",
        help="KiTS's rule for a class in neither truth nor prediction (default: leave it out)",
    )


def run(args: argparse.Namespace) -> None:
    if (args.model and args.config) or (args.set and not args.config):
        raise InputError("Give --model or --config, not both; --set goes with --config.")
    data = load_config(args.config, args.set).data if args.config else None

    import rich
    from etils import epath

    from raunet_jax.data.sources import find_dataset, pair_predictions
    from raunet_jax.data.sources.class_table import class_table
    from raunet_jax.evaluation.compare import classes_in, compare_files
    from raunet_jax.evaluation.output import CSV_FILE, JSON_FILE, scores_table, write_scores
    from raunet_jax.evaluation.scores import score
    from raunet_jax.experiment.record import read_record

    classes = None
    if args.model:
        record = read_record(args.model)
        data, classes = record.config.data, record.classes
    elif data:
        classes = class_table(data, None) if data.classes else find_dataset(data).classes
    pairs = pair_predictions(args.pred, args.truth, data, only_predicted=args.only_predicted)
    classes = classes or classes_in(pairs)
    absent = 1.0 if args.absent_scores_one else math.nan
    scores = score(compare_files(pairs, classes), classes, absent=absent)
    write_scores(scores, epath.Path(args.output).expanduser())
    rich.print(scores_table(scores))
    print(f"Each case's scores are in {CSV_FILE} and {JSON_FILE}, in {args.output}")


if __name__ == "__main__":
    sys.exit(cli.main(sys.modules[__name__]))
