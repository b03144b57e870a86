import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator

from jaxneuro import rbf
from jaxneuro.rbf import evidence
from jaxneuro.rbf.process import Model, Sample

ROWS = 120  # one size, so that the tests share their compiled code


def wave(X):
    return np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1]


def rmse(model, X, y):
    return np.sqrt(np.mean((np.asarray(model.predict(X)) - y) ** 2))


@pytest.fixture
def sample(rng):
    X = rng.uniform(-1, 1, (2000 + ROWS, 2))
    y = wave(X) + 0.05 * rng.normal(size=len(X))
    return X[:ROWS], y[:ROWS], X[ROWS:], y[ROWS:]


def plain_evidence(covariance, t):
    misfit = jnp.sum(t * jnp.linalg.solve(covariance, t), axis=0)
    return len(t) * jnp.log(misfit).mean() + jnp.linalg.slogdet(covariance)[1]


def test_the_evidence_and_its_gradient_match_autodiff(x64, rng):
    phi, t = rng.normal(size=(9, 4)), rng.normal(size=(9, 1))

    def covariance(phi):
        return np.eye(9) + phi @ phi.T / 0.3

    forms = (
        lambda phi: plain_evidence(covariance(phi), t),
        lambda phi: evidence.of_covariance(covariance(phi), t, 9)[0],
        lambda phi: evidence.of_features(phi, t, jnp.asarray(0.3))[0],
    )
    expected, *found = jax.jit(lambda phi: [jax.value_and_grad(f)(phi) for f in forms])(phi)
    for pair in found:
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-8), pair, expected)


@pytest.mark.long
def test_the_gradient_by_every_setting_matches_autodiff(x64, rng):
    z, t, w = rng.normal(size=(12, 2)), rng.normal(size=(12, 1)), rng.uniform(0.5, 2, 12)
    sample = Sample(*map(jnp.asarray, (z, t, w)), "gaussian", 12, (2, 4, 4))
    count, axes = sample.places.noise.stop, jnp.array([[0.0, 0], [0, 0], [1, 0], [0, 1]])

    def loss(settings):
        process = sample.process(Model(settings, jnp.ones(count), axes))
        covariance = process.around(process.structure("gaussian", z, z), z, z)
        return plain_evidence(process.measured(covariance, w), np.sqrt(w)[:, None] * t)

    settings = jnp.asarray(0.5 * rng.normal(size=count))
    judged = sample.judge(Model(settings, jnp.ones(count), axes))
    np.testing.assert_allclose(judged.gradient, jax.jit(jax.grad(loss))(settings), 1e-5, 1e-6)


def test_intervals_hold_new_measurements_and_widen_away_from_the_data(sample, key):
    X, y, new_X, new_y = sample
    found = rbf.posterior(X, y, key=key)
    held = np.abs(found.predict(new_X) - new_y) < 1.96 * found.std(new_X, noise=True)
    assert 0.9 < held.mean() < 0.99
    assert np.all(np.diff(found.std(np.outer([0.5, 1.5, 3], [1, 1]))) > 0)
    assert not found.wild.any()


@pytest.mark.parametrize("size", [2, 30, 1e9])
def test_wild_targets_hardly_change_the_fit(size, sample, key):
    X, y, new_X, _ = sample
    spoilt = y + size * np.isin(np.arange(ROWS), [7, 60])
    clean, found = (rbf.train(X, targets, key=key) for targets in (y, spoilt))
    assert np.flatnonzero(found.wild).tolist() == [7, 60]
    assert rmse(found.net, new_X, wave(new_X)) < 1.3 * rmse(clean.net, new_X, wave(new_X))


def test_weights_favour_the_precise_rows(sample, key, rng):
    X, _, new_X, _ = sample
    noise = np.resize([0.01, 0.5], ROWS)
    y = wave(X) + noise * rng.normal(size=ROWS)
    plain, weighted = (rbf.fit(X, y, key=key, sample_weight=w) for w in (None, noise**-2))
    assert rmse(weighted, new_X, wave(new_X)) < rmse(plain, new_X, wave(new_X)) / 3


