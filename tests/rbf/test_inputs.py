"""What the data knew is kept: its digits, names, masks and embedding."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxneuro as jn
from jaxneuro import rbf
from jaxneuro.sklearn import RBFRegressor

X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
Y = np.sin(3 * X[:, 0]) + X[:, 1] ** 2


def fit(X, y):
    return rbf.fit(X, y, rbf.LeastSquares(), key=jax.random.key(0), units=40)


def error(found, truth):
    return np.sqrt(np.mean((np.float64(found) - truth) ** 2))


@pytest.mark.long
@pytest.mark.parametrize("offset", [1e4, 1.7e9, 1e12])
def test_an_offset_of_y_costs_nothing(offset, tmp_path):
    plain, net = error(fit(X, Y).predict(X), Y), fit(X, Y + offset)
    jn.save(tmp_path / "net", net)
    compiled = jax.jit(rbf.RBF.predict)(net, X), jax.jit(lambda: fit(X, Y + offset).predict(X))()
    for found in net.predict(X), net(X), jn.load(tmp_path / "net").predict(X), *compiled:
        assert error(found, Y + offset) < 1.2 * plain < 0.01


def test_timestamps_are_exact_or_refused():
    times = X + np.array([1.7e9, 0])
    plain, net = error(fit(X, Y).predict(X), Y), fit(times, Y)
    for found in net.predict(times), jax.jit(lambda net: net.predict(times))(net):
        assert error(found, Y) < 1.2 * plain
    with pytest.raises(ValueError, match="so far from 0"):
        jax.jit(lambda x: net.predict(x))(times)
    assert (
        np.ptp(net.raw_centres[:, 0])
        > 1.5
        < np.ptp(rbf.kmeans(times, 40, key=jax.random.key(0))[:, 0])
    )
    assert rbf.RBF([[1.7e9], [1.7e9 + 20]], 1.0, [1.0, 2.0])(1.7e9 + 20) == 2


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_half_precision_fits_as_its_values_do(dtype):
    x, y = jnp.asarray(X, dtype), jnp.asarray(Y, dtype)
    expected = fit(np.float64(x), np.float64(y)).predict(np.float64(x))
    np.testing.assert_allclose(fit(x, y).predict(x), expected, atol=2e-3)


def test_columns_are_matched_by_name(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b"])
    jn.save(tmp_path / "net", fit(frame, Y))
    net = jn.load(tmp_path / "net")
    for other in frame[["b", "a"]], frame.assign(note="text")[["note", "b", "a"]]:
        np.testing.assert_array_equal(net.predict(other), net.predict(X))
    assert net(frame[["b", "a"]].iloc[3]) == net(X[3])
    with pytest.raises(ValueError, match=r"\['b'\] are not among"):
        net.predict(frame.rename(columns={"b": "c"}))


def test_a_masked_value_is_treated_as_nan():
    masked = np.ma.masked_equal(np.where(np.arange(200) == 7, -9999, Y), -9999)
    with pytest.raises(ValueError, match=r"y\[7\] is nan"):
        fit(X, masked)
    with pytest.raises(ValueError, match="NaN"):
        RBFRegressor().fit(X, masked)


@pytest.mark.long
@pytest.mark.parametrize(("delay", "horizon"), [(3, 1), (1, 5), (2, 3)])
def test_a_forecast_follows_how_the_samples_were_cut(delay, horizon, rng):
    series = 1.5 * np.sin(0.23 * np.arange(420))
    past, samples = series[:400], rbf.delay_embed(series[:400], 3, delay=delay, horizon=horizon)
    assert error(rbf.forecast(fit(*samples), past, 20), series[400:]) < 0.01
    with pytest.raises(ValueError, match=f"fitted with delay={delay}"):
        rbf.forecast(fit(*samples), past, 20, delay=7)

    order = rng.permutation(len(samples[1]))
    shuffled = fit(samples[0][order], samples[1][order])
    with pytest.raises(ValueError, match=f"far better with delay={delay} and horizon={horizon}"):
        rbf.forecast(shuffled, past, 20)
    assert (
        error(rbf.forecast(shuffled, past, 20, delay=delay, horizon=horizon), series[400:]) < 0.01
    )


def test_a_method_of_a_network_can_be_compiled():
    for net in fit(X, Y), fit(X, -Y):
        np.testing.assert_allclose(jax.jit(net.predict)(X), net.predict(X), atol=1e-3)


def test_a_search_can_set_the_methods_fields():
    model = RBFRegressor(rbf.LeastSquares(1e-3)).set_params(method__overlap=2, units=5)
    assert (model.method.overlap, model.method.penalty, model.units) == (2, 1e-3, 5)
