from concurrent.futures import ThreadPoolExecutor

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import rosen

import jaxneuro as jn
from jaxneuro.problems import Box, external


def bowl(x):
    return jnp.sum((x - 1) ** 2)


def test_no_bounds_a_target_and_convergence(key):
    found = jn.minimize(Box(bowl), key=key, x0=[300.0, -4])
    np.testing.assert_allclose(found.x, 1, atol=1e-4)
    assert found.status == jn.Status.STOPPED and found.evaluations < 6000
    np.testing.assert_allclose(
        jn.minimize(Box(bowl, [2, -9]), key=key, x0=[300.0, -4]).x, [2, 1], atol=1e-2
    )


@pytest.mark.long
def test_a_model_is_searched_as_it_stands(key):
    def loss(layer):
        return jnp.sum((jax.vmap(layer)(jnp.eye(3, 2))[:, 0] - jnp.array([1.0, 2, 3])) ** 2)

    found = jn.minimize(Box(loss), key=key, x0=eqx.nn.Linear(2, 1, key=key), target=1e-8)
    np.testing.assert_allclose([*found.x.weight[0], *found.x.bias], [-2, -1, 3], atol=1e-3)
    assert found.evaluations < 1000


def test_a_cloud_starts_where_it_is_told(key):
    swarm, start = jn.swarm.CMA(8), 7 + 0.01 * np.random.default_rng(0).normal(size=(8, 2))
    assert np.abs(swarm.ask(swarm.init(([-9, -9], 9), key=key, start=start)) - 7).max() < 0.1


@pytest.mark.long
def test_constraints_and_whole_numbers(key):
    simplex = Box(lambda x: bowl(x + np.array([0, 0.5, 2])), np.zeros(3), 1).subject_to(
        np.ones(3), 1, 1
    )
    np.testing.assert_allclose(jn.minimize(simplex, key=key).x, [0.75, 0.25, 0], atol=2e-3)
    mixed = Box(lambda x: bowl(x - 1.4), [-9, -9], 9, integer=[True, False])
    np.testing.assert_allclose(jn.minimize(mixed, key=key).x, [2, 2.4], atol=2e-3)
    assert not jn.minimize(Box(bowl, [0, 0], 1).subject_to(jnp.prod, lower=2), key=key, steps=20).ok


@pytest.mark.long
def test_under_noise_the_value_is_honest(key, rng):
    keyed = Box(lambda x, key: bowl(x) + jax.random.normal(key), [-5, -5], 5)
    for problem in keyed, external(lambda x: np.sum((x - 1) ** 2) + rng.normal(), [-5, -5], 5):
        found = jn.minimize(problem, key=key, max_evaluations=6000)
        assert bowl(found.x) < 0.1 and abs(found.value - bowl(found.x)) < 0.25
        assert found.evaluations <= 6000


@pytest.mark.long
def test_an_exception_comes_back_with_the_best_so_far(key):
    seen = []

    def fragile(x):
        if len(seen) == 50:
            raise KeyError("mine")
        return seen.append(rosen(x)) or seen[-1]

    with pytest.raises(KeyError, match="mine") as caught:
        jn.minimize(external(fragile, [-2, -2], 2), jn.swarm.PSO(8), key=key, steps=20)
    assert caught.value.best.value == min(seen) == rosen(caught.value.best.x)


@pytest.mark.long
def test_batches_pools_callbacks_and_time(key):
    options, swarm = {"key": key, "steps": 30}, jn.swarm.PSO(8)
    with ThreadPoolExecutor(2) as pool:
        forms = (rosen, {}), (rosen, {"pool": pool}), (lambda X: rosen(X.T), {"batched": True})
        values = [
            jn.minimize(external(f, [-2, -2], 2, **how), swarm, **options).value for f, how in forms
        ]
    assert values[0] == values[1] == values[2]
    seen, box = [], Box(bowl, [-2, -2], 2)
    found = jn.minimize(
        box, swarm, callback=lambda now: seen.append(now) or len(seen) == 3, **options
    )
    assert (found.steps, seen[-1].evaluations, seen[-1].value) == (3, 24, found.value)
    assert jn.minimize(box, swarm, time_limit=0, **options).steps == 1


