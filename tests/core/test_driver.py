import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxneuro as jn


class Growth(jn.System):
    rate: float = jn.parameter(1.0)

    def step(self, x):
        return self.rate * x * x


class Walk(jn.System):
    def step(self, x, key):
        return x + jax.random.normal(key, x.shape, x.dtype)


class Counter(jn.System):
    unroll = 4

    def step(self, n):
        return n + 1


class Halving(jn.System):
    def step(self, x):
        return x / 2

    def done(self, x):
        return x < 1


class Endless(Halving):
    def done(self, x):
        return x < 0


@pytest.mark.parametrize(
    ("steps", "burn_in", "every"),
    [(0, 0, 1), (1, 0, 1), (0, 3, 2), (7, 2, 3), (211, 67, 2), (3, 0, 5)],
)
def test_no_step_is_lost_or_added(steps, burn_in, every):
    run = jn.run(Counter(), 0, steps, burn_in=burn_in, every=every)
    assert run.trace.tolist() == list(range(burn_in + every, burn_in + steps + 1, every))
    assert run.state == run.steps == steps + burn_in
    assert jn.run(Counter(), 0, steps, burn_in=burn_in, record=False).state == steps + burn_in


def test_thinning_and_resuming_keep_the_random_stream(key):
    whole = jn.run(Walk(), [0.0, 0.0], 100, key=key)
    first = jn.run(Walk(), [0.0, 0.0], 60, key=key, every=7)
    second = jn.run(Walk(), first.state, 40, key=key, start=first.steps, record=False)
    np.testing.assert_allclose(second.state, whole.state, rtol=1e-6)
    np.testing.assert_allclose(first.trace, whole.trace[6:60:7], rtol=1e-6)
    draws = [jax.random.normal(jax.random.fold_in(key, t), (2,)) for t in range(5)]
    np.testing.assert_allclose(whole.trace[:5], np.cumsum(draws, axis=0), rtol=1e-5)


def test_old_style_keys_work():
    old, new = (jn.run(Walk(), 0.0, 5, key=k) for k in (jax.random.PRNGKey(3), jax.random.key(3)))
    assert old.state == new.state


@pytest.mark.parametrize("make", [list, np.array, jnp.array, pd.Series, pd.DataFrame])
def test_integer_starts_of_any_container_become_real(make, either_precision):
    state = jn.run(Growth(0.5), make([1, 3]), 1).state
    assert state.ravel().tolist() == [0.5, 4.5]
    assert state.dtype == (jnp.float64 if either_precision else jnp.float32)


def test_each_run_stops_by_itself():
    runs = jax.vmap(lambda x: jn.run(Halving(), x, 5000, record=False))(jnp.array([0.5, 8, 1024]))
    assert runs.steps.tolist() == [0, 4, 11]
    assert runs.state.tolist() == [0.5] * 3
    assert runs.status.tolist() == [jn.Status.STOPPED] * 3
    assert jn.run(Halving(), 2.0, 4).trace.tolist() == [1, 0.5, 0.5, 0.5]
    assert jn.run(Halving(), 64.0, 4).status == jn.Status.FINISHED
    assert jax.grad(lambda x: jn.run(Halving(), x, 99, record=False).state)(8.0) == 1 / 16


def test_a_divergence_is_dated_and_blanks_the_rest():
    run = jn.run(Growth(), 1e10, 4)
    assert (run.status, run.steps) == (jn.Status.DIVERGED, 1)
    np.testing.assert_allclose(run.trace, [1e20, np.nan, np.nan, np.nan], rtol=1e-6)
    assert "DIVERGED" in repr(run)


def test_a_run_that_comes_back_from_infinity_is_still_lost():
    assert not jn.run(lambda x: 1 / x, 0.0, 2).ok


@pytest.mark.long
@pytest.mark.parametrize("closure", [False, True])
def test_a_diverged_run_leaves_a_shared_gradient_alone(closure, either_precision):
    def loss(rate, starts):
        system = (lambda x: rate * x * x) if closure else Growth(rate)
        runs = jax.vmap(lambda x: jn.run(system, x, 12, every=3))(starts)
        return jnp.where(runs.ok, runs.trace[:, 0] ** 2, 0).sum()

    expected = 14 * 0.9**16
    for gradient in (jax.grad(loss), jax.grad(jax.jit(loss)), jax.jacfwd(loss)):
        np.testing.assert_allclose(gradient(1.0, jnp.array([0.9, 50.0])), expected, rtol=1e-5)


def test_second_derivatives():
    second = jax.hessian(lambda x: jn.run(Growth(), x, 2).state)(1.5)
    np.testing.assert_allclose(second, 12 * 1.5**2)


def test_one_compilation_serves_every_spelling_of_a_parameter(compilations, either_precision):
    jn.run(Growth(0.5), 0.1, 3)
    with compilations() as seen:
        for rate in (1.0, 2, np.float32(3)):
            jn.run(Growth(rate), 0.2, 3)
    assert seen == []
    for rate in (1.0, 2, np.float32(3), jnp.array(4)):
        gradient = eqx.filter_grad(lambda system: jn.run(system, 3.0, 1).state)(Growth(rate))
        assert gradient.rate == 9


def scratch_bytes(fn, *arguments):
    return jax.jit(fn).lower(*arguments).compile().memory_analysis().temp_size_in_bytes


def test_memory_without_a_trace_does_not_grow():
    def last(steps):
        return lambda x: jn.run(Growth(), x, steps, record=False).state.sum()

    x = jnp.ones(1000)
    assert scratch_bytes(last(10_000), x) == scratch_bytes(last(1000), x)
    assert scratch_bytes(jax.grad(last(10_000)), x) < 10_000 * x.nbytes / 10


@pytest.mark.parametrize("system", [Counter(), Halving(), Endless()])
def test_progress_is_one_bar_under_jit_and_vmap(system, capsys):
    runs = jax.jit(jax.vmap(lambda x: jn.run(system, x, 400, progress=True, record=False)))
    jax.block_until_ready(runs(jnp.arange(3.0)))
    jax.effects_barrier()
    shown = capsys.readouterr().err
    assert shown.count("\n") == 1
    assert "400/400" in shown


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jn.run(Growth(), np.ones(10**6), 10**9), r"GB.*every=.*record=False"),
        (lambda: jn.run(Growth(), 1.0, -1), "steps"),
        (lambda: jn.run(Growth(), 1.0, 2.5), "whole number"),
        (lambda: jn.run(Growth(), 1.0, 2, every=0), "every"),
        (lambda: jn.run(Walk(), 1.0, 2), "key="),
        (lambda: jn.run(Growth([1, 2]), 1.0, 2), "shape"),
        (lambda: jn.run(3, 1.0, 2), "step"),
        (lambda: jax.jit(lambda n: jn.run(Growth(), 1.0, n))(3), "static"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
