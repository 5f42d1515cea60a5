"""Makes a bundle from the weights of the authors' PyTorch RAUNet."""

import argparse
import sys

from raunet_jax import cli
from raunet_jax.config import load_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", required=True, metavar="FILE", help="a .safetensors file")
    cli.add_config(parser)
    parser.add_argument("--output", required=True, metavar="FOLDER", help="a new or empty folder")


def run(args: argparse.Namespace) -> None:
    config = load_config(args.config, args.set)

    from raunet_jax.experiment.converting import convert

    convert(args.weights, config, args.output)
    print(f"The bundle is in {args.output}")


if __name__ == "__main__":
    sys.exit(cli.main(sys.modules[__name__]))
