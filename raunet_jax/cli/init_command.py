"""Writes a commented, working config for the data in a folder."""

import argparse
import re
import shlex
from pathlib import Path

_ASK = "# TO FILL IN: "


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="FOLDER", help="the images and labels, as they are; or their zip"
    )
    parser.add_argument("--output", metavar="YAML", help="the new file (default: <folder>.yaml)")


def run(args: argparse.Namespace) -> None:
    from raunet_jax.data.discovery.describe_folder import OTHER_READING
    from raunet_jax.workflows.init import write_config

    name = re.sub(r"\.zip$", "", Path(args.folder).resolve().name, flags=re.IGNORECASE)
    output = Path(args.output or f"{name}.yaml").expanduser()
    text = write_config(args.folder, output)
    questions = [
        f"  line {number}: {line.partition(_ASK)[2]}"
        for number, line in enumerate(text.splitlines(), 1)
        if _ASK in line
    ]
    if others := text.count(OTHER_READING):
        print(f"The folder can be read in {others} other way(s). {output} lists them, to swap in.")
    if questions:
        print(f"Wrote {output}. See to the lines marked TO FILL IN:", *questions, sep="\n")
    print("Then run:" if questions else f"Wrote {output}. Next, run:")
    for command in ("check", "train"):
        print(f"  raunet {command} --config {shlex.quote(str(output))}")
