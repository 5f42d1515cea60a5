"""Segments frames, volumes and videos with a trained model."""

import argparse
import sys

from raunet_jax import cli


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        required=True,
        action="extend",
        nargs="+",
        metavar="RUN",
        help="a run folder or a bundle, or several to average",
    )
    parser.add_argument("--input", required=True, metavar="FILE_OR_FOLDER", help="what to segment")
    parser.add_argument("--output", required=True, metavar="FOLDER", help="where the masks go")
    cli.add_checkpoint(parser)
    parser.add_argument("--probabilities", action="store_true", help="write probability maps too")
    parser.add_argument(
        "--planning",
        action="store_true",
        help="for volumes, also write meshes (GLB, STL), a 3D Slicer file and millilitres",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace files that predict did not write"
    )
    cli.add_overrides(parser, "predict.mirror=true")
    cli.add_hosts(parser)


def run(args: argparse.Namespace) -> None:
    cli.join_hosts(args)

    from raunet_jax.experiment.trained import open_model

    model = open_model(*args.model, checkpoint=args.checkpoint, overrides=args.set)
    done = model.segment_files(
        args.input,
        args.output,
        probabilities=args.probabilities,
        planning=args.planning,
        overwrite=args.overwrite,
    )
    print(f"Segmented {done} of {done} inputs into {args.output}")


if __name__ == "__main__":
    sys.exit(cli.main(sys.modules[__name__]))
