"""Segments frames, volumes and videos with a trained model."""

import argparse

from raunet_jax.cli import options
from raunet_jax.inference.outputs import OPTIONAL_OUTPUTS, flag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        required=True,
        action="extend",
        nargs="+",
        metavar="RUN",
        help="a run, a cross-validation or a bundle, or several to average",
    )
    parser.add_argument("--input", required=True, metavar="FILE_OR_FOLDER", help="what to segment")
    parser.add_argument("--output", required=True, metavar="FOLDER", help="where the masks go")
    options.add_checkpoint(parser)
    for name, option in OPTIONAL_OUTPUTS.items():
        parser.add_argument(flag(name), action="store_true", help=option.description)
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace the outputs of other scans and models, and edited ones",
    )
    options.add_overrides(parser, "predict.mirror=true")
    options.add_hosts(parser)


def run(args: argparse.Namespace) -> None:
    options.join_hosts(args)

    from raunet_jax.runtime.backend import start_devices
    from raunet_jax.workflows.predict import open_model

    model = open_model(*args.model, checkpoint=args.checkpoint, overrides=args.set)
    outputs = {name: getattr(args, name) for name in OPTIONAL_OUTPUTS}
    done = model.segment_files(args.input, args.output, overwrite=args.overwrite, **outputs)
    print(f"Segmented {done} of {done} inputs into {args.output}, on {start_devices()}")
