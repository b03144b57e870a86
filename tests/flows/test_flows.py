import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import jaxneuro as jn
from jaxneuro import control, flows, maps

A = np.array([[-0.1, 2, 0], [-2, -0.1, 0.5], [0, 0, 0.3]])
ROSSLER = flows.section(flows.Rossler(), 0, 0.0)


def linear(x, rate):
    return rate * (A @ x)


def van_der_pol(s, mu):
    return s[1], mu * (1 - s[0] ** 2) * s[1] - s[0]


def by_scipy(fn, x0, times, **options):
    options = {"method": "DOP853", "rtol": 1e-12, "atol": 1e-12, **options}
    return solve_ivp(fn, (0, times[-1]), x0, t_eval=times, **options)


@pytest.mark.parametrize(
    ("flow", "expected"),
    [(flows.Lorenz(), [0.9056, 0, -14.5723]), (flows.Rossler(), [0.0714, 0, -5.3943])],
)
def test_published_exponents(flow, expected):
    found = flows.lyapunov_spectrum(flow, [1, 1, 1])
    assert found.ok and np.all(found.error < 0.005)
    assert np.all(np.abs(found.exponents - np.array(expected)) < 3 * found.error)


def test_a_linear_flows_exponents_at_rest_in_any_unit_of_time():
    def exponents(rate):
        flow = flows.Flow(linear, rate=rate)
        return flows.lyapunov_spectrum(flow, [0, 0, 0], 1000 / rate).exponents / rate

    found = jn.sweep(exponents, {"rate": [1e-3, 1.0, 1e3]}).values
    np.testing.assert_allclose(found, [[0.3, -0.1, -0.1]] * 3, atol=1e-4)


def test_an_orbit_in_other_units_and_far_from_zero():
    units, origin = np.array([1e-6, 1, 1e6]), np.array([0, 1e4, 0])
    scaled = flows.Flow(lambda x: 1e3 * units * flows.Lorenz()((x - origin) / units))
    with jax.enable_x64(True):
        run = flows.trajectory(scaled, units + origin, 4e-3, dt=1e-3, burn_in=0.5e-3)

    def lorenz(t, s):
        return 10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]

    expected = by_scipy(lorenz, [1, 1, 1], [1.5, 2.5, 3.5, 4.5]).y.T
    np.testing.assert_allclose((np.asarray(run.trace) - origin) / units, expected, atol=1e-6)


def test_a_forced_flow_keeps_its_phase():
    run = flows.trajectory(lambda x, t: jnp.cos(t), 0.0, 3, dt=0.7, burn_in=0.25)
    np.testing.assert_allclose(run.trace, np.sin(0.25 + 0.7 * np.arange(1, 5)), atol=1e-6)


@pytest.mark.parametrize(
    ("flow", "x0", "rest"),
    [(flows.Duffing(gamma=0), [1.2, 0], [1, 0]), (lambda x: 1 - jnp.exp(x), 1.0, 0)],
)
def test_rounding_near_a_rest_point_does_not_stall_the_steps(flow, x0, rest):
    run = flows.trajectory(flow, x0, 300, dt=1, max_steps=10**5)
    np.testing.assert_allclose(run.state, rest, atol=1e-12)


def test_what_cannot_be_integrated_is_not_ok():
    run = flows.trajectory(lambda x: x * x, 1.0, 2, dt=0.4)
    assert not run.ok
    np.testing.assert_allclose(run.trace, [1 / 0.6, 5, np.nan, np.nan, np.nan], rtol=1e-6)
    stiff = flows.Flow(van_der_pol, mu=1e6)
    assert not flows.trajectory(stiff, [2, 0], 1e6, dt=1e5, max_steps=1000).ok


