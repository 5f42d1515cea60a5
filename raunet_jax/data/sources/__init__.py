"""Finding cases: in folders, manifests and TFDS data sets, for training, prediction and scores."""

from raunet_jax.data.sources.dataset import find_dataset
from raunet_jax.data.sources.describe import Description, describe_folder
from raunet_jax.data.sources.inputs import Input, find_inputs
from raunet_jax.data.sources.pairs import Pair, pair_predictions
from raunet_jax.data.sources.tfds_builder import build_tfds

__all__ = [
    "Description",
    "Input",
    "Pair",
    "build_tfds",
    "describe_folder",
    "find_dataset",
    "find_inputs",
    "pair_predictions",
]
