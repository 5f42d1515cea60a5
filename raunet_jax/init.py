"""Writes a commented, working config for the data in a folder."""

import argparse
import shlex
import sys
from pathlib import Path

from raunet_jax import cli
from raunet_jax.config import shipped_configs
from raunet_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="the images and labels, as they are")
    parser.add_argument("--output", metavar="YAML", help="the new file (default: <folder>.yaml)")


def run(args: argparse.Namespace) -> None:
    output = Path(args.output or f"{Path(args.folder).resolve().name}.yaml").expanduser()
    if output.exists():
        raise InputError(f"{output} exists already. Remove it, or give another --output.")

    from raunet_jax.data.sources import describe_folder

    found = describe_folder(args.folder)
    template = shipped_configs()["frames" if found.rank == 2 else "decathlon"].read_text("utf-8")
    recipe = template[template.index("\nmodel:") :]
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(found.data_yaml + recipe, "utf-8")
    todo = (
        "Fill in the lines marked TO FILL IN, then" if "TO FILL IN" in found.data_yaml else "Next,"
    )
    print(f"Wrote {output}. {todo} run:")
    for command in ("check", "train"):
        print(f"  raunet {command} --config {shlex.quote(str(output))}")


if __name__ == "__main__":
    sys.exit(cli.main(sys.modules[__name__]))
