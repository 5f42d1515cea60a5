"""Shows the size of the cache of preprocessed cases, or prunes it."""

import argparse

from raunet_jax.cli import options
from raunet_jax.config import load_config
from raunet_jax.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser, required=False)
    parser.add_argument("--folder", help="in place of a config: its data.cache, if it set one")
    parser.add_argument(
        "--prune",
        nargs="?",
        const=0,
        type=float,
        metavar="DAYS",
        help="delete all that no running training uses; with DAYS, only what was unused that long",
    )


def run(args: argparse.Namespace) -> None:
    if (args.config and args.folder) or (args.set and not args.config):
        raise InputError("Give either --config, with any --set, or --folder.")
    setting = load_config(args.config, args.set).data.cache if args.config else args.folder

    from rich.filesize import decimal

    from raunet_jax.data.cache import cache_folder
    from raunet_jax.data.cache_space import prune, size_of

    cache = cache_folder(setting)
    if args.prune is not None:
        print(f"Freed {decimal(prune(cache, args.prune))}.")
    print(f"{cache} holds {decimal(size_of(cache))}.")
