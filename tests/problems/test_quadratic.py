import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jaxneuro as jn
from jaxneuro.problems import Quadratic, ising, max_cut, qubo

EVERY_X = np.array(list(itertools.product([0, 1], repeat=5)))
storage = pytest.mark.parametrize("store", [np.asarray, scipy.sparse.coo_matrix])


def form(x, matrix):
    return np.einsum("ki,ij,kj->k", x, matrix, x)


@storage
def test_each_form_has_its_own_energy(store, rng, x64):
    matrix, vector, spins = rng.normal(size=(5, 5)), rng.normal(size=5), 2 * EVERY_X - 1
    for problem, expected in [
        (Quadratic(store(matrix), vector), -form(EVERY_X, matrix) / 2 - EVERY_X @ vector),
        (qubo(store(matrix)), form(EVERY_X, matrix)),
        (ising(store(matrix), vector), -form(spins, matrix) / 2 - spins @ vector),
    ]:
        np.testing.assert_allclose(problem.value(EVERY_X), expected, atol=1e-12)
        v = jnp.asarray(rng.random(5))
        np.testing.assert_allclose(problem.drive(v), -jax.grad(problem.energy)(v), atol=1e-12)


def test_a_cut_counts_repeats_and_ignores_loops():
    edges, weights = [(0, 1), (1, 0), (2, 2), (1, 3), (0, 3)], [1, 2, 7, -4, 8]
    cuts = [
        sum(w for (i, j), w in zip(edges, weights, strict=True) if x[i] != x[j]) for x in EVERY_X
    ]
    np.testing.assert_array_equal(-max_cut(edges, weights, nodes=5).value(EVERY_X), cuts)
    gradient = jax.grad(lambda w: max_cut(edges, w).value([1, 0, 0, 0]))(jnp.ones(5))
    assert gradient.tolist() == [-1, -1, 0, 0, -1]


@pytest.mark.long
def test_whole_values_are_exact(key):
    problem = max_cut([(0, 1), (1, 2)], [2**24 + 1, 2])
    assert float(problem.value([0, 1, 0])) == -(2**24 + 3)
    solution = jn.minimize(problem, key=key)
    assert float(solution.value) == float(problem.value(solution.x))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Quadratic(np.ones((2, 3))), "square"),
        (lambda: Quadratic(np.eye(2), [1]), "bias"),
        (lambda: qubo([[np.nan]]), "finite"),
        (lambda: max_cut([(0, 1, 5)]), "second argument"),
        (lambda: max_cut([(0, -1)]), "node numbers"),
        (lambda: max_cut([(0, 1)], [1, 2]), "weights"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_similar_graphs_have_few_shapes(rng):
    graphs = [rng.integers(800, size=(4400, 2)) for _ in range(12)]
    problems, x = list(map(jn.problems.max_cut, graphs)), rng.integers(2, size=800)
    assert len({tuple(np.shape(leaf) for leaf in jax.tree.leaves(p)) for p in problems}) <= 3
    for edges, problem in zip(graphs, problems, strict=True):
        assert float(problem.value(x)) == -np.sum(x[edges[:, 0]] != x[edges[:, 1]])


def test_jax_arrays_may_be_closed_over_under_jit(rng):
    matrix, x = jnp.asarray(rng.normal(size=(5, 5))), np.array([1, 0, 1, 1, 0])
    value = jax.jit(lambda: qubo(matrix).value(x))()
    assert value == pytest.approx(x @ np.asarray(matrix) @ x, rel=1e-5)
