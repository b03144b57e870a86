"""Capture beside the paper's one case: other orbits, bounds, coordinates and recordings."""

import jax.numpy as jnp
import numpy as np
import pytest

from jaxneuro import control, maps

START = [0.1, 0.1]


def on_attractor(system, count):
    return np.asarray(maps.trajectory(system, START, 50 * count, burn_in=100, every=50).trace)


@pytest.mark.long
@pytest.mark.parametrize("period", [1, 2, 4])
@pytest.mark.parametrize("system", [maps.Henon(), maps.OGYHenon()], ids=["Henon", "OGYHenon"])
def test_every_start_is_captured(system, period, key, thorough):
    orbit, starts = (
        maps.periodic_orbits(system, period, START, key=key)[0],
        on_attractor(system, 200),
    )
    for bound in np.geomspace(0.002, 0.2, 10) if thorough else (0.002, 0.02, 0.03, 0.2):
        linear = control.ogy(system, "a", orbit, max_perturbation=bound)
        copies = [control.imitate(linear, key=key)] if thorough or bound == 0.03 else []
        for controller in linear, *copies:
            steps = 100_000 if bound < 0.01 else 20_000
            run = control.simulate(system, controller, starts, steps, record=False)
            assert np.isfinite(run.capture_time).mean() >= 0.99, bound


def rescaled(s, a, units, offset):
    return offset + units * maps.Henon(a).step((s - offset) / units)


@pytest.mark.long
@pytest.mark.parametrize("period", [1, 2])
@pytest.mark.parametrize(
    ("units", "offset"), [([1e-6, 1e-6], 0), ([1e6, 1e-6], 0), ([1e-3, 40], [1, 0]), ([1, 1], 1e7)]
)
def test_coordinates_change_no_capture(units, offset, period, key):
    def times(units, offset):
        units, offset = np.broadcast_arrays(np.float64(units), np.float64(offset))
        system = maps.Map(rescaled, a=1.4, units=units, offset=offset)
        controller = control.ogy(system, "a", offset + units * points, max_perturbation=0.05)
        run = control.simulate(system, controller, offset + units * starts, 8000, record=False)
        return np.asarray(run.capture_time)

    points = np.float64(maps.periodic_orbits(maps.Henon(), period, START, key=key).points[0])
    starts = np.float64(on_attractor(maps.Henon(), 200))
    found, usual = times(units, offset), times([1, 1], 0)
    assert np.isfinite(found).all() and 0.5 < found.mean() / usual.mean() < 2


def test_a_target_on_the_seam_is_held_from_both_sides():
    def circle(x, omega):
        return (x + omega - 4.5 / (2 * np.pi) * jnp.sin(2 * np.pi * x)) % 1

    system = maps.Map(circle, omega=0.0)
    controller = control.ogy(system, "omega", 0.0, max_perturbation=0.05)
    assert control.simulate(system, controller, [0.005, 0.995], 50).capture_time.max() <= 2


def test_a_recording_that_does_not_determine_the_gain_is_refused(key, rng):
    system = maps.OGYHenon()
    long = control.simulate(system, None, START, 300_000, dither=0.01, key=key)
    short = control.simulate(system, None, START, 5000, dither=0.01, key=key)
    recordings = [(long.states[:, 0] + rng.normal(0, 0.2, len(long.states)), long.perturbations)]
    recordings += [
        (short.states + rng.normal(0, 0.02, (5000, 2)), short.perturbations) for _ in range(7)
    ]
    for states, perturbations in recordings:
        with pytest.raises(ValueError, match="does not determine the gain"):
            control.from_data(states, perturbations, "a", max_perturbation=0.05)


def test_a_gain_that_is_given_is_near_the_truth_in_any_units(key, rng):
    run, given = control.simulate(maps.OGYHenon(), None, START, 20_000, dither=0.01, key=key), 0
    for noise in np.geomspace(1e-4, 0.05, 20):
        units = 10 ** rng.uniform(-6, 6, 2)
        states = units * (np.asarray(run.states) + rng.normal(0, noise, (20_000, 2)) + 1e4)
        try:
            gain = control.from_data(states, run.perturbations, "a", max_perturbation=0.05).gain
        except ValueError:
            assert noise > 0.002
        else:
            given += 1
            np.testing.assert_allclose(gain * units, [1.9237, -0.3], atol=0.5)
    assert 9 < given < 20
