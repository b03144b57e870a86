import os
import signal
import socket
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

import jaxneuro as jn

GRID = {"r": np.linspace(1.5, 2.9, 37)}
PRELUDE = """
import sys, jax, numpy as np, jaxneuro as jn

def exponent(r, key):
    x0 = 0.1 + 0.8 * jax.random.uniform(key)
    return jn.maps.largest_exponent(jn.maps.Logistic(r), x0, 50, burn_in=0)

def sweep(**options):
    grid = {"r": np.linspace(2.2, 2.9, 37)}
    return jn.sweep(exponent, grid, key=jax.random.key(0), repeats=3, **options).values
"""
DEVICES = """
jax.config.update("jax_num_cpu_devices", 3)
for options in {"devices": 2}, {"devices": jax.devices(), "chunk_size": 5}:
    np.testing.assert_allclose(sweep(**options), sweep(), rtol=1e-6)
"""
HOSTS = """
address, rank, folder = sys.argv[1:]
local = {"coordinator_bind_address": address, "cluster_detection_method": "deactivate"}
jax.distributed.initialize(address, 2, int(rank), **local)
assert jax.device_count() == 2
for _ in range(2):
    np.testing.assert_allclose(sweep(devices=jax.devices(), checkpoint=folder), sweep(), rtol=1e-6)
"""
KILLED = """
import numpy as np, jaxneuro as jn, sys

def last(r):
    return jn.run(lambda x: r * x * (1 - x), 0.3, 1_000_000, record=False).state

jn.sweep(last, {"r": np.linspace(3.6, 4, 4000)}, chunk_size=8, checkpoint=sys.argv[1])
"""


def python(program, *arguments):
    return subprocess.Popen([sys.executable, "-c", program, *map(str, arguments)])


def noisy(r, key):
    return r + jax.random.normal(key)


def parts(folder):
    return sorted(folder.glob("*part*"))


@pytest.mark.long
def test_devices_do_not_change_the_values():
    assert python(PRELUDE + DEVICES).wait(120) == 0


@pytest.mark.long
def test_two_hosts_get_the_whole_result(tmp_path):
    # The processes' own connections listen wherever the host's name points.
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("this host's name is not a loopback address")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    hosts = [python(PRELUDE + HOSTS, address, rank, tmp_path / "kept") for rank in range(2)]
    try:
        assert [host.wait(120) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()


def test_a_checkpoint_resumes_with_any_chunk_size_and_mends_a_damaged_part(tmp_path, key):
    whole = jn.sweep(noisy, GRID, key=key, chunk_size=4, checkpoint=tmp_path).values
    lost, damaged, *kept = parts(tmp_path)
    lost.unlink()
    damaged.write_bytes(damaged.read_bytes()[:50])
    resumed = jn.sweep(noisy, GRID, key=key, chunk_size=3, checkpoint=tmp_path).values
    np.testing.assert_allclose(resumed, whole, rtol=1e-6)
    assert len(kept) + 1 < len(parts(tmp_path)) <= len(kept) + 5


def test_another_grid_key_or_function_is_refused(tmp_path, key):
    def reading(table):
        return lambda r, key: (r * table).sum()

    def outside(fn):
        return lambda r, key: r * jn.problems.external(fn, [0], [1]).fn(jax.numpy.zeros(1))

    table = np.ones(5000)
    jn.sweep(reading(table), GRID, key=key, checkpoint=tmp_path / "a")
    jn.sweep(reading(table.copy()), GRID, key=key, checkpoint=tmp_path / "a")
    for fn, grid, seed, cause in [
        (reading(table), {"r": GRID["r"] + 1e-3}, 0, "grid"),
        (reading(table), GRID, 1, "key"),
        (reading(np.where(np.arange(5000) == 2500, 2.0, 1)), GRID, 0, "function"),
    ]:
        with pytest.raises(ValueError, match=f"another {cause}"):
            jn.sweep(fn, grid, key=jax.random.key(seed), checkpoint=tmp_path / "a")
    with jax.enable_x64(True):
        for _ in range(2):
            jn.sweep(outside(lambda x: 1), GRID, key=key, checkpoint=tmp_path / "b")
        with pytest.raises(ValueError, match="another function"):
            jn.sweep(outside(lambda x: 2), GRID, key=key, checkpoint=tmp_path / "b")


def test_other_files_are_left_alone(tmp_path, key):
    (tmp_path / "notes.txt").write_text("mine")
    for path in tmp_path, tmp_path / "notes.txt":
        with pytest.raises(ValueError, match="not a sweep's"):
            jn.sweep(noisy, GRID, key=key, checkpoint=path)
    assert os.listdir(tmp_path) == ["notes.txt"]


def test_a_fresh_volume_serves_as_a_checkpoint(tmp_path, key):
    (tmp_path / "lost+found").mkdir()
    (tmp_path / ".DS_Store").touch()
    assert jn.sweep(noisy, GRID, key=key, checkpoint=tmp_path).ok.all() and parts(tmp_path)


@pytest.mark.long
def test_kills_change_nothing(tmp_path, rng, thorough):
    folder = tmp_path / "killed"
    for attempt in range(20 if thorough else 3):
        before, process = len(parts(folder)), python(KILLED, folder)
        while len(parts(folder)) == before and process.poll() is None:
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.01))
        process.send_signal(signal.SIGKILL if attempt % 5 else signal.SIGINT)
        assert process.wait(60) != 0
    assert python(KILLED, folder).wait(120) == python(KILLED, tmp_path / "whole").wait(120) == 0
    for resumed, whole in zip(parts(folder), parts(tmp_path / "whole"), strict=True):
        with np.load(resumed) as a, np.load(whole) as b:
            np.testing.assert_equal(dict(a), dict(b))
