"""A bundle: a model's spec and weights, and nothing of its cases or of how it was trained."""

import zlib

import numpy as np
import safetensors.numpy
from etils import epath
from flax import traverse_util

from raunet_jax.core.errors import InputError
from raunet_jax.core.pytrees import Variables, flatten
from raunet_jax.io.staging import local_output
from raunet_jax.runs.anonymise import anonymous_patterns
from raunet_jax.runs.migrations import BUNDLE_MIGRATIONS, FORMAT, read_stored
from raunet_jax.runs.model_spec import ModelSpec

BUNDLE_FILE = "bundle.json"
WEIGHTS_FILE = "weights.safetensors"


class BundleSchema(ModelSpec):
    """The content of `bundle.json`: the fields of `ModelSpec`, and these."""

    format: int
    weights_crc32: int


def is_bundle(folder: epath.PathLike) -> bool:
    """Whether `export` or `convert` wrote this folder."""
    return (epath.Path(folder).expanduser() / BUNDLE_FILE).exists()


def read_bundle(folder: epath.PathLike) -> BundleSchema:
    """What a bundle says of itself."""
    path = epath.Path(folder).expanduser() / BUNDLE_FILE
    return read_stored(path, BundleSchema, BUNDLE_MIGRATIONS)


def read_bundle_weights(folder: epath.PathLike) -> Variables:
    """The variables of a bundle."""
    path = epath.Path(folder).expanduser() / WEIGHTS_FILE
    data = path.read_bytes()
    if zlib.crc32(data) != read_bundle(folder).weights_crc32:
        raise InputError(f"{path} is damaged, or is another bundle's. Copy it again.")
    return traverse_util.unflatten_dict(safetensors.numpy.load(data), sep="/")


def new_bundle_folder(output: epath.PathLike) -> epath.Path:
    """The place for a bundle. An earlier one may be a model's last copy, so none is replaced."""
    folder = epath.Path(output).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{output} exists, and is not an empty folder. Choose another --output.")
    return folder


def write_bundle(folder: epath.Path, spec: ModelSpec, variables: Variables) -> None:
    """Writes the weights, by their paths, and then the file that makes `folder` a bundle."""
    arrays = {name: np.asarray(leaf, order="C") for name, leaf in flatten(variables).items()}
    data = safetensors.numpy.save(arrays)
    with local_output(folder / WEIGHTS_FILE) as draft:
        draft.write_bytes(data)
    fields = dict(
        spec,
        network=spec.network.without_weights(),
        patterns=anonymous_patterns(spec.patterns),
        format=FORMAT,
        weights_crc32=zlib.crc32(data),
    )
    with local_output(folder / BUNDLE_FILE) as draft:
        draft.write_text(BundleSchema(**fields).model_dump_json(indent=1), "utf-8")
