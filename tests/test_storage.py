import collections
import json
import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest

import jaxneuro as jn

FIXTURES = Path(__file__).parent / "fixtures"
MODELS = runpy.run_path(str(FIXTURES / "models.py"))
CHECK = """
import runpy, sys, numpy as np, jaxneuro as jn
stored, answers = jn.load(sys.argv[1]), runpy.run_path(sys.argv[2])["answers"]
np.testing.assert_equal(answers(stored["models"]), stored["answers"])
"""


def test_every_kind_answers_identically_in_a_new_process(tmp_path, either_precision):
    models = MODELS["build"]()
    jn.save(tmp_path / "all", {"models": models, "answers": MODELS["answers"](models)})
    environment = os.environ | {"JAX_ENABLE_X64": str(either_precision)}
    command = [sys.executable, "-c", CHECK, tmp_path / "all", FIXTURES / "models.py"]
    subprocess.run(command, env=environment, check=True)


def test_a_file_of_format_1_still_opens(either_precision):
    stored = jn.load(FIXTURES / "format-1.npz")
    assert stored["models"]["network"].weights.dtype == np.float64
    for name, answer in MODELS["answers"](stored["models"]).items():
        np.testing.assert_allclose(answer, stored["answers"][name], atol=1e-4, err_msg=name)


@pytest.mark.parametrize("method", [jn.swarm.CMA(), jn.swarm.SACPSO(4), jn.hopfield.Adaptive()])
def test_trials_come_back_with_their_states_and_keys(method, tmp_path, key):
    saved = method, jn.trials(jn.problems.sphere(2), method, key=key, runs=2, steps=3)
    jn.save(tmp_path / "trials", saved)
    assert eqx.tree_equal(jn.load(tmp_path / "trials"), saved)


def test_a_function_is_asked_for_only_when_it_is_needed(tmp_path):
    def logistic(x, r):
        return r * x * (1 - x)

    place = jn.maps.Map(logistic, r=3.9), "r", 1 - 1 / 3.9
    saved = [make(*place, max_perturbation=0.1) for make in (jn.control.ogy, jn.control.targeting)]
    jn.save(tmp_path / "two", saved)
    linear, steering = jn.load(tmp_path / "two")
    assert linear(0.74) == saved[0](0.74) != 0
    with pytest.raises(ValueError, match="'logistic'"):
        steering(0.2)
    assert jn.load(tmp_path / "two", functions={"logistic": logistic})[1](0.2) == saved[1](0.2)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    jn.save(tmp_path / "model", [1])
    with pytest.raises(ValueError, match="cannot be saved"):
        jn.save(tmp_path / "model", eqx.nn.Linear(1, 1, key=jax.random.key(0)))
    monkeypatch.setattr(os, "fsync", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        jn.save(tmp_path / "model", [2])
    assert jn.load(tmp_path / "model") == [1]
    assert os.listdir(tmp_path) == ["model"]


def test_cut_off_foreign_and_newer_files_are_refused(tmp_path):
    path, whole = tmp_path / "model.npz", (FIXTURES / "format-1.npz").read_bytes()

    def described(**manifest):
        np.savez(path, jaxneuro=np.frombuffer(json.dumps(manifest).encode(), np.uint8))
        return path.read_bytes()

    unknown = described(version=1, model={"class": "os.system", "fields": {}})
    for content in b"", whole[:-9], pickle.dumps([1]), unknown:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="cut off, damaged, or not written by"):
            jn.load(path)
    described(version=2)
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        jn.load(path)


def test_a_sweep_of_named_tuples_keeps_their_names(tmp_path):
    pair = collections.namedtuple("Pair", "once twice")
    jn.save(tmp_path / "pairs", jn.sweep(lambda a: pair(a, 2 * a), {"a": [1, 2]}))
    assert jn.load(tmp_path / "pairs").values.twice.tolist() == [2, 4]
