import numpy as np
import pandas as pd
import pytest
from scipy.integrate import odeint
from scipy.signal import lfilter
from scipy.spatial.distance import pdist

import jaxneuro as jn
from jaxneuro import series


def henon(rows):
    x = [0.1, 0.1]
    for _ in range(rows + 100):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    return np.array(x[-rows:])


def lorenz(rows):
    def field(s, t):
        return 10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]

    return odeint(field, [1, 1, 20], 0.05 * np.arange(rows + 200))[200:]


def resonance(rng, rows):
    return lfilter([1], [1, -1.8, 0.95], rng.normal(size=rows))


def test_embeddings_whatever_the_units():
    for x in henon(3000), 1e9 + 1e-3 * pd.Series(henon(3000)):
        found = series.embedding(x)
        assert (found.delay, found.dimension, found.ok) == (1, 2, True)
    flow = series.embedding(lorenz(5000)[:, 0])
    assert flow.dimension == 3 and flow.delay in (3, 4)


@pytest.mark.long
@pytest.mark.parametrize("noise", [0, 0.02])
def test_published_exponents(noise, key, rng):
    cases = (henon(5000), 1, 0.4192), (lorenz(5000)[:, 0], 0.05, 0.9056)
    for x, dt, truth in cases:
        found = series.largest_exponent(x + noise * x.std() * rng.normal(size=5000), key=key, dt=dt)
        assert found.chaotic and abs(found.value - truth) < min(2.5 * found.error, 0.15 * truth)


@pytest.mark.long
def test_several_channels(key):
    found = series.largest_exponent(pd.DataFrame(lorenz(5000)[:, ::2]), key=key, dt=0.05)
    assert found.chaotic and found.value == pytest.approx(0.9056, rel=0.15)


@pytest.mark.long
def test_noise_and_a_sine_are_not_chaotic(key, rng):
    for noise in resonance(rng, 5000), np.cumsum(rng.normal(size=5000)), rng.normal(size=5000):
        assert not series.largest_exponent(noise, key=key).ok
    sine = series.largest_exponent(
        np.sin(0.3 * np.arange(5000)) + rng.normal(0, 0.05, 5000), key=key
    )
    assert sine.ok and not sine.chaotic and abs(sine.value) <= sine.error < 0.02


def test_the_correlation_dimension(rng):
    found = series.correlation_dimension(henon(8000))
    assert found.ok and found.value == pytest.approx(1.22, abs=0.08)
    assert not series.correlation_dimension(resonance(rng, 2000)).ok


def test_correlation_sums_are_those_of_brute_force():
    x = henon(600)
    found = series.correlation_dimension(x)
    points = np.lib.stride_tricks.sliding_window_view(x / x.std(), 5)
    apart = pdist(points, "chebyshev")[pdist(np.arange(len(points))[:, None]) > 10]
    counted = np.isfinite(found.sums[-1])
    expected = [np.mean(apart <= radius) for radius in found.radii[counted]]
    np.testing.assert_allclose(found.sums[-1, counted], expected)


def test_surrogates_tell_chaos_from_bent_noise(key, rng):
    noise = resonance(rng, 1000)
    assert series.surrogate_test(henon(1000), key=key, surrogates=19).nonlinear
    assert not series.surrogate_test(np.exp(noise / noise.std()), key=key, surrogates=19).nonlinear


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ones(500), "constant"),
        (np.arange(20), "at least"),
        (np.append(np.arange(500), np.nan), r"series\[500\]"),
        (pd.DataFrame({"name": ["a"] * 500}), "only numbers"),
    ],
)
def test_refusals(x, message):
    with pytest.raises(ValueError, match=message):
        series.embedding(x)


@pytest.mark.long
def test_a_chaotic_forecast_and_its_map(key, tmp_path):
    x = 50 + 10 * henon(1060)
    jn.save(tmp_path / "model", series.fit(x[:1000], key=key))
    model = jn.load(tmp_path / "model")
    ahead = model.forecast(60)
    np.testing.assert_allclose(ahead.mean[:10], x[1000:1010], atol=0.1)
    assert np.mean((ahead.lower <= x[1000:]) & (x[1000:] <= ahead.upper)) > 0.85
    np.testing.assert_allclose(model.forecast(60, series=x[:500]).mean[:5], x[500:505], atol=0.1)
    assert jn.maps.largest_exponent(model, model.state, 5000) == pytest.approx(0.419, abs=0.03)


@pytest.mark.long
def test_noise_gets_the_linear_forecast(key, rng):
    x = resonance(rng, 1000)
    ahead = series.fit(x, key=key).forecast(3)
    assert ahead.mean[0] == pytest.approx(1.8 * x[-1] - 0.95 * x[-2], abs=0.3)
    assert ahead.upper[0] - ahead.lower[0] == pytest.approx(2 * 1.96, rel=0.25)


def test_a_trend_and_a_season_go_on(key, rng):
    t = np.arange(140)
    truth = np.column_stack([0.5 * t + np.resize([3, 0, -2, 5, 1, 0, -7], 140), -t])
    model = series.fit(truth[:126] + rng.normal(0, 0.2, (126, 2)), key=key)
    assert "season of 7" in model.choice
    np.testing.assert_allclose(model.forecast(14).mean, truth[126:], atol=0.6)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "column", "rows", "steps"), [("co2", 2, 480, 120), ("airline-passengers", 1, 120, 24)]
)
def test_real_series_beat_autoregression(name, column, rows, steps, data, key):
    x = np.loadtxt(data / f"series/{name}.csv", delimiter=",", skiprows=1, usecols=column)
    X, y = jn.rbf.delay_embed(x[:rows], 13)
    terms, linear = np.linalg.lstsq(np.c_[X, np.ones(len(X))], y)[0], list(x[:rows])
    for _ in range(steps):
        linear.append(terms @ [*linear[-13:], 1])
    ahead, truth = series.fit(x[:rows], key=key).forecast(steps), x[rows : rows + steps]
    assert np.linalg.norm(ahead.mean - truth) < np.linalg.norm(linear[rows:] - truth)
    assert np.mean((ahead.lower <= truth) & (truth <= ahead.upper)) > 0.85


@pytest.mark.long
def test_paths_that_leave_ikedas_attractor_do_not_spoil_its_forecast(key):
    z, values = 0.1 + 0.1j, []
    for _ in range(3140):
        z = 1 + 0.9 * z * np.exp(1j * (0.4 - 6 / (1 + abs(z) ** 2)))
        values.append(z.real)
    x, truth = np.split(np.array(values[100:]), [3000])
    ahead = jn.series.fit(x, key=key).forecast(40)
    errors = np.abs(np.asarray(ahead.mean) - truth) / x.std()
    assert errors[0] < 0.3 and np.sqrt(np.mean(errors**2)) < 1.3
