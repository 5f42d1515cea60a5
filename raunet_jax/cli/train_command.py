"""Trains a model, or resumes its run."""

import argparse
from pathlib import Path

from raunet_jax.cli import options
from raunet_jax.config import apply_overrides, load_config
from raunet_jax.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser, required=False)
    parser.add_argument(
        "--workdir",
        metavar="RUN",
        help="the run folder (default: runs/<config>); given alone, it resumes that run",
    )
    options.add_hosts(parser)


def run(args: argparse.Namespace) -> None:
    if not (args.config or args.workdir):
        raise InputError("Give --config to start a run, or --workdir to resume one.")
    config = load_config(args.config, args.set) if args.config else None
    options.join_hosts(args)

    import rich

    from raunet_jax.evaluation.display import scores_table
    from raunet_jax.evaluation.score_files import REPORT_FILE
    from raunet_jax.runtime.hosts import is_first_host
    from raunet_jax.workflows.train import stored_config, train

    workdir = args.workdir or Path("runs", Path(args.config).stem)
    scores = train(config or apply_overrides(stored_config(workdir), args.set), workdir)
    if is_first_host():
        if scores:
            rich.print(scores_table(scores, "Validation of the best checkpoint"))
        print(f"The model is in {workdir}, and its report is {workdir}/{REPORT_FILE}")
