"""Makes a bundle from a trained nnU-Net v2 model, or from the authors' PyTorch RAUNet."""

import argparse

from raunet_jax.cli import options
from raunet_jax.config import load_config
from raunet_jax.core.errors import InputError

_NNUNET_OPTIONS = ("folds", "checkpoint", "orientation")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--nnunet", metavar="FOLDER", help="with plans.json and fold_0 or the like")
    source.add_argument("--weights", metavar="FILE", help="or: RAUNet's .safetensors file")
    options.add_config(parser, required=False)
    parser.add_argument("--output", required=True, metavar="FOLDER", help="a new or empty folder")
    group = parser.add_argument_group("with --nnunet")
    group.add_argument(
        "--folds", nargs="+", metavar="N", help="numbers, or all for fold_all; default: each number"
    )
    group.add_argument("--checkpoint", choices=["final", "best"], help="default: final, or best")
    group.add_argument(
        "--orientation", metavar="CODES", help="of the training files, as in LPS, to turn scans to"
    )


def run(args: argparse.Namespace) -> None:
    chosen = {name: value for name in _NNUNET_OPTIONS if (value := getattr(args, name))}
    if args.nnunet is not None:
        if args.config or args.set:
            raise InputError("--nnunet takes no --config or --set. Give --set to predict instead.")
        from raunet_jax.workflows.convert import convert_nnunet

        convert_nnunet(args.nnunet, args.output, **chosen)
    else:
        if chosen or not args.config:
            raise InputError("--weights needs --config, and takes none of --nnunet's options.")
        config = load_config(args.config, args.set)

        from raunet_jax.workflows.convert import convert

        convert(args.weights, config, args.output)
    print(f"The bundle is in {args.output}")
