import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxneuro.rbf import RBF, kmeans, nearest_widths

OF_DISTANCE = {
    "gaussian": lambda r: np.exp(-(r**2) / 2),
    "matern": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
    "inverse_quadratic": lambda r: 1 / (1 + r**2),
    "inverse_multiquadric": lambda r: 1 / np.hypot(1, r),
    "multiquadric": lambda r: np.hypot(1, r),
    "thin_plate": lambda r: r**2 * np.log(r),
}


@pytest.mark.long
@pytest.mark.parametrize("dim", [2, 40])
@pytest.mark.parametrize(
    ("kernel", "normalised"), [*((name, False) for name in OF_DISTANCE), ("gaussian", True)]
)
def test_the_formula_and_its_gradient_at_a_centre(kernel, normalised, dim, rng, x64):
    centres, weights, X = rng.random((5, dim)), rng.normal(size=(5, 3)), rng.random((7, dim))
    widths, scales = rng.uniform(0.5, 2, 5), rng.random(dim)
    net = RBF(centres, widths, weights, 0.5, scales=scales, kernel=kernel, normalised=normalised)
    phi = OF_DISTANCE[kernel](np.linalg.norm((X[:, None] - centres) * scales, axis=2) / widths)
    phi /= phi.sum(axis=1, keepdims=True) if normalised else 1
    np.testing.assert_allclose(net.predict(X), phi @ weights + 0.5)
    np.testing.assert_allclose(net(X[0]), phi[0] @ weights + 0.5)
    gradient = eqx.filter_grad(lambda net: net(centres[0]).sum())(net)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


def test_far_away_a_normalised_network_follows_the_nearest_unit():
    assert RBF([[0.0], [1.0]], 0.1, [2.0, 5.0], normalised=True)(100.0) == 5


def test_predictions_in_blocks_are_the_same(key, rng):
    net, X = RBF.random(2, None, 4, key=key), rng.normal(size=(9001, 2))
    np.testing.assert_allclose(net.predict(X), net(X), atol=1e-6)


def test_it_trains_as_a_layer(key, rng):
    model = eqx.nn.Sequential(
        [eqx.nn.Linear(3, 2, key=key), eqx.nn.Lambda(RBF.random(2, 1, 16, key=key))]
    )
    X = jnp.asarray(rng.normal(size=(128, 3)))
    adam = optax.adam(0.03)

    @eqx.filter_jit
    def step(model, memory):
        loss, slope = eqx.filter_value_and_grad(
            lambda m: jnp.mean((jax.vmap(m)(X)[:, 0] - jnp.sin(X[:, 0] - X[:, 2])) ** 2)
        )(model)
        with jax.numpy_dtype_promotion("standard"):  # optax mixes its counts with reals
            updates, memory = adam.update(slope, memory)
        return eqx.apply_updates(model, updates), memory, loss

    memory = adam.init(eqx.filter(model, eqx.is_array))
    for _ in range(300):
        model, memory, loss = step(model, memory)
    assert loss < 0.02  # the target has a variance of 0.5
    assert model[1].fn.inputs.spread.tolist() == [1, 1]


def test_kmeans_finds_separate_clusters(key, rng):
    X = np.repeat([[0, 0], [10, 0], [0, 30]], 50, axis=0) + rng.normal(size=(150, 2))
    found = np.asarray(kmeans(X, 3, key=key))
    np.testing.assert_allclose(
        found[found.sum(1).argsort()], X.reshape(3, 50, 2).mean(1), atol=1e-4
    )


def test_widths_are_mean_distances_to_distinct_neighbours():
    np.testing.assert_allclose(nearest_widths([[0], [1], [3], [3]]), [2, 1.5, 2.5, 2.5])
    assert nearest_widths([[2], [2]]).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RBF([[0.0]], 1, [1, 2]), "weights"),
        (lambda: RBF([[0.0]], 0, [1]), "widths"),
        (lambda: RBF([[0.0]], 1, [1], kernel="gauss"), "'gaussian'"),
        (lambda: RBF([[0.0]], 1, [1])([1, 2]), "1 features"),
        (lambda: RBF([[0.0]], 1, [1]).predict([np.nan]), "finite"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
