"""Verdicts hold beside the classic cases, in any coordinates."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro import maps
from jaxneuro.maps import Henon, Logistic, Map, Motion, attractor_period

SWAP = np.array([[0.0, 1], [1, 0]])


def transformed(s, inner, matrix, inverse, offset, a):
    return offset + matrix @ inner(a, inverse @ (s - offset))


def henon(a, s):
    return Henon(a).step(s)


def in_coordinates(inner, matrix, offset, a):
    """The map, and how to carry a point into its coordinates."""
    matrix, offset = np.float64(matrix), np.float64(offset)
    parts = {"matrix": matrix, "inverse": np.linalg.inv(matrix), "offset": offset, "a": a}
    return Map(transformed, inner=inner, **parts), lambda x: offset + np.float64(x) @ matrix.T


def random_coordinates(seed):
    rng = np.random.default_rng(seed)
    units = 10.0 ** rng.uniform(-8, 8, 2) * rng.choice([-1, 1], 2)
    matrix = np.diag(units) @ (SWAP if seed % 2 else np.eye(2))
    return matrix, units * 10.0 ** rng.uniform(0, 6, 2) * rng.choice([-1, 0, 1], 2)


def rulkov(s, alpha):
    return alpha / (1 + s[0] ** 2) + s[1], s[1] - 0.001 * (s[0] + 1)


def circle(x, omega, K, seam=0.0, turn=1.0):
    x = x / turn
    return turn * ((x + omega - K / (2 * np.pi) * jnp.sin(2 * np.pi * x) - seam) % 1 + seam)


def wells(a, s):
    return s + a * (s - s**3)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(8))
def test_coordinates_change_no_verdict(seed, key):
    change = random_coordinates(seed)
    for a, period in (0.2, 1), (0.36, 1), (0.9, 2), (1.05, 8), (1.3, 7), (1.4, 0):
        system, carry = in_coordinates(henon, *change, a)
        found = attractor_period(system, carry([0.1, 0.1]))
        assert (found.period, found.motion) == (
            period,
            Motion.PERIODIC if period else Motion.CHAOTIC,
        )
    counts = [len(maps.periodic_orbits(system, p, carry([0.1, 0.1]), key=key)) for p in (1, 6)]
    assert counts == [2, 2]
    pair = maps.refine_orbit(system, carry([[0.97, -0.14], [-0.47, 0.29]]))
    np.testing.assert_allclose(pair.multipliers, [-3.010101, -0.0298993], rtol=1e-5)
    system = system.replace(a=0.2)
    cascade = maps.period_doublings(system, "a", carry([0.1, 0.1]), 1.06, count=2)
    np.testing.assert_allclose(cascade.values, [0.3675, 0.9125], atol=1e-6)


@pytest.mark.long
def test_jit_and_sweep_change_no_verdict():
    def verdict(r):
        found = attractor_period(Logistic(r), 0.3)
        return jnp.stack([found.period, found.motion])

    rates = np.float32(np.linspace(2.9, 4.02, 50))
    plain = np.array([verdict(r) for r in rates])
    np.testing.assert_array_equal(jn.sweep(verdict, {"r": rates}).values, plain)
    np.testing.assert_array_equal(jax.jit(jax.vmap(verdict))(rates), plain)


@pytest.mark.long
@pytest.mark.parametrize(
    ("system", "x0"),
    [
        (Map(lambda x: 1 - jnp.abs(2 * x - 1)), 0.3),
        (Map(lambda x: 2 * x % 1), 0.3),
        (Logistic(), 0.5),
        (Logistic(3.0001), 1 - 1 / 3.0001),
        (Logistic(3), 0.3),
        (Map(lambda x: 1.00001 * x), 1.0),
    ],
)
def test_an_unstable_or_unreached_cycle_is_no_attractor(system, x0):
    found = attractor_period(system, x0)
    assert not found.ok or found.period == 2 * (getattr(system, "r", 0) == 3.0001) > 0


@pytest.mark.long
@pytest.mark.parametrize(
    ("system", "x0", "period", "motion"),
    [
        (Map(lambda x: 1e6 + Logistic(3.56).step(x - 1e6)), 1e6 + 0.3, 8, Motion.PERIODIC),
        (Map(lambda s: (s[0], 3.9 * s[1] * (1 - s[1]))), [1e9, 0.3], 0, Motion.CHAOTIC),
        (Logistic(3.449), 0.3, 2, Motion.PERIODIC),
        (Logistic(3.44945), 0.3, 2, Motion.PERIODIC),
        (Logistic(2), 0.5, 1, Motion.PERIODIC),
        (Logistic(3.56992), 0.3, 0, Motion.REGULAR),
        (Map(lambda x: (x + 0.25) % 1), 0.1, 4, Motion.PERIODIC),
    ],
)
def test_periods_beside_the_easy_ones(system, x0, period, motion):
    found = attractor_period(system, x0)
    assert (found.period, found.motion, found.ok) == (period, motion, True)


@pytest.mark.long
def test_no_verdict_contradicts_a_far_longer_run(thorough):
    def both(alpha):
        system = Map(rulkov, alpha=alpha)
        exponent = maps.largest_exponent(system, [-1, -2.9], 10**6, burn_in=10**6)
        return attractor_period(system, [-1, -2.9]).motion, exponent

    motion, exponent = jn.sweep(
        both, {"alpha": np.linspace(3, 4.2, 101 if thorough else 31)}
    ).values
    assert (motion[exponent > 1e-3] == Motion.CHAOTIC).all() and (exponent > 1e-3).mean() > 0.5
    assert (exponent[motion == Motion.CHAOTIC] > 0).all()
    assert (exponent[motion == Motion.REGULAR] < 1e-5).all()
    assert (motion == Motion.UNDECIDED).mean() < 0.05


@pytest.mark.long
@pytest.mark.parametrize(
    ("seam", "turn"), [(0, 1), (-0.5, 1), (0, 360), (0.25, 1e-6), (-1, 2 * np.pi)]
)
def test_the_seam_of_a_modulo_changes_no_verdict(seam, turn, key):
    system = Map(circle, omega=0.0, K=1.5, seam=seam, turn=turn)
    assert attractor_period(system, 0.3 * turn).period == 1
    assert len(maps.periodic_orbits(system, 1, 0.3 * turn, key=key)) == 2
    assert not maps.refine_orbit(system, 0.01 * turn, 2).ok
    fold = maps.locate_bifurcation(system.replace(K=0.8), "omega", 0.0, -0.3)
    assert (fold.kind, fold.value) == ("fold", pytest.approx(-0.8 / (2 * np.pi), abs=1e-7))


def test_a_modulo_that_is_a_real_jump_joins_nothing():
    assert attractor_period(Map(lambda x: (0.5 * x + 0.7) % 1), 0.3).period == 2


def test_a_map_that_keeps_areas_flips_where_it_should():
    found = maps.locate_bifurcation(maps.Standard(1), "K", [np.pi, 0], 5)
    assert (found.kind, found.value) == ("flip", pytest.approx(4, abs=1e-6))


@pytest.mark.long
@pytest.mark.parametrize("seed", [None, 0, 1, 2])
def test_only_attractors_have_basins(seed):
    change = (np.eye(2), [0, 0]) if seed is None else random_coordinates(2 * seed)
    system, carry = in_coordinates(wells, *change, 0.1)
    side = np.linspace(-2, 2, 101 if seed is None else 100)
    found = maps.basins(system, *carry(np.c_[side, side]).T, x0=carry([0, 0]))
    assert found.periods.tolist() == [1] * 4
    signs = np.stack(np.meshgrid(np.sign(side), np.sign(side), indexing="ij"), axis=-1)
    np.testing.assert_array_equal(found.ok, signs.all(axis=-1))
    reached = np.concatenate(found.attractors)[np.asarray(found.labels)]
    errors = (reached - carry(signs))[np.asarray(found.ok)] / np.diag(change[0])
    assert np.abs(errors).max() < 0.01


@pytest.mark.long
@pytest.mark.parametrize("matrix", [np.eye(2), [[1, 0], [1, 1]]])
def test_chaos_on_two_nearby_lines_has_two_basins(matrix):
    system, carry = in_coordinates(chaos_beside_wells, matrix, [0, 0], 3.9)
    x, y = np.linspace(400, 401, 11), carry([400.5, 0])[1] + np.linspace(-1.5, 1.5, 11)
    found = maps.basins(system, x, y, x0=carry([400, 0]))
    assert found.periods.tolist() == [0, 0]
    side = np.sign(y - (carry(np.c_[x, 0 * x])[:, 1:]))
    assert len(set(zip(side[side != 0], np.asarray(found.labels)[side != 0], strict=True))) == 2


def chaos_beside_wells(a, s):
    return jnp.stack([a * s[0] * (1 - s[0] / 1000), wells(0.1, s[1])])


@pytest.mark.long
def test_a_map_that_keeps_areas_has_no_attractor():
    side = np.linspace(0.1, 6, 8)
    assert maps.basins(maps.Standard(1.5), side, side).attractors == []


def test_a_closed_curve_has_dimension_one():
    def dimension(r):
        delayed = Map(lambda s, r: (r * s[0] * (1 - s[1]), s[0]), r=r)
        return maps.lyapunov_spectrum(delayed, [0.4, 0.3]).kaplan_yorke

    assert (
        jn.sweep(dimension, {"r": np.r_[1.9, 1.999, 2.01:2.1:30j]}).values.tolist()
        == [0, 0] + [1] * 30
    )


def lorenz(s, time):
    def field(s):
        x, y, z = s
        return jnp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    def step(_, s, h=time / 300):
        k1 = field(s)
        k2 = field(s + h / 2 * k1)
        k3 = field(s + h / 2 * k2)
        return s + h / 6 * (k1 + 2 * k2 + 2 * k3 + field(s + h * k3))

    return jax.lax.fori_loop(0, 300, step, s)


@pytest.mark.long
def test_an_exponent_lost_in_rounding_is_not_reported():
    short, long = (maps.lyapunov_spectrum(Map(lorenz, time=t), [1, 1, 20], 1000) for t in (1.2, 3))
    assert short.ok and short.exponents[2] / 1.2 == pytest.approx(-14.57, abs=0.05)
    assert long.status == jn.Status.IMPRECISE and np.isnan(long.exponents[2])
    assert long.largest / 3 == pytest.approx(0.906, abs=0.03)
    flat = maps.lyapunov_spectrum(Henon(b=1e-25), [0.1, 0.1], 1000)
    assert flat.ok and flat.exponents.sum() == pytest.approx(np.log(1e-25))


@pytest.mark.long
@pytest.mark.parametrize("offset", [5.4e6, 5.4e9])
def test_a_small_motion_far_from_zero_keeps_its_digits(offset):
    system, x0 = Map(lambda x, r: offset + Logistic(r).step(x - offset), r=3.9), offset + 0.3
    expected = maps.trajectory(Logistic(3.9), 0.3, 5).trace
    np.testing.assert_allclose(
        maps.trajectory(system, x0, 500).trace[:5] - offset, expected, atol=1e-3
    )
    assert not jax.jit(lambda: maps.trajectory(system, x0, 500))().ok
    diagram = maps.bifurcation_diagram(system, "r", [2, 2.5], x0)
    np.testing.assert_allclose(diagram.points[:, -1, 0] - offset, [0.5, 0.6], atol=1e-5)
    assert abs(maps.refine_orbit(system, offset + 0.7).points[0, 0] - offset - 2.9 / 3.9) < 1e-5


def test_an_orbit_that_only_settles_is_not_blurred():
    def settle(r):
        delayed = Map(lambda s, r: (r * s[0] * (1 - s[1]), s[0]), r=r)
        return maps.trajectory(delayed, [0.4, 0.3], 100, burn_in=500)

    assert jn.sweep(settle, {"r": np.linspace(1.01, 2.2, 3000)}).ok.all()


def test_a_wrap_by_where_is_a_seam_too():
    def wrapped(x):
        x -= 1.5 / (2 * np.pi) * jnp.sin(2 * np.pi * x)
        return jnp.where(x < 0, x + 1, jnp.where(x >= 1, x - 1, x))

    assert attractor_period(wrapped, 0.3).period == 1


def test_an_exchange_of_stability_is_not_stepped_over():
    assert maps.locate_bifurcation(Logistic(2), "r", 0.5, 0.5).value == pytest.approx(1, abs=1e-5)


def test_an_offset_makes_no_point_periodic():
    with pytest.raises(ValueError, match="not on an isolated orbit"):
        maps.stability(lambda x: 1e6 + Logistic(3.9).step(x - 1e6), 1e6 + 0.5)
