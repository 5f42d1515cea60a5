"""Writes a run's model as a small bundle, which predicts without the run and names no case."""

import argparse
import sys

from raunet_jax import cli


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, metavar="RUN", help="a run folder")
    parser.add_argument("--output", required=True, metavar="FOLDER", help="a new or empty folder")
    cli.add_checkpoint(parser)


def run(args: argparse.Namespace) -> None:
    from raunet_jax.experiment.exporting import export

    export(args.model, args.output, checkpoint=args.checkpoint)
    print(f"The bundle is in {args.output}")


if __name__ == "__main__":
    sys.exit(cli.main(sys.modules[__name__]))
