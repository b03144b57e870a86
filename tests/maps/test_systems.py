import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import special

import jaxneuro as jn
from jaxneuro import control, hopfield, maps


def network(mu1=6.0):
    activation = hopfield.Fourier(mu0=3, mu1=mu1, mu2=3, alpha=0.15)
    return hopfield.Euler(activation, dt=0.5).system(jn.problems.six_hump_camel())


class Noisy(eqx.Module):
    spread: float

    def step(self, x, key):
        return jnp.exp(-0.3 + self.spread * jax.random.normal(key)) * x


def alternating(x, step_number):
    return jnp.where(step_number % 2 == 0, 3.2, 2.2) * x * (1 - x)


def test_the_networks_published_exponent():
    assert maps.largest_exponent(network(), [0, 0]) == pytest.approx(0.989, abs=0.015)


@pytest.mark.parametrize("name", ["mu1", "method.activation.mu1"])
def test_a_diagram_records_the_output_at_each_value(name, x64):
    own = network()
    options = {"keep": 3, "burn_in": 2, "record": own.output}
    diagram = maps.bifurcation_diagram(own, name, [1.0, 2.0], [0, 0], **options)
    for points, other in zip(diagram.points, map(network, [1.0, 2.0]), strict=True):
        expected = jn.run(other, [0, 0], 3, burn_in=2, record=other.output).trace
        np.testing.assert_allclose(points, expected, atol=1e-12)


def test_a_state_may_be_a_pytree(key, x64):
    system = hopfield.TransientChaos().system(jn.problems.max_cut([(0, 1), (1, 2)]))
    found, expected = (run(system, system.init(key), 5).trace for run in (maps.trajectory, jn.run))
    jax.tree.map(np.testing.assert_allclose, found, expected)


def test_a_random_step_takes_the_drivers_keys(key):
    with jax.enable_x64(True):
        trace = jn.run(Noisy(0.5), 1.0, 1200, key=key).trace
    expected = np.log(float(trace[-1] / trace[199])) / 1000

    def exponent(spread):
        return maps.largest_exponent(Noisy(spread), 0.0, 1000, burn_in=200, key=key)

    for found in exponent(0.5), jax.jit(exponent)(0.5):
        assert found == pytest.approx(expected, abs=1e-6)
    with pytest.raises(ValueError, match="pass key="):
        maps.largest_exponent(Noisy(0.5), 0.0)
    with pytest.raises(ValueError, match="without its noise"):
        maps.refine_orbit(Noisy(0.5), 0.0)


def test_a_forced_map_keeps_its_phase():
    x, logs = 0.3, []
    for n in range(2003):
        r = 2.2 if n % 2 else 3.2
        x, logs = r * x * (1 - x), [*logs, np.log(abs(r * (1 - 2 * x)))]
    spectrum = maps.lyapunov_spectrum(alternating, 0.3, 2000, burn_in=3)
    assert spectrum.largest == pytest.approx(np.mean(logs[3:]), abs=1e-6)
    assert spectrum.state == pytest.approx(x)


@pytest.mark.long
def test_verdicts_about_a_forced_map():
    assert maps.attractor_period(alternating, 0.3).period == 2

    def wells(s, step_number):
        return s + 0.3 * (s - s**3) + 0.02 * jnp.cos(2 * np.pi * (step_number % 3) / 3)

    assert maps.basins(wells, [-0.7, 0.7], [-0.7, 0.7]).periods.tolist() == [3] * 4


def test_a_loop_round_a_random_module(key):
    push = control.custom(lambda x: -0.5, "spread", max_perturbation=1)
    run = control.simulate(Noisy(0.5), push, 1.0, 3, key=key)
    np.testing.assert_allclose(run.states, np.exp(-0.3 * np.arange(1, 4)), rtol=1e-6)


def test_a_name_must_be_one_parameters():
    pair = maps.Map(lambda x, f, g: g(f(x)), f=hopfield.Sigmoid(1), g=hopfield.Sigmoid(2))
    assert pair.replace(**{"g.mu0": 3}).g.mu0 == 3
    with pytest.raises(ValueError, match=r"f\.mu0.*g\.mu0"):
        pair.get("mu0")


@pytest.mark.long
def test_special_functions_keep_their_digits_under_jit_with_x64_off():
    def step(x, a):
        return a * (special.erfc(x) + special.i0e(x) + special.gammainc(2.0, x))

    def exponent(a):
        return maps.largest_exponent(maps.Map(step, a=a), 0.3, 100, burn_in=100)

    values = np.array([0.3, 0.4], np.float32)
    with jax.enable_x64(True):
        expected = [jax.value_and_grad(exponent)(float(a)) for a in values]
    found = jax.jit(jax.vmap(jax.value_and_grad(exponent)))(values)
    np.testing.assert_allclose(np.transpose(found), expected, rtol=1e-5)
    np.testing.assert_allclose(jax.vmap(jax.jit(exponent))(values), found[0], rtol=1e-5)


def test_a_step_under_filter_jit_gets_what_it_declares():
    class Counting(jn.System):
        @eqx.filter_jit
        def step(self, state, step_number=0):
            return state + step_number

    assert jn.run(Counting(), np.int32(0), 5).state == 10


DRAWS = {
    "two streams": lambda key: jax.random.normal(key, mode="highest"),
    "gamma": lambda key: jax.random.gamma(key, 2.0),
    "poisson": lambda key: jax.random.poisson(key, 20.0).astype(float),
}


@pytest.mark.long
@pytest.mark.parametrize(
    ("draw", "generator"),
    [*((x, "threefry2x32") for x in DRAWS.values()), (jax.random.uniform, "threefry4x32")],
    ids=[*DRAWS, "another generator"],
)
def test_any_draw_in_a_float64_map_is_jaxs_own_under_jit_with_x64_off(draw, generator):
    keys = jax.random.split(jax.random.key(3, impl=generator), 2)

    def after_a_step(key, a):
        return maps.trajectory(maps.Map(lambda x, a: a * draw(key), a=a), 0.0, 1).state

    with jax.enable_x64(True):
        expected = np.array([draw(key) for key in keys])
    found, slopes = jax.jit(jax.vmap(jax.value_and_grad(after_a_step, 1), (0, None)))(keys, 2.0)
    np.testing.assert_allclose([found / 2, slopes], [expected, expected], rtol=1e-6)
