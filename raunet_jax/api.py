"""The common jobs from Python: train, open a model, segment, evaluate and export.

A fault in a config, file or array raises `InputError`.
"""

from raunet_jax.errors import InputError
from raunet_jax.evaluation.scores import Scores
from raunet_jax.experiment.exporting import export
from raunet_jax.experiment.model import Model, Segmentation
from raunet_jax.experiment.run import train
from raunet_jax.experiment.scoring import evaluate
from raunet_jax.experiment.trained import open_model

__all__ = [
    "InputError",
    "Model",
    "Scores",
    "Segmentation",
    "evaluate",
    "export",
    "open_model",
    "train",
]
