"""Makes a bundle from the weights of the authors' PyTorch RAUNet."""

import argparse

from raunet_jax.cli import options
from raunet_jax.config import load_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", required=True, metavar="FILE", help="a .safetensors file")
    options.add_config(parser)
    parser.add_argument("--output", required=True, metavar="FOLDER", help="a new or empty folder")


def run(args: argparse.Namespace) -> None:
    config = load_config(args.config, args.set)

    from raunet_jax.workflows.convert import convert

    convert(args.weights, config, args.output)
    print(f"The bundle is in {args.output}")
