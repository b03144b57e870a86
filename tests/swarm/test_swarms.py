import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import kstest

import jaxneuro as jn
from jaxneuro.problems import Box, external
from jaxneuro.swarm import CMA, PSO, SACPSO
from jaxneuro.swarm.sacpso import logistic_sequence

every_swarm = pytest.mark.parametrize(
    "method",
    [PSO(20), PSO(20, topology="ring"), SACPSO(20), CMA()],
    ids=["PSO", "ring", "SACPSO", "CMA"],
)


def rounds(method, fn, count, key, box=([-5, -5, -5], [5, 5, 5]), **options):
    state, asked = method.init(box, key=key, steps=count, **options), []
    for _ in range(count):
        asked.append(np.asarray(method.ask(state)))
        state = method.tell(state, fn(asked[-1]))
    return state, np.array(asked)


def squares(x):
    return (x**2).sum(axis=-1)


def test_the_pull_is_uniform_and_drawn_for_each_coordinate(key, x64):
    start = np.random.default_rng(0).uniform(-1, 1, (200, 50))
    box = np.full(50, -99), np.full(50, 99)
    _, (first, second) = rounds(PSO(200, c2=1.5), squares, 2, key, box, start=start)
    best = squares(first).argmin()
    r2 = np.delete(second - first, best, 0) / (1.5 * np.delete(first[best] - first, best, 0))
    assert kstest(r2.ravel(), "uniform").pvalue > 0.001
    assert abs(np.corrcoef(r2[:, :-1].ravel(), r2[:, 1:].ravel())[0, 1]) < 0.03


def test_inertia_follows_its_schedule_and_steps_keep_their_limit(key, x64):
    method = PSO(5, w=0.9, w_end=0.1, c1=0, c2=1, c2_end=0, max_velocity=0.001)
    state, asked = rounds(method, squares, 4, key)
    assert np.abs(np.diff(asked, axis=0)).max() == pytest.approx(0.01)
    last = method.ask(state)
    following = method.ask(method.tell(state, squares(last)))
    np.testing.assert_allclose(following - last, 0.1 * (last - asked[-1]), atol=1e-12)


def test_a_ring_follows_neighbours_only(key):
    start = np.array([[0.0], [3], [2], [3], [4]])
    _, asked = rounds(PSO(5, c2=1, topology="ring"), squares, 2, key, ([-5], [5]), start=start)
    assert asked[1, 2] == 2 and 2 < asked[1, 3] < 3


@pytest.mark.long
@every_swarm
def test_ask_and_tell_is_the_same_search(method, key, x64):
    box = Box(squares, [-5, -5, -5], 5)
    search = method.system(box, 12)
    assert jn.run(search, search.init(key), 12).state.value == pytest.approx(
        float(rounds(method, squares, 12, key)[0].value)
    )


@pytest.mark.long
@every_swarm
def test_walls_holes_and_the_budget(method, key):
    seen = []

    def objective(x):
        seen.append(x)
        return np.nan if x[0] < 0.3 else np.inf if x[0] < 0.4 else (x[0] - 0.83) ** 2 - x[1]

    lower, upper = [0.1, -1, 0.7], [0.9, 0.3, 0.7]
    found = jn.minimize(
        external(objective, lower, upper), method, key=key, restarts=3, max_evaluations=9001
    )
    assert 8900 < len(seen) <= 9001
    assert np.all((lower <= np.array(seen)) & (np.array(seen) <= upper))
    np.testing.assert_allclose(found.x, [0.83, 0.3, 0.7], atol=1e-4)
    assert found.value == objective(found.x)


@pytest.mark.long
@every_swarm
def test_a_long_run_stays_inside_and_nan_everywhere_is_not_ok(method, key):
    def wall(x):
        return jnp.where(jnp.all(jnp.abs(x) <= 1), x.sum(), -9)

    found = jn.minimize(Box(wall, [-1, -1], 1), method, key=key, steps=100_000, history=True)
    assert found.value == pytest.approx(-2, abs=1e-5)
    assert np.all(np.diff(found.history) <= 0) and found.history[-1] == found.value
    assert not jn.minimize(Box(lambda x: x[0] * jnp.nan, [0], 1), method, key=key, steps=30).ok


@pytest.mark.long
def test_the_default_solves_a_rotated_ill_conditioned_bowl_off_centre(key, rng, x64):
    matrix = np.linalg.qr(rng.normal(size=(8, 8)))[0] * np.logspace(0, 3, 8)
    box = Box(lambda x: squares((x - 4.2) @ matrix), np.full(8, -5), 5)
    assert jn.minimize(box, key=key, max_evaluations=15_000).value < 1e-8


