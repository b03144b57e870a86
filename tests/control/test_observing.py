import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro import control, maps
from jaxneuro.control import simulate

HENON, A = maps.OGYHenon(), [0.8838963] * 2


def first(state):
    return state[0]


@pytest.mark.long
def test_one_noisy_variable_is_enough(key):
    seeing = {"observe": first, "measurement_noise": 1e-3, "key": key}
    recording = simulate(HENON, None, [0.1, 0.1], 5000, dither=0.01, **seeing)
    starts, waits = maps.trajectory(HENON, [0.1, 0.1], 280, burn_in=99, every=7).trace, []
    for period, design in (2, None), (1, None), (1, control.targeting):
        options = {"max_perturbation": 0.05, "period": period, "design": design}
        law = control.from_data(recording.observations, recording.perturbations, "a", **options)
        truth = maps.refine_orbit(HENON, [1.37, -0.67] if period == 2 else A, period).points[:, 0]
        np.testing.assert_allclose(np.sort(law.target[:, 0]), np.sort(truth), atol=1e-3)
        runs = simulate(HENON, law, starts, 2500, tolerance=0.03, record=False, **seeing)
        waits.append(runs.capture_time.mean())
    assert np.isfinite(waits[0]) and 10 * waits[2] < waits[1] < 500


@pytest.mark.long
def test_a_kick_that_shows_a_step_late_is_remembered(key):
    henon = maps.Henon()
    recording = simulate(
        henon, None, [0.1, 0.1], 5000, dither=0.003, key=key, observe=first, parameter="b"
    )
    law = control.from_data(
        recording.observations, recording.perturbations, "b", max_perturbation=0.02
    )
    assert law.inner.map.kicks == 1
    apparatus, (x, y) = control.Live(law), (0.632, 0.189)
    for _ in range(60):
        x, y = 1 - 1.4 * x * x + y, (0.3 + apparatus(x)) * x
    assert x == pytest.approx(0.631354, abs=1e-4)


def test_a_delay_breaks_the_hold_until_it_is_bridged():
    law = control.ogy(HENON, "a", A, max_perturbation=0.2)
    late, bridged = (
        simulate(HENON, x, [0.885, 0.884], 80, delay=1) for x in (law, control.delayed(law, 1))
    )
    assert late.capture_time > 70 and bridged.capture_time < 10


@pytest.mark.parametrize("period", [1, pytest.param(2, marks=pytest.mark.long)])
def test_a_moved_orbit_is_found_and_the_kick_dies_away(period):
    guess = [1.37, -0.67] if period == 2 else A
    old, new = (maps.refine_orbit(maps.OGYHenon(a), guess, period) for a in (1.4, 1.38))
    law = control.tracking(control.ogy(HENON, "a", old, max_perturbation=0.05))
    run = simulate(maps.OGYHenon(1.38), law, [0.1, 0.1], 4000)
    assert np.abs(run.perturbations[-10:]).max() < 1e-6 and run.capture_time < 4000
    np.testing.assert_allclose(
        np.sort(run.states[-period:, 0]), np.sort(new.points[:, 0]), atol=1e-5
    )


@pytest.mark.long
def test_a_drifting_orbit_is_followed():
    def drifting(x, a, step_number):
        return a - 1e-4 * step_number - x[0] ** 2 + 0.3 * x[1], x[0]

    law = control.tracking(control.ogy(HENON, "a", A, max_perturbation=0.05))
    run = simulate(jn.maps.Map(drifting, a=1.4), law, A, 1500)
    assert run.state[0] == pytest.approx((np.sqrt(0.49 + 4 * 1.25) - 0.7) / 2, abs=2e-3)
