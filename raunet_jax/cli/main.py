"""The `raunet` command.

Each command is a module here with a docstring, `add_arguments(parser)` and `run(args)`. It imports
JAX only inside `run`, so that `--help` and a mistake in a config answer at once.
"""

import argparse
import contextlib
import importlib
import io
import sys
from collections.abc import Sequence

from raunet_jax.cli.exit_status import execute
from raunet_jax.core.version import version

_DESCRIPTION = "Segments surgical video and CT with RAUNet and the residual-graph U-Net."
COMMANDS = (
    *("demo", "init", "check", "train", "crossval", "predict"),
    *("evaluate", "compare", "export", "convert", "shard", "cache"),
)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command that `argv` names, and returns its exit status."""
    for stream in (sys.stdout, sys.stderr):  # A file's name need not be valid in their encoding.
        if isinstance(stream, io.TextIOWrapper):
            with contextlib.suppress(OSError):  # It seeks, which fails after a dup2 to a pipe.
                stream.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(prog="raunet", description=_DESCRIPTION)
    parser.add_argument("--version", action="version", version=version())
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"raunet_jax.cli.{name}_command")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    return execute(args.run, args)


def run_as_module(command: str) -> None:
    """Does `python -m raunet_jax.<command>`, and exits."""
    sys.exit(main([command, *sys.argv[1:]]))
