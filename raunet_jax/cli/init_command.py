"""Writes a commented, working config for the data in a folder."""

import argparse
import shlex
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="the images and labels, as they are")
    parser.add_argument("--output", metavar="YAML", help="the new file (default: <folder>.yaml)")


def run(args: argparse.Namespace) -> None:
    from raunet_jax.workflows.init import write_config

    output = Path(args.output or f"{Path(args.folder).resolve().name}.yaml").expanduser()
    text = write_config(args.folder, output)
    todo = "Fill in the lines marked TO FILL IN, then" if "TO FILL IN" in text else "Next,"
    print(f"Wrote {output}. {todo} run:")
    for command in ("check", "train"):
        print(f"  raunet {command} --config {shlex.quote(str(output))}")
