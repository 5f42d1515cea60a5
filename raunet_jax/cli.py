"""What all commands share: options, and turning errors into one message and an exit status.

A command is a module with a docstring, `add_arguments(parser)` and `run(args)`. It imports JAX
only inside `run`, so that `--help` and a mistake in a config answer at once.
"""

import argparse
import logging
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from types import ModuleType

from raunet_jax.errors import InputError, RunError, Stopped
from raunet_jax.ops.process import restart_with_huge_pages

_OUT_OF_MEMORY = (
    "error: out of memory. To train, lower train.batch_size or patches.size, or set "
    "train.remat=true. To validate or predict, lower predict.window."
)


def add_config(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    """Adds `--config` and `--set`."""
    parser.add_argument(
        "--config", required=required, metavar="NAME_OR_FILE", help="a YAML file or a shipped name"
    )
    add_overrides(parser, "train.steps=100")


def add_overrides(parser: argparse.ArgumentParser, example: str) -> None:
    """Adds `--set`."""
    parser.add_argument(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help=f"change a setting, as in {example}; may be repeated",
    )


def add_checkpoint(parser: argparse.ArgumentParser) -> None:
    """Adds `--checkpoint`."""
    parser.add_argument(
        "--checkpoint", choices=["best", "last"], default="best", help="default: best"
    )


def add_hosts(parser: argparse.ArgumentParser) -> None:
    """Adds the options that `join_hosts` reads."""
    group = parser.add_argument_group("several hosts")
    group.add_argument(
        "--distributed", action="store_true", help="find the others through Slurm or the TPU pod"
    )
    group.add_argument("--coordinator", metavar="ADDRESS:PORT", help="or: the address of host 0")
    group.add_argument("--hosts", type=int, metavar="N", help="with it, the number of processes")
    group.add_argument("--host", type=int, metavar="I", help="and this one's number, from 0")


def join_hosts(args: argparse.Namespace) -> None:
    """Joins the other hosts, if the options ask for it. Only the first then prints progress."""
    explicit = (args.coordinator, args.hosts, args.host)
    if explicit.count(None) == 3 and not args.distributed:
        return
    if explicit.count(None) in (1, 2) or (args.coordinator and not 0 <= args.host < args.hosts):
        raise InputError("Give --coordinator, --hosts N and --host 0 to N-1 together, or none.")
    from raunet_jax import parallel, progress

    try:
        parallel.join_hosts(*explicit)
    except ValueError as error:
        raise InputError(
            f"The other hosts cannot be found ({error}). Outside Slurm and TPU pods, give "
            "--coordinator, --hosts and --host."
        ) from error
    args.distributed = True
    progress.console.quiet = not parallel.is_first_host()


def execute(run: Callable[[argparse.Namespace], None], args: argparse.Namespace) -> int:
    """Runs a command, and returns its exit status."""
    restart_with_huge_pages()
    _mute_unfinished_transfers()
    try:
        run(args)
    except Stopped as stop:
        print(stop, file=sys.stderr)
        return 128 + stop.number
    except KeyboardInterrupt:
        status = 130
    except (InputError, RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        status = 1
    except Exception as error:
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            print(_OUT_OF_MEMORY, file=sys.stderr)
        else:
            traceback.print_exc()
        status = 1
    else:
        return 0
    if getattr(args, "distributed", False):  # An orderly exit would wait for the other hosts.
        sys.stderr.flush()
        os._exit(status)
    return status


def _mute_unfinished_transfers() -> None:
    """When a checkpoint fails, each of Orbax's other transfers would print a traceback."""

    def report(event: "sys.UnraisableHookArgs") -> None:
        if str(event.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(event)

    sys.unraisablehook = report
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)


def main(command: ModuleType, argv: Sequence[str] | None = None) -> int:
    """Runs one command module, as `python -m` does."""
    parser = argparse.ArgumentParser(description=command.__doc__)
    command.add_arguments(parser)
    return execute(command.run, parser.parse_args(argv))
