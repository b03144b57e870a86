"""Units, offsets, penalties and tracing change no answer."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import jaxneuro as jn
from jaxneuro.problems import TSP, Box, qubo


@pytest.mark.long
@pytest.mark.parametrize(
    ("lower", "upper", "optimum"),
    [(-1e9, 1e9, 1), (0, 1e9, 1), (-1e12, 5, 1), (-1, 1, 1e-9), (-3, 1e7, -2), (100, 101, 100.5)],
)
def test_a_small_optimum_in_a_wide_box(lower, upper, optimum, key):
    bowl = jax.tree_util.Partial(bowl_at, np.float64(optimum))
    found = jn.minimize(Box(bowl, [lower] * 2, upper), key=key)
    np.testing.assert_allclose(found.x, optimum, rtol=1e-4)


def bowl_at(optimum, x):
    return jnp.sum((x / optimum - 1) ** 2)


@pytest.mark.long
def test_a_curved_valley_in_a_wide_box(key):
    found = jn.minimize(Box(jn.problems.rosenbrock(5).fn, [-1e5] * 5, 1e5), key=key)
    np.testing.assert_allclose(found.x, 1, atol=1e-3)


def test_the_network_in_a_wide_box(key):
    box = Box(lambda x: jnp.sum((x - 1) ** 2), [-1e9, 0], 1e9)
    np.testing.assert_allclose(jn.minimize(box, jn.hopfield.Adaptive(), key=key).x, 1, atol=1e-3)


@pytest.mark.long
@pytest.mark.parametrize("method", [None, jn.swarm.PSO()])
def test_a_box_far_from_zero(method, key):
    box = Box(lambda x: (x[0] - (1.7e9 + 33.25)) ** 2, [1.7e9 + 10], [1.7e9 + 50])
    found = jn.minimize(box, method, key=key, steps=200)
    assert abs(found.x[0] - (1.7e9 + 33.25)) < 1e-4 and box.value(found.x) == found.value


def test_a_box_far_from_zero_is_refused_where_it_would_be_rounded(key):
    box = Box(jax.tree_util.Partial(jnp.sum), [1.7e9 + 10], [1.7e9 + 50])
    for call in jn.swarm.PSO().init, jax.jit(jn.minimize):
        with pytest.raises(ValueError, match="digits that float32 loses"):
            call(box, key=key)


@pytest.mark.long
def test_an_optimum_on_a_wall_is_inside_in_float64_too(key):
    x = np.float64(jn.minimize(Box(lambda x: x[0] - x[1], [0.7, 0], [1, 0.1]), key=key).x)
    assert 0.7 <= x[0] < 0.70001 and 0.09999 < x[1] <= 0.1


def brute_force(matrix):
    bits = np.array(list(itertools.product([0, 1], repeat=len(matrix))))
    return np.einsum("ki,ij,kj->k", bits, matrix, bits).min()


def knapsack(weights, values, capacity, slack):
    row = np.append(weights, slack)
    penalty = 2 * max(values) * (np.outer(row, row) - 2 * capacity * np.diag(row))
    return penalty - np.diag(np.append(values, np.zeros(len(slack))))


@pytest.mark.long
def test_small_problems_are_solved_exactly(key, rng):
    matrices = [knapsack([5, 4, 3, 2], [16, 3, 4, 1], 7, [1, 2, 4]), -np.ones((1, 1))]
    matrices += [knapsack(*rng.integers(1, 12, (2, 8)), 15, [1, 2, 4, 8]) for _ in range(20)]
    for matrix in [*matrices, rng.normal(size=(17, 17))]:
        found = jn.minimize(qubo(matrix), key=key)
        np.testing.assert_allclose(found.value, brute_force(matrix), rtol=1e-6)


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_a_huge_penalty_hides_no_cost(unit, key, rng):
    costs = rng.normal(size=12)
    matrix = 1e8 * (np.ones((12, 12)) - 2 * 3 * np.eye(12)) + np.diag(costs)
    found = jn.minimize(qubo(unit * matrix), key=key)
    assert set(np.flatnonzero(found.x)) == set(np.argsort(costs)[:3])
    np.testing.assert_allclose(found.value / unit + 9e8, np.sort(costs)[:3].sum(), atol=1e-5)


def test_ordinary_weights_stay_in_float32(rng):
    for matrix in rng.normal(size=(300, 300)), rng.integers(-1e5, 1e5, (50, 50)), np.ones((9, 9)):
        assert not qubo(matrix).searched_in_float64 and not qubo(1e-7 * matrix).searched_in_float64


@pytest.mark.long
@pytest.mark.parametrize("skew", [0, 0.3])
def test_traced_distances_are_polished_as_plain_ones(skew, key, rng):
    def length(distances):
        return jn.minimize(TSP(distances), key=key, steps=1, restarts=1, polish=3000).value

    points = rng.random((50, 2))
    distances = np.float32(cdist(points, points) + skew * rng.random((50, 50)))
    np.testing.assert_allclose(jax.jit(length)(distances), length(distances), rtol=1e-6)


@pytest.mark.long
@pytest.mark.parametrize("method", [jn.hopfield.TransientChaos(), jn.hopfield.MeanField()])
def test_the_length_of_a_forbidden_edge_does_not_matter(method, key, rng):
    points, (i, j) = rng.random((40, 2)), rng.integers(0, 40, (2, 12))
    distances, lengths = cdist(points, points), []
    for forbidden in 10, 1e3, 1e6, np.inf:
        distances[i, j] = distances[j, i] = forbidden
        lengths.append(jn.minimize(TSP(distances), method, key=key, polish=False).value)
    assert max(lengths) == min(lengths) < 1.1 * jn.minimize(TSP(distances), key=key).value


@pytest.mark.long
def test_the_only_allowed_tour_is_found_and_none_is_not_ok(key, rng):
    order, distances = rng.permutation(20), np.full((20, 20), np.inf)
    distances[order, np.roll(order, -1)] = 1 + np.arange(20)
    assert jn.minimize(TSP(distances), key=key).value == 210
    distances[order[0]] = np.inf
    assert not jn.minimize(TSP(distances), key=key).ok


def test_only_forbidden_edges_are_capped(rng):
    clusters = rng.random((30, 2)) + 1e4 * (np.arange(30) % 2)[:, None]
    assert TSP.from_coordinates(clusters).ceiling is TSP(rng.random((200, 200))).ceiling is None


@pytest.mark.long
def test_a_constant_in_the_objective_changes_no_answer(key, rng):
    box = Box(lambda x: 1e9 + jnp.sum((x - 1) ** 2), [-5, -5], 5)
    np.testing.assert_allclose(jn.minimize(box, key=key).x, 1, atol=1e-3)
    distances = rng.random((8, 8))
    shortest = (
        TSP(distances).length([(0, *rest) for rest in itertools.permutations(range(1, 8))]).min()
    )
    assert jn.minimize(TSP(distances + 1e8), key=key).value - 8e8 == pytest.approx(
        float(shortest), abs=1e-5
    )
