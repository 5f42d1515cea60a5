"""Turns a config's cases into a TensorFlow Datasets data set of ArrayRecord shards."""

import argparse

from raunet_jax.cli import options
from raunet_jax.config import load_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("--name", required=True, help="the data set's name, such as my_kidneys")
    parser.add_argument("--output", required=True, metavar="FOLDER", help="a folder or a bucket")


def run(args: argparse.Namespace) -> None:
    config = load_config(args.config, args.set)

    from raunet_jax.data.dataset import find_dataset
    from raunet_jax.data.sources.tfds.builder import build_tfds

    build_tfds(find_dataset(config.data), args.name, args.output)
    print(f"To train on it, set data.root to {args.output} and data.tfds.name to {args.name}")
