"""The networks of several folds as one, whose variables are theirs, stacked."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import numpy as np

from raunet_jax.core.pytrees import Variables


class MeanOfFolds(nn.Module):
    """The mean logits of `count` networks. They run one after another, and compile once."""

    fold: nn.Module
    count: int

    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        each = nn.scan(
            lambda fold, nothing: (nothing, fold(images, train=False)),
            variable_axes={True: 0},
            split_rngs={"params": True},
            length=self.count,
        )
        return each(self.fold, ())[1].mean(0)


def stack_folds(folds: Sequence[Variables]) -> Variables:
    """The variables of their `MeanOfFolds`. Those of a single fold stay as they are."""
    if len(folds) == 1:
        return folds[0]
    stacked = jax.tree.map(lambda *each: np.stack(each), *folds)
    return {collection: {"fold": arrays} for collection, arrays in stacked.items()}


def split_folds(variables: Variables, count: int) -> list[Variables]:
    """The inverse of `stack_folds`."""
    if count == 1:
        return [variables]
    stacked = {collection: arrays["fold"] for collection, arrays in variables.items()}
    return [jax.tree.map(lambda each, n=n: each[n], stacked) for n in range(count)]
