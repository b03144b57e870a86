import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxneuro as jn
from jaxneuro.problems import TSP


def test_the_ten_cities_optimum_by_brute_force():
    tours = np.array([(0, *rest) for rest in itertools.permutations(range(1, 10))])
    assert jn.problems.ten_cities().length(tours).min() == pytest.approx(2.67765, abs=1e-5)


def test_the_energy_follows_its_formula(rng, x64):
    d, v = rng.random((4, 4)) * (1 - np.eye(4)), rng.random((4, 4))
    travel = sum(d[x, y] * v[x, i] * v[y, (i + 1) % 4] for x, y, i in np.ndindex(4, 4, 4))
    expected = 2 * ((v.sum(1) - 1) ** 2).sum() + 3 * ((v.sum(0) - 1) ** 2).sum() + 5 * travel
    assert TSP(d, A=2, B=3, D=5).energy(jnp.asarray(v)) == pytest.approx(expected / 2)


def test_the_default_weight_of_length_is_the_papers_on_its_cities():
    assert TSP(jn.problems.ten_cities().distances).D == pytest.approx(1)  # noqa: SIM300


@pytest.mark.long
@pytest.mark.parametrize("edge", [2**24 + 1, 2**33 + 1])
def test_whole_lengths_are_exact(edge, key):
    problem = TSP(np.full((3, 3), edge), D=0)
    assert float(problem.length([0, 1, 2])) == 3 * edge
    assert float(jax.jit(lambda tour: problem.length(tour))(jnp.arange(3))) == 3 * edge
    assert float(jn.minimize(problem, key=key).value) == 3 * edge
    runs = jn.trials(problem, jn.hopfield.Euler(jn.hopfield.Sigmoid(), spread=20), key=key, runs=64)
    assert set(runs.value[np.asarray(runs.valid)].tolist()) == {3 * edge}


def test_frames_lists_and_integers_give_one_problem():
    points = [[0, 0], [3, 0], [3, 4]]
    for make in (list, np.array, jnp.array, pd.DataFrame):
        assert TSP.from_coordinates(make(points)).length([0, 1, 2]) == 12


def test_length_has_a_gradient_even_where_cities_coincide():
    points = jnp.array([[0.0, 0], [0, 0], [3, 4]])
    gradient = jax.grad(lambda p: TSP.from_coordinates(p).length([0, 1, 2]))(points)
    np.testing.assert_allclose(gradient, [[-0.6, -0.8], [-0.6, -0.8], [1.2, 1.6]], rtol=1e-6)


def test_a_traced_order_that_is_no_tour_is_infinitely_long():
    lengths = jax.vmap(TSP(np.ones((3, 3))).length)(jnp.array([[0, 1, 2], [0, 0, 1], [1, 2, 3]]))
    assert lengths.tolist() == [3, np.inf, np.inf]


def test_repair_makes_a_tour_of_anything_and_keeps_a_valid_one(rng):
    problem, tour = TSP(np.ones((7, 7))), rng.permutation(7)
    for v in (
        rng.random((7, 7)),
        np.zeros((7, 7)),
        np.full((7, 7), np.nan),
        -np.full((7, 7), np.inf),
    ):
        assert sorted(problem.repair(jnp.asarray(v))) == list(range(7))
    np.testing.assert_array_equal(problem.repair(jnp.eye(7)[:, tour]), tour)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TSP(np.ones((5, 2))), "from_coordinates"),
        (lambda: TSP([[0, np.nan], [1, 0]]), r"distances\[0, 1\]"),
        (lambda: TSP.from_coordinates([[0, np.nan]]), "coordinates"),
        (lambda: TSP.from_coordinates(np.zeros((10**6, 2))), "over the limit"),
        (lambda: TSP(np.ones((3, 3))).length([1, 2, 3]), "subtract 1"),
        (lambda: TSP(np.ones((3, 3))).length([0, 1, 2, 0]), "3 integers"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
