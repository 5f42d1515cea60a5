import flax.linen as nn
import jax
import numpy as np
import pytest
from samples import random_variables

from raunet_jax.models import ResidualGraph

X = np.random.default_rng(0).standard_normal((2, 3), np.float32)


def test_the_papers_six_vertices():
    received = {}

    def vertex(i):
        def function(x):
            received[i] = x.tolist()
            return np.eye(6, dtype=int)[i - 1]

        return function

    parents = {"f4": ["f1", "f2"], "f5": ["f2", "f3"], "f6": ["f4", "f5"]}
    graph = ResidualGraph({f"f{i}": vertex(i) for i in range(6, 0, -1)}, parents)
    assert graph.apply({}, np.full(6, 9)).tolist() == [1] * 6
    assert received[1] == received[2] == received[3] == [9] * 6
    assert received[4] == [1, 1, 0, 0, 0, 0]
    assert received[5] == [0, 1, 1, 0, 0, 0]
    assert received[6] == [1, 1, 1, 1, 1, 0]


def test_a_chain_is_a_resnet():
    parents = {"a": ["input"], "b": ["a"], "c": ["b"]}
    graph = ResidualGraph({name: nn.Sequential([nn.Dense(3), nn.tanh]) for name in "abc"}, parents)
    variables, x = random_variables(graph, X), X
    for name in "abc":
        bias, kernel = jax.tree.leaves(variables["params"][f"vertices_{name}"])
        x = x + np.tanh(x @ kernel + bias)
    np.testing.assert_allclose(jax.jit(graph.apply)(variables, X), x, atol=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_a_random_graph_matches_a_brute_force_sum(seed):
    rng, size = np.random.default_rng(seed), 9
    edges, matrices = np.tril(rng.random((size, size)) < 0.35, -1), rng.random((size, 3, 3))
    reaches = sum(np.linalg.matrix_power(edges.astype(int), n) for n in range(1, size)) > 0
    expected = []
    for above, matrix in zip(reaches, matrices, strict=True):
        fed = sum(expected[j] for j in np.flatnonzero(above)) if above.any() else X
        expected.append(np.sin(fed @ matrix))
    graph = ResidualGraph(
        {f"v{i}": lambda x, f, m=matrices[i]: f(x @ m) for i in rng.permutation(size)},
        {f"v{i}": [f"v{j}" for j in np.flatnonzero(row)] for i, row in enumerate(edges)},
    )
    outputs = graph.apply({}, X, f=np.sin, method="outputs")
    np.testing.assert_allclose([outputs[f"v{i}"] for i in range(size)], expected)
    np.testing.assert_allclose(graph.apply({}, X, np.sin), sum(expected))


@pytest.mark.parametrize(
    ("parents", "message"),
    [
        ({"a": ["b"], "b": ["a"]}, "cycle: a -> b -> a"),
        ({"a": ["a"]}, "cycle: a -> a"),
        ({"a": ["c"]}, r"names \['c'\]"),
        ({"b": ["a"]}, "one shape"),
    ],
)
def test_a_bad_graph_is_a_clear_error(parents, message):
    with pytest.raises(ValueError, match=message):
        ResidualGraph({"a": np.sin, "b": np.sum}, parents).apply({}, X)
