"""Writes a run's model as a bundle that names no case, with ONNX if that extra is installed."""

import argparse

from raunet_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", required=True, metavar="RUN", help="a run, cross-validation or bundle"
    )
    parser.add_argument("--output", required=True, metavar="FOLDER", help="a new or empty folder")
    options.add_checkpoint(parser)


def run(args: argparse.Namespace) -> None:
    from raunet_jax.workflows.export import export

    export(args.model, args.output, checkpoint=args.checkpoint)
    print(f"The bundle is in {args.output}")
