"""The public functions on two devices. A process cannot add one, so they get a new process."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import jaxneuro as jn
from jaxneuro import control, fuzzy, hopfield, maps, problems, rbf, swarm

two_devices = pytest.mark.skipif(jax.device_count() < 2, reason="run in a process of its own")

VALUES = np.array([0.9, 1.1], np.float32)
HENON, START, TARGET = maps.OGYHenon(), [0.1, 0.1], [0.884, 0.884]
X = np.random.default_rng(0).random((24, 2)).astype(np.float32)
EDGES = np.random.default_rng(0).integers(30, size=(90, 2))
APART = PartitionSpec("device")


def key():
    return jax.random.key(0)


class Shrinking(jn.System):
    rate: float = jn.parameter()

    def step(self, x, key):
        return self.rate * x + 1e-3 * jax.random.normal(key)

    def done(self, x):
        return x < 0.01


def ensemble(problem, method):
    runs = jn.trials(problem, method, key=key(), runs=8, steps=5)
    return jax.vmap(method.system(problem, 5).energy)(runs.state).mean()


def lowest(p, method, **options):
    bowl = problems.Box(lambda x: jnp.sum((x - 0.3) ** 2) + p**2, [-1, -1], 1)
    return jn.minimize(bowl, method, key=key(), steps=20, **options).value


def fitted(p, method):
    return rbf.fit(X, p * X[:, 0], method, key=key(), units=4)(X[0])


def held(p, build=control.ogy):
    controller = build(HENON, "a", TARGET, max_perturbation=p / 10)
    starts = np.array([[0.89, 0.88], [0.87, 0.88]])
    return control.simulate(HENON.replace(a=1.39 + p / 100), controller, starts, 5).effort.sum()


def tame(p):
    return HENON.replace(a=0.3 * p)


FEATURES = {
    "run": lambda p: jn.run(Shrinking(0.8 * p), 1.0, 100, key=key()).trace.sum(),
    "closure": lambda p: jn.run(lambda x: p * jnp.sin(x), 1.0, 100).state,
    "event": lambda p: jn.run(lambda x: x + p, -5.0, 9, event=jn.Event(lambda x: x)).crossings.time[
        0
    ],
    "sweep": lambda p: jn.sweep(lambda a: jnp.sin(a * p), {"a": X[:, 0]}).values.sum(),
    "trials": lambda p: ensemble(problems.ten_cities(), hopfield.Euler(dt=0.1 * p)),
    "minimize": lambda p: lowest(p, None),
    "spectrum": lambda p: maps.lyapunov_spectrum(tame(p), START, 40, burn_in=8).largest,
    "least squares": lambda p: fitted(p, rbf.LeastSquares()),
    "recall": lambda p: fuzzy.store(X, fuzzy.Hamacher(p)).recall(X[:, ::-1]).sum(),
    # The rest only in a thorough run.
    "momentum": lambda p: ensemble(problems.max_cut(EDGES), hopfield.Momentum(coupling=p)),
    "chaos": lambda p: ensemble(problems.ten_cities(), hopfield.TransientChaos(k=0.8 * p)),
    "cut": lambda p: jn.minimize(problems.max_cut(EDGES, p * jnp.ones(90)), key=key()).value,
    "tour": lambda p: jn.minimize(problems.TSP.from_coordinates(p * X[:7]), key=key()).value,
    "polish": lambda p: lowest(p, swarm.PSO(), polish=True),
    "sacpso": lambda p: lowest(p, swarm.SACPSO(6)),
    "trajectory": lambda p: maps.trajectory(tame(p), START, 80).trace.sum(),
    "attractor": lambda p: maps.attractor_period(tame(p), START, burn_in=100).exponent,
    "diagram": lambda p: maps.bifurcation_diagram(tame(p), "b", [0, 0.1], START).points.sum(),
    "orbit": lambda p: maps.refine_orbit(tame(p), [0.3, 0.3]).points.sum(),
    "ogy": held,
    "targeting": lambda p: held(p, control.targeting),
    "lms": lambda p: fitted(p, rbf.LMS(epochs=3)),
    "gradient": lambda p: fitted(p, rbf.Gradient(steps=3)),
    "projection": lambda p: fitted(p, rbf.Projection(steps=3)),
    "forecast": lambda p: rbf.forecast(rbf.RBF(X, p, X[:, 0] / 9), [0.1, 0.2], 4).sum(),
    "settle": lambda p: fuzzy.store(0.5 * p * X + 0.4).settle(X[0] / 9).state.sum(),
}
NAMES = list(FEATURES)[: None if os.environ.get("JAXNEURO_THOROUGH") else 9]


@pytest.mark.long
@pytest.mark.skipif(jax.device_count() > 1, reason="this is that process")
def test_on_two_devices():
    command = [sys.executable, "-m", "pytest", "-x", "-q", "-p", "no:cacheprovider", __file__]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=1800)
    assert result.returncode == 0 and " passed" in result.stdout, result.stdout[-4000:]


def mesh(kind=AxisType.Explicit):
    return jax.make_mesh((2,), ("device",), axis_types=(kind,), devices=jax.devices()[:2])


@two_devices
@pytest.mark.parametrize("name", NAMES)
def test_values_and_gradients_under_shard_map_and_an_explicit_mesh(name):
    fn = jax.value_and_grad(FEATURES[name])
    expected = np.transpose([jax.jit(fn)(p) for p in VALUES])
    assert np.all(np.isfinite(expected)) and np.any(expected[1])
    with jax.set_mesh(mesh()):
        values = jax.device_put(VALUES, APART)
        on_each = jax.shard_map(
            lambda p: jnp.stack(fn(p[0]))[None], in_specs=APART, out_specs=APART
        )
        np.testing.assert_allclose(np.transpose(jax.jit(on_each)(values)), expected, 2e-3, 1e-5)
        np.testing.assert_allclose(jax.jit(jax.vmap(fn))(values), expected, 2e-3, 1e-5)
        np.testing.assert_allclose(FEATURES[name](float(VALUES[0])), expected[0, 0], 2e-3, 1e-5)


@two_devices
def test_a_shared_parameter_has_its_gradient_when_devices_stop_at_different_steps():
    def loss(rate, starts, spread):
        def last(x):
            run = jn.run(lambda x: rate * x, x[0], 400, event=jn.Event(lambda x: x - 1, -1))
            return run.state[None]

        return spread(last)(starts).sum()

    def over_devices(fn):
        return jax.shard_map(fn, mesh=mesh(AxisType.Auto), in_specs=APART, out_specs=APART)

    starts = jnp.array([1.5, 1e6])
    expected = jax.grad(loss)(0.9, starts[:, None], jax.vmap)
    found = jax.jit(jax.grad(loss), static_argnums=2)(0.9, starts, over_devices)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@two_devices
def test_what_no_device_changes_stays_the_same_on_all():
    same = jax.shard_map(
        FEATURES["run"], mesh=mesh(), in_specs=PartitionSpec(), out_specs=PartitionSpec()
    )
    np.testing.assert_allclose(jax.jit(same)(1.0), FEATURES["run"](1.0), rtol=1e-5)


@two_devices
def test_inputs_may_lie_on_any_device_or_on_several():
    def total(grid):
        return jn.sweep(lambda a: a * a, {"a": grid}).values.sum()

    def prediction(rows):
        return rbf.fit(rows, rows[:, 0], rbf.LeastSquares(), key=key(), units=4).predict(rows)

    places = [
        jax.devices()[1],
        *(NamedSharding(mesh(kind), APART) for kind in (AxisType.Auto, AxisType.Explicit)),
    ]
    for place in places:
        assert total(jax.device_put(VALUES, place)) == pytest.approx(VALUES @ VALUES)
        np.testing.assert_allclose(prediction(jax.device_put(X, place)), prediction(X), atol=1e-4)
    state = jax.device_put(VALUES, places[1])
    assert jn.run(lambda x: x / 2, state, 3).state.sharding.is_equivalent_to(places[1], 1)
    expected = prediction(X)
    with jax.set_mesh(mesh()):
        assert jax.jit(total)(jax.device_put(VALUES, APART)) == pytest.approx(VALUES @ VALUES)
        rows = jax.device_put(X, APART)
        for found in prediction(rows), jax.jit(prediction)(rows):
            np.testing.assert_allclose(found, expected, atol=1e-3)


@two_devices
def test_a_long_batch_under_jit_is_shared_unless_the_caller_has_placed_it():
    def exponent(a):
        return maps.largest_exponent(maps.Henon(a), START, 20_000)

    def shared(fn, values):
        return "shard_map" in str(jax.jit(fn).trace(values).jaxpr)

    values, plane = np.linspace(0.1, 0.3, 33, dtype=np.float32), jax.vmap(exponent)
    expected = jn.sweep(exponent, {"a": values}).values
    assert shared(plane, values)
    np.testing.assert_allclose(jax.jit(plane)(values), expected, rtol=1e-5)
    assert not shared(plane, jax.device_put(values[1:], NamedSharding(mesh(AxisType.Auto), APART)))
    with jax.default_device(jax.devices()[1]):
        on_second = jax.device_put(values, jax.devices()[1])
        np.testing.assert_allclose(jax.jit(plane)(on_second), expected, rtol=1e-5)


@two_devices
def test_shared_trials_have_the_gradient_of_one_device():
    def energy(dt):
        problem, method = problems.ten_cities(), hopfield.Euler(dt=dt)
        runs = jn.trials(problem, method, key=key(), runs=401, steps=100)
        return jax.vmap(method.system(problem).energy)(runs.state).mean()

    fn = jax.jit(jax.value_and_grad(energy))
    assert "shard_map" in str(fn.trace(0.1).jaxpr)
    with jax.default_device(jax.devices()[0]):
        expected = fn(0.1)
    np.testing.assert_allclose(fn(0.1), expected, rtol=1e-3)
