import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.datasets import load_digits

import jaxneuro as jn
from jaxneuro import fuzzy
from jaxneuro.fuzzy import Hamacher, store

TNORMS = {
    "godel": fuzzy.Godel(),
    "product": fuzzy.Product(),
    "lukasiewicz": fuzzy.Lukasiewicz(),
    "hamacher 0.3": Hamacher(0.3),
    "hamacher 6": Hamacher(6),
    "own": fuzzy.Custom(lambda a, b: a * b / (2 - a - b + a * b)),
}
every_tnorm = pytest.mark.parametrize("tnorm", TNORMS.values(), ids=TNORMS)
both_forms = pytest.mark.parametrize("dual", [False, True])


def values(rng, *shape):
    """Memberships with exact zeros and ones among them."""
    return rng.uniform(-0.1, 1.1, shape).clip(0, 1)


@every_tnorm
def test_axioms_and_residuation(tnorm, rng, x64):
    a, b, c = jnp.asarray(values(rng, 3, 2000))
    np.testing.assert_allclose(tnorm(a, b), tnorm(b, a), atol=1e-14)
    np.testing.assert_allclose(tnorm(a, tnorm(b, c)), tnorm(tnorm(a, b), c), atol=1e-14)
    np.testing.assert_allclose(tnorm(a, jnp.ones_like(a)), a, atol=1e-14)
    assert (tnorm(a, jnp.minimum(b, c)) <= tnorm(a, b) + 1e-14).all()
    r = tnorm.implication(a, b)
    assert (tnorm(a, r) <= b + 1e-14).all()
    assert ((r > 1 - 1e-6) | (tnorm(a, r + 1e-6) > b)).all()


@pytest.mark.parametrize(("count", "size"), [(1, 3), (37, 21), (600, 250)])
def test_storing_and_recall_follow_the_formulas(count, size, rng):
    patterns, x = rng.uniform(0.1, 1, (2, count, size))
    weights = np.minimum((patterns[:, None, :] / patterns[:, :, None]).min(axis=0), 1)
    memory = store(patterns)
    np.testing.assert_allclose(memory.weights, weights, rtol=1e-6)
    expected = np.maximum((x[:, :, None] * weights).max(axis=1), patterns.min(axis=0))
    np.testing.assert_allclose(memory.recall(x), expected, rtol=1e-6)


@pytest.mark.long
@every_tnorm
@both_forms
def test_patterns_are_fixed_and_recall_settles_at_once(tnorm, dual, rng, x64):
    patterns, x = values(rng, 5, 19), values(rng, 30, 19)
    memory = store(patterns[:2], tnorm, dual=dual).add(patterns[2:])
    np.testing.assert_allclose(memory.weights, store(patterns, tnorm, dual=dual).weights)
    np.testing.assert_allclose(memory.recall(patterns), patterns, atol=1e-14)
    once = memory.recall(x)
    np.testing.assert_allclose(memory.recall(once), once, atol=1e-14)
    assert ((x - once if dual else once - x) >= -1e-14).all()
    unmasked = fuzzy.projection(patterns, tnorm, dual=dual, mask=False)
    np.testing.assert_allclose(unmasked.recall(patterns), patterns, atol=1e-14)
    assert ((unmasked.recall(x) - x) * (1 if dual else -1) >= -1e-14).all()


@every_tnorm
def test_no_weight_or_threshold_can_be_raised(tnorm, rng, x64):
    patterns = jnp.asarray(values(rng, 3, 5))
    memory = store(patterns, tnorm)

    def harm(bump):
        raised = fuzzy.Memory(memory.weights + bump[:5], memory.threshold + bump[5], tnorm)
        return (raised.recall(patterns) - patterns).max()

    room = np.vstack([memory.weights, memory.threshold]).ravel() < 1 - 1e-4
    assert (jax.vmap(harm)(1e-4 * np.eye(30)[room].reshape(-1, 6, 5)) > 1e-9).all()


@pytest.mark.parametrize("name", ["product", "lukasiewicz", "hamacher 0.3", "hamacher 6"])
@both_forms
def test_the_bound_is_never_passed(name, dual, rng, x64):
    def ratio(patterns, signs):
        memory, other = (
            store(p, TNORMS[name], dual=dual)
            for p in (patterns, patterns + 0.01 * signs.astype(float))
        )
        corners = jnp.concatenate([jnp.eye(3), 1 - jnp.eye(3)])
        return fuzzy.output_change(memory, other, corners) / fuzzy.perturbation_bound(memory, 0.01)

    ratios = jax.vmap(ratio)(
        rng.uniform(0.02, 0.98, (3000, 1, 3)), rng.choice([-1, 1], (3000, 1, 3))
    )
    assert 0.7 < ratios.max() <= 1 + 1e-9


