"""`vmap` and `grad` that arrive late, through a `jit` or a sweep, change no result."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxneuro as jn

WEIGHTS = np.random.default_rng(0).normal(size=(8, 8))
GAINS = np.array([1.5, 2, 2.5])
LATE = {
    "sweep": lambda fn: jn.sweep(lambda gain: fn(gain), {"gain": GAINS}).values,
    "vmap of jit": lambda fn: jax.vmap(jax.jit(fn))(GAINS),
}


def network(x, gain):
    return jnp.tanh(gain * (WEIGHTS @ x)) + 1e4 - 1e4  # float32 would keep three digits


def last_state(gain):
    return jn.maps.trajectory(jn.maps.Map(network, gain=gain), np.full(8, 0.1), 8).state


def in_numpy(gain):
    x = np.full(8, 0.1)
    for _ in range(8):
        x = np.tanh(gain * (WEIGHTS @ x))
    return x


@pytest.mark.parametrize("late", LATE.values(), ids=LATE)
def test_a_map_with_a_matrix_product_stays_in_float64(late):
    np.testing.assert_allclose(late(last_state), [in_numpy(g) for g in GAINS], atol=2e-7)
    slopes = [(in_numpy(g + 1e-6) - in_numpy(g - 1e-6)).sum() / 2e-6 for g in GAINS]
    np.testing.assert_allclose(late(jax.grad(lambda g: last_state(g).sum())), slopes, rtol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("late", LATE.values(), ids=LATE)
def test_a_fit_and_its_gradient_by_the_data_stay_in_float64(late, rng, key):
    X = rng.random((40, 2))

    def pull(gain):
        def output(y):
            return jn.rbf.fit(X, y, jn.rbf.LeastSquares(1e-10, overlap=gain), key=key, units=8)(
                X[0]
            )

        value, slope = jax.value_and_grad(output)(jnp.asarray(X.sum(axis=1)))
        return jnp.stack([value, slope.sum()])

    values, sums = np.transpose(late(pull))
    np.testing.assert_allclose(values, X[0].sum(), atol=0.05)
    np.testing.assert_allclose(sums, 1, atol=1e-3)  # shifting every target shifts the fit


def test_a_sweep_takes_a_map_with_an_argmax():
    def last(a):
        return jn.maps.trajectory(lambda x: a * x[x.argmax()] + 0 * x, [1.0, 3.0], 2).state[0]

    assert jn.sweep(last, {"a": [2.0, 3.0]}).values.tolist() == [12, 27]


@pytest.mark.long
@pytest.mark.parametrize("chunk_size", [None, 1])
@pytest.mark.parametrize("points", [2, 100, 300])
def test_vmaps_of_a_sweep_and_their_gradient_match_broadcasting(points, chunk_size, rng):
    x, a, b = rng.random(points), rng.random(5), rng.random(3)

    def table(a, b):
        def inner(a, b):
            return jn.sweep(lambda x: jnp.sin(a * x) + b, {"x": x}, chunk_size=chunk_size).values

        return jax.vmap(jax.vmap(inner, (0, None)), (None, 0))(a, b)

    expected = np.sin(np.outer(a, x)) + b[:, None, None]
    np.testing.assert_allclose(jax.jit(table)(a, b), expected, rtol=1e-5)
    slope = jax.grad(lambda a: table(a, b).sum())(a)
    np.testing.assert_allclose(slope, 3 * np.cos(np.outer(a, x)) @ x, rtol=1e-4)


def test_a_rebuilt_network_does_not_compile_again(rng, key, compilations):
    def build():
        graph = jn.problems.max_cut([[0, 1], [1, 2]], rng.random(2))
        network = jn.hopfield.Momentum().system(graph)
        return network.energy(network.init(key))

    build()
    with compilations() as seen:
        build()
    assert not seen


@pytest.mark.long
@pytest.mark.parametrize("transform", [jax.vmap, lambda fn: jax.vmap(jax.grad(fn))])
def test_bare_transformations_do_not_compile_again(transform, key, compilations):
    def total(gain):
        method = jn.hopfield.Euler(dt=gain / 5)
        runs = jn.trials(jn.problems.ten_cities(), method, key=key, runs=8, steps=3)
        return runs.state.sum() + last_state(gain).sum()

    transform(total)(GAINS)
    with compilations() as seen:
        transform(total)(GAINS + 1)
    assert not seen


def test_a_map_with_an_argmax_works_under_jit():
    def last(a):
        def step(x):
            return a * jnp.select([x > 2], [x[x.argmax()]], x[x.argmin()])

        return jn.maps.trajectory(step, [1.0, 3.0], 2).state

    assert jax.jit(last)(1.5).tolist() == [2.25, 6.75]


def test_both_modes_differentiate_by_many_numbers(rng):
    matrix = rng.normal(size=(25, 25)) / 5

    def last(x):
        return jn.maps.trajectory(lambda x: matrix @ x + 1e4 - 1e4, x, 3).state

    for jacobian in jax.jacfwd, jax.jacrev:
        found = jax.jit(jacobian(last))(jnp.ones(25))
        np.testing.assert_allclose(found, np.linalg.matrix_power(matrix, 3), atol=2e-7)
