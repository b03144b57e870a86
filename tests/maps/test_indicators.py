import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial import KDTree

import jaxneuro as jn
from jaxneuro import flows, maps

GOLDEN = (1 + 5**0.5) / 2


def test_finite_time_exponents_are_the_logs_along_the_orbit(x64):
    found = maps.finite_time_exponents(maps.Logistic(3.9), 0.3, 25, 6, burn_in=2)
    orbit = np.asarray(maps.trajectory(maps.Logistic(3.9), 0.3, 24, burn_in=1).trace).reshape(4, 6)
    np.testing.assert_allclose(found.points, orbit[:, 0])
    np.testing.assert_allclose(found.exponents[:, 0], np.log(abs(3.9 - 7.8 * orbit)).mean(axis=1))


def test_the_cat_maps_covariant_vectors():
    found = maps.covariant_vectors(maps.Cat(), [0.1, 0.23], 10)
    slopes = found.vectors[:, 1] / found.vectors[:, 0]
    assert found.ok
    np.testing.assert_allclose(slopes, [[1 / GOLDEN, -GOLDEN]] * 10, rtol=1e-6)


@pytest.mark.parametrize(
    ("system", "x0"),
    [
        (maps.Henon(), [0.1, 0.1]),
        pytest.param(flows.sampled(flows.Lorenz(), 0.2), [1, 1, 1], marks=pytest.mark.long),
    ],
)
def test_the_jacobian_takes_covariant_vectors_into_each_other(system, x0, x64):
    found = maps.covariant_vectors(system, x0, 30)
    images = np.asarray(jax.vmap(system.jacobian)(found.points) @ found.vectors)[:-1]
    overlaps = np.sum(images * found.vectors[1:], axis=1) / np.linalg.norm(images, axis=1)
    np.testing.assert_allclose(abs(overlaps), 1, atol=1e-9)
    assert found.ok and np.median(found.angles()) > 0.1


def test_equal_exponents_have_no_covariant_vectors():
    assert not maps.covariant_vectors(lambda s: (-s[1], s[0]), [1, 0], 5).ok


def test_alignment_falls_at_the_gaps_between_exponents(x64):
    rates = np.array([1.2, 1.0, 0.7])
    found = maps.alignment(lambda x: rates * x, np.zeros(3), 44, count=3, every=2)
    assert found.sali[-1] / found.sali[-2] == pytest.approx(1.2**-2, rel=0.01)
    assert found.gali[-1] / found.gali[-2] == pytest.approx((0.7 / 1.2**2) ** 2, rel=0.01)


def test_alignment_tells_a_torus_from_chaos():
    def sali(angle):
        return maps.alignment(maps.Standard(1.5), [angle, 0.01]).sali

    chaos, torus = jn.sweep(sali, {"angle": [0.05, 2.8]}).values
    assert chaos < 1e-14 and torus > 1e-7


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x - jnp.floor(x),
        pytest.param(lambda x: x % 1, marks=pytest.mark.long),
        pytest.param(lambda x: x, marks=pytest.mark.long),
    ],
)
def test_rotation_numbers_and_the_edges_of_tongues(wrap):
    def rotation(omega, K):
        circle = lambda x: wrap(x + omega - K / (2 * np.pi) * jnp.sin(2 * np.pi * x))  # noqa: E731
        return maps.rotation_number(circle, 0.3).value

    edge = 0.8 / (2 * np.pi)
    omegas = np.array([-0.01, edge - 1e-4, edge + 1e-3, 0.5, 1 - edge + 1e-4, 1.3])
    free, locked = jn.sweep(rotation, {"K": [0, 0.8], "omega": omegas}).values
    np.testing.assert_allclose(free, omegas, atol=1e-6)
    np.testing.assert_allclose(locked[np.array([0, 1, 3, 4])], [0, 0, 0.5, 1], atol=1e-6)
    assert 0.005 < locked[2] < 0.03


@pytest.mark.long
def test_other_rotations():
    assert maps.rotation_number(maps.Standard(0), [1, 2]).value == pytest.approx(1 / np.pi)
    island = maps.Standard(1), [np.pi + 1e-3, 0]
    assert abs(maps.rotation_number(*island).value) < 1e-6
    spun = flows.sampled(lambda s: (-(s[1] - 1), s[0] - 2), 0.7)
    assert maps.rotation_number(spun, [3, 3], centre=[2, 1]).value == pytest.approx(0.35 / np.pi)
    by_where = lambda x: jnp.where(x + 0.3 >= 1, x - 0.7, x + 0.3)  # noqa: E731
    assert maps.rotation_number(by_where, 0.1).value == pytest.approx(0.3)


def test_escape_times_against_a_plain_loop():
    def plainly(x):
        for step in range(61):
            if not 0 <= x <= 1:
                return step
            x = 4.01 * x * (1 - x)
        return np.inf

    starts = np.linspace(-0.125, 1, 73)
    found = jn.sweep(lambda x: maps.escape_time(maps.Logistic(4.01), x, 60, (0, 1)), {"x": starts})
    expected = np.array(list(map(plainly, starts)))
    early = (expected < 35) | (starts == 0)  # later, rounding decides
    np.testing.assert_array_equal(np.asarray(found.values.time)[early], expected[early])
    np.testing.assert_array_equal(found.ok, np.isfinite(found.values.time))


def test_basin_entropy_by_its_formula(rng):
    labels = rng.integers(3, size=(9, 13)) * (np.arange(13) > 3)
    boxes = [labels[i : i + 4, j : j + 4] for i in (0, 4) for j in (0, 4, 8)]
    shares = [np.unique(box, return_counts=True)[1] / 16 for box in boxes]
    total, found = sum(-p @ np.log(p) for p in shares), maps.basin_entropy(labels, 4)
    assert (found.value, found.boundary) == pytest.approx((total / 6, total / 4))


@pytest.mark.long
@pytest.mark.parametrize(
    ("system", "saddle", "bounds"),
    [
        (maps.Henon(), [0.631, 0.189], ([-2, -2], [2, 2])),
        (maps.Henon(), [[0.9758, -0.1427], [-0.4758, 0.2927]], None),
        (maps.Ikeda(), [0.5328, 0.2469], None),
        (maps.Standard(1.5), [0, 0], None),
    ],
)
def test_manifolds_map_into_themselves(system, saddle, bounds, x64):
    found = maps.manifolds(system, saddle, 12, bounds=bounds)
    assert found.ok
    for branches, onto in (found.stable, slice(None)), (found.unstable, slice(200)):
        curve, near = (np.concatenate([x[part] for x in branches]) for part in (slice(None), onto))
        curve, near = (x[np.all(abs(x) < (2 if bounds else np.inf), axis=1)] for x in (curve, near))
        images = np.asarray(jax.vmap(system.step)(near))
        images = images[np.all(abs(images) < (2 if bounds else np.inf), axis=1)]
        assert len(curve) > 5000 and np.quantile(KDTree(curve).query(images)[0], 0.999) < 12 / 5000


@pytest.mark.long
def test_manifolds_in_closed_form(x64):
    found = maps.manifolds(lambda s: (2 * s[0], s[1] / 2 + 3.5 * s[0] ** 2), [0, 0], 5)
    x, y = np.concatenate(found.unstable).T
    assert found.ok and y.max() > 4
    np.testing.assert_allclose(y, x**2, atol=1e-6)
    np.testing.assert_allclose(np.concatenate(found.stable)[:, 0], 0, atol=1e-12)
