"""Every way of running a batch gives the same runs, and none hangs."""

import os
import signal
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro.execution import batches, compiling, device, planning, stages

RATES = np.linspace(0.6, 0.99, 13, dtype=np.float32)


class Fading(jn.System):
    rate: float = jn.parameter()

    def step(self, x, key, step_number):
        return self.rate * x + 0.01 * jax.random.normal(key, (2,)) * jnp.float32(step_number % 3)

    def done(self, x):
        return x[0] < 0.1


def fade(rate, key):
    return jn.run(Fading(rate), [1.0, 2.0], 90, key=key, every=7)


def by_hand(rate, key):
    x, rows, steps = np.array([1.0, 2.0]), [], 0
    for number in range(90):
        if x[0] >= 0.1:
            noise = np.asarray(jax.random.normal(jax.random.fold_in(key, number), (2,)))
            x, steps = rate * x + 0.01 * noise * (number % 3), steps + 1
        rows.append(x)
    return x, rows[6::7], steps


@pytest.fixture
def in_stages(monkeypatch):
    """Call it to cut even the shortest loops."""

    def cut(longest=0.0):
        monkeypatch.setattr(stages, "LONGEST_UNBROKEN", longest)
        monkeypatch.setattr(stages, "_STRETCH", 1e-5)
        compiling.compiled.cache_clear()

    yield cut
    compiling.compiled.cache_clear()


@pytest.mark.long
def test_a_random_system_that_stops_is_the_same_however_it_is_run(key, monkeypatch, in_stages):
    keys = [jax.random.fold_in(jax.random.fold_in(key, i), 0) for i in range(len(RATES))]
    states, traces, steps = zip(*map(by_hand, RATES, keys, strict=True), strict=True)
    assert min(steps) < 9 and max(steps) == 90

    def check(runs):
        np.testing.assert_allclose(runs.state, states, atol=1e-5)
        np.testing.assert_allclose(runs.trace, traces, atol=1e-5)
        assert runs.steps.tolist() == list(steps)

    def swept(rates=RATES, **options):
        return jn.sweep(fade, {"rate": rates}, key=key, **options).values

    check(jax.vmap(fade)(RATES, jnp.stack(keys)))
    for chunk_size in 1, 5, None:
        for workers in "1", "3":
            monkeypatch.setenv("JAXNEURO_WORKERS", workers)
            check(swept(chunk_size=chunk_size))
        check(swept(chunk_size=chunk_size, devices=jax.devices() * 2))
        check(jax.jit(lambda rates, size=chunk_size: swept(rates, chunk_size=size))(RATES))
    nested = jax.vmap(lambda rates: swept(rates, chunk_size=5))(np.stack([RATES, RATES]))
    check(jax.tree.map(lambda x: x[1], nested))
    for longest in 0.0, 2e-5:
        in_stages(longest)
        check(swept(chunk_size=5))


@pytest.mark.long
@pytest.mark.parametrize("name", ["Euler", "Momentum", "MeanField", "TransientChaos"])
def test_lanes_give_the_plain_layouts_runs(name, key, rng):
    problem, method = jn.problems.qubo(rng.normal(size=(6, 6))), getattr(jn.hopfield, name)()
    lanes, alone = (
        jn.trials(problem, method, key=key, runs=8, steps=4, chunk_size=size) for size in (8, 1)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-3, 1e-4), lanes, alone)


@pytest.mark.long
def test_stages_change_no_bit_of_a_chaotic_orbit(in_stages):
    def results():
        orbit = jn.maps.trajectory(jn.maps.Henon(), [0.1, 0.1], 1009, burn_in=70)
        return orbit, jn.maps.lyapunov_spectrum(jn.maps.Henon(), [0.1, 0.1], 4000).state

    whole = results()
    in_stages(2e-5)
    jax.tree.map(np.testing.assert_array_equal, results(), whole)


