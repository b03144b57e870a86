import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxneuro as jn

TURN = 0.01
COS, SIN = math.cos(TURN), math.sin(TURN)


def circling(state):
    return jnp.array([[COS, -SIN], [SIN, COS]]) @ state


@pytest.mark.parametrize(
    ("direction", "turns"), [(1, [1, 2, 3]), (-1, [0.5, 1.5, 2.5]), (0, [0.5, 1, 1.5])]
)
def test_crossings_of_a_circle(direction, turns):
    event = jn.Event(lambda state: state[1], direction, count=3)
    run = jn.run(circling, [1.0, 0.0], 10**9, record=False, event=event)
    times = np.array(turns) * 2 * np.pi / TURN
    np.testing.assert_allclose(run.crossings.time, times, rtol=1e-5)
    np.testing.assert_allclose(run.crossings.state[:, 0], np.cos(TURN * times), atol=1e-3)
    assert (run.status, run.steps) == (jn.Status.STOPPED, int(np.ceil(times[-1])))


def test_missing_crossings_are_blank_and_the_burn_in_has_none():
    event = jn.Event(lambda state: state[1], count=3)
    run = jn.run(circling, [1.0, 0.0], 600, burn_in=700, every=100, event=event)
    assert (run.status, run.crossings.found, run.trace.shape) == (jn.Status.FINISHED, 1, (6, 2))
    np.testing.assert_allclose(run.crossings.time, [4 * np.pi / TURN, np.nan, np.nan], rtol=1e-5)


def test_a_crossings_time_has_its_derivative_in_a_batch():
    def arrival(speed):
        return jn.run(lambda x: x + speed, -10.0, 200, event=jn.Event(lambda x: x)).crossings.time[
            0
        ]

    speeds = jnp.array([0.3, 3.0])
    times, slopes = jax.vmap(jax.value_and_grad(arrival))(speeds)
    np.testing.assert_allclose([times, slopes], [10 / speeds, -10 / speeds**2], rtol=1e-4)


def test_a_forced_run_resumes_where_it_stopped():
    def forced(x, step_number):
        return x / 2 + jnp.sin(jnp.float32(step_number))

    expected = 0.0
    for number in range(10):
        expected = expected / 2 + np.sin(number)
    first = jn.run(forced, 0.0, 6)
    assert jn.run(forced, first.state, 4, start=first.steps).state == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("costly", [False, True])
def test_a_recorded_run_stops_working(costly):
    calls = []

    class Counting(jn.System):
        costly_step = costly

        def step(self, n):
            jax.debug.callback(calls.append, n)
            return n + 1

        def done(self, n):
            return n >= 5

    assert jn.run(Counting(), 0, 400).trace.tolist() == [1, 2, 3, 4] + [5] * 396
    jax.effects_barrier()
    assert len(calls) == (5 if costly else 20)


def test_too_many_crossings_are_refused():
    with pytest.raises(ValueError, match="crossings"):
        jn.run(lambda x: -x, np.ones(10**4), 10, event=jn.Event(lambda x: x[0], count=10**9))
