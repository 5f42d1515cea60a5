"""The options that several commands share."""

import argparse

from raunet_jax.core.errors import InputError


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
    from raunet_jax.runtime import hosts, progress

    try:
        hosts.join_hosts(*explicit)
    except ValueError as error:
        raise InputError(
            f"The other hosts cannot be found ({error}). Outside Slurm and TPU pods, give "
            "--coordinator, --hosts and --host."
        ) from error
    args.distributed = True
    progress.console.quiet = not hosts.is_first_host()
