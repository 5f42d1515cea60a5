"""A bundle: a model's spec and weights, with no case's name and nothing of how it was trained."""

import zlib
from collections.abc import Mapping

import numpy as np
import safetensors.numpy
from etils import epath
from flax import traverse_util

from raunet_jax.core.errors import InputError
from raunet_jax.core.pytrees import Variables, flatten
from raunet_jax.io.paths import is_clutter, user_path
from raunet_jax.runs.anonymise import anonymous_patterns
from raunet_jax.runs.migrations import BUNDLE_MIGRATIONS, FORMAT, read_stored, stored_text
from raunet_jax.runs.model_spec import ModelSpec
from raunet_jax.runs.onnx import ONNX_FILE
from raunet_jax.runs.stablehlo import PROGRAM_FILE

BUNDLE_FILE = "bundle.json"
WEIGHTS_FILE = "weights.safetensors"
CARD_FILE = "README.md"

_DRAFT_FILE = "bundle.json.part"
"""Made first, and renamed last. A folder that has it holds a bundle that was cut short."""
_PARTS = {PROGRAM_FILE, ONNX_FILE, CARD_FILE, WEIGHTS_FILE}


class BundleSchema(ModelSpec):
    """The content of `bundle.json`: the fields of `ModelSpec`, and these."""

    format: int
    weights_crc32: int


def is_bundle(folder: epath.PathLike) -> bool:
    """Whether `export` or `convert` wrote this folder."""
    return (user_path(folder) / BUNDLE_FILE).exists()


def read_bundle(folder: epath.PathLike) -> BundleSchema:
    """What a bundle says of itself."""
    path = user_path(folder) / BUNDLE_FILE
    return read_stored(path, BundleSchema, BUNDLE_MIGRATIONS)


def read_bundle_weights(folder: epath.PathLike) -> Variables:
    """The variables of a bundle."""
    path = user_path(folder) / WEIGHTS_FILE
    data = path.read_bytes()
    if zlib.crc32(data) != read_bundle(folder).weights_crc32:
        raise InputError(f"{path} is damaged, or is another bundle's. Copy it again.")
    return traverse_util.unflatten_dict(safetensors.numpy.load(data), sep="/")


def new_bundle_folder(output: epath.PathLike) -> epath.Path:
    """The place for a bundle. A whole one may be a model's last copy, so none is replaced."""
    folder = user_path(output)
    if folder.exists() and not (folder.is_dir() and _is_empty_or_cut_short(folder)):
        raise InputError(f"{output} exists, and is not an empty folder. Choose another --output.")
    return folder


def write_bundle(
    folder: epath.Path,
    spec: ModelSpec,
    variables: Variables,
    others: Mapping[str, bytes] | None = None,
) -> None:
    """Writes `others` by name, the weights, and last the file that makes `folder` a bundle."""
    arrays = {name: np.asarray(leaf, order="C") for name, leaf in flatten(variables).items()}
    weights = safetensors.numpy.save(arrays)
    fields = dict(
        spec,
        network=spec.network.without_weights(),
        patterns=anonymous_patterns(spec.patterns),
        format=FORMAT,
        weights_crc32=zlib.crc32(weights),
    )
    description = stored_text(BundleSchema(**fields)).encode()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _DRAFT_FILE).write_bytes(b"")
        for name in _PARTS:
            (folder / name).unlink(missing_ok=True)
        for name, data in {**(others or {}), WEIGHTS_FILE: weights}.items():
            (folder / name).write_bytes(data)
        (folder / _DRAFT_FILE).write_bytes(description)
        (folder / _DRAFT_FILE).replace(folder / BUNDLE_FILE)
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be written ({error.strerror or error}). Mend that, and run the same "
            "command again."
        ) from error


def _is_empty_or_cut_short(folder: epath.Path) -> bool:
    """A README or weights alone may be anyone's, so a name that only we use must be there."""
    names = {path.name for path in folder.iterdir() if not is_clutter(path)}
    is_ours = _DRAFT_FILE in names or PROGRAM_FILE in names
    return not names or (is_ours and names <= {*_PARTS, _DRAFT_FILE})
