import itertools

import jax
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro.hopfield import Euler
from jaxneuro.problems import TSP


def from_random_start(problem, key, **options):
    return jn.minimize(problem, Euler(), key=key, steps=0, restarts=1, **options)


@pytest.mark.long
@pytest.mark.parametrize("cities", [3, 4, 9])
@pytest.mark.parametrize("symmetric", [True, False])
def test_small_tours_reach_the_brute_force_optimum(cities, symmetric, rng, key):
    tours = np.array([(0, *rest) for rest in itertools.permutations(range(1, cities))])
    for d in rng.integers(1, 100, (5, cities, cities)):
        problem = TSP(d + d.T if symmetric else d)
        found = from_random_start(problem, key)
        assert found.value == problem.length(found.x) == problem.length(tours).min()


@pytest.mark.long
def test_points_on_a_circle_are_untangled(rng, key):
    angles = 2 * np.pi * rng.permutation(150) / 150
    found = from_random_start(
        TSP.from_coordinates(np.c_[np.cos(angles), np.sin(angles)]), key, polish=100
    )
    assert found.value == pytest.approx(300 * np.sin(np.pi / 150), rel=1e-5)
    assert found.unpolished > 10 * found.value


@pytest.mark.long
def test_it_runs_under_jit_with_traced_distances(key):
    cities = jn.problems.ten_cities()
    value = jax.jit(lambda d: jn.minimize(TSP(d), key=key).value)(cities.distances)
    assert value == pytest.approx(2.67765, abs=1e-5)


@pytest.mark.long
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
        problem.value(np.asarray(found.x) ^ np.eye(80, dtype=int)).min()
        >= found.value
        == problem.value(found.x)
    )
    assert found.value < found.unpolished


@pytest.mark.long
@pytest.mark.parametrize(("name", "best"), [("G1", 11624), ("G11", 564), ("G14", 3064)])
def test_gset(name, best, data, key):
    table = np.loadtxt(data / f"gset/{name}.txt", skiprows=1)
    assert (
        -jn.minimize(jn.problems.max_cut(table[:, :2] - 1, table[:, 2]), key=key).value
        > 0.996 * best
    )


@pytest.mark.parametrize("symmetric", [True, False])
def test_one_descent_leaves_no_exchange_of_two_stretches_or_reversal(symmetric, rng, key):
    def rearranged(tour):
        for i, j, k in itertools.combinations(range(len(tour) + 1), 3):
            first, second = tour[i:j], tour[j:k]
            yield [*tour[:i], *second, *first, *tour[k:]]
            if symmetric:
                yield [*tour[:i], *first[::-1], *second, *tour[k:]]
                yield [*tour[:i], *first[::-1], *second[::-1], *tour[k:]]

    descend = jax.jit(lambda problem, tour: problem.local_search(tour, 1, key))
    for d in rng.integers(1, 100, (20, 8, 8)):  # every other city is then a neighbour
        problem, tour = TSP(d + d.T if symmetric else d), rng.permutation(8).astype(np.int32)
        for _ in range(4):  # a descent looks again only at the cities that a move touched
            tour = np.asarray(descend(problem, tour))
        assert problem.length(tour) <= problem.length(np.array(list(rearranged(tour)))).min()


@pytest.mark.long
def test_a_grid_too_large_for_a_matrix(key, rng, tmp_path):
    points = rng.permutation(np.mgrid[:56, :56].reshape(2, -1).T) * 10 + 10**7
    rows = "\n".join(f"{i} {x} {y}" for i, (x, y) in enumerate(points, 1))
    head = f"DIMENSION: {len(points)}\nEDGE_WEIGHT_TYPE: CEIL_2D\nNODE_COORD_SECTION\n"
    (tmp_path / "grid.tsp").write_text(head + rows)
    plain, rounded = TSP.from_coordinates(points), jn.problems.read_tsplib(tmp_path / "grid.tsp")
    for problem, measure in (plain, np.asarray), (rounded, np.ceil):
        found = jn.minimize(problem, key=key, polish=2000)
        edges = np.linalg.norm(points[found.x] - points[np.roll(found.x, 1)], axis=1)
        assert sorted(found.x.tolist()) == list(range(len(points)))
        assert found.value == pytest.approx(measure(edges).sum(), rel=1e-6)
        assert found.value < 1.02 * 10 * len(points) < found.unpolished < 1.5 * found.value
    assert rounded.distances[0, 1] == np.ceil(np.linalg.norm(points[0] - points[1]))


@pytest.mark.long
@pytest.mark.parametrize("places", [1, 4, 320])
def test_many_cities_at_each_place(places, key, rng):
    angles = rng.permutation(np.arange(3200) % places) * 2 * np.pi / places
    problem = TSP.from_coordinates(np.c_[np.cos(angles), np.sin(angles)])
    found = jn.minimize(problem, key=key, polish=640)
    assert found.ok and found.value == problem.length(found.x)
    assert found.value == pytest.approx(2 * places * np.sin(np.pi / places), abs=1e-4)


@pytest.mark.long
def test_tight_clusters_cost_little_more_than_their_centres(rng, key):
    centres = rng.random((60, 2))
    cities = rng.permutation(np.repeat(centres, 12, axis=0) + rng.normal(0, 1e-6, (720, 2)))
    few, many = (
        jn.minimize(jn.problems.TSP.from_coordinates(x), key=key).value for x in (centres, cities)
    )
    assert many < 1.02 * few


@pytest.mark.long
def test_a_huge_cut_is_polished(rng, key):
    edges = rng.integers(0, 20_000, (30_000, 2))
    found = jn.minimize(jn.problems.max_cut(edges, nodes=20_000), key=key, restarts=24, steps=30)
    sides = np.asarray(found.x)[edges]
    assert -np.sum(sides[:, 0] != sides[:, 1]) == float(found.value) < float(found.unpolished)


def couplings(size):
    return np.random.default_rng(size).normal(size=(size, size))


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (TSP, [np.abs(couplings(20))]),
        (jn.problems.Quadratic, [couplings(20)]),  # which would be enumerated
        (jn.problems.Quadratic, [couplings(700)]),  # whose runs would be merged
        (jn.problems.Box, [lambda x: x @ x, [-1] * 5, 2]),
    ],
)
def test_a_derived_class_is_polished_by_its_own_local_search(kind, arguments):
    class Idle(kind):
        def local_search(self, x, steps, key):
            return x

    class Inherited(kind):
        def local_search(self, x, steps, key):
            return super().local_search(x, steps, key)

    options = {"key": jax.random.key(0), "steps": 1, "restarts": 2, "polish": True}
    idle, inherited = (jn.minimize(cls(*arguments), **options) for cls in (Idle, Inherited))
    assert idle.value == pytest.approx(float(idle.unpolished), rel=1e-5)
    assert inherited.value < idle.value - 0.01