@pytest.mark.long
@pytest.mark.parametrize("solver", [None, diffrax.Kvaerno5()])
def test_a_stiff_flow(solver):
    run = flows.trajectory(flows.Flow(van_der_pol, mu=300), [2, 0], 600, dt=200, solver=solver)
    expected = by_scipy(lambda t, s: van_der_pol(s, 300), [2, 0], [200, 400, 600], method="LSODA")
    np.testing.assert_allclose(run.trace, expected.y.T, atol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("solver", [diffrax.Tsit5(), diffrax.Euler()])
def test_other_solvers_serve_a_section(solver):
    circle = flows.section(
        lambda s: (-s[1], s[0]), 1, solver=solver, tolerance=1e-3, max_steps=10**5
    )
    assert circle.return_time([1.0]) == pytest.approx(2 * np.pi, rel=2e-3)


def test_derivatives_of_a_sampled_flow(x64):
    def end(x, rate, dt):
        return flows.sampled(flows.Flow(linear, rate=rate), dt).step(x)

    x, whole = np.array([1.0, 2, 3]), expm(1.4 * A)
    found = jax.jit(jax.jacrev(end, (0, 1, 2)))(x, 0.7, 2.0)
    for own, expected in zip(found, [whole, 2 * A @ whole @ x, 0.7 * A @ whole @ x], strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-8)


def test_a_section_and_its_derivatives_against_a_spiral(x64):
    def returned(x, growth, speed):
        spiral = flows.Flow(lambda s: (growth * s[0] - speed * s[1], speed * s[0] + growth * s[1]))
        section = flows.section(spiral, 1, 0.0)
        return jnp.stack([section.step(x), section.return_time(x)])

    def exact(x, growth, speed):
        return jnp.stack([x * jnp.exp(2 * np.pi * growth / speed), 2 * np.pi / speed])

    for transform in (lambda f: f), lambda f: jax.jacrev(f, (0, 1, 2)):
        found = jax.jit(transform(returned))(1.5, -0.1, 3.0)
        np.testing.assert_allclose(found, transform(exact)(1.5, -0.1, 3.0), atol=1e-8)


def test_lanes_change_no_answer(x64):
    def end(a, x):
        return flows.sampled(flows.Rossler(a=a), 3.0).step([x, 0, 0])

    a, x = np.linspace(0.1, 0.2, 12), np.linspace(1, 5, 13)
    plane = jax.jit(jax.vmap(jax.vmap(end, (None, 0)), (0, None)))(a, x)
    for i, j in (0, 0), (11, 12), (7, 2):
        np.testing.assert_allclose(plane[i, j], jax.jit(end)(a[i], x[j]), rtol=1e-11)


@pytest.mark.long
def test_the_shortest_lorenz_orbit(x64):
    section = flows.section(flows.Lorenz(), 2, 27.0)
    orbit = maps.refine_orbit(section, [-13.76, -19.58], 2)
    assert sum(map(section.return_time, orbit.points)) == pytest.approx(1.558652, abs=1e-6)


@pytest.mark.long
def test_rosslers_multiplier_spectrum_and_doublings():
    assert maps.refine_orbit(ROSSLER, [-8.4, 0.03]).multipliers[0] == pytest.approx(
        -2.40395, abs=1e-5
    )
    spectrum = maps.lyapunov_spectrum(ROSSLER, [-6, 0.03], 5000)
    time = maps.trajectory(ROSSLER, [-6, 0.03], 5000, record=ROSSLER.return_time).trace.mean()
    np.testing.assert_allclose(spectrum.exponents / time, [0.0714, -5.3943], atol=0.006)
    cascade = maps.period_doublings(ROSSLER.replace(c=2.5), "c", [-4, 0.05], 4.18, count=3)
    np.testing.assert_allclose(cascade.values, [2.832, 3.837, 4.124], atol=1e-3)


@pytest.mark.long
def test_maxima_and_their_period():
    peaks = flows.maxima(flows.Rossler(c=3.5))
    rossler = lambda t, s: [-s[1] - s[2], s[0] + 0.2 * s[1], 0.2 + s[2] * (s[0] - 3.5)]  # noqa: E731
    falling = lambda t, s: -s[1] - s[2]  # noqa: E731
    falling.direction = -1
    expected = by_scipy(rossler, [1, 1, 1], [40], events=falling).y_events[0]
    np.testing.assert_allclose(maps.trajectory(peaks, [1, 1, 1], 5).trace, expected[:5], atol=1e-5)
    assert maps.attractor_period(peaks, [1, 1, 1]).period == 2


@pytest.mark.long
def test_a_long_sample_keeps_the_smallest_exponent():
    found = maps.lyapunov_spectrum(flows.sampled(flows.Lorenz(), 3.0), [1, 1, 1], 2000)
    np.testing.assert_allclose(found.exponents / 3, [0.9056, 0, -14.5723], atol=0.02)


@pytest.mark.long
def test_an_orbit_is_refused_unless_a_step_is_the_forcings_period():
    damped = flows.Duffing(alpha=1, gamma=0.1)
    assert maps.refine_orbit(flows.sampled(damped, damped.period), [0, 0]).kind == "sink"
    assert not maps.refine_orbit(flows.sampled(damped, 1.0), [0, 0]).ok


def test_a_symmetric_network_comes_to_rest_where_its_leak_balances(rng):
    weights = rng.normal(size=(8, 8))
    network = flows.Hopfield(weights + weights.T, bias=0.1, tau=2.0)
    u = np.asarray(flows.trajectory(network, rng.normal(size=8), 200, dt=200).state)
    np.testing.assert_allclose(u / 2, (weights + weights.T) @ np.tanh(u) + 0.1, atol=1e-5)


@pytest.mark.long
def test_a_wide_spectrum_and_a_gradient(rng):
    matrix = np.triu(rng.normal(size=(8, 8)), 1) - np.diag(np.arange(8) / 4)
    found = flows.lyapunov_spectrum(lambda x: matrix @ x, np.zeros(8), 2000)
    np.testing.assert_allclose(found.exponents, -np.arange(8) / 4, atol=1e-4)

    def largest(a):
        return flows.lyapunov_spectrum(lambda x: (-a * a * x[0], -9 * x[1]), [1, 1], 100).largest

    assert jax.jit(jax.grad(largest))(2.0) == pytest.approx(-4, abs=1e-3)


@pytest.mark.long
def test_targeting_holds_rosslers_orbit():
    law = control.targeting(ROSSLER, "c", [-8.381, 0.0296], max_perturbation=0.1)
    starts = maps.trajectory(ROSSLER, [-6, 0.03], 5, burn_in=50).trace
    assert np.all(control.simulate(ROSSLER, law, starts, 60).capture_time < 40)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: flows.section(flows.Duffing(), 0), "sampled"),
        (lambda: flows.section(flows.Lorenz(), 3), "has 3"),
        (lambda: flows.Flow(lambda t, x: x), "state first"),
        (lambda: flows.trajectory(flows.Lorenz(), [1, 1], 1), "3 coordinates"),
        (lambda: flows.trajectory(flows.Lorenz(), [1, 1, 1], -1), "above 0"),
        (lambda: flows.sampled(flows.Lorenz(), 1, solver="rk4"), "diffrax"),
        (lambda: maps.trajectory(flows.Lorenz(), [1, 1, 1], 5), "flows.sampled"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_field_may_be_annotated_with_names_that_only_a_type_checker_knows():
    def decay(x: OnlyForTypes, rate) -> OnlyForTypes:
        return -rate * x

    found = jn.flows.lyapunov_spectrum(jn.flows.Flow(decay, rate=0.5), [1.0], 20)
    np.testing.assert_allclose(found.exponents, -0.5, rtol=1e-3)
