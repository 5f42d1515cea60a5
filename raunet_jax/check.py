"""Reads every case of a config, lists all problems, and shows the data and the plan."""

import argparse
import sys
from pathlib import Path

from raunet_jax import cli
from raunet_jax.config import load_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    cli.add_config(parser)
    parser.add_argument(
        "--sheet", metavar="PNG", help="where the overlays go (default: <config>.check.png)"
    )


def run(args: argparse.Namespace) -> None:
    config = load_config(args.config, args.set)

    import rich

    from raunet_jax.experiment.overview import overview, save_sheet
    from raunet_jax.experiment.survey import check_data

    data = check_data(config, test=True)
    rich.print(overview(data))
    sheet = args.sheet or f"{Path(args.config).stem}.check.png"
    save_sheet(data, sheet)
    print(f"No problems. See that the labels lie on the images in {sheet}")


if __name__ == "__main__":
    sys.exit(cli.main(sys.modules[__name__]))
