import jax
import numpy as np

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
