import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import solve_discrete_are
from scipy.special import erfc

import jaxneuro as jn
from jaxneuro import control, maps
from jaxneuro.control import ogy, simulate

HENON, A, B = maps.OGYHenon(), [0.8838963] * 2, [-1.5838963] * 2
HYPERCHAOTIC = maps.Map(lambda x, a: (a - x[1] ** 2 - 0.1 * x[2], x[0], x[1]), a=1.76)


def starts(system, x0=(0.1, 0.1), count=1000):
    return maps.trajectory(system, x0, 37 * count, burn_in=300, every=37).trace


def mean_capture(system, controller, steps, x0=(0.1, 0.1), count=1000):
    """Also checks that no orbit is lost, and that each ends on the target."""
    runs = simulate(system, controller, starts(system, x0, count), steps, record=False)
    assert runs.ok.all()
    offsets = np.asarray(runs.state).reshape(count, 1, -1) - np.asarray(controller.target)
    assert np.abs(offsets).max(axis=2).min(axis=1).max() < 1e-6
    return float(runs.capture_time.mean())


def test_the_gain_and_its_derivative():
    np.testing.assert_allclose(
        ogy(HENON, "a", A, max_perturbation=0.1).gain, [1.923739, -0.3], atol=1e-6
    )
    slope = jax.grad(lambda a: ogy(maps.OGYHenon(a), "a", A, max_perturbation=0.1).gain[0])(1.4)
    assert slope == pytest.approx(
        (1 + A[0] / np.hypot(A[0], 0.3**0.5)) / (2 * A[0] + 0.7), rel=1e-4
    )


def test_the_loop_and_its_measures_are_the_plain_ones(x64):
    controller = ogy(HENON, "a", A, max_perturbation=0.3)
    run = simulate(HENON, controller, [0.85, 0.9], 60, start=2)
    x, states, pushes = np.array([0.85, 0.9]), [], []
    for step in range(60):
        p = controller.gain @ (x - np.asarray(controller.target)[0])
        pushes.append(p if abs(p) <= 0.3 and step >= 2 else 0)
        states.append(x := np.array([1.4 + pushes[-1] - x[0] ** 2 + 0.3 * x[1], x[0]]))
    np.testing.assert_allclose(run.states, states, atol=1e-9)
    np.testing.assert_allclose(run.perturbations, pushes, atol=1e-9)
    assert (
        float(run.capture_time)
        == np.flatnonzero(np.linalg.norm(np.array(states) - A, axis=1) > 1e-3)[-1]
    )
    assert run.effort == pytest.approx(np.square(pushes).sum())


@pytest.mark.parametrize(
    ("bound", "waiting", "steering"), [(0.2, 32, 7), (0.05, 166, 10), (0.01, 850, 14)]
)
def test_reference_capture_times(bound, waiting, steering):
    options = {"max_perturbation": bound}
    assert mean_capture(HENON, ogy(HENON, "a", A, **options), 16_000) == pytest.approx(
        waiting, rel=0.2
    )
    assert mean_capture(HENON, control.targeting(HENON, "a", A, **options), 100) == pytest.approx(
        steering, abs=1
    )


@pytest.mark.long
@pytest.mark.parametrize("system", [HENON, maps.OGYHenon(1.45, 0.25)])
def test_networks_copy_and_outdo_ogy_within_the_bound(system, key):
    target = maps.refine_orbit(system, A)
    linear = ogy(system, "a", target, max_perturbation=0.05)
    copy, learnt = (
        control.imitate(linear, key=key),
        control.learn(system, "a", target, max_perturbation=0.05, key=key),
    )
    waiting = mean_capture(system, linear, 6000)
    assert mean_capture(system, copy, 6000) < 1.3 * waiting
    assert mean_capture(system, learnt, 300) < waiting / 12
    for controller in copy, learnt:
        assert (
            0.04
            < jnp.abs(simulate(system, controller, starts(system), 30).perturbations).max()
            <= 0.05
        )


@pytest.mark.long
@pytest.mark.parametrize("period", [2, 4, 7])
def test_longer_orbits_are_held(period, key):
    for orbit in maps.periodic_orbits(HENON, period, [0.1, 0.1], key=key):
        linear = ogy(HENON, "a", orbit, max_perturbation=0.02)
        assert mean_capture(HENON, linear, 20_000, count=20) < 5000
    assert mean_capture(HENON, control.imitate(linear, key=key), 20_000, count=20) < 5000


@pytest.mark.long
@pytest.mark.parametrize(
    ("system", "parameter", "guess", "x0"),
    [
        (maps.Logistic(3.9), "r", 0.7, 0.3),
        (maps.Ikeda(), "u", [0.53, 0.25], [0.1, 0.1]),
        (HYPERCHAOTIC, "a", [0.9] * 3, [0.1] * 3),
    ],
)
def test_other_maps_are_held(system, parameter, guess, x0):
    controller = ogy(system, parameter, maps.refine_orbit(system, guess), max_perturbation=0.05)
    assert mean_capture(system, controller, 200_000, x0, count=20) < 30_000


def test_lqr_gains_are_riccatis():
    orbit = maps.refine_orbit(HYPERCHAOTIC, [0.9] * 3)
    assert orbit.unstable == 2
    jacobian, effect = np.asarray(HYPERCHAOTIC.jacobian(orbit.points[0]), float), np.eye(3, 1)
    cost = solve_discrete_are(jacobian, effect, np.eye(3), 2.0)
    gain = ogy(HYPERCHAOTIC, "a", orbit, max_perturbation=1, effort=2).gain
    np.testing.assert_allclose(gain, -(effect.T @ cost @ jacobian)[0] / (2 + cost[0, 0]), atol=1e-5)


