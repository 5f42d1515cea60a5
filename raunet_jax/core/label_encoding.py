"""What a network's outputs mean: how labels become targets, and logits become labels again.

The losses, the resampler and the predictor know this only through `LabelEncoding`.
"""

from typing import Protocol

import jax
import numpy as np

from raunet_jax.core.classes import ClassTable


class LabelEncoding(Protocol):
    """The methods for training take JAX arrays `[outputs, pixels]`. Those for prediction take
    NumPy arrays `[*spatial, outputs]`."""

    def num_outputs(self, classes: ClassTable) -> int:
        """How many logits the network gives for each pixel."""

    def targets(self, labels: jax.Array, outputs: int) -> tuple[jax.Array, jax.Array]:
        """For class numbers `[pixels]`: the target of each output, and which pixels have one."""

    def activation(self, logits: jax.Array) -> jax.Array:
        """The probability of each output."""

    def log_likelihood(self, logits: jax.Array, targets: jax.Array) -> jax.Array:
        """The log-probability of the right answer, with a row for each independent decision."""

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """`activation`, for prediction."""

    def decode_logits(self, logits: np.ndarray) -> np.ndarray:
        """uint8 class numbers. A weighted mean of logits that all give one class must give that
        class too, because the resampler interpolates only where neighbours disagree."""

    def decode_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """uint8 class numbers, as `decode_logits` would give them."""


class Softmax(LabelEncoding):
    """One output for each class, of which exactly one is true at a pixel."""

    def num_outputs(self, classes: ClassTable) -> int:
        return len(classes)

    def targets(self, labels: jax.Array, outputs: int) -> tuple[jax.Array, jax.Array]:
        return jax.nn.one_hot(labels, outputs, axis=0), (labels >= 0) & (labels < outputs)

    def activation(self, logits: jax.Array) -> jax.Array:
        # XLA then computes the logarithm once, for this and for `log_likelihood`.
        return jax.numpy.exp(jax.nn.log_softmax(logits, axis=0))

    def log_likelihood(self, logits: jax.Array, targets: jax.Array) -> jax.Array:
        return (targets * jax.nn.log_softmax(logits, axis=0)).sum(0, keepdims=True)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        odds = np.exp(logits - logits.max(-1, keepdims=True))
        return odds / odds.sum(-1, keepdims=True)

    def decode_logits(self, logits: np.ndarray) -> np.ndarray:
        return logits.argmax(-1).astype(np.uint8)

    def decode_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        return self.decode_logits(probabilities)


SOFTMAX = Softmax()
