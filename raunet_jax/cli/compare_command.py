"""Trains the variants of a study over seeds or folds, and compares them."""

import argparse
from pathlib import Path

from raunet_jax.cli import options
from raunet_jax.config.study import load_study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--study",
        required=True,
        metavar="NAME_OR_FILE",
        help="a YAML file, or attention, architectures, losses or residual",
    )
    options.add_config(parser, required=False)
    parser.add_argument("--seeds", type=int, nargs="+", metavar="N", help="default: the study's")
    parser.add_argument("--folds", type=int, nargs="+", metavar="N", help="default: the study's")
    parser.add_argument(
        "--output", metavar="FOLDER", help="for the runs and the results (default: runs/<study>)"
    )
    options.add_hosts(parser)


def run(args: argparse.Namespace) -> None:
    trials = load_study(
        args.study, config=args.config, overrides=args.set, seeds=args.seeds, folds=args.folds
    )
    options.join_hosts(args)

    import rich

    from raunet_jax.evaluation.comparison import write_study
    from raunet_jax.io.paths import user_path
    from raunet_jax.runtime.hosts import is_first_host
    from raunet_jax.workflows.compare import run_study

    folder = user_path(args.output or Path("runs", Path(args.study).stem))
    outcomes = run_study(trials, folder)
    if is_first_host():
        rich.print(write_study(outcomes, folder))
        print(f"table.csv, differences.csv and curves.png are in {folder}")