@pytest.mark.long
def test_the_default_restarts_out_of_local_minima_and_scales_up(key):
    assert jn.minimize(jn.problems.rastrigin(3), key=key).value < 1e-4
    assert jn.minimize(jn.problems.sphere(250), key=key, steps=2000).value < 1e-4


@pytest.mark.long
def test_polish_finishes_inside_the_box(key, x64):
    rosenbrock = jn.problems.rosenbrock(6)
    found = jn.minimize(rosenbrock, PSO(), key=key, steps=60, polish=True)
    assert found.value < 1e-12 and found.unpolished > 1e-3
    walled = jn.minimize(
        Box(lambda x: squares(x - 2), [0, 0], [1, 5]), PSO(), key=key, steps=2, polish=True
    )
    np.testing.assert_allclose(walled.x, [1, 2], atol=1e-6)


@pytest.mark.long
@pytest.mark.parametrize("operator", ["schedules", "chaos", "mutation", "crossover"])
def test_each_operator_can_be_switched_off(operator, key):
    asked = [
        rounds(SACPSO(8, stagnation=99, **{operator: on}), squares, 6, key)[1]
        for on in (True, False)
    ]
    assert not np.allclose(*asked)


def test_without_its_operators_sacpso_is_pso(key, x64):
    bare = SACPSO(8, chaos=False, mutation=False, crossover=False)
    plain = PSO(8, 0.9, 2, 2, 0.1, 1.5, 1.5)
    np.testing.assert_allclose(*(rounds(m, squares, 8, key)[1] for m in (bare, plain)))


def test_only_laggards_mutate_and_alpha_scales_the_jump(key, x64):
    first, still = rounds(SACPSO(8, alpha=0, crossover=False), squares, 2, key)[1]
    laggards = first[squares(first) > squares(first).mean()]
    np.testing.assert_array_equal(np.unique(still, axis=0), np.unique(laggards, axis=0))
    small, large = (
        rounds(SACPSO(8, alpha=a, crossover=False), squares, 2, key)[1][1] for a in (1e-4, 2e-4)
    )
    np.testing.assert_allclose(large - still, 2 * (small - still))


@pytest.mark.long
def test_coefficients_sweep_and_differentiate(key, x64, assert_gradient):
    def value(alpha, w=0.9):
        return jn.trials(
            jn.problems.sphere(3), SACPSO(10, w=w, alpha=alpha), key=key, runs=4, steps=8
        ).value.mean()

    np.testing.assert_allclose(jn.sweep(value, {"alpha": [0.1, 1]}).values, [value(0.1), value(1)])
    assert_gradient(
        lambda w: jn.trials(
            jn.problems.sphere(3), PSO(10, w=w), key=key, runs=4, steps=8
        ).value.mean(),
        0.7,
    )


def test_the_chaotic_sequence_never_collapses(key):
    tail = logistic_sequence(jnp.array([0, 0.25, 0.5, 0.75, 1]), 20_000, key)[-5000:]
    np.testing.assert_allclose(tail.std(axis=0), 8**-0.5, atol=0.02)  # the arcsine law's


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda key: jn.minimize(jn.problems.sphere(2), PSO(), key=key, max_evaluations=39),
            "too few",
        ),
        (lambda key: jn.minimize(jn.problems.ten_cities(), PSO(), key=key), "hopfield"),
        (lambda key: jn.minimize(squares, key=key), "Box"),
        (lambda key: jn.minimize(external(sum, [0], [1]), key=key, polish=True), "gradient"),
        (lambda key: PSO().tell(PSO().init(([0], [1]), key=key), [1]), "40 points"),
        (lambda key: PSO(topology="star"), "ring"),
    ],
)
def test_refusals(call, message, key):
    with pytest.raises(ValueError, match=message):
        call(key)


def test_a_traced_bound_of_nan_fails_its_run(key):
    def is_ok(lower, upper):
        box = Box(lambda x: jnp.sum(x**2), jnp.full(2, lower), upper)
        return jn.minimize(box, PSO(), key=key, steps=5).ok

    lowers, uppers = jnp.array([[-1, jnp.nan, -1], [1, 1, jnp.nan]])
    assert jax.jit(jax.vmap(is_ok))(lowers, uppers).tolist() == [True, False, False]
