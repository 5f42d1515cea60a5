"""Trains a model, or resumes its run."""

import argparse
import sys
from pathlib import Path

from raunet_jax import cli
from raunet_jax.config import apply_overrides, load_config
from raunet_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    cli.add_config(parser, required=False)
    parser.add_argument(
        "--workdir",
        metavar="RUN",
        help="the run folder (default: runs/<config>); given alone, it resumes that run",
    )
    cli.add_hosts(parser)


def run(args: argparse.Namespace) -> None:
    if args.config:
        config = load_config(args.config, args.set)
    elif args.workdir:
        from raunet_jax.experiment.record import read_record

        config = apply_overrides(read_record(args.workdir).config, args.set)
    else:
        raise InputError("Give --config to start a run, or --workdir to resume one.")
    cli.join_hosts(args)

    import rich

    from raunet_jax.evaluation.output import REPORT_FILE, scores_table
    from raunet_jax.experiment.run import train
    from raunet_jax.parallel import is_first_host

    workdir = args.workdir or Path("runs", Path(args.config).stem)
    scores = train(config, workdir)
    if is_first_host():
        if scores:
            rich.print(scores_table(scores, "Validation of the best checkpoint"))
        print(f"The model is in {workdir}, and its report is {workdir}/{REPORT_FILE}")


if __name__ == "__main__":
    sys.exit(cli.main(sys.modules[__name__]))
