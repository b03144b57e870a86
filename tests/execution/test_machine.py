import jax
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro.core import machine
from jaxneuro.hopfield.euler import EulerNetwork

LAYOUTS = {
    "0::/job/step": {
        "job/memory.max": "1000000000",
        "job/step/memory.max": "max",
        "job/cpu.max": "50000 100000",
    },
    "4:memory:/elsewhere\n3:cpu,cpuacct:/elsewhere": {
        "memory/memory.limit_in_bytes": "1000000000",
        "cpu/cpu.cfs_quota_us": "50000",
        "cpu/cpu.cfs_period_us": "100000",
    },
}


@pytest.mark.parametrize("groups", LAYOUTS, ids=["version 2", "version 1"])
def test_a_containers_limits_count(groups, tmp_path, monkeypatch):
    for name, content in (LAYOUTS[groups] | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(machine, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_cpu_quotas", machine._cpu_quotas.__wrapped__)
    assert (machine.usable_memory(), machine.usable_cores()) == (10**9, 1)
    side = np.arange(50_000)
    for too_large in (
        lambda: jn.maps.basins(jn.maps.Henon(), side, side),
        lambda: jn.problems.max_cut([(0, 10**9)]),
        lambda: (
            jn.problems.TSP.from_coordinates(np.random.default_rng(0).random((20_000, 2))).distances
        ),
    ):
        with pytest.raises(ValueError, match=r"over the limit of 0\.5 GB"):
            too_large()


class Restless(EulerNetwork):
    def step(self, u, key):
        return u + jax.random.normal(key, u.shape)

    def done(self, u):
        return u[0, 0] > 2


class Wandering(jn.hopfield.Euler):
    def system(self, problem, steps=None):
        return Restless(problem, self)


@pytest.mark.long
@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_a_random_run_that_stops_is_the_same_in_any_batch(generator, monkeypatch):
    def states(workers, **options):
        monkeypatch.setenv("JAXNEURO_WORKERS", str(workers))
        key, cities = jax.random.key(0, impl=generator), jn.problems.ten_cities()
        found = jn.trials(cities, Wandering(), key=key, steps=9, **options)
        assert set(found.status.tolist()) == {jn.Status.FINISHED, jn.Status.STOPPED}
        return found.state[:7]

    expected = states(1, runs=7, chunk_size=1)
    for found in states(1, runs=16), states(3, runs=40):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_sweep_with_rbg_keys_ignores_the_chunk_size():
    def draws(size):
        key = jax.random.key(0, impl="rbg")
        return jn.sweep(lambda key: jax.random.bits(key), {}, key=key, repeats=4, chunk_size=size)

    assert draws(1).values.tolist() == draws(4).values.tolist()
