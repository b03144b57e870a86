import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.utils.estimator_checks import check_estimator

import jaxneuro as jn
from jaxneuro import rbf
from jaxneuro.sklearn import RBFClassifier, RBFRegressor

every_method = pytest.mark.parametrize(
    "method", [None, rbf.LMS(), rbf.LeastSquares(), rbf.Gradient()], ids=lambda m: type(m).__name__
)


def rmse(net, X, y):
    return np.sqrt(np.mean((np.asarray(net.predict(X)) - y) ** 2))


@pytest.mark.long
def test_the_default_finds_the_features_that_matter(key):
    X, y = make_friedman1(1400, random_state=0)
    net = rbf.fit(pd.DataFrame(X[:400]), pd.Series(y[:400]), key=key)
    assert rmse(net, X[400:], y[400:]) < 0.02 * y.std()
    assert net.scales[5:].max() < net.scales[:3].min() / 5


@pytest.mark.long
def test_several_outputs_and_another_kernel(key, rng):
    X = rng.random((200, 2))
    Y = np.c_[np.sin(3 * X[:, 0]), X.prod(axis=1)]
    net = rbf.fit(X[:150], Y[:150], key=key, kernel="multiquadric")
    assert net(X[0]).shape == (2,)
    assert rmse(net, X[150:], Y[150:]) < 0.01


@pytest.mark.long
@every_method
def test_units_offsets_and_constant_features_do_not_matter(method, key, rng):
    X = rng.normal(size=(300, 4)) * [1, 1, 1, 0]
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2
    raw = X * [1e-6, 1e6, 0.01, 1] + [0, 0, 1e6, 0.1]
    plain, awkward = (
        rmse(rbf.fit(x[:100], y[:100], method, key=key), x[100:], y[100:]) for x in (X, raw)
    )
    assert awkward < 1.3 * plain < y.std()


@every_method
def test_constant_targets_and_pure_noise(method, key, rng):
    X, noise = rng.normal(size=(2100, 4)), rng.normal(size=2100)
    constant = rbf.fit(X[:100], np.full(100, 7), method, key=key)
    np.testing.assert_allclose(constant.predict(X), 7, rtol=1e-5)
    assert rmse(rbf.fit(X[:100], noise[:100], method, key=key), X[100:], noise[100:]) < 1.1


@pytest.mark.long
@every_method
def test_more_units_than_distinct_rows(method, key):
    X, y = np.tile([[0.0], [1], [2]], (10, 1)), np.tile([1.0, 3, 2], 10)
    net = rbf.fit(X, y, method, key=key, units=8)
    assert rmse(net, X, y) < 0.05
    gradient = eqx.filter_grad(lambda net: net.predict(X).sum())(net)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


@pytest.mark.long
def test_very_wide_kernels_and_a_single_row(key):
    x = np.linspace(0, 1, 20)
    assert rmse(rbf.fit(x, x, rbf.LeastSquares(overlap=1e9), key=key), x, x) <= 1.001 * x.std()
    assert rbf.fit([[1, 2]], [3], key=key)([0, 0]) == pytest.approx(3)


@pytest.mark.long
def test_henons_exponent_from_its_series(key):
    orbit = np.asarray(jn.maps.trajectory(jn.maps.Henon(), [0.1, 0.1], 2011, burn_in=100).trace)
    of_states = jn.maps.Map(rbf.fit(orbit[:2000], orbit[1:2001], key=key))
    assert jn.maps.largest_exponent(of_states, orbit[0], 20_000) == pytest.approx(0.419, abs=0.02)
    series = orbit[:2002, 0]
    net = rbf.fit(*rbf.delay_embed(series, 2), key=key, units=32)
    of_series = rbf.DelayMap(net)
    assert jn.maps.largest_exponent(of_series, of_series.start(series), 20_000) == pytest.approx(
        0.419, abs=0.02
    )
    np.testing.assert_allclose(rbf.forecast(net, series, 5), orbit[2002:2007, 0], atol=0.01)


def test_forecasts_with_a_delay_and_channels(key):
    time = 0.3 * np.arange(220)
    series = np.c_[np.sin(time), np.cos(2 * time)]
    X, y = rbf.delay_embed(series[:200], 2, delay=3)
    np.testing.assert_array_equal(np.append(X[0], y[0]), series[[0, 3, 4]].ravel())
    net = rbf.fit(X, y, rbf.LeastSquares(), key=key)
    np.testing.assert_allclose(
        rbf.forecast(net, series[:200], 20, delay=3), series[200:], atol=0.01
    )


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [RBFRegressor(), RBFClassifier()], ids=repr)
def test_scikit_learns_checks(estimator):
    check_estimator(estimator)


@pytest.mark.long
def test_class_probabilities_match_bayes_rule(rng):
    labels = rng.integers(2, size=300)
    X = rng.normal(size=(300, 2)) + np.outer(2 * labels - 1, [1, 0])
    found = RBFClassifier().fit(X, labels).predict_proba(X)[:, 1]
    assert np.abs(found - 1 / (1 + np.exp(-2 * X[:, 0]))).mean() < 0.06


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda key: rbf.fit([[0], [np.nan]], [0, 1], key=key), r"X\[1, 0\]"),
        (lambda key: rbf.fit([0, 1], [np.nan, 1], key=key), r"y\[0\]"),
        (lambda key: rbf.fit([0, 1], [0], key=key), "2 rows"),
        (lambda key: rbf.fit([0, 1], [0, 1], rbf.LMS, key=key), "method"),
        (lambda key: rbf.fit([0, 1], [0, 1], key=key, units=10**6), "units="),
        (lambda key: rbf.fit([0, 1], [0, 1], key=key, sample_weight=[1, -1]), "negative"),
        (lambda key: rbf.posterior([0, 1], [0, 1], rbf.LMS(), key=key), "error bars"),
        (lambda key: rbf.delay_embed([1, 2], 2), "fewer lags"),
        (lambda key: rbf.LeastSquares(penalty=-1), "penalty"),
    ],
)
def test_refusals(call, message, key):
    with pytest.raises(ValueError, match=message):
        call(key)


@pytest.mark.long
def test_a_second_sweep_of_fits_compiles_nothing(key, compilations):
    x = np.linspace(0, 3, 30)

    def fitted(rate):
        return jn.rbf.fit(x, x**2, jn.rbf.LMS(rate, epochs=2), key=key, units=4).weights

    jn.sweep(fitted, {"rate": [1e-3, 1e-1]})
    with compilations() as seen:
        jn.sweep(fitted, {"rate": [1e-4, 1e-2]})
    assert not seen
