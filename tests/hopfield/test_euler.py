import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro.hopfield import Euler, Fourier, Sigmoid


def fourier(u, mu0, mu1, mu2, alpha1, alpha2):
    return 1 / (1 + np.exp(-u / mu0)) + alpha1 * np.cos(mu1 * u) + alpha2 * np.sin(mu2 * u)


def camel_path(dt, alpha=0.1):
    network = Euler(Fourier(3, 3, 3, alpha, alpha), dt=dt).system(jn.problems.six_hump_camel())
    return np.asarray(jn.run(network, [0, 0], 500, record=network.output).trace)


def test_the_camel_run(either_precision):
    path = camel_path(0.2)
    first = [[0.2974264, 0.64577028], [0.39295719, 0.66313966]]
    np.testing.assert_allclose(path[:2], first, atol=1e-7 if either_precision else 1e-6)
    np.testing.assert_allclose(path[-1], [-0.08984, 0.71266], atol=1e-5)
    away = np.abs(path - path[-1]).max(axis=1) > 1e-3
    assert np.flatnonzero(away)[-1] + 2 == 40


@pytest.mark.parametrize("dt", [0.3, 0.4, 0.5])
def test_larger_steps_never_settle_on_the_camel(dt):
    assert np.ptp(camel_path(dt)[-50:], axis=0).max() > 0.01


def test_a_plain_sigmoid_sticks_at_the_camels_wall():
    np.testing.assert_allclose(camel_path(0.2, alpha=0)[-1], [0, 0.70711], atol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize(
    ("alpha", "mu", "valid", "optimal"),
    [
        (0, 0, 0.541, 0.453),
        (0.02, 2, 0.569, 0.477),
        (0.02, 5, 0.573, 0.492),
        (0.05, 2, 0.494, 0.399),
        (0.1, 3, 0.221, 0.165),
        (0.3, 1, 0.001, 0.001),
    ],
)
def test_ten_city_rates(alpha, mu, valid, optimal, key):
    method = Euler(Fourier(1, mu, mu, alpha, alpha), dt=0.4)
    runs = jn.trials(jn.problems.ten_cities(), method, key=key, runs=8000, steps=1000)
    # The references come from 2,000 runs; the bound is three standard errors of the difference.
    bound = 3 * np.sqrt(valid * (1 - valid) * (1 / 2000 + 1 / 8000))
    assert runs.valid.mean() == pytest.approx(valid, abs=bound)
    assert (runs.value < 2.6777).mean() == pytest.approx(optimal, abs=bound)


@pytest.mark.long
@pytest.mark.parametrize("runs", [1, 32])
def test_tour_steps_follow_the_formulas(runs, rng, key, either_precision):
    n, (A, B, D), dt, shape = 5, (1.1, 0.8, 0.6), 0.3, (0.9, 2.0, 3.5, 0.05, 0.08)
    d = rng.random((n, n)) * (1 - np.eye(n))
    problem, method = jn.problems.TSP(d, A=A, B=B, D=D), Euler(Fourier(*shape), dt=dt)
    u = np.array(jn.trials(problem, method, key=key, runs=runs, steps=0).state[-1], float)
    for _ in range(4):
        v = fourier(u, *shape)
        for x, i in np.ndindex(n, n):
            onward = sum(d[x, y] * v[y, (i + 1) % n] for y in range(n))
            u[x, i] += dt * (-A * (v[x].sum() - 1) - B * (v[:, i].sum() - 1) - D * onward)
    found = jn.trials(problem, method, key=key, runs=runs, steps=4).state[-1]
    np.testing.assert_allclose(found, u, atol=1e-12 if either_precision else 1e-5)


def test_quadratic_steps_by_hand_with_ones_own_activation(rng, x64):
    weights, bias, u = rng.normal(size=(6, 6)), rng.normal(size=6), rng.normal(size=6)
    weights += weights.T
    network = Euler(jnp.tanh, dt=0.1).system(jn.problems.Quadratic(weights, bias))
    found, _ = jax.lax.scan(lambda u, _: (network.step(u), None), u, length=5)
    for _ in range(5):
        u = u + 0.1 * (weights @ np.tanh(u) + bias)
    np.testing.assert_allclose(found, u)


@pytest.mark.long
@pytest.mark.parametrize("runs", [2, 16])
def test_every_parameter_has_its_gradient(runs, key, either_precision, assert_gradient):
    def energy(p):
        problem = jn.problems.ten_cities(A=p[6], B=p[7], D=p[8])
        method = Euler(Fourier(*p[:5]), dt=p[5])
        states = jn.trials(problem, method, key=key, runs=runs, steps=6).state
        return jax.vmap(method.system(problem).energy)(states).mean()

    assert_gradient(energy, [1, 2, 3, 0.05, 0.03, 0.1, 1, 1.1, 0.9])


@pytest.mark.long
def test_an_activation_may_close_over_a_traced_value(key, x64, assert_gradient):
    def spread(gain):
        method = Euler(lambda u: jax.nn.sigmoid(gain * u), dt=0.1)
        return jn.trials(jn.problems.ten_cities(), method, key=key, runs=8, steps=70).state.std()

    assert_gradient(spread, 1.0)


def test_outputs_are_stretched_over_a_box(key):
    box = jn.problems.Box(lambda x: jnp.sum((x - jnp.array([13, -170])) ** 2), [10, -200], [20, 0])
    found = jn.trials(box, Euler(Sigmoid()), key=key, runs=3, steps=300)
    np.testing.assert_allclose(found.x, [[13, -170]] * 3, rtol=1e-4)


def test_a_float32_state_stays_float32(x64):
    network = Euler().system(jn.problems.ten_cities())
    assert jn.run(network, np.zeros((10, 10), np.float32), 2).state.dtype == jnp.float32


def test_parameters_of_any_spelling_get_gradients():
    gradient = eqx.filter_grad(lambda f: f(0.0))(Fourier(1, np.float32(2), 3.0, 0, 1))
    assert gradient.alpha1 == pytest.approx(1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Fourier(mu0=0), "mu0"),
        (lambda: Fourier(mu1=[1, 2]), "mu1.*sweep"),
        (lambda: Fourier(alpha2=np.nan), "alpha2"),
        (lambda: Euler(dt=-1), "dt"),
        (lambda: Euler(Fourier), "activation"),
        (lambda: jn.run(Euler().system(jn.problems.ten_cities()), [0, 0], 1), "neurons"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_one_number_sets_both_ripples():
    Fourier, u = jn.hopfield.Fourier, np.linspace(-2, 2, 9)
    np.testing.assert_array_equal(Fourier(alpha=0.1, mu=3)(u), Fourier(1, 3, 3, 0.1, 0.1)(u))
    slope = jax.grad(lambda alpha: Fourier(alpha=alpha, mu=3)(1.0))(0.1)
    assert slope == pytest.approx(np.cos(3) + np.sin(3), abs=1e-6)
    with pytest.raises(ValueError, match="only one"):
        Fourier(mu=3, mu2=5)
