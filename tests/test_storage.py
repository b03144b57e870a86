import collections
import dataclasses
import inspect
import io
import json
import os
import pickle
import runpy
import shutil
import zipfile
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro.core.arrays import to_host
from jaxneuro.storage import FORMAT_VERSION, migrations, schema

FIXTURES = Path(__file__).parent / "fixtures"
MODELS = runpy.run_path(str(FIXTURES / "models.py"))
DRAWING = "cma", "sacpso", "Swarm"


def opened(name):
    return jn.load(FIXTURES / name, functions=MODELS["FUNCTIONS"])


def field_names(cls):
    return {*cls._fields} if issubclass(cls, tuple) else {f.name for f in dataclasses.fields(cls)}


def test_every_public_class_is_in_the_schema():
    packages = jn.control, jn.flows, jn.fuzzy, jn.hopfield, jn.maps, jn.optimize, jn.rbf, jn.swarm
    packages += (jn.series,)
    members = [getattr(package, name) for package in packages for name in package.__all__]
    modules = {x for x in members if isinstance(x, type) and issubclass(x, eqx.Module)}
    stored = {kind.cls for kind in schema.KINDS.values()}
    assert {x for x in modules if not inspect.isabstract(x)} - stored == set()


def test_every_kind_is_stored_whole_and_has_a_fixture():
    fixtures = MODELS["stored_forms"]()
    for name, kind in schema.KINDS.items():
        assert set(kind.attributes.values()) == field_names(kind.cls), name
        assert (name, frozenset(kind.attributes)) in fixtures, name


@pytest.mark.long
@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format-*-float*")), ids=lambda p: p.stem)
def test_every_stored_model_gives_its_stored_answer(path, tmp_path, thorough):
    x64 = path.stem.endswith("64")
    with jax.enable_x64(x64):
        stored = opened(path.name)
        jn.save(tmp_path / "again", stored)
        again = jn.load(tmp_path / "again", functions=MODELS["FUNCTIONS"])
        jax.tree.map(assert_identical, again, stored)
        if x64 and not thorough:
            return
        answers = MODELS["answers"](stored["models"])
    for name, expected in stored["answers"].items():
        if expected.dtype.kind in "fc":  # another JAX or processor may round otherwise
            # Normal draws are made in float32, whose last digit differs between versions of JAX.
            rounding = 1e-9 if x64 and not any(x in name for x in DRAWING) else 1e-4
            np.testing.assert_allclose(answers[name], expected, rounding, rounding, err_msg=name)
        else:
            np.testing.assert_array_equal(answers[name], expected, err_msg=name)


def assert_identical(a, b):
    assert type(a) is type(b)
    np.testing.assert_array_equal(to_host(a), to_host(b), strict=True)


def test_float64_keeps_its_digits_whatever_the_flag(either_precision):
    stored = opened("format-1.npz")
    network = stored["models"]["network"]
    assert network.weights.dtype == np.float64
    np.testing.assert_allclose(network.predict([0.2, 0.7]), stored["answers"]["network"], atol=1e-4)


def test_a_class_and_its_fields_can_be_renamed_and_added_to(monkeypatch):
    class Quadratic(eqx.Module):
        bend: float
        b: float
        shift: float

    kind = schema.kind(Quadratic, "b shift", a="bend")
    monkeypatch.setitem(schema.KINDS, "maps.Henon", kind)
    monkeypatch.setitem(migrations.MIGRATIONS[2], "maps.Henon", lambda old: {"shift": -old["b"]})
    henon = opened("format-1-float64.npz")["models"]["Henon"]
    assert (type(henon), henon.bend, henon.b, henon.shift) == (Quadratic, 1.4, 0.3, -0.3)


def test_numpy_numbers_serve_as_keys(tmp_path):
    old = opened("format-1-keys.npz")
    assert {a: henon.a for a, henon in old.items()} == {1.0: 1.0, 1.2: 1.2, 1.4: 1.4}
    saved = {(np.int64(2), np.str_("a")): np.float32(3), np.bool_(True): old}
    jn.save(tmp_path / "keys", saved)
    assert repr(jn.load(tmp_path / "keys")) == repr(saved)


