import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro import maps
from jaxneuro.maps import Motion, attractor_period


def test_the_logistic_maps_periods():
    rates = jnp.array([0.5, 2.5, 2.995, 3.2, 3.5, 3.56, 3.83, 3.9, 4.5])
    found = jax.vmap(lambda r: attractor_period(maps.Logistic(r), 0.3))(rates)
    assert found.period.tolist() == [1, 1, 1, 2, 4, 8, 3, 0, 0]
    assert found.motion.tolist() == [Motion.PERIODIC] * 7 + [Motion.CHAOTIC, Motion.ESCAPED]


def test_a_torus_is_neither_periodic_nor_chaotic():
    assert attractor_period(maps.Standard(0.3), [3, 0.5]).motion == Motion.REGULAR


@pytest.mark.long
def test_the_basins_of_two_wells_and_of_infinity():
    wells = maps.Map(lambda x: (x[0] + 0.002 * (x[0] - x[0] ** 3), x[1] ** 2))  # slow to settle
    x, y = np.linspace(-2, 2, 20), np.array([0, 0.5, 1.5])
    found = maps.basins(wells, x, y)
    assert found.periods.tolist() == [1, 1]
    reached = np.array([points[0, 0] for points in found.attractors])[np.asarray(found.labels)]
    np.testing.assert_allclose(reached[:, :2], np.sign(x)[:, None] * [1, 1], atol=1e-5)
    assert (found.labels[:, 2] == -1).all()


@pytest.mark.long
def test_ikedas_chaos_coexists_with_a_fixed_point():
    found = maps.basins(maps.Ikeda(), np.linspace(-1, 5, 30), np.linspace(-2, 5, 30))
    assert sorted(found.periods.tolist()) == [0, 1]
    assert found.ok.all()


def test_the_whole_result_comes_out_of_jit():
    found = jax.jit(lambda r: jn.maps.attractor_period(jn.maps.Logistic(r), 0.3))(3.5)
    assert (found.period, found.motion) == (4, jn.maps.Motion.PERIODIC)
