import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxneuro as jn
from jaxneuro import rbf
from jaxneuro.rbf import LMS, Gradient, LeastSquares, Projection


@pytest.fixture
def curve(rng):
    x = rng.uniform(-3, 3, (60, 1))
    return x, np.sin(2 * x[:, 0]) + 0.1 * rng.normal(size=60)


def design(net, x):
    return np.c_[net.features(x), np.ones(len(x))]


def layer(net):
    return np.append(net.weights, net.bias)


def standardised(y):
    return (y - y.mean()) / y.std()


@pytest.mark.long
@pytest.mark.parametrize("normalised", [False, True])
def test_lms_is_the_plain_loop(normalised, curve, key, x64):
    x, y = curve
    start, end = (
        rbf.train(x, y, LMS(0.1, epochs, normalised, shuffle=False), key=key, units=6)
        for epochs in (0, 3)
    )
    w, errors, online = layer(start.net), [], start.net
    for _ in range(3):
        for phi, target in zip(design(start.net, x), standardised(y), strict=True):
            errors.append(target - w @ phi)
            w = w + 0.1 * errors[-1] * phi / (phi @ phi if normalised else 1)
        online, _ = jax.lax.scan(
            lambda n, s: (LMS(0.1, normalised=normalised).update(n, *s), None), online, curve
        )
    np.testing.assert_allclose(layer(end.net), w)
    np.testing.assert_allclose(layer(online), w)
    np.testing.assert_allclose(end.losses, np.square(errors).reshape(3, -1).mean(axis=1))


def test_lms_converges_to_least_squares(key, rng, x64):
    x = rng.uniform(-3, 3, (60, 4))
    y = np.sin(x[:, 0]) + x[:, 1]
    net = rbf.fit(x, y, LMS(epochs=30_000), key=key, units=4)
    expected = np.linalg.lstsq(design(net, x), standardised(y))[0]
    np.testing.assert_allclose(layer(net), expected, atol=0.01)


def test_the_default_rate_is_stable_where_a_large_one_is_not(curve, key):
    options = {"key": key, "units": 20, "kernel": "multiquadric"}
    assert rbf.train(*curve, LMS(epochs=20), **options).losses[-1] < 1.5
    assert not rbf.train(*curve, LMS(rate=1, epochs=20), **options).ok


def test_ridge_weights_and_scores_by_brute_force(curve, key, x64):
    (x, y), penalty = curve, 1e-3
    loo, gcv = (
        rbf.train(x, y, LeastSquares(penalty, c, 1), key=key, units=8) for c in ("loo", "gcv")
    )
    phi, t, ridge = design(loo.net, x), standardised(y), np.diag([60 * penalty] * 8 + [0])

    def weights(rows):
        return np.linalg.solve(phi[rows].T @ phi[rows] + ridge, phi[rows].T @ t[rows])

    np.testing.assert_allclose(layer(loo.net), weights(slice(None)))
    left_out = [t[i] - phi[i] @ weights(np.arange(60) != i) for i in range(60)]
    assert loo.validation_losses[0] == pytest.approx(np.mean(np.square(left_out)))
    hat = phi @ np.linalg.solve(phi.T @ phi + ridge, phi.T)
    assert gcv.validation_losses[0] == pytest.approx(
        np.mean((t - hat @ t) ** 2) / (1 - hat.trace() / 60) ** 2
    )


def test_least_squares_in_blocks_is_least_squares(key, rng, x64):
    x = rng.random((9001, 2))
    y = np.sin(5 * x).sum(axis=1)
    net = rbf.fit(x, y, LeastSquares(penalty=0, overlap=1), key=key, units=5)
    np.testing.assert_allclose(layer(net), np.linalg.lstsq(design(net, x), standardised(y))[0])


@pytest.mark.long
@pytest.mark.parametrize("optimizer", [None, optax.sgd(0.05, momentum=0.9), optax.lbfgs()])
def test_any_optimiser_descends(optimizer, key):
    x = np.linspace(-3, 3, 200)
    result = rbf.train(x, np.sinc(2 * x), Gradient(optimizer, steps=300), key=key, units=5)
    assert result.ok
    assert np.nanmin(result.losses) < result.losses[0] / 3


@pytest.mark.long
def test_descent_stops_early_when_held_out_rows_gain_nothing(key, rng):
    x, y = rng.normal(size=(100, 3)), rng.normal(size=100)
    result = rbf.train(x, y, Gradient(patience=20, batch_size=32), key=key, units=30)
    assert np.isfinite(result.losses).sum() == 21
    assert result.status == jn.Status.STOPPED


@pytest.mark.long
def test_fits_map_over_keys_data_and_rates(curve, key):
    x, y = curve

    def errors(key, y, rate):
        methods = LMS(rate, 20), Gradient(optax.adam(rate), steps=20), Projection(rate, steps=9)
        return jnp.stack([rbf.fit(x, y, m, key=key, units=6)(x) for m in methods])

    keys, targets, rates = jax.random.split(key), jnp.stack([y, y**2]), jnp.array([0.01, 0.03])
    mapped = jax.jit(jax.vmap(errors))(keys, targets, rates)
    np.testing.assert_allclose(mapped[1], errors(keys[1], targets[1], rates[1]), atol=1e-3)


@pytest.mark.long
def test_a_least_squares_fit_is_differentiable_in_the_targets(curve, key, either_precision):
    x, y = curve

    def prediction(y):
        return rbf.fit(x, y, LeastSquares(1e-4, overlap=1), key=key, units=8)(0.5)

    # The fit is linear in y, so the gradient must rebuild the prediction.
    assert jax.grad(prediction)(y) @ y == pytest.approx(float(prediction(y)), rel=1e-3)


@pytest.mark.parametrize("method", [rbf.LMS(epochs=3), rbf.Gradient(steps=90, patience=2)])
def test_progress_reaches_the_end(method, key, capsys):
    x = np.linspace(0, 1, 30)
    jax.block_until_ready(rbf.fit(x, x, method, key=key, units=3, progress=True))
    jax.effects_barrier()
    assert "90/90" in capsys.readouterr().err
