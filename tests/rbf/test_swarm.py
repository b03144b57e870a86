import jax
import numpy as np
import pytest

from jaxneuro import rbf


@pytest.fixture
def bumps(rng):
    X = rng.uniform(-3, 3, (280, 2))
    return X, np.exp(-((X - 1) ** 2).sum(axis=1)) - np.exp(-((X + 1) ** 2).sum(axis=1))


def error(net, X, y):
    return np.sqrt(np.mean((net.predict(X[80:]) - y[80:]) ** 2)) / y.std()


@pytest.mark.long
def test_it_halves_the_plain_recipes_error_and_prunes(bumps, key):
    X, y = bumps
    net = rbf.fit(X[:80], y[:80], rbf.Swarm(), key=key)
    assert error(net, X, y) < error(rbf.fit(X[:80], y[:80], rbf.LMS(), key=key, units=12), X, y) / 2
    assert net.units <= 12 and np.all(net.weights != 0)


@pytest.mark.long
def test_it_does_not_fit_noise_where_the_papers_fitness_does(bumps, key, rng):
    X, y = bumps[0], rng.normal(size=280)
    ours, papers = (
        rbf.fit(X[:80], y[:80], m, key=key) for m in (rbf.Swarm(), rbf.Swarm(fitness="training"))
    )
    assert error(ours, X, y) < 1.1 < error(papers, X, y)
    assert ours.units < 6


@pytest.mark.long
def test_lms_weights_and_refinement_under_jit(bumps, key):
    X, y = bumps

    def fitted(method):
        return jax.jit(lambda key: rbf.fit(X[:80], y[:80], method, key=key, units=6))(key)

    assert error(fitted(rbf.Swarm(steps=40, fitness="training", weights="lms")), X, y) < 0.7
    rough, refined = (fitted(rbf.Swarm(steps=20, refine=refine)) for refine in (False, True))
    assert error(refined, X, y) < error(rough, X, y)
    np.testing.assert_array_equal(rough.weights == 0, refined.weights == 0)
