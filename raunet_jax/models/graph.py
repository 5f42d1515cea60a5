"""Residual graphs in general (doi 10.1007/978-3-030-00937-3_52)."""

import graphlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax

INPUT = "input"
"""The name by which a vertex has the graph's input as a parent."""


class ResidualGraph(nn.Module):
    """Feeds each vertex of a directed acyclic graph the sum of its ancestors' outputs.

    Each ancestor counts once, however many paths lead from it. A vertex without parents is
    applied to the input. A vertex that names `"input"` as a parent makes the input itself an
    ancestor, so that a chain which starts there is a ResNet.

    Attributes:
      vertices: modules or functions, by name. Further arguments of a call go to each of them.
      parents: for each vertex that has any, their names.

    >>> double = lambda x: 2 * x
    >>> chain = ResidualGraph({"a": double, "b": double}, {"a": ["input"], "b": ["a"]})
    >>> float(chain.apply({}, jax.numpy.ones(())))  # 1 + 2 * 1 + 2 * (1 + 2)
    9.0
    """

    vertices: Mapping[str, Callable[..., jax.Array]]
    parents: Mapping[str, Sequence[str]]

    def __call__(self, x: jax.Array, *args: Any, **kwargs: Any) -> jax.Array:
        """The sum of all `outputs`."""
        return _total(self.outputs(x, *args, **kwargs))

    def outputs(self, x: jax.Array, *args: Any, **kwargs: Any) -> dict[str, jax.Array]:
        """Each vertex's own output, and the input if it is a parent."""
        outputs: dict[str, jax.Array] = {}
        for name, above in _ancestors(list(self.vertices), self.parents).items():
            fed = _total({each: outputs[each] for each in sorted(above)}) if above else x
            outputs[name] = x if name == INPUT else self.vertices[name](fed, *args, **kwargs)
        return outputs


def _ancestors(names: list[str], parents: Mapping[str, Sequence[str]]) -> dict[str, set[str]]:
    """In an order in which each vertex follows its ancestors."""
    if not names or INPUT in names:
        raise ValueError(f"vertices must hold at least one, and none named {INPUT!r}")
    named = {*parents, *(each for some in parents.values() for each in some if each != INPUT)}
    if unknown := named - set(names):
        raise ValueError(f"parents names {sorted(unknown)}, but the vertices are {names}")
    try:
        order = graphlib.TopologicalSorter({n: parents.get(n, ()) for n in names}).static_order()
        found: dict[str, set[str]] = {}
        for name in order:
            found[name] = {a for parent in parents.get(name, ()) for a in (parent, *found[parent])}
    except graphlib.CycleError as error:
        raise ValueError(f"the graph has a cycle: {' -> '.join(error.args[1])}") from None
    return found


def _total(terms: Mapping[str, jax.Array]) -> jax.Array:
    shapes = {name: term.shape for name, term in terms.items()}
    if len(set(shapes.values())) > 1:
        raise ValueError(f"outputs that are summed need one shape, but they have {shapes}")
    first, *others = terms.values()
    return sum(others, first)
