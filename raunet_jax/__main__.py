"""Segments surgical video and CT with RAUNet and the residual-graph U-Net."""

import argparse
import sys
from collections.abc import Sequence
from importlib import metadata

from raunet_jax import (
    check,
    cli,
    compare,
    convert,
    demo,
    evaluate,
    export,
    init,
    predict,
    shard,
    train,
)


def main(argv: Sequence[str] | None = None) -> int:
    """The `raunet` script."""
    parser = argparse.ArgumentParser(prog="raunet", description=__doc__)
    installed = [each.version for each in metadata.distributions(name="raunet-jax")]
    parser.add_argument("--version", action="version", version=next(iter(installed), "unknown"))
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in (demo, init, check, train, predict, evaluate, compare, export, convert, shard):
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    return cli.execute(args.run, args)


if __name__ == "__main__":
    sys.exit(main())