@pytest.mark.long
@pytest.mark.parametrize(
    "method", [rbf.LeastSquares(), rbf.Projection(), rbf.Gradient(), rbf.LMS()]
)
def test_a_row_of_weight_zero_is_ignored(method, sample, key):
    X, y, new_X, _ = sample
    w = np.arange(ROWS) % 5 > 0
    one, other = (rbf.fit(X, t, method, key=key, sample_weight=w) for t in (y, np.where(w, y, 9)))
    np.testing.assert_allclose(one.predict(new_X), other.predict(new_X), atol=1e-5)


def test_the_order_of_rows_changes_nothing(sample, key):
    X, y, new_X, _ = sample
    one, other = (rbf.fit(X[::step], y[::step], key=key).predict(new_X) for step in (1, -1))
    np.testing.assert_allclose(one, other, atol=1e-3)


def test_a_trend_goes_on_beyond_the_data(sample, key):
    X = sample[0]
    net = rbf.fit(X, 3 * X[:, 0] + 0.1 * np.sin(9 * X[:, 1]) + sample[1] - wave(X), key=key)
    assert "trend" in net.choice
    assert net([10.0, 0.0]) == pytest.approx(30, rel=0.05)


@pytest.mark.long
def test_a_posterior_composes_with_jax(sample, key, assert_gradient):
    X, y, new_X, _ = sample
    found = rbf.posterior(X, y, key=key)
    inside = jax.jit(lambda y: rbf.posterior(X, y, key=key).std(new_X))(y)
    np.testing.assert_allclose(inside, found.std(new_X), rtol=0.05)
    assert_gradient(lambda x: found.std(x[None])[0], [1.3, 1.2])
    influence = jax.grad(lambda y: rbf.fit(X, y, key=key)(new_X[0]))(y)
    assert influence.sum() == pytest.approx(1, abs=0.02)  # a shift of y shifts the fit


@pytest.mark.long
def test_many_rows_get_fewer_units_and_honest_intervals(key, rng):
    X = rng.uniform(-1, 1, (8000, 2))
    y = wave(X) + 0.1 * rng.normal(size=8000)
    found = rbf.posterior(X[:6000], y[:6000], key=key, units=128)
    misses = np.abs(found.predict(X[6000:]) - y[6000:])
    assert rmse(found, X[6000:], wave(X[6000:])) < 0.01
    assert 0.93 < np.mean(misses < 1.96 * found.std(X[6000:], noise=True)) < 0.97


@pytest.mark.parametrize(
    ("own", "peer"),
    [
        ({}, {}),
        ({"kernel": "cubic"}, {"kernel": "cubic"}),
        (
            {"kernel": "gaussian", "width": 0.2, "degree": 0},
            {"kernel": "gaussian", "epsilon": 1 / (0.2 * 2**0.5), "degree": 0},
        ),
    ],
)
def test_interpolation_matches_scipy(own, peer, sample):
    X, y, new_X, _ = (x[:40] for x in sample)
    expected = RBFInterpolator(X * [1, 2], y, **peer)(new_X * [1, 2])
    found = rbf.interpolate(X * [1, 2], y, **own).predict(new_X * [1, 2])
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.long
def test_gross_targets_do_not_hide_each_other(key, rng):
    X, new = rng.uniform(-1, 1, (2, 400, 15))
    y = X[:, 0] * X[:, 1] + rng.normal(0, 0.1, 400)
    y[:4] -= 0.35 * np.array([19, 26, 15, 13])
    found = rbf.posterior(X, y, key=key)
    assert np.flatnonzero(found.wild).tolist() == [0, 1, 2, 3]
    assert np.std(found.predict(new) - new[:, 0] * new[:, 1]) < 0.05
