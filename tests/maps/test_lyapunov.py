import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro import maps
from jaxneuro.maps import Henon, Logistic, Map, lyapunov_spectrum

START = [0.1, 0.1]


@pytest.mark.long
@pytest.mark.parametrize(
    ("system", "x0", "expected", "tolerance"),
    [
        (Henon(), START, [0.4192, -1.6232], 0.004),
        (maps.OGYHenon(), START, [0.4192, -1.6232], 0.004),
        (Logistic(), 0.3, [np.log(2)], 0.001),
        (maps.Ikeda(), START, [0.5077], 0.006),
        (maps.Lozi(), START, [0.4702, -1.1633], 0.002),
        (maps.Tinkerbell(), [-0.72, -0.64], [0.1900, -0.5209], 0.006),
        (maps.Standard(), [1.0, 0.5], [1.620, -1.620], 0.01),
    ],
)
def test_published_exponents_on_defaults(system, x0, expected, tolerance):
    found = lyapunov_spectrum(system, x0).exponents
    np.testing.assert_allclose(found[: len(expected)], expected, atol=tolerance)


def test_henons_sum_dimension_and_error():
    starts = np.random.default_rng(0).uniform(0, 0.1, (300, 2))
    found = jax.vmap(lambda x: lyapunov_spectrum(Henon(), x, 10_000))(starts)
    np.testing.assert_allclose(found.exponents.sum(axis=1), np.log(0.3), rtol=1e-6)
    assert found.kaplan_yorke.mean() == pytest.approx(1.2583, abs=5e-4)
    assert found.largest.std() == pytest.approx(0.0037, rel=0.2)
    assert found.error[:, 0].mean() == pytest.approx(0.0037, rel=0.2)


@pytest.mark.long
@pytest.mark.parametrize(("dim", "count"), [(2, 1), (3, 3), (3, 2), (4, 4), (6, 6), (9, 2), (9, 9)])
@pytest.mark.parametrize(("steps", "burn_in"), [(41, 603)])
def test_every_path_gives_a_linear_maps_eigenvalues(dim, count, steps, burn_in, rng, x64):
    basis, rates = rng.normal(size=(dim, dim)), 1.5 * 0.7 ** np.arange(dim)
    matrix = basis @ np.diag(rates) @ np.linalg.inv(basis)
    linear = Map(lambda x, matrix: matrix @ x, matrix=matrix)
    found = lyapunov_spectrum(linear, np.zeros(dim), steps, burn_in=burn_in, count=count)
    np.testing.assert_allclose(found.exponents, np.log(rates[:count]), atol=1e-9)


@pytest.mark.parametrize("steps", [1, 3, 4, 23])
def test_no_step_is_lost_or_added(steps, x64):
    orbit = maps.trajectory(Logistic(3.7), 0.2, steps + 6).trace
    found = lyapunov_spectrum(Logistic(3.7), 0.2, steps, burn_in=6)
    assert found.largest == pytest.approx(np.log(abs(3.7 * (1 - 2 * np.array(orbit[5:-1])))).mean())
    assert found.state == pytest.approx(float(orbit[-1]))


def test_no_logistic_orbit_collapses(rng):
    starts = rng.random(1000).astype(np.float32)
    found = jn.sweep(lambda x: maps.largest_exponent(Logistic(4), x, 10_000), {"x": starts})
    assert found.values.dtype == jnp.float32
    np.testing.assert_allclose(found.values, np.log(2), atol=0.01)


def test_flattened_directions_are_minus_infinity():
    flat = lyapunov_spectrum(Henon(a=1.9, b=0), [0.1, 0], 1000)
    assert flat.ok and flat.exponents[0] > 0 and flat.exponents[1] == -np.inf
    assert flat.kaplan_yorke == 1
    superstable = lyapunov_spectrum(Logistic(2), 0.3, 100)
    assert superstable.ok and superstable.largest < -30
    assert not np.isnan([*flat.error, *superstable.error]).any()


def test_a_critical_point_in_the_burn_in_is_forgotten():
    found = lyapunov_spectrum(Map(lambda x: 2.5 * x * (1 - x)), [0.5, 0.5], 100)
    np.testing.assert_allclose(found.exponents, np.log([0.5, 0.5]), rtol=1e-5)


