import jax
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro.problems.padding import padded, unpadded


def circle(rng, n):
    angles = rng.permutation(n) * 2 * np.pi / n
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def test_near_numbers_of_cities_share_their_search(rng, key, compilations):
    for n in 49, 50, 54:
        with compilations() as seen:
            found = jn.minimize(jn.problems.TSP.from_coordinates(circle(rng, n)), key=key)
        assert sorted(found.x.tolist()) == list(range(n)) and found.ok
        assert found.value == pytest.approx(2 * n * np.sin(np.pi / n), rel=1e-5)
        assert found.value <= found.unpolished < np.inf
    assert len(seen) == 1  # the tour's length


@pytest.mark.long
@pytest.mark.parametrize("directed", [False, True])
def test_the_chain_opens_no_second_way_through_a_hub(rng, key, directed):
    """City 0 is next to all, and the others lie on one ring, so a tour can use it only once."""
    n, ring = 50, 1 + rng.permutation(49)
    distances = np.full((n, n), np.inf)
    distances[0] = distances[:, 0] = 1
    distances[ring, np.roll(ring, 1)] = lengths = rng.integers(20, 90, 49)
    problem = jn.problems.TSP(distances if directed else np.minimum(distances, distances.T))
    assert float(jn.minimize(problem, key=key).value) == lengths.sum() - lengths.max() + 2


@pytest.mark.long
def test_a_padded_tour_is_the_same_under_jit_and_has_its_gradient(rng, key):
    distances = np.asarray(jn.problems.TSP.from_coordinates(rng.random((50, 2))).distances)

    def solve(distances):
        found = jn.minimize(jn.problems.TSP(distances), key=key)
        return found.value, found.x

    (value, tour), slope = jax.jit(jax.value_and_grad(solve, has_aux=True))(distances)
    edges = np.zeros((50, 50))
    edges[tour, np.roll(tour, -1)] = 1
    np.testing.assert_array_equal(slope, edges)
    assert value == pytest.approx(float(solve(distances)[0]), rel=1e-6)


@pytest.mark.parametrize("n", [41, 700])
def test_idle_bits_change_no_value(rng, n):
    ends = rng.integers(0, n, (5 * n, 2))
    problem = jn.problems.max_cut(ends, rng.integers(-9, 9, 5 * n), nodes=n)
    larger = padded(problem)
    x = rng.integers(0, 2, larger.neurons)
    assert len(x) > n and larger.value(x) == problem.value(unpadded(problem, x))


@pytest.mark.long
def test_near_numbers_of_bits_share_their_search(rng, key, compilations):
    for n in 41, 47:
        costs = rng.normal(size=n)
        with compilations() as seen:
            found = jn.minimize(jn.problems.qubo(np.diag(costs)), key=key)
        np.testing.assert_array_equal(found.x, costs < 0)
    assert len(seen) <= 2  # the energy, and a cast
