import itertools

import jax
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro.hopfield import Euler
from jaxneuro.problems import TSP


def from_random_start(problem, key, **options):
    return jn.minimize(problem, Euler(), key=key, steps=0, restarts=1, **options)


@pytest.mark.parametrize("cities", [3, 4, 9])
@pytest.mark.parametrize("symmetric", [True, False])
def test_small_tours_reach_the_brute_force_optimum(cities, symmetric, rng, key):
    tours = np.array([(0, *rest) for rest in itertools.permutations(range(1, cities))])
    for d in rng.integers(1, 100, (5, cities, cities)):
        problem = TSP(d + d.T if symmetric else d)
        found = from_random_start(problem, key)
        assert found.value == problem.length(found.x) == problem.length(tours).min()


def test_points_on_a_circle_are_untangled(rng, key):
    angles = 2 * np.pi * rng.permutation(150) / 150
    found = from_random_start(
        TSP.from_coordinates(np.c_[np.cos(angles), np.sin(angles)]), key, polish=5000
    )
    assert found.value == pytest.approx(300 * np.sin(np.pi / 150), rel=1e-5)
    assert found.unpolished > 10 * found.value


def test_it_runs_under_jit_with_traced_distances(key):
    cities = jn.problems.ten_cities()
    value = jax.jit(lambda d: jn.minimize(TSP(d), key=key).value)(cities.distances)
    assert value == pytest.approx(2.67765, abs=1e-5)


def test_a_tours_length_has_the_gradient_of_that_tour(rng, key):
    points = rng.random((8, 2))
    tour = jn.minimize(TSP.from_coordinates(points), key=key).x
    found = jax.grad(lambda p: jn.minimize(TSP.from_coordinates(p), key=key).value)(points)
    expected = jax.grad(lambda p: TSP.from_coordinates(p).length(tour))(points)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_no_single_flip_helps_afterwards(rng, key):
    problem = jn.problems.Quadratic(rng.integers(-9, 10, (80, 80)), rng.integers(-9, 10, 80))
    found = from_random_start(problem, key)
    assert (
        problem.value(found.x ^ np.eye(80, dtype=int)).min()
        >= found.value
        == problem.value(found.x)
    )
    assert found.value < found.unpolished


@pytest.mark.parametrize(("name", "best"), [("G1", 11624), ("G11", 564), ("G14", 3064)])
def test_gset(name, best, data, key):
    table = np.loadtxt(data / f"gset/{name}.txt", skiprows=1)
    assert (
        -jn.minimize(jn.problems.max_cut(table[:, :2] - 1, table[:, 2]), key=key).value
        > 0.996 * best
    )
