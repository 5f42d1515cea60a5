"""Nested containers of arrays, addressed by their paths."""

from typing import Any

import jax

from raunet_jax.core.errors import InputError

type PyTree = Any
type Variables = dict[str, PyTree]
"""A Flax module's `params`, and its `batch_stats` if it has any."""


def flatten(tree: PyTree) -> dict[str, Any]:
    """The leaves of any pytree, by their paths, as in `params/encoder/stem/conv/kernel`."""
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def fill(template: PyTree, saved: PyTree) -> PyTree:
    """The arrays of `saved`, in the structure of `template`."""
    leaves = flatten(saved)
    return jax.tree.map_with_path(lambda path, _: leaves[_name(path)], template)


def check_same_shapes(expected: Variables, variables: Variables, source: object) -> None:
    """Raises `InputError` unless `variables`, from `source`, have the shapes of `expected`."""
    ours, theirs = (
        {name: leaf.shape for name, leaf in flatten(tree).items()} for tree in (expected, variables)
    )
    if wrong := sorted(name for name, _ in ours.items() ^ theirs.items()):
        raise InputError(
            f"{source} holds the weights of another network: {wrong[0]} is "
            f"{theirs.get(wrong[0], 'missing')} there, and {ours.get(wrong[0], 'missing')} here. "
            "Check the model's settings, its classes and its channels."
        )


def _name(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
