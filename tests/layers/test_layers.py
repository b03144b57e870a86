import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxneuro as jn
from jaxneuro import layers
from jaxneuro.problems import TSP, assignment, qubo

BITS = np.array(list(itertools.product([0.0, 1], repeat=6)))
TOURS = np.array([(0, *rest) for rest in itertools.permutations(range(1, 6))])
FLOWS = np.arange(36.0).reshape(6, 6) % 5
KINDS = {
    "bits": qubo,
    "three bits": lambda c: qubo(c).subject_to(np.ones(6), 3, 3),
    "tour": lambda c: TSP(jnp.exp((c + c.T) / 3)),
    "assignment": lambda c: assignment(FLOWS, c),
}
ORDERS = np.array(list(itertools.permutations(range(6))))
SOLUTIONS = {
    "bits": BITS,
    "three bits": BITS[BITS.sum(axis=1) == 3],
    "tour": TOURS,
    "assignment": ORDERS,
}


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_the_regret_loss_is_that_of_brute_force(kind, key, rng):
    def loss(guess, truth):
        return layers.regret_loss(KINDS[kind](guess), KINDS[kind](truth), key=key)

    guesses, truths = np.float32(rng.normal(size=(2, 4, 6, 6)))
    for found, *pair in zip(jax.jit(jax.vmap(loss))(guesses, truths), guesses, truths, strict=True):
        guess, truth = (np.asarray(KINDS[kind](c).value(SOLUTIONS[kind])) for c in pair)
        blend = 2 * guess - truth
        assert found == pytest.approx(blend[truth.argmin()] - blend.min(), abs=1e-3)


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_a_relaxed_solution_teaches(kind, key, rng):
    truths, adam, make = np.float32(rng.normal(size=(8, 6, 6))), optax.adam(0.05), KINDS[kind]

    def loss(guess, truth):
        v, true = layers.relaxed(make(guess), key=key), make(truth)
        return jnp.sum(v * true.distances) if kind == "tour" else true.energy(v)

    def regret(guesses):
        values = jax.vmap(lambda c: make(c).value(SOLUTIONS[kind]))
        guess, truth = values(guesses), values(truths)
        return (truth[np.arange(8), guess.argmin(axis=1)] - truth.min(axis=1)).mean()

    slope = jax.jit(jax.vmap(jax.grad(loss)))
    guesses = first = jnp.asarray(0.1 * rng.normal(size=truths.shape), jnp.float32)
    memory = adam.init(guesses)
    for _ in range(60):
        with jax.numpy_dtype_promotion("standard"):
            updates, memory = adam.update(slope(guesses, truths), memory)
        guesses += updates
    assert regret(guesses) < 0.3 * regret(first)


@pytest.mark.long
def test_soft_solutions_keep_their_sums_and_their_gradients(key, rng, assert_gradient):
    costs = rng.normal(size=(6, 6))
    assert layers.relaxed(KINDS["three bits"](costs), key=key).sum() == pytest.approx(3, abs=0.02)
    for kind in "tour", "assignment":
        v = layers.relaxed(KINDS[kind](costs), key=key)
        np.testing.assert_allclose([v.sum(axis=0), v.sum(axis=1)], 1, atol=0.02)

    def soft(alpha):
        ripple = jn.hopfield.Fourier(mu=1, alpha=alpha)
        return layers.relaxed(qubo(costs), key=key, temperature=2.0, activation=ripple).sum()

    assert_gradient(soft, 0.02)


@pytest.mark.long
def test_perturbed_bits_follow_the_normal_law(key):
    def mean(bias):
        return layers.perturbed(
            jn.problems.Quadratic(np.zeros((2, 2)), bias), key=key, noise=1.0, samples=20_000
        )

    def closed_form(bias):
        return jax.scipy.stats.norm.cdf(bias / jnp.sqrt(jnp.mean(bias**2)))

    bias = jnp.array([0.5, -1.0])
    np.testing.assert_allclose(mean(bias), closed_form(bias), atol=0.01)
    np.testing.assert_allclose(jax.jacobian(mean)(bias), jax.jacobian(closed_form)(bias), atol=0.03)


@pytest.mark.long
def test_larger_problems_are_searched(key, rng):
    angles = rng.permutation(14) * 2 * np.pi / 14
    circle = TSP.from_coordinates(np.c_[np.cos(angles), np.sin(angles)])
    edges = layers.perturbed(circle, key=key, noise=0.01, samples=4)
    assert np.sum(edges * circle.distances) == pytest.approx(28 * np.sin(np.pi / 14), rel=1e-4)


def test_a_toll_on_every_edge_changes_no_soft_tour(key, rng):
    distances = rng.random((7, 7))
    plain, tolled = (
        jn.layers.relaxed(jn.problems.TSP(distances + toll), key=key) for toll in (0, 100)
    )
    np.testing.assert_allclose(tolled, plain, atol=1e-2)