@pytest.mark.parametrize(
    ("tnorm", "pattern", "perturbed", "output", "bound"),
    [
        ("product", [0, 0], [0.01, 0], 0, np.inf),
        ("godel", [0.5, 0.5], [0.5, 0.49], 0.49, np.inf),
        ("lukasiewicz", [0.5, 0.5], [0.51, 0.49], 0.98, 0.02),
    ],
)
def test_counterexamples_to_the_papers_claim(tnorm, pattern, perturbed, output, bound):
    assert store(pattern, tnorm).recall([1, 0])[1] == 1
    assert store(perturbed, tnorm).recall([1, 0])[1] == pytest.approx(output)
    assert fuzzy.perturbation_bound(store(pattern, tnorm), 0.01) == pytest.approx(bound)


def test_settling_counts_steps_and_notices_a_cycle():
    chain = fuzzy.Memory(np.eye(4) + np.eye(4, k=1), np.zeros(4)).settle(np.eye(4))
    assert chain.steps.tolist() == [3, 2, 1, 0] and chain.ok.all()
    np.testing.assert_array_equal(chain.state, np.triu(np.ones((4, 4))))
    assert not fuzzy.Memory([[0, 1], [1, 0]], [0, 0]).settle([1, 0], 20).ok


@pytest.mark.parametrize("fill", [[0], [1], [0, 1]])
def test_digits_come_back_exactly(fill, rng):
    pictures = (load_digits().images[100:120] / 17).astype(np.float32)
    clean = np.repeat(pictures, 20, axis=0)
    noisy = np.where(rng.random(clean.shape) < 0.2, rng.choice(fill, clean.shape), clean)
    assert (fuzzy.projection(pictures).recall(noisy) == clean).all(axis=(1, 2)).mean() >= 0.97


@pytest.mark.long
@every_tnorm
def test_gradients_are_finite_at_zeros_and_ones(tnorm):
    patterns = jnp.array([[0, 0, 1, 0.5], [1, 0, 1, 0.2]])
    gradients = jax.grad(lambda p, x: store(p, tnorm).recall(x).sum(), (0, 1))(
        patterns, patterns[0]
    )
    assert all(np.isfinite(gradient).all() for gradient in gradients)


@pytest.mark.long
def test_the_familys_parameter_sweeps_and_differentiates(rng, x64, assert_gradient):
    patterns, x = rng.random((2, 3, 6))

    def total(p):
        return store(patterns, Hamacher(p)).recall(x).sum()

    expected = [store(patterns, t).recall(x).sum() for t in ("product", TNORMS["own"])]
    np.testing.assert_allclose(jn.sweep(total, {"p": [1, 2]}).values, expected)
    assert_gradient(total, 1.5)
    assert_gradient(lambda p: store(p, TNORMS["own"]).recall(x).sum(), patterns)


def test_memory_does_not_grow_as_patterns_times_weights():
    compiled = jax.jit(store).lower(jax.ShapeDtypeStruct((10_000, 1024), jnp.float32)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 4 * 4 * (1024**2 + 10_000 * 1024)


def test_a_picture_is_cut_and_put_back(rng):
    picture = rng.random((5, 7)).astype(np.float32)
    assert fuzzy.to_patterns(picture, 8).shape == (5, 8)
    np.testing.assert_array_equal(
        fuzzy.from_patterns(fuzzy.to_patterns(picture, 8), (5, 7)), picture
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: store(np.array([[0, 255]], np.uint8)), "/ 255"),
        (lambda: store([[0, np.nan]]), r"\[0, 1\]"),
        (lambda: store([[0, 1]]).recall([0, 1, 1]), "shape"),
        (lambda: store([[0, 1]], "min"), "godel"),
        (lambda: store(np.zeros((1, 10**6))), "projection"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.long
@pytest.mark.parametrize("dual", [False, True])
@pytest.mark.parametrize("tnorm", ["product", "godel", "lukasiewicz"])
def test_gradients_follow_the_winning_term(tnorm, dual, rng, x64, assert_gradient):
    noise, factors = rng.random((37, 20)), rng.normal(size=(3, 20))  # the last blocks overlap

    def total(rows):
        patterns = jax.numpy.vstack([rows[:1], 0.4 + noise / 5])
        return (store(patterns, tnorm, dual=dual).recall(rows[1:]) * factors).sum()

    assert_gradient(total, rng.uniform(0.3, 0.7, (4, 20)))
