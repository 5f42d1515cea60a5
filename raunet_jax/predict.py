"""Segments frames, volumes and videos with a trained model."""

import argparse
import sys

from raunet_jax import cli
from raunet_jax.errors import raise_problems


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        required=True,
        action="extend",
        nargs="+",
        metavar="RUN",
        help="a run folder, or several to average",
    )
    parser.add_argument("--input", required=True, metavar="FILE_OR_FOLDER", help="what to segment")
    parser.add_argument("--output", required=True, metavar="FOLDER", help="where the masks go")
    parser.add_argument(
        "--checkpoint", choices=["best", "last"], default="best", help="default: best"
    )
    parser.add_argument("--probabilities", action="store_true", help="write probability maps too")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace files that predict did not write"
    )
    cli.add_overrides(parser, "predict.mirror=true")
    cli.add_hosts(parser)


def run(args: argparse.Namespace) -> None:
    cli.join_hosts(args)

    from raunet_jax.experiment.trained import predict_path
    from raunet_jax.ops import process

    process.cache_compilations()
    done, problems = predict_path(
        args.model,
        args.input,
        args.output,
        checkpoint=args.checkpoint,
        overrides=args.set,
        probabilities=args.probabilities,
        overwrite=args.overwrite,
    )
    print(f"Segmented {done} of {done + len(problems)} inputs into {args.output}", flush=True)
    raise_problems(problems)


if __name__ == "__main__":
    sys.exit(cli.main(sys.modules[__name__]))