def test_stages_take_any_loop_of_a_users(in_stages):
    def loops(n):
        table = np.arange(5.0, dtype=np.float32)
        total, partial = jax.lax.scan(lambda s, x: (2 * s + x, s), 0.0, table, reverse=True)
        halve = lambda x: jax.lax.fori_loop(0, 2, lambda _, x: x / 2, x)  # noqa: E731
        return total, partial, jax.lax.while_loop(lambda x: x > 1, halve, n)

    in_stages()
    total, partial, left = jn.sweep(loops, {"n": [2.0, 48, 1, 64]}, chunk_size=4).values
    assert (total[0], partial[0].tolist()) == (98, [49, 24, 11, 4, 0])
    assert left.tolist() == [0.5, 0.75, 1, 1]


def test_a_shared_matrix_does_not_count_for_each_run(key, monkeypatch):
    class Planned(Exception):
        pass

    def note(batch, *arguments):
        raise Planned(batch.chunk(workers=1))

    monkeypatch.setattr(batches, "current_device", lambda: device.ACCELERATOR)
    monkeypatch.setattr(planning.Batch, "plan", note)
    problem = jn.problems.Quadratic(np.ones((6000, 6000), np.float32))
    with pytest.raises(Planned, match="64"):
        jn.trials(problem, jn.hopfield.Momentum(), key=key, runs=64)


PRELUDE = "import jax, jax.numpy as jnp, numpy as np, jaxneuro as jn\nkey = jax.random.key(0)\n"
LINEAR_ALGEBRA = {
    "right-hand sides": """
def solved(a):
    return jnp.linalg.solve(a * jnp.eye(4), jnp.ones((4, 20_000))).mean()

grid = np.linspace(1, 2, 400)
np.testing.assert_allclose(jn.sweep(solved, {"a": grid}, chunk_size=8).values, 1 / grid, 1e-3)
""",
    "threads": """
from concurrent.futures import ThreadPoolExecutor
X = np.random.default_rng(0).random((60, 2))
fit = lambda _: jn.rbf.fit(X, X[:, 0], jn.rbf.Swarm(steps=60), key=key, units=24)(X[0])
with ThreadPoolExecutor(4) as pool:
    assert len(set(map(float, pool.map(fit, range(8))))) == 1
""",
    "devices": """
def exponents(a):
    lattice = jn.maps.Map(lambda x, a: a * x + 0.1 * jnp.roll(x, 1), a=a)
    return jn.maps.lyapunov_spectrum(lattice, np.zeros(16), 400, burn_in=400).largest

grid = np.linspace(0.2, 0.5, 256)
found = jn.sweep(exponents, {"a": grid}, devices=2).values
np.testing.assert_allclose(found, np.log(grid + 0.1), atol=0.01)
""",
}


@pytest.mark.long
@pytest.mark.parametrize("name", LINEAR_ALGEBRA)
def test_batches_of_matrices_finish(name):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    command = [sys.executable, "-c", PRELUDE + LINEAR_ALGEBRA[name]]
    subprocess.run(command, env=environment, check=True, timeout=180)


LONG = {
    "trials": "jn.trials(jn.problems.ten_cities(), jn.hopfield.Euler(), key=key, steps=10**7)",
    "exponent": "jn.maps.largest_exponent(jn.maps.Henon(), [0.1, 0.1], 2 * 10**9)",
    "tour": "jn.minimize(jn.problems.TSP.from_coordinates(np.random.rand(1000, 2)), key=key)",
}
INTERRUPTED = """
import signal, time
from jaxneuro.execution import stages
signal.signal(signal.SIGINT, signal.default_int_handler)
pause, pauses = stages._pause, []

def announced(state):
    pauses.append(None)
    if len(pauses) == 12:
        print("under way", flush=True)
    return pause(state)

stages._pause = announced
try:
    {}
except KeyboardInterrupt:
    print("back", flush=True)
    before = time.process_time()
    time.sleep(0.5)
    print("idle" if time.process_time() - before < 0.2 else "busy")
"""


@pytest.mark.long
@pytest.mark.parametrize("name", LONG)
def test_ctrl_c_ends_long_work(name):
    command = [sys.executable, "-c", PRELUDE + INTERRUPTED.format(LONG[name])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "under way\n"
            time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=10)[0].split() == ["back", "idle"]
        finally:
            process.kill()


def test_ctrl_c_inside_an_external_function_stays_what_it_is(key):
    def interrupted(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        jn.minimize(jn.problems.external(interrupted, [0], 1), key=key)
