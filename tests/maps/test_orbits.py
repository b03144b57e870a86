import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro import maps
from jaxneuro.maps import Henon, Logistic, Map, OGYHenon, periodic_orbits, refine_orbit

START = [0.1, 0.1]


@pytest.mark.long
@pytest.mark.parametrize(("period", "count"), [(1, 2), (2, 1), (3, 0), (6, 2), (12, 19), (18, 233)])
def test_henons_orbits_are_all_found_once(period, count, key, x64):
    found = periodic_orbits(Henon(), period, START, key=key)
    assert found.points.shape == (count, period, 2) and found.exhausted
    x, y = np.moveaxis(np.asarray(found.points), -1, 0)
    images = np.stack([1 - 1.4 * x * x + y, 0.3 * x], axis=-1)
    np.testing.assert_allclose(images, np.roll(found.points, -1, axis=1), atol=1e-12)
    assert len(np.unique(x.round(9))) == count * period
    np.testing.assert_allclose(np.prod(found.multipliers, axis=1), (-0.3) ** period, rtol=1e-6)


@pytest.mark.long
@pytest.mark.parametrize(
    ("system", "x0", "period", "count"),
    [
        (Logistic(4), 0.3, 8, 30),  # binary necklaces
        (Logistic(4), 0.3, 1, 2),
        (Henon(a=6), START, 6, 9),  # a full horseshoe, with no attractor
        (Henon(a=0.2), START, 1, 2),
        (maps.Standard(1), START, 1, 2),
        (Map(lambda x: 1e-5 * Henon().step(x * 1e5)), [1e-6, 1e-6], 7, 4),
    ],
)
def test_the_search_is_general(system, x0, period, count, key):
    assert len(periodic_orbits(system, period, x0, key=key)) == count


@pytest.mark.long
def test_the_papers_fixed_points(key):
    a, b = periodic_orbits(OGYHenon(), 1, START, key=key)
    np.testing.assert_allclose(
        [a.points[0], b.points[0]], [[0.8838963] * 2, [-1.5838963] * 2], atol=2e-7
    )
    np.testing.assert_allclose(a.multipliers, [-1.923739, 0.155946], atol=1e-6)
    np.testing.assert_allclose(b.multipliers, [3.259822, -0.092030], atol=1e-6)
    assert (a.kind, b.kind, a.unstable) == ("saddle", "saddle", 1)
    pushed = np.asarray(OGYHenon().jacobian(a.points[0])) @ np.asarray(a.eigenvectors)
    np.testing.assert_allclose(pushed, a.eigenvectors * a.multipliers[None], atol=1e-6)


@pytest.mark.long
def test_kinds():
    assert refine_orbit(Logistic(2.5), 0.5).kind == "sink"
    assert refine_orbit(Logistic(4), 0.7).kind == "source"
    assert refine_orbit(maps.Standard(1), [3, 0.1]).kind == "neutral"
    assert refine_orbit(Logistic(2.5), 0.5, 2).kind == "none"


@pytest.mark.long
def test_refining_has_the_implicit_derivative(either_precision):
    def measures(a):
        orbit = refine_orbit(OGYHenon(a=a), [1, 1])
        return jnp.array([orbit.points[0, 0], orbit.multipliers[0].real])

    a = np.array([1.0, 1.4])
    x, slope = (np.sqrt(0.49 + 4 * a) - 0.7) / 2, 1 / np.sqrt(0.49 + 4 * a)
    expected = np.stack([slope, -slope * (1 + x / np.sqrt(x * x + 0.3))], axis=1)
    np.testing.assert_allclose(jax.jit(jax.vmap(jax.jacrev(measures)))(a), expected, rtol=1e-5)


def test_a_missing_orbit_leaves_a_shared_gradient_alone():
    def total(b):
        found = jax.vmap(lambda a: refine_orbit(OGYHenon(a, b), [1, 1]))(jnp.array([1.4, -5]))
        return jnp.where(found.ok, found.points[:, 0, 0], 0).sum()

    assert jax.grad(total)(0.3) == pytest.approx(0.8838963 / (2 * 0.8838963 + 0.7))


def test_stability_is_refused_off_an_orbit():
    assert maps.stability(OGYHenon(), [0.8839, 0.8839]).kind == "saddle"
    with pytest.raises(ValueError, match=r"not on .* period 1"):
        maps.stability(OGYHenon(), [0.8, 0.8])


def test_the_search_refuses_to_be_traced(key):
    with pytest.raises(ValueError, match="refine_orbit"):
        jax.jit(lambda a: periodic_orbits(Henon(a), 1, START, key=key))(1.4)


@pytest.mark.long
def test_henons_period_doublings(x64):
    found = maps.period_doublings(OGYHenon(a=0.1), "a", START, stop=1.4).values
    np.testing.assert_allclose(found, [0.3675, 0.9125, 1.0258554, 1.0511257], atol=1e-7)


@pytest.mark.long
def test_doublings_past_the_stop_are_not_invented():
    found = maps.period_doublings(Logistic(2.5), "r", 0.3, stop=3.2, count=2)
    assert found.ok.tolist() == [True, False]


@pytest.mark.parametrize(
    ("system", "parameter", "guess", "stop", "kind", "value"),
    [
        (OGYHenon(a=0.1), "a", [0, 0], -1, "fold", -0.49 / 4),
        (Map(lambda x, r: (r * x[0] * (1 - x[1]), x[0]), r=1.5), "r", [0.3, 0.3], 3, "torus", 2),
        (Logistic(3.2), "r", 0.7, 2.2, "flip", 3),
        (Logistic(2.2), "r", 0.5, 2.9, "none", np.nan),
    ],
)
def test_each_kind_of_bifurcation(system, parameter, guess, stop, kind, value):
    found = maps.locate_bifurcation(system, parameter, guess, stop)
    assert found.kind == kind
    np.testing.assert_allclose(found.value, value, rtol=1e-6)


@pytest.mark.long
@pytest.mark.parametrize("period", [1, 2, 3, 4])
def test_a_modulo_makes_no_twins(period, key):
    cat = jn.maps.Map(lambda s: np.array([[2, 1], [1, 1]]) @ s % 1)
    found = jn.maps.periodic_orbits(cat, period, [0.1, 0.2345], key=key)
    assert len(found) == {1: 1, 2: 2, 3: 5, 4: 10}[period]  # from |det(A^p - 1)|
