import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxneuro import maps
from jaxneuro.maps import Henon, Logistic, Map, bifurcation_diagram, trajectory


def ikeda(x, y):
    z = 1 + 0.9 * (x + 1j * y) * np.exp(1j * (0.4 - 6 / (1 + x * x + y * y)))
    return z.real, z.imag


@pytest.mark.long
@pytest.mark.parametrize(
    ("system", "formula"),
    [
        (Henon(), lambda x, y: (1 - 1.4 * x * x + y, 0.3 * x)),
        (maps.OGYHenon(), lambda x, y: (1.4 - x * x + 0.3 * y, x)),
        (maps.Lozi(), lambda x, y: (1 - 1.7 * abs(x) + y, 0.5 * x)),
        (maps.Ikeda(), ikeda),
        (
            maps.Tinkerbell(),
            lambda x, y: (x * x - y * y + 0.9 * x - 0.6 * y, 2 * x * y + 2 * x + y / 2),
        ),
        (maps.Standard(1), lambda q, p: np.mod([q + p + np.sin(q), p + np.sin(q)], 2 * np.pi)),
    ],
)
def test_steps_are_float64_whatever_the_flag(system, formula, either_precision):
    expected = [(-0.1, 0.1)]
    for _ in range(30):
        expected.append(formula(*expected[-1]))
    found = trajectory(system, expected[0], 30).trace
    assert found.dtype == (jnp.float64 if either_precision else jnp.float32)
    np.testing.assert_allclose(found, expected[1:], atol=1e-6)


def test_a_state_keeps_its_shape():
    assert trajectory(Logistic(), 0.3, 5).trace.shape == (5,)
    assert trajectory(lambda x: x.T, np.eye(3), 6, every=2).trace.shape == (3, 3, 3)


def test_short_horizons_are_differentiable(either_precision, assert_gradient):
    assert_gradient(lambda p: trajectory(Henon(*p[:2]), p[2:], 4).trace.sum(), [1.4, 0.3, 0.1, 0.2])


def test_parameters_by_name():
    custom = Map(lambda x, gain: gain * x, gain=2).replace(gain=3)
    assert (custom.gain, custom.step(2)) == (3, 6)
    assert Henon().replace(b=0).parameters == {"a": 1.4, "b": 0}


@pytest.mark.parametrize("carry", [False, True])
def test_a_diagram_holds_the_attractors_and_survives_an_escape(carry):
    diagram = bifurcation_diagram(Henon(), "a", [0.2, 2, 0.5], [0.1, 0.1], keep=2, carry=carry)
    assert diagram.ok.tolist() == [True, False, True]
    assert np.isnan(diagram.points[1]).all()
    np.testing.assert_allclose(diagram.points[0, :, 0], np.roots([0.2, 0.7, -1]).max(), rtol=1e-6)
    two_cycle = (0.7 + np.array([-1, 1]) * np.sqrt(4 * 0.5 - 3 * 0.49)) / (2 * 0.5)
    np.testing.assert_allclose(np.sort(diagram.points[2, :, 0]), two_cycle, rtol=1e-5)


def test_carrying_shows_hysteresis():
    bistable = Map(lambda x, h: jnp.tanh(2 * x + h), h=0)
    ends = [
        bifurcation_diagram(bistable, "h", [2, 0], -1, carry=c).points[1, -1, 0]
        for c in (False, True)
    ]
    assert ends[0] < -0.9 < 0.9 < ends[1]


def test_a_carried_orbit_leaves_a_point_that_has_turned_unstable():
    diagram = bifurcation_diagram(Logistic(), "r", [0.1, 2.5], 0.3, carry=True)
    assert diagram.points[1, -1, 0] == pytest.approx(0.6)


@pytest.mark.parametrize("carry", [False, True])
def test_a_diagram_is_differentiable(carry):
    def total(r):
        return bifurcation_diagram(
            Logistic(), "r", r, 0.3, keep=1, burn_in=99, carry=carry
        ).points.sum()

    r = jnp.array([1.5, 2.5])
    np.testing.assert_allclose(jax.jit(jax.grad(total))(r), 1 / r**2, rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: trajectory(Henon(), [0, 0, 0], 1), "2 coordinates"),
        (lambda: trajectory(Henon(), [0, np.nan], 1), "x0"),
        (lambda: trajectory(Henon, [0, 0], 1), r"Henon\(\)"),
        (lambda: trajectory(lambda x: x[0], [0, 0], 1), "shape"),
        (lambda: trajectory(Henon(), [0, 0], 1, dtype=int), "dtype"),
        (lambda: Henon(a=[1, 2]), "sweep"),
        (lambda: bifurcation_diagram(Henon(), "r", [1], [0, 0]), "'a', 'b'"),
        (lambda: bifurcation_diagram(Henon(), "a", np.ones(10**5), [0, 0], keep=10**8), "keep="),
        (lambda: maps.lyapunov_spectrum(Henon(), [0, 0], count=3), "count"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
