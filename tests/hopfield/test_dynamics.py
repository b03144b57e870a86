import itertools

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jaxneuro as jn
from jaxneuro import hopfield
from jaxneuro.hopfield import Adaptive, Fourier, MeanField, Momentum, TransientChaos
from jaxneuro.problems import TSP, Quadratic

CITIES = jn.problems.ten_cities()
EVERY_X = np.array(list(itertools.product([0, 1], repeat=14)))


@pytest.mark.long
@pytest.mark.parametrize(
    ("method", "share"),
    [(MeanField(), 0.99), (TransientChaos(), 0.99), (TransientChaos(beta=0.003), 0.9)],
)
def test_single_runs_solve_the_ten_cities(method, share, key):
    assert (jn.trials(CITIES, method, key=key, runs=400).value < 2.6777).mean() >= share


def test_transient_chaos_follows_its_formula(rng, key, x64):
    d = rng.random((4, 4)) * (1 - np.eye(4))
    network = TransientChaos(hopfield.Sigmoid(0.5)).system(TSP(d, D=1))
    y, z = np.array(network.init(key).y), 0.08
    for _ in range(3):
        x = 1 / (1 + np.exp(-y / 0.5))
        travel = d @ np.roll(x, -1, 1) + d.T @ np.roll(x, 1, 1)
        drive = 1 - (x.sum(1, keepdims=True) - x) - (x.sum(0) - x) - travel
        y, z = 0.9 * y + 0.015 * drive - z * (x - 0.65), 0.999 * z
    np.testing.assert_allclose(jn.run(network, network.init(key), 3).state.y, y)


@pytest.mark.long
@pytest.mark.parametrize(
    "method", [Momentum(), Momentum(Fourier(mu0=0.2)), MeanField(), TransientChaos()]
)
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_quadratic_minima_by_brute_force_in_any_form(method, scale, rng, key):
    couplings, fields = scale * rng.normal(size=(14, 14)), scale * rng.normal(size=14)
    for problem in jn.problems.ising(couplings, fields), Quadratic(couplings, fields):
        lowest = float(problem.value(EVERY_X).min())
        found = jn.minimize(problem, method, key=key, restarts=32, polish=False)
        assert found.value == pytest.approx(
            lowest, rel=0.05 if isinstance(method, TransientChaos) else 0.02
        )


def test_a_dense_cut_does_not_collapse(rng, key):
    edges = np.argwhere(np.triu(rng.random((300, 300)) < 0.5, 1))
    cuts = -jn.trials(jn.problems.max_cut(edges), Momentum(), key=key, runs=16).value
    assert np.median(cuts) > len(edges) / 2 + 0.7 * 300**1.5 / 4  # Parisi's constant is 0.763


def test_a_sparse_product_with_hubs_and_empty_rows(rng, x64):
    matrix = scipy.sparse.random_array((200, 200), density=0.01, rng=rng).tolil()
    matrix[3, :], matrix[:, 7], matrix[7, :] = rng.random(200), 0, 0
    dense, v = (matrix + matrix.T).toarray() / 2, jnp.asarray(rng.random((200, 3)))
    np.testing.assert_allclose(Quadratic(matrix).couple(v), dense @ v)
    np.testing.assert_allclose(Quadratic(matrix).self_weights(), dense.diagonal())


@pytest.mark.long
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_unit_of_length_leaves_the_tour_alone(scale, rng, key):
    points = rng.random((40, 2))
    plain, scaled = (
        jn.minimize(TSP.from_coordinates(points * s), key=key, polish=20_000) for s in (1, scale)
    )
    assert scaled.value / scale == pytest.approx(float(plain.value), rel=1e-3)
    assert scaled.unpolished / scale == pytest.approx(float(plain.unpolished), rel=0.02)
    assert plain.value <= plain.unpolished < 1.08 * plain.value


def test_a_batch_of_factorisations_does_not_hang(rng, key):
    problem = TSP.from_coordinates(rng.random((120, 2)))
    assert jn.trials(problem, MeanField(), key=key, runs=8, steps=20, chunk_size=2).ok.all()


def test_the_relaxed_tour_is_differentiable_in_the_cities(rng, key, x64, assert_gradient):
    weights = rng.random((5, 5))

    def likelihood(points):
        network = MeanField(cold=0.5).system(TSP.from_coordinates(points), 10)
        return jnp.sum(weights * network.output(jn.run(network, network.init(key), 10).state))

    assert_gradient(likelihood, rng.random((5, 2)))


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_network_descends_any_box(scale, key):
    camel = jn.problems.six_hump_camel()
    box = jn.problems.Box(lambda x: scale * camel.fn((x - 700) / 10), [650, 650], 750)
    assert jn.minimize(box, Adaptive(), key=key).value / scale == pytest.approx(-1.0316, abs=1e-4)


def test_a_method_refuses_another_kind_of_problem(key):
    with pytest.raises(ValueError, match="Momentum needs a Quadratic"):
        jn.minimize(CITIES, Momentum(), key=key)
