"""A plain call computes the function as it is now, and compiles each program once."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxneuro as jn

SETTINGS = {"target": 1.0}
TABLE = np.zeros(3, np.float32)


def loss(x):
    return jnp.sum((x - SETTINGS["target"]) ** 2)


def towards(x):
    return (x + SETTINGS["target"]) / 2


class Towards(jn.maps.DiscreteMap):
    rate: float = jn.parameter(0.5)

    def apply(self, x):
        return x + self.rate * (SETTINGS["target"] - x)


class Drift(eqx.Module):
    def step(self, x, key):
        return towards(x)


def target_by(scale):
    return scale * SETTINGS["target"]


def fixed_point(start):
    return jn.maps.trajectory(towards, start, 60).state


CALLS = {
    "minimize": lambda key: jn.minimize(jn.problems.Box(loss, [-5], 5), key=key, steps=100).x[0],
    "sweep": lambda key: jn.sweep(target_by, {"scale": [1.0]}).values[0],
    "nested": lambda key: jn.sweep(fixed_point, {"start": [0.0]}).values[0],
    "function": lambda key: jn.maps.trajectory(towards, 0.0, 60).state,
    "class": lambda key: jn.maps.trajectory(Towards(), 0.0, 60).state,
    "run": lambda key: jn.run(Drift(), 0.0, 60, key=key).state,
}


@pytest.mark.long
@pytest.mark.parametrize("name", CALLS)
def test_an_edit_is_seen_and_undoing_it_compiles_nothing(name, key, monkeypatch, compilations):
    for target in 1.0, 2.0, 3.0:
        monkeypatch.setitem(SETTINGS, "target", target)
        assert CALLS[name](key) == pytest.approx(target, abs=1e-3)
    monkeypatch.setitem(SETTINGS, "target", 2.0)
    with compilations() as seen:
        assert CALLS[name](key) == pytest.approx(2, abs=1e-3)
    assert seen == []


def test_an_array_changed_in_place_is_seen():
    def total(a):
        return (a * TABLE).sum()

    for value in 1, 2:
        TABLE[1] = value
        assert jn.sweep(total, {"a": [1.0]}).values == value


def test_a_fresh_lambda_compiles_nothing(key, compilations):
    def cell():
        own = jn.maps.Map(lambda x, r: r * x * (1 - x), r=3.9)
        jn.sweep(lambda r: jn.maps.largest_exponent(own.replace(r=r), 0.3, 50), {"r": [3.0, 4]})
        jn.sweep(lambda a: a * jax.random.normal(key), {"a": [1.0]})
        jn.minimize(jn.problems.Box(lambda x: jax.nn.relu(x).sum(), [0], 1), key=key, steps=5)

    cell()
    with compilations() as seen:
        cell()
    assert seen == []


def test_a_new_derivative_rule_is_not_taken_for_the_old():
    def slope(factor):
        same = jax.custom_jvp(lambda x: x)
        same.defjvps(lambda tangent, *_: factor * tangent)
        return jn.maps.largest_exponent(lambda x: same(x), 1.0, 8)

    assert [slope(2.0), slope(3.0)] == pytest.approx(np.log([2, 3]))


def test_a_controller_holds_the_users_own_map():
    assert type(jn.control.ogy(Doubling(), "a", 0.0, max_perturbation=1).map) is Doubling
    own = jn.maps.Map(offset_by, a=0.0)
    assert jn.control.ogy(own, "a", 0.0, max_perturbation=1).map.fn is offset_by


class Doubling(jn.maps.DiscreteMap):
    a: float = jn.parameter(0.0)

    def apply(self, x):
        return offset_by(x, self.a)


def offset_by(x, a):
    return 2 * x + a


def test_an_edit_behind_a_callback_refuses_the_checkpoint(tmp_path, monkeypatch):
    def outside(a):
        return jax.pure_callback(
            lambda a: np.float32(a * SETTINGS["target"]), a, a, vmap_method="sequential"
        )

    for _ in range(2):
        jn.sweep(outside, {"a": [1.0, 2]}, checkpoint=tmp_path)
    monkeypatch.setitem(SETTINGS, "target", 2.0)
    with pytest.raises(ValueError, match="another function"):
        jn.sweep(outside, {"a": [1.0, 2]}, checkpoint=tmp_path)


@pytest.mark.parametrize("fn", [lambda x: np.sin(x), lambda x: x if x > 0 else -x])
def test_a_function_that_is_not_jax_gets_the_remedy(fn):
    for call in lambda: jn.sweep(fn, {"x": [1.0]}), lambda: jn.maps.trajectory(fn, 1.0, 1):
        with pytest.raises(jax.errors.JAXTypeError) as caught:
            call()
        assert "jnp.where for if" in str(caught.value)


@pytest.mark.long
def test_an_edit_to_a_kernel_a_t_norm_or_a_problem_is_seen(key, monkeypatch):
    class Bowl(jn.problems.Box):
        def value(self, x):
            return loss(x)

    net = jn.rbf.RBF([[0.0]], 1.0, [1.0], kernel=lambda q: q + SETTINGS["target"])
    tnorm = jn.fuzzy.Custom(lambda a, b: a * b / SETTINGS["target"])
    memory, bowl = jn.fuzzy.Memory([[1]], [0], tnorm), Bowl(jnp.sum, [-5], 5)
    for target in 1.0, 2.0:
        monkeypatch.setitem(SETTINGS, "target", target)
        assert (net.predict([0.0]), memory.recall([1])) == (target, 1 / target)
        assert jn.minimize(bowl, key=key, steps=100).x == pytest.approx(target, abs=1e-3)
