import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxneuro as jn

A, B = np.linspace(0, 1, 7), np.arange(1.0, 6)


@pytest.mark.parametrize("chunk_size", [None, 1, 4, 1000])
def test_values_lie_on_the_grid(chunk_size, either_precision):
    result = jn.sweep(lambda b, a: a / b, {"b": pd.Series(B), "a": A}, chunk_size=chunk_size)
    assert result.dims == ("b", "a")
    np.testing.assert_allclose(result.values, A / B[:, None], rtol=1e-6)
    np.testing.assert_array_equal(result.coords["a"], A)


def test_the_function_is_compiled_once(compilations):
    def fn(a):
        return a + 1

    jn.sweep(fn, {"a": np.arange(1001.0)}, chunk_size=10)
    with compilations() as seen:
        jn.sweep(fn, {"a": -np.arange(1001.0)}, chunk_size=10)
    assert seen == []


def test_keys_depend_on_the_point_and_repeat_alone(key):
    def draws(repeats, chunk_size):
        options = {"key": key, "repeats": repeats, "chunk_size": chunk_size}
        return jn.sweep(lambda a, key: jax.random.bits(key), {"a": A}, **options).values

    many = draws(5, 3)
    np.testing.assert_array_equal(many[:, :2], draws(2, None))
    assert len(np.unique(many)) == many.size


def test_results_may_hold_keys(key):
    result = jn.sweep(lambda a, key: key, {"a": A}, key=key, chunk_size=2)
    whole = jax.jit(lambda: jn.sweep(lambda a, key: key, {"a": A}, key=key))()
    assert (result.values == whole.values).all()


def test_it_composes_with_jit_vmap_and_grad(either_precision):
    def total(scale, a):
        return jn.sweep(lambda a, b: scale * a**2 * b, {"a": a, "b": B}, chunk_size=4).values.sum()

    expected = (A**2).sum() * B.sum()
    np.testing.assert_allclose(jax.jit(total)(2.0, A), 2 * expected, rtol=1e-5)
    np.testing.assert_allclose(jax.vmap(total, (0, None))(A, A), A * expected, rtol=1e-5)
    by_scale, by_a = jax.grad(total, (0, 1))(1.0, A)
    np.testing.assert_allclose(by_scale, expected, rtol=1e-5)
    np.testing.assert_allclose(by_a, 2 * A * B.sum(), rtol=1e-5)


def test_each_point_has_a_status():
    assert jn.sweep(lambda a: 1 / a, {"a": [1.0, 0.0]}).ok.tolist() == [True, False]
    runs = jn.sweep(lambda x: jn.run(jnp.square, x, 20), {"x": [0.5, 2.0]})
    assert runs.ok.tolist() == [True, False]
    assert runs.values.trace.shape == (2, 20)


def test_xarray_keeps_the_labels():
    array = jn.sweep(lambda a, b: a * b, {"a": A, "b": B}).to_xarray()
    assert array.sel(a=1.0, b=3) == 3
    dataset = jn.sweep(lambda p: {"p": p.sum(), "twice": 2 * p}, {"p": np.eye(3)}).to_xarray()
    assert dataset["twice"].dims == ("p", "twice_0")


def test_progress_counts_points(capsys):
    jn.sweep(lambda a: a, {"a": A}, progress=True, chunk_size=2)
    assert "7/7" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"a": 3}, {}, "list or array"),
        ({"a": []}, {}, "one or more"),
        ({"a": ["x"]}, {}, "numbers"),
        ({"a": A}, {"repeats": 2}, "key="),
        ({"a": A}, {"chunk_size": 0}, "chunk_size"),
        ({"a": np.zeros(10**7)}, {}, "GB.*coarser grid"),
    ],
)
def test_refusals(grid, options, message):
    with pytest.raises(ValueError, match=message):
        jn.sweep(lambda a: a * jnp.ones(10**6), grid, **options)


def test_keys_among_the_values_reach_xarray(key):
    result = jn.sweep(lambda a, key: {"a2": 2 * a, "key": key}, {"a": [1, 2]}, key=key)
    assert result.to_xarray()["key"].shape == (2, 2)


def test_an_axis_may_hold_keys(key):
    keys = jax.random.split(key, 3)
    found = jn.sweep(lambda seed: jax.random.bits(seed), {"seed": keys}).values
    assert found.tolist() == [int(jax.random.bits(k)) for k in keys]


@pytest.mark.parametrize(
    "values",
    [1.7e9 + np.arange(0, 60, 10.0), 3.5 + np.linspace(0, 1e-7, 50), np.geomspace(1e-70, 1, 8)],
)
def test_values_that_float32_would_merge_stay_distinct(values):
    def offsets():
        return jn.sweep(lambda t: t - values[0], {"t": values}).values

    np.testing.assert_array_equal(offsets(), values - values[0])
    with pytest.raises(ValueError, match="cannot tell apart"):
        jax.jit(offsets)()


def test_whole_timestamps_stay_distinct():
    found = jn.sweep(lambda t: t.astype(float) - 1.7e9, {"t": 1_700_000_000 + np.arange(3)})
    assert found.values.tolist() == [0, 1, 2]


def test_an_ordinary_axis_stays_in_float32(rng):
    assert jn.sweep(lambda t: t, {"t": rng.uniform(3, 4, 50_000)}).values.dtype == np.float32


def test_a_masked_point_is_not_ok():
    found = jn.sweep(lambda t: t, {"t": np.ma.masked_equal([1, -9999], -9999)})
    assert found.ok.tolist() == [True, False]


def test_no_name_displaces_another(key):
    with pytest.raises(ValueError, match="axis named 'key'"):
        jn.sweep(lambda key: key, {"key": [1, 2]}, key=key)
    found = jn.sweep(lambda a: {"a": 2 * a, "a_result": 3 * a}, {"a": [1]}).to_xarray()
    assert {name: x.item() for name, x in found.items()} == {"a_result": 3, "a_result_result": 2}