@pytest.mark.long
def test_the_answers_derivative_with_an_active_bound(key):
    coupling = np.array([[2.0, 1, 0], [1, 2, 1], [0, 1, 2]])

    def answer(centre, top):
        box = Box(lambda x: (x - centre) @ coupling @ (x - centre), jnp.full(3, -5.0), top)
        return jn.minimize(box, key=key).x

    by_centre, by_top = jax.jacobian(answer, (0, 1))(jnp.array([0.0, 0, 6]), 5.0)
    pull = np.linalg.solve(coupling[:2, :2], coupling[:2, 2])
    np.testing.assert_allclose(by_centre, [[1, 0, pull[0]], [0, 1, pull[1]], [0, 0, 0]], atol=1e-4)
    np.testing.assert_allclose(by_top, [*-pull, 1], atol=1e-4)


@pytest.mark.long
def test_the_answers_derivative_on_a_constraint(key):
    def answer(square):
        found = jn.minimize(
            Box(jnp.sum, [-3, -3], 3).subject_to(lambda x: x @ x, upper=square), key=key
        )
        return jnp.append(found.x, found.value)

    np.testing.assert_allclose(jax.jit(jax.jacfwd(answer))(2.0), [-0.25, -0.25, -0.5], atol=1e-3)


@pytest.mark.long
def test_the_default_needs_few_evaluations_in_a_narrow_valley(key, rng):
    stretch = np.geomspace(1, 1e3, 12)[:, None] * np.linalg.qr(rng.normal(size=(12, 12)))[0]
    problem = external(lambda x: np.sum((stretch @ (x - 1)) ** 2), np.full(12, -5), 5)
    assert jn.minimize(problem, key=key, target=1e-6).evaluations < 3000


@pytest.mark.long
@pytest.mark.parametrize(("distance", "gain"), [(0.02, 0.01), (30, 0.01)])
def test_many_weights_find_their_own_scale(rng, key, distance, gain):
    x0 = rng.normal(size=150)
    best = x0 + distance * rng.normal(size=150)

    def solve(x0):
        box = jn.problems.Box(lambda x: jnp.mean((x - best) ** 2))
        return jn.minimize(box, key=key, x0=x0, max_evaluations=8000)

    for found in solve(x0), jax.jit(solve)(x0):
        assert found.value < gain * distance**2 and found.evaluations <= 8000


@pytest.mark.parametrize("wrap", [lambda f: f, pytest.param(jax.jit, marks=pytest.mark.long)])
def test_a_start_in_mixed_units(key, wrap):
    def gain(ohms, farads):
        hertz = np.geomspace(1e2, 1e6, 30, dtype=np.float32)
        return ohms / (ohms + 1e3) / jnp.sqrt(1 + (2 * np.pi * hertz * ohms * farads) ** 2)

    circuit = Box(lambda x: jnp.sum((gain(*x) - gain(4.7e3, 2.2e-9)) ** 2))
    found = wrap(lambda x0: jn.minimize(circuit, key=key, x0=x0))(jnp.array([1e3, 1e-9]))
    np.testing.assert_allclose(np.abs(found.x), [4.7e3, 2.2e-9], rtol=1e-3)


def test_a_tiny_start_need_not_mean_tiny_units(key):
    np.testing.assert_allclose(jn.minimize(Box(bowl), key=key, x0=[3, 1e-9]).x, 1, atol=1e-4)


def test_a_function_without_a_minimum_is_not_ok(key):
    def slope(x):
        return x[0] + x[1] ** 2

    assert not jn.minimize(Box(slope), key=key, x0=[1.0, 1.0]).ok
    assert jn.minimize(Box(slope, [-3, -np.inf]), key=key, x0=[1.0, 1.0]).ok


@pytest.mark.long
@pytest.mark.parametrize("kind", [Box, external])
def test_a_constant_start_under_jit(key, kind):
    box, x0 = kind(lambda x: ((x - 1) ** 2).sum()), np.array([3.0, 4])
    found = jax.jit(lambda key: jn.minimize(box, key=key, x0=x0, steps=200))(key)
    np.testing.assert_allclose(found.x, 1, atol=1e-3)
