import itertools

import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxneuro as jn
from jaxneuro.hopfield import Euler, relaxed_loss, tune
from jaxneuro.problems import TSP, Quadratic


@pytest.mark.long
def test_tuning_beats_the_papers_settings_on_new_cities(rng, key):
    problems = [TSP.from_coordinates(points) for points in rng.random((80, 10, 2))]
    tuned = tune(Euler(), problems[:16], key=key).method
    gains = []
    for problem in problems[16:]:
        before, after = (jn.trials(problem, m, key=key, runs=64).value for m in (Euler(), tuned))
        best = min(np.min(before), np.min(after), 1e9) * (1 + 1e-5)
        gains.append(np.mean(np.asarray(after) <= best) - np.mean(np.asarray(before) <= best))
    assert np.mean(gains) > 1.96 * np.std(gains, ddof=1) / len(gains) ** 0.5


@pytest.mark.long
def test_a_descent_that_does_harm_returns_the_start(key):
    ruinous = optax.stateless(lambda slopes, _: optax.tree.full_like(slopes, 3.0))
    tuned = tune(Euler(), jn.problems.ten_cities(), key=key, steps=4, optimizer=ruinous)
    assert tuned.method.dt == pytest.approx(0.4)


@pytest.mark.long
def test_an_own_loss_is_descended_and_picks_the_result(key):
    def distance(network, u):
        return (u[0] - 1) ** 2  # with no weights, u = 10 steps × dt × bias

    problem, method = Quadratic([[0.0]], [1.0]), Euler(dt=0.2, spread=0)
    tuned = tune(method, problem, key=key, horizon=10, burn_in=0, runs=1, loss=distance)
    assert tuned.method.dt == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("kind", ["tour", "quadratic"])
def test_the_relaxed_loss_is_the_mean_energy_of_random_bits(kind, rng):
    matrix = rng.random((3, 3))
    problem = TSP(matrix, A=2) if kind == "tour" else Quadratic(matrix, rng.random(3))
    network, chances = Euler(lambda u: u).system(problem), rng.random(problem.neurons)
    patterns = np.reshape(
        list(itertools.product([0, 1], repeat=chances.size)), (-1, *chances.shape)
    )
    mean = sum(
        np.prod(np.where(bits, chances, 1 - chances)) * problem.energy(jnp.asarray(bits, float))
        for bits in patterns
    )
    assert relaxed_loss(network, jnp.asarray(chances)) == pytest.approx(float(mean), rel=1e-4)


def test_problems_of_different_sizes_are_refused(rng, key):
    with pytest.raises(ValueError, match="one kind and size"):
        tune(Euler(), [TSP.from_coordinates(rng.random((n, 2))) for n in (5, 6)], key=key)
