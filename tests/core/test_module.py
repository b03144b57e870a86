import equinox as eqx
import jax
import numpy as np
import pytest

import jaxneuro as jn


def test_small_arrays_print_their_numbers_and_large_ones_their_shape():
    assert repr(jn.maps.Henon(a=1.25)) == "Henon(a=1.25, b=0.3)"
    assert "distances=float64[10, 10]" in repr(jn.problems.ten_cities())


def test_a_traced_module_prints_its_shapes():
    printed = []
    jax.jit(lambda a: printed.append(repr(jn.maps.Henon(a))))(1.0)
    assert printed == ["Henon(a=float32[], b=0.3)"]


def test_codes_print_by_name():
    assert "motion=PERIODIC" in repr(jn.maps.attractor_period(jn.maps.Logistic(3.2), 0.3))
    assert "status=2 FINISHED, 1 DIVERGED" in repr(jn.sweep(lambda x: 1 / x, {"x": np.arange(3.0)}))


def test_a_constructor_builds_in_axes():
    mu1 = np.array([0.0, 2.0], np.float32)
    batch = eqx.tree_at(lambda m: m.activation.mu1, jn.hopfield.Euler(), mu1)
    others = dict.fromkeys(["mu0", "mu2", "alpha1", "alpha2"])
    for axes in jn.hopfield.Fourier(mu1=0, **others), jn.hopfield.Fourier(mu1=0, mu0=None):
        in_axes = (jn.hopfield.Euler(axes, dt=None, spread=None),)
        found = jax.vmap(lambda method: method.activation(1.0), in_axes)(batch)
        expected = 1 / (1 + np.exp(-1)) + 0.02 * np.cos(mu1) + 0.02 * np.sin(5)
        np.testing.assert_allclose(found, expected, rtol=1e-5)
    with pytest.raises(ValueError, match="finite"):
        jn.maps.Henon(a=None)
