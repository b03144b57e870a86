import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro.hopfield import Euler, Fourier, Sigmoid

CITIES = jn.problems.ten_cities()


def test_only_tours_are_scored(key):
    runs = jn.trials(CITIES, Euler(), key=key, runs=64)
    valid = np.asarray(runs.valid)
    assert 0 < valid.sum() < 64
    assert np.isposinf(runs.value[~valid]).all()
    np.testing.assert_allclose(runs.value[valid], CITIES.length(runs.x[valid]), rtol=1e-6)
    assert runs.ok.all()


@pytest.mark.long
@pytest.mark.parametrize(("runs", "chunk_size"), [(5, None), (40, 1), (40, 16), (300, None)])
def test_run_k_is_the_same_run(runs, chunk_size, key):
    reference = jn.trials(CITIES, Euler(), key=key, runs=40, steps=10).state
    other = jn.trials(CITIES, Euler(), key=key, runs=runs, steps=10, chunk_size=chunk_size).state
    np.testing.assert_allclose(other[:40], reference[:runs], atol=1e-3)


@pytest.mark.long
def test_jit_vmap_and_sweep_agree_with_plain_calls(key, either_precision):
    def states(mu):
        return jn.trials(CITIES, Euler(Fourier(mu1=mu)), key=key, runs=16, steps=5).state

    mus = jnp.array([1.0, 4.0])
    expected = np.stack([states(mu) for mu in mus])
    np.testing.assert_allclose(jax.jit(states)(mus[1]), expected[1], atol=1e-4)
    np.testing.assert_allclose(jax.vmap(states)(mus), expected, atol=1e-4)
    np.testing.assert_allclose(jn.sweep(states, {"mu": mus}).values, expected, atol=1e-4)


@pytest.mark.long
def test_one_compilation_for_many_values(compilations, either_precision):
    def call(value):
        method = Euler(Fourier(mu1=value, alpha1=value), dt=value)
        problem, key = jn.problems.ten_cities(A=value), jax.random.key(int(value))
        jn.trials(problem, method, key=key, runs=20, steps=3)
        jn.minimize(problem, method, key=key, steps=3)

    call(0.5)
    with compilations() as seen:
        for value in (1.0, 2, np.float32(3)):
            call(value)
    assert seen == []


def test_an_old_style_key_gives_the_same_runs():
    old, new = (
        jn.trials(CITIES, Euler(), key=key, runs=2, steps=1).state
        for key in (jax.random.PRNGKey(5), jax.random.key(5))
    )
    np.testing.assert_array_equal(old, new)


@pytest.mark.long
@pytest.mark.parametrize("runs", [6, 32])
def test_diverged_runs_touch_neither_the_others_nor_the_gradient(runs, key):
    problem = jn.problems.Quadratic([[0.0]], [0.1])

    def outcome(dt):
        # The root is NaN below 0, so runs that start there are lost.
        return jn.trials(problem, Euler(jnp.sqrt, dt=dt), key=key, runs=runs, steps=10)

    def loss(dt):
        found = outcome(dt)
        return jnp.where(found.ok, found.state[:, 0], 0).sum()

    starts = jn.trials(problem, Euler(), key=key, runs=runs, steps=0).state[:, 0]
    found = outcome(0.5)
    np.testing.assert_array_equal(found.ok, starts > 0)
    assert 0 < found.ok.sum() < runs
    np.testing.assert_allclose(found.state[found.ok, 0], starts[found.ok] + 0.5, rtol=1e-5)
    assert np.isposinf(found.value[~found.ok]).all()
    assert jax.grad(loss)(0.5) == pytest.approx(found.ok.sum())


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_unit_of_length_does_not_matter(scale, key):
    plain, scaled = (
        jn.trials(jn.problems.TSP(CITIES.distances * s), Euler(Sigmoid()), key=key, runs=500).valid
        for s in (1, scale)
    )
    assert scaled.mean() == pytest.approx(float(plain.mean()), abs=0.05)
    assert scaled.mean() > 0.4
