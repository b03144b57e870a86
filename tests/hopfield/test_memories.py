import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import softmax

from jaxneuro import fuzzy, hopfield


def test_hebbian_capacity_is_near_0_138_n(rng):
    def recalled(load):
        patterns = rng.choice([-1.0, 1], (round(load * 1000), 1000))
        overlaps = np.mean(
            np.asarray(hopfield.hebbian(patterns).recall(patterns[:50])) * patterns[:50], axis=1
        )
        return np.mean(overlaps > 0.9)

    assert recalled(0.12) > 0.95 and recalled(0.2) < 0.2


def test_the_projection_rule_holds_alike_patterns(rng):
    patterns = rng.choice([-1.0, 1], (30, 10, 10), p=[0.25, 0.75])
    cues = patterns * (rng.random(patterns.shape) > 0.1)
    np.testing.assert_array_equal(hopfield.projection(patterns).recall(cues), patterns)


def test_dense_recall_is_its_formula(rng):
    patterns, x = rng.normal(size=(9, 5)), rng.normal(size=(3, 5))
    expected = softmax(0.7 * x @ patterns.T, axis=1) @ patterns
    np.testing.assert_allclose(hopfield.dense(patterns, 0.7).recall(x), expected, atol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize(
    "make",
    [
        lambda p: fuzzy.store(p, fuzzy.Hamacher(0.5)),
        lambda p: fuzzy.projection(p, "product", mask=False),
        hopfield.dense,
        lambda p: hopfield.hebbian(np.sign(p - 0.5), beta=1),
    ],
)
def test_a_memory_trains_and_stays_in_its_domain(make, rng):
    cues, patterns = np.float32(rng.random((2, 4, 6)))
    memory, adam = make(patterns), optax.adam(0.05)

    @eqx.filter_jit
    @eqx.filter_value_and_grad
    def loss(memory):
        return jnp.mean((getattr(memory, "step", memory.recall)(cues) - 1.5 * cues) ** 2)

    state, first = adam.init(eqx.filter(memory, eqx.is_array)), loss(memory)[0]
    for _ in range(100):
        last, slope = loss(memory)
        with jax.numpy_dtype_promotion("standard"):
            updates, state = adam.update(slope, state)
        memory = eqx.apply_updates(memory, updates)
    assert last < 0.9 * first
    if not isinstance(memory, hopfield.Dense):
        assert jnp.abs(memory.recall(cues)).max() <= 1
    if isinstance(memory, fuzzy.Memory):
        assert memory.tnorm.p != 0.5 and memory.within_domain().weights.max() == 1
