"""Scores predicted masks against true ones: overlap and surface distances, per case and class."""

import argparse

from raunet_jax.cli import options
from raunet_jax.config import load_config
from raunet_jax.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pred", required=True, metavar="FOLDER", help="the predicted masks")
    parser.add_argument("--truth", required=True, metavar="FOLDER", help="the true masks")
    parser.add_argument(
        "--output", required=True, metavar="FOLDER", help="for the scores and report"
    )
    parser.add_argument(
        "--model",
        metavar="RUN",
        help="take classes and layout from this run, cross-validation or bundle, or from --config; "
        "with neither, each label value is a class",
    )
    parser.add_argument(
        "--images",
        metavar="FOLDER",
        help="what predict was given, for the report's pictures and to recognise training cases",
    )
    options.add_config(parser, required=False)
    parser.add_argument(
        "--only-predicted", action="store_true", help="leave out truths that have no prediction"
    )


def run(args: argparse.Namespace) -> None:
    if args.model and args.config:
        raise InputError("Give --model or --config, not both.")
    config = load_config(args.config, args.set) if args.config else None

    import rich

    from raunet_jax.evaluation.display import scores_table
    from raunet_jax.evaluation.score_files import (
        CSV_FILE,
        JSON_FILE,
        REPORT_FILE,
        TRAINING_CSV_FILE,
    )
    from raunet_jax.workflows.evaluate import evaluate

    scores = evaluate(
        args.pred,
        args.truth,
        args.output,
        model=args.model,
        config=config,
        images=args.images,
        overrides=[] if config else args.set,
        only_predicted=args.only_predicted,
    )
    files = [REPORT_FILE, CSV_FILE]
    if scores.training:
        rich.print(scores_table(scores.training))
        files.append(TRAINING_CSV_FILE)
    rich.print(scores_table(scores, "The other cases" if scores.training else None))
    print(f"{', '.join(files)} and {JSON_FILE} are in {args.output}")
