"""Reads every case of a config, lists all problems, and shows the data and the plan."""

import argparse
from pathlib import Path

from raunet_jax.cli import options
from raunet_jax.config import load_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument(
        "--sheet", metavar="PNG", help="where the overlays go (default: <config>.check.png)"
    )


def run(args: argparse.Namespace) -> None:
    config = load_config(args.config, args.set)

    import rich

    from raunet_jax.cli.data_overview import overview
    from raunet_jax.workflows.check import check_data, save_sheet

    data = check_data(config, test=True)
    rich.print(overview(data))
    sheet = args.sheet or f"{Path(args.config).stem}.check.png"
    save_sheet(data, sheet)
    print(f"No problems. See that the labels lie on the images in {sheet}")