def test_a_mask_is_kept(tmp_path):
    jn.save(tmp_path / "masked", np.ma.masked_equal([1.0, -9999, 3], -9999))
    assert jn.load(tmp_path / "masked").tolist() == [1, None, 3]


def flipped(content, rng):
    bit, content = rng.integers(8 * len(content)), bytearray(content)
    content[bit // 8] ^= 1 << bit % 8
    return content


def test_a_flipped_bit_gives_the_right_data_or_a_clear_error(tmp_path, rng):
    path, saved = tmp_path / "model", [jn.maps.Henon(), np.arange(600.0).reshape(20, 30)]
    jn.save(path, saved)
    whole, refused = path.read_bytes(), 0
    edges = np.r_[: whole.index(b"(20, 30)") + 80, len(whole) - 800 : len(whole)]  # the headers
    for place in rng.choice(edges, 1000):
        path.write_bytes(
            whole[:place] + flipped(whole[place : place + 1], rng) + whole[place + 1 :]
        )
        try:
            assert eqx.tree_equal(jn.load(path), saved)
        except ValueError as error:
            refused += 1
            assert "damaged" in str(error)
    assert refused > 500


@pytest.mark.long
def test_a_flipped_bit_in_a_checkpoint_changes_nothing(tmp_path, rng):
    def sweep():
        return jn.sweep(abs_of, {"a": np.arange(-6.0, 0)}, chunk_size=3, checkpoint=tmp_path).values

    def abs_of(a):
        return abs(a)

    sweep()
    part = min(tmp_path.glob("*part*"))
    whole = part.read_bytes()
    for _ in range(200):
        part.write_bytes(flipped(whole, rng))
        assert sweep().tolist() == [6, 5, 4, 3, 2, 1]


def test_a_header_that_claims_terabytes_is_refused(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(tmp_path / "huge", "w") as archive:
        archive.writestr("jaxneuro.npy", header.getvalue())
    with pytest.raises(ValueError, match="not as long as its header says"):
        jn.load(tmp_path / "huge")


def test_a_checkpoint_of_format_1_resumes_unless_the_function_differs(tmp_path):
    folder = shutil.copytree(FIXTURES / "checkpoint-1", tmp_path / "old")
    with pytest.raises(ValueError, match="another function"):
        MODELS["checkpointed"](folder, lambda r, key: MODELS["exponent"](r + 0.01, key))
    (folder / "jaxneuro-part-4-4.npz").unlink()
    kept = (folder / "jaxneuro-part-0-4.npz").stat().st_ino
    resumed = MODELS["checkpointed"](folder).values.largest
    assert (folder / "jaxneuro-part-0-4.npz").stat().st_ino == kept
    np.testing.assert_allclose(resumed, MODELS["checkpointed"](None).values.largest, rtol=1e-5)


def test_permissions_and_links_are_kept(tmp_path):
    private, link = tmp_path / "private", tmp_path / "link"
    jn.save(private, 1)
    private.chmod(0o600)
    link.symlink_to(private)
    jn.save(link, 2)
    assert (jn.load(private), private.stat().st_mode & 0o777, link.is_symlink()) == (2, 0o600, True)


@pytest.mark.long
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
    described(version=FORMAT_VERSION + 1)
    with pytest.raises(ValueError, match=rf"version {FORMAT_VERSION + 1}.*upgrade"):
        jn.load(path)


def test_a_sweep_of_named_tuples_keeps_their_names(tmp_path):
    pair = collections.namedtuple("Pair", "once twice")
    jn.save(tmp_path / "pairs", jn.sweep(lambda a: pair(a, 2 * a), {"a": [1, 2]}))
    assert jn.load(tmp_path / "pairs").values.twice.tolist() == [2, 4]
