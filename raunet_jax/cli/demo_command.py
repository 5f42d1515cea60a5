"""Trains on synthetic phantoms, segments unseen ones, and shows the scores and a picture."""

import argparse

from raunet_jax.cli import options
from raunet_jax.config import load_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=["renal", "instruments"], default="renal")
    parser.add_argument("--workdir", metavar="RUN", help="default: runs/demo_<kind>")
    options.add_overrides(parser, "train.steps=100")


def run(args: argparse.Namespace) -> None:
    config = load_config(f"demo_{args.kind}", args.set)

    import rich

    from raunet_jax.evaluation.display import scores_table
    from raunet_jax.evaluation.score_files import REPORT_FILE
    from raunet_jax.io.paths import user_path
    from raunet_jax.workflows.demo import PICTURE_FILE, demo

    folder = user_path(args.workdir or f"runs/demo_{args.kind}")
    scores = demo(config, folder)
    rich.print(scores_table(scores, "Unseen synthetic phantoms"))
    print("These scores show that the code runs. They say nothing of accuracy on patients.")
    print(f"The picture is {folder / PICTURE_FILE}, and the report {folder / REPORT_FILE}")
