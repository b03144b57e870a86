import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro.hopfield import Euler
from jaxneuro.problems import TSP

AWKWARD = {
    "one city": TSP([[0]]),
    "two cities": TSP([[0, 1], [2, 0]]),
    "three cities": TSP.from_coordinates([[0, 0], [1, 0], [0, 1]]),
    "all in one place": TSP.from_coordinates(np.zeros((5, 2))),
    "duplicates on a line": TSP.from_coordinates([[0, 0], [1, 0], [1, 0], [2, 0], [5, 0]]),
    "asymmetric": TSP(np.arange(25).reshape(5, 5) ** 2 % 17),
    "infinite diagonal": TSP(np.where(np.eye(5), np.inf, 1)),
}


@pytest.mark.long
@pytest.mark.parametrize("name", AWKWARD)
def test_the_answer_is_always_a_tour(name, key):
    problem = AWKWARD[name]
    solution = jn.minimize(problem, key=key)
    tour = np.asarray(solution.x)
    assert sorted(tour) == list(range(problem.cities))
    assert solution.value == pytest.approx(problem.distances[tour, np.roll(tour, -1)].sum())
    assert solution.ok


@pytest.mark.long
def test_it_says_when_it_repaired(key):
    cities = jn.problems.ten_cities()
    assert jn.minimize(cities, Euler(), key=key, steps=1).repaired
    settled = jn.minimize(cities, Euler(), key=key)
    assert not settled.repaired
    assert settled.value == pytest.approx(2.67765, abs=1e-5)


@pytest.mark.long
def test_more_restarts_are_never_worse(key):
    cities = jn.problems.ten_cities()
    values = [
        jn.minimize(cities, Euler(), key=key, steps=8, restarts=n, polish=False).value
        for n in (1, 4, 40)
    ]
    assert values[0] >= values[1] >= values[2]
    assert values[0] > values[2]


@pytest.mark.long
def test_a_lost_run_never_wins_and_all_lost_is_not_ok(key):
    half = jn.problems.Box(lambda x: jnp.sum((jnp.sqrt(x) - 0.5) ** 2), [-1], [1])
    assert jn.minimize(half, Euler(), key=key).x[0] == pytest.approx(0.25, abs=1e-3)
    assert not jn.minimize(jn.problems.Box(lambda x: x * jnp.nan, [0], [1]), Euler(), key=key).ok


@pytest.mark.long
def test_it_composes_with_jit_vmap_and_grad(key, either_precision):
    def lowest(height):
        box = jn.problems.Box(lambda x: jnp.sum((x - 0.3) ** 2) + height**2, [-1, -1], 1)
        return jn.minimize(box, Euler(), key=key, steps=200, restarts=2).value

    heights = jnp.array([1.0, 2.0])
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(lowest)))(heights)
    np.testing.assert_allclose(values, heights**2, atol=1e-5)
    np.testing.assert_allclose(gradients, 2 * heights, atol=1e-5)


@pytest.mark.long
def test_evaluations_are_counted(key):
    calls = []
    problem = jn.problems.external(lambda x: calls.append(x) or x @ x, [-1, -1], 1)
    found = jn.minimize(problem, jn.swarm.PSO(5), key=key, steps=7, restarts=3)
    assert (found.steps, found.evaluations) == (7, len(calls))


class Sorting(jn.problems.Problem):
    """No network can spell this one."""

    weights: jax.Array

    def value(self, x):
        return -self.weights[x] @ jnp.arange(len(x), dtype=float)

    def default_method(self):
        return Guess()

    def local_search(self, x, steps, key):
        def swap(step, x):
            pair = step % (len(x) - 1) + jnp.arange(2)
            swapped = x.at[pair].set(x[pair[::-1]])
            return jnp.where(self.value(swapped) < self.value(x), swapped, x)

        return jax.lax.fori_loop(0, steps, swap, x)


class Guess(jn.problems.Method):
    def system(self, problem, steps=None):
        return Guessing(problem)


class Guessing(jn.problems.Search):
    problem: Sorting

    def init(self, key):
        return jax.random.permutation(key, len(self.problem.weights))

    def step(self, x):
        return x

    def answer(self, x):
        return x, self.level(x), jnp.asarray(True)

    def level(self, x):
        return self.problem.value(x)


def test_a_problem_brings_its_own_method_and_local_search(key, rng):
    problem = Sorting(rng.random(9))
    found = jn.minimize(problem, key=key)
    assert found.x.tolist() == np.argsort(problem.weights).tolist()
    assert found.value < found.unpolished
    with pytest.raises(ValueError, match="Euler needs an Encoding, not a Sorting"):
        jn.minimize(problem, jn.hopfield.Euler(), key=key)