def test_the_window_of_delayed_feedback():
    def growth(gain, point):
        loop = control.ClosedLoop(HENON, control.pyragas(HENON, "a", max_perturbation=1, gain=gain))
        return jnp.abs(jnp.linalg.eigvals(loop.jacobian(loop.start(point)))).max()

    gains = jnp.array([0.53, 0.54, 1.29, 1.31])
    assert (jax.vmap(growth, (0, None))(gains, A) < 1).tolist() == [False, True, True, False]
    assert (jax.vmap(growth, (0, None))(jnp.linspace(-5, 5, 99), B) > 1).all()
    delayed = control.pyragas(HENON, "a", A, max_perturbation=0.1, gain=0.8)
    assert mean_capture(HENON, delayed, 20_000, count=20) < 3000


def test_noise_breaks_the_hold_as_often_as_the_law_says(key):
    controller, noise = ogy(HENON, "a", A, max_perturbation=0.05), 0.008
    runs = simulate(
        HENON, controller, [A] * 20, 50_000, noise=noise, key=key, tolerance=0.1, record=False
    )
    expected = 1 / erfc(0.05 / (2**0.5 * noise * np.linalg.norm(controller.gain)))
    assert runs.held[runs.ok].sum() / runs.losses[runs.ok].sum() == pytest.approx(expected, rel=0.4)


def test_noise_works_under_jit(key):
    run = jax.jit(lambda key: simulate(HENON, None, A, 1, noise=0.01, key=key).state)
    assert jax.vmap(run)(jax.random.split(key, 2000)).std() == pytest.approx(0.01, rel=0.05)


def test_control_turns_the_exponent_negative():
    loop = control.ClosedLoop(HENON, ogy(HENON, "a", A, max_perturbation=0.2))
    assert maps.largest_exponent(loop, [0.1, 0.1], 1000) == pytest.approx(
        np.log(0.155946), abs=1e-4
    )


@pytest.mark.long
def test_it_sweeps_and_differentiates(key, either_precision, assert_gradient):
    def capture(bound):
        return simulate(
            HENON, ogy(HENON, "a", A, max_perturbation=bound), [0.9, 0.9], 40
        ).capture_time

    assert jn.sweep(capture, {"bound": [1e-9, 0.2]}).values.tolist() == [np.inf, capture(0.2)]
    assert_gradient(
        lambda k: simulate(HENON, lambda x: k * (x[0] - A[0]), [0.9, 0.9], 5).effort, 1.5
    )


def test_a_network_of_ones_own_is_bounded_and_differentiable(key):
    def run(net):
        return simulate(HENON, control.custom(net, "b", max_perturbation=0.01), [0.1, 0.1], 4)

    net = jn.rbf.RBF.random(2, None, 30, key=key)
    assert (
        jnp.abs(run(net.replace(bias=jnp.ones(()) * 9)).perturbations).tolist()
        == [np.float32(0.01)] * 4
    )
    gradient = jax.grad(lambda n: run(n).state[0])(net.replace(weights=net.weights * 0))
    assert np.any(gradient.weights) and np.isfinite(gradient.weights).all()


@pytest.mark.parametrize("shift", [0, 1])
def test_control_from_a_noisy_recording(shift, key, rng):
    probed = simulate(HENON, None, [0.1, 0.1], 5001, dither=0.01, key=key)
    states = probed.states[:-1] + 1e-3 * rng.normal(size=(5000, 2))
    pushes = probed.perturbations[shift : 5000 + shift]
    controller = control.from_data(states, pushes, "a", max_perturbation=0.05)
    np.testing.assert_allclose(controller.gain, [1.92, -0.3], atol=0.15)
    run = simulate(HENON, controller, [0.1, 0.1], 4000, measurement_noise=1e-3, key=key)
    assert 1e-4 < np.abs(np.asarray(run.states[-1000:]) - A).max() < 0.015


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ogy(HENON, "a", A, max_perturbation=0), "max_perturbation"),
        (lambda: ogy(HENON, "c", A, max_perturbation=1), "'a', 'b'"),
        (lambda: ogy(HENON, "a", [0.5, 0.5], max_perturbation=1), "not on"),
        (lambda: ogy(maps.Logistic(), "r", 0, max_perturbation=1), "cannot steer"),
        (
            lambda: ogy(
                maps.Map(lambda x, a: (2 * x[0], x[1] / 2 + a), a=1),
                "a",
                [0, 2],
                max_perturbation=1,
            ),
            "cannot steer",
        ),
        (lambda: simulate(HENON, None, A, 5, noise=0.1), "key="),
        (lambda: control.identify(starts(HENON), np.zeros(1000)), "do not vary"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.long
@pytest.mark.parametrize("build", [control.ogy, control.targeting])
def test_a_traced_controller_with_no_orbit_fails_its_run(build):
    def run(a):
        henon = jn.maps.Henon(a)
        controller = build(henon, "a", [0.6314, 0.1894], max_perturbation=0.1)
        return control.simulate(henon, controller, [0.1, 0.1], 50, record=False)

    assert jn.sweep(run, {"a": [1.3, 1.4]}).ok.tolist() == [False, True]


def test_riccatis_recursion_is_run_until_it_converges():
    matrix, effect = np.array([[1.0005, 0], [0, 0.5]]), np.array([[1.0], [1.0]])
    slow = jn.maps.Map(lambda x, p: matrix @ x + effect[:, 0] * p, p=0.0)
    law = jn.control.ogy(slow, "p", [0, 0], max_perturbation=1, effort=1e6)
    cost = solve_discrete_are(matrix, effect, np.eye(2), 2e6)
    expected = -(effect.T @ cost @ matrix) / (2e6 + effect.T @ cost @ effect)
    np.testing.assert_allclose(law.gain, expected[0], rtol=1e-5, atol=1e-12)
