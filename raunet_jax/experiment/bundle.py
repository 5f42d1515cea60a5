"""The stored form of a bundle: a model's blueprint and weights, and nothing of its cases."""

import re
import zlib
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath
from flax import traverse_util

from raunet_jax.data.settings import DataSettings
from raunet_jax.data.sources.patterns import Pattern
from raunet_jax.data.sources.templates import IMAGE_WORD, LABEL_WORD
from raunet_jax.errors import InputError
from raunet_jax.experiment.record import FORMAT, Blueprint, read_record, read_stored
from raunet_jax.io.staging import local_output

FILE = "bundle.json"
WEIGHTS = "weights.safetensors"

_PIECE = re.compile(r"\{\w+\}|[^\W_]+")
"""A field of a path pattern, or a word of its fixed text."""
_ROLE = re.compile(f"({IMAGE_WORD.pattern}|{LABEL_WORD.pattern})(tr|ts)?", re.IGNORECASE)


class _Stored(Blueprint):
    weights_crc32: int


def is_bundle(folder: epath.PathLike) -> bool:
    """Whether `export` wrote this folder."""
    return (epath.Path(folder).expanduser() / FILE).exists()


def read_blueprint(folder: epath.PathLike) -> Blueprint:
    """The blueprint of a bundle or a run."""
    if is_bundle(folder):
        return read_stored(epath.Path(folder).expanduser() / FILE, _Stored)
    return read_record(folder)


def read_variables(folder: epath.PathLike) -> dict[str, Any]:
    """The weights of a bundle, as a tree."""
    root = epath.Path(folder).expanduser()
    data = (root / WEIGHTS).read_bytes()
    if zlib.crc32(data) != read_stored(root / FILE, _Stored).weights_crc32:
        raise InputError(f"{root / WEIGHTS} is damaged, or is another bundle's. Copy it again.")
    return traverse_util.unflatten_dict(safetensors.numpy.load(data), sep="/")


def new_folder(output: epath.PathLike) -> epath.Path:
    """The place for a bundle. An earlier one may be a model's last copy, so none is replaced."""
    folder = epath.Path(output).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{output} exists, and is not an empty folder. Choose another --output.")
    return folder


def write_bundle(folder: epath.Path, blueprint: Blueprint, weights: dict[str, np.ndarray]) -> None:
    """Writes the weights, by their paths, and then the file that makes `folder` a bundle."""
    data = safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in weights.items()})
    with local_output(folder / WEIGHTS) as draft:
        draft.write_bytes(data)
    config = blueprint.config.model_dump()
    config["data"] = _layout_alone(blueprint.config.data)
    config["train"]["init_from"] = None
    if "weights" in config["model"]:
        config["model"]["weights"] = None
    kept = {key: getattr(blueprint, key) for key in Blueprint.model_fields}
    stored = _Stored(**kept | {"format": FORMAT, "config": config}, weights_crc32=zlib.crc32(data))
    with local_output(folder / FILE) as draft:
        draft.write_text(stored.model_dump_json(indent=1), "utf-8")


def _layout_alone(data: DataSettings) -> dict[str, Any]:
    """The patterns with only the words for a role or for one channel. Any other may be a name."""
    layout: dict[str, Any] = {"background": data.background}
    if data.labels is None:
        return layout
    patterns = [Pattern(text) for text in (*data.image_patterns, data.labels)]
    texts = ["/".join(pattern.levels) for pattern in patterns]
    words = [set(_PIECE.findall(text)) for text in texts[:-1]]
    channels = set.union(*words) - set.intersection(*words)

    def anonymous(piece: re.Match) -> str:
        return (
            piece[0]
            if piece[0] in channels or piece[0][0] == "{" or _ROLE.fullmatch(piece[0])
            else "*"
        )

    # A field takes in the word beside it.
    bare = [re.sub(r"\*+(?=\{)|(?<=\})\*+|(?<=\*)\*", "", _PIECE.sub(anonymous, t)) for t in texts]
    by_suffix = len(set(bare)) < len(bare)
    *images, labels = (
        text + (pattern.suffix if by_suffix else ".*")
        for text, pattern in zip(bare, patterns, strict=True)
    )
    distinct = len({*images, labels}) == len(patterns)
    return layout | {"images": images, "labels": labels} if distinct else layout