def test_an_uncoupled_expanding_coordinate_is_found():
    uncoupled = Map(lambda x: (x[0] / 2, 4 * x[1] * (1 - x[1])))
    assert maps.largest_exponent(uncoupled, [1, 0.3], 500) == pytest.approx(np.log(2), abs=0.02)


@pytest.mark.long
def test_escape_is_flagged_but_size_is_not():
    assert not lyapunov_spectrum(Henon(a=2), START, 100).ok
    large = Map(lambda x: 1e6 * Henon().step(x / 1e6))
    assert lyapunov_spectrum(large, [1e5, 1e5]).largest == pytest.approx(0.419, abs=0.005)


def test_float32_is_an_option():
    found = lyapunov_spectrum(Henon(), START, 10_000, dtype=jnp.float32)
    assert found.largest == pytest.approx(0.419, abs=0.02)


@pytest.mark.long
@pytest.mark.parametrize("transform", [jax.grad, jax.jacfwd, lambda f: jax.grad(jax.jit(f))])
def test_the_gradient_on_a_stable_point_ignores_an_escape(transform, either_precision):
    def total(r):
        indexed = Map(lambda x, r: r * x[np.array([0])] * (1 - x), r=r)
        found = jax.vmap(lambda x: lyapunov_spectrum(indexed, x, 100))(jnp.array([[0.3], [5.0]]))
        return jnp.where(found.ok, found.largest, 0).sum()

    assert transform(total)(2.5) == pytest.approx(1 / (2.5 - 2), rel=1e-5)  # d log|2 - r| / dr


@pytest.mark.long
def test_a_gradient_by_many_parameters(either_precision):
    def total(matrix):
        return lyapunov_spectrum(Map(lambda x: matrix @ x), np.zeros(6), 8).exponents.sum()

    matrix = np.eye(6) + np.random.default_rng(0).random((6, 6))
    for gradient in jax.grad(total), jax.grad(jax.jit(total)):
        np.testing.assert_allclose(gradient(matrix), np.linalg.inv(matrix).T, rtol=1e-4)


def test_one_compilation_for_many_parameters(compilations):
    lyapunov_spectrum(Henon(), START, 100)
    with compilations() as seen:
        for a in (1, 1.1, np.float32(1.2)):
            lyapunov_spectrum(Henon(a=a), START, 100)
    assert seen == []


@pytest.mark.parametrize(
    ("exponents", "dimension"),
    [([-1, -2], 0), ([0, -1], 1), ([1, -4], 1.25), ([-3, 2, -1], 2 + 1 / 3), ([2, -1], 2)],
)
def test_kaplan_yorke(exponents, dimension):
    assert maps.kaplan_yorke(exponents) == pytest.approx(dimension)


def test_kaplan_yorke_needs_enough_exponents():
    assert np.isnan(lyapunov_spectrum(Henon(), START, 100, count=1).kaplan_yorke)


def test_a_wide_spectrum_in_many_dimensions_keeps_its_small_end(rng, x64):
    basis, rates = np.linalg.qr(rng.normal(size=(8, 8)))[0], np.logspace(0, -7, 8)
    linear = Map(lambda x, matrix: matrix @ x, matrix=basis * rates @ basis.T)
    found = lyapunov_spectrum(linear, np.zeros(8), 40).exponents
    np.testing.assert_allclose(found, np.log(rates), atol=1e-6)


@pytest.mark.long
@pytest.mark.parametrize("count", [6, 9])
def test_many_exponents_match_repeated_qr_over_a_short_run(count, rng, x64):
    steady, wave = np.diag(1.5 ** -np.arange(1, 9)), rng.normal(size=(8, 8)) / 20

    def driven(x):
        return jnp.append((steady + jnp.sin(x[-1]) * wave) @ x[:-1], x[-1] + 1)

    frame, logs = rng.normal(size=(9, 9)), np.zeros(9)
    for step in range(437):
        jacobian = np.eye(9)
        jacobian[:8, :8] = steady + np.sin(step) * wave
        frame, r = np.linalg.qr(jacobian @ frame)
        logs += np.log(np.abs(np.diag(r))) * (step >= 400)
    found = lyapunov_spectrum(driven, np.zeros(9), 37, burn_in=400, count=count).exponents
    np.testing.assert_allclose(found, -np.sort(-logs[:count]) / 37, atol=1e-9)
