import itertools
import json

import jax
import networkx as nx
import numpy as np
import pytest
from jax.experimental.sparse import BCOO
from scipy.optimize import LinearConstraint, linear_sum_assignment, milp

import jaxneuro as jn
from jaxneuro.problems import TSP, assignment, ising, max_cut, qubo, read, route


def test_the_ten_cheapest_of_a_hundred_under_a_penalty(key, rng):
    for costs in rng.random((5, 100)):
        found = jn.minimize(qubo(np.diag(costs) + 2 * (1 - 20 * np.eye(100))), key=key)
        assert set(np.flatnonzero(found.x)) == set(np.argsort(costs)[:10])


@pytest.mark.long
def test_a_planted_colouring_by_penalty_and_by_constraint(key, rng):
    planted = np.arange(50) % 4
    clashes = np.kron(
        np.triu(rng.random((50, 50)) < 0.25) * (planted[:, None] != planted), np.eye(4)
    )
    rows = np.kron(np.eye(50), np.ones(4))
    for problem in (
        qubo(clashes + 2 * rows.T @ rows - 4 * np.eye(200)),
        qubo(clashes).subject_to(rows, 1, 1),
    ):
        x = np.asarray(jn.minimize(problem, key=key).x)
        assert x @ clashes @ x == 0 and np.all(rows @ x == 1)


@pytest.mark.long
def test_knapsacks_are_feasible_and_near_the_optimum(key, rng):
    for unit in 1, 1e-6, 1e6:
        A, worth = rng.integers(1, 100, (3, 60)), rng.integers(1, 100, 60)
        rows = LinearConstraint(A, ub=A.sum(axis=1) // 3)
        best = milp(-worth, constraints=rows, integrality=1, bounds=(0, 1)).fun
        found = jn.minimize(qubo(np.diag(-unit * worth)).subject_to(A, upper=rows.ub), key=key)
        assert (
            np.all(A @ np.asarray(found.x) <= rows.ub)
            and -worth @ np.asarray(found.x) <= 0.995 * best
        )


@pytest.mark.long
def test_rows_that_overlap_and_rows_that_cannot_hold(key, rng):
    costs, one = rng.random((7, 7)), np.ones(7)
    rows = np.vstack([np.kron(np.eye(7), one), np.kron(one, np.eye(7))])
    problem = qubo(np.diag(costs.ravel())).subject_to(rows, 1, 1)
    assert jn.minimize(problem, key=key).value == pytest.approx(
        costs[linear_sum_assignment(costs)].sum()
    )
    assert not jn.minimize(problem.subject_to(np.ones(49), upper=6), key=key).ok
    assert not jn.minimize(qubo(np.eye(3)).subject_to([2, 2, 2], 3, 3), key=key).ok


def test_enumeration_keeps_to_the_constraints(rng):
    matrix, row = rng.normal(size=(10, 10)), rng.random(10)
    bits = np.array(list(itertools.product([0, 1], repeat=10)))
    bits = bits[(bits @ row >= 1.5) & (bits @ row <= 2)]
    best = bits[np.einsum("ki,ij,kj->k", bits, matrix, bits).argmin()]
    assert qubo(matrix).subject_to(row, 1.5, 2).optimum().tolist() == best.tolist()


def test_assignments_reach_the_brute_force_optimum(key, rng):
    orders = np.array(list(itertools.permutations(range(7))))
    for A, B, costs in rng.integers(-9, 20, (4, 3, 7, 7)):
        values = (A * B[orders[:, :, None], orders[:, None]]).sum(axis=(1, 2))
        values += costs[np.arange(7), orders].sum(axis=1)
        assert jn.minimize(assignment(A, B, costs), key=key).value == float(values.min())


@pytest.mark.long
@pytest.mark.parametrize("skew", [0, 1])
def test_routes_reach_the_brute_force_optimum(skew, key, rng):
    d = rng.random((7, 7))
    d, orders = d + d.T + skew * d, np.array(list(itertools.permutations(range(7))))
    lengths = d[orders[:, :-1], orders[:, 1:]].sum(axis=1)
    for start, end in (None, None), (2, None), (None, 3), (2, 3):
        allowed = np.isin(orders[:, 0], range(7) if start is None else start)
        allowed &= np.isin(orders[:, -1], range(7) if end is None else end)
        found = jn.minimize(route(d, start=start, end=end), key=key)
        assert found.value == pytest.approx(lengths[allowed].min())


@pytest.mark.long
def test_a_start_is_improved_on_and_a_target_stops_the_search(key, rng):
    A, B = rng.random((2, 30, 30))
    starts = np.zeros(30), np.arange(30), np.arange(30)
    for problem, x0 in zip([qubo(A - B), TSP(A + A.T), assignment(A, B)], starts, strict=True):
        first = float(problem.value(x0))
        whole = jn.minimize(problem, key=key, x0=x0)
        brief = jn.minimize(problem, key=key, x0=x0, target=(first + whole.value) / 2)
        assert whole.value <= brief.value <= (first + whole.value) / 2 < first
        assert brief.evaluations < whole.evaluations


def test_problems_as_people_have_them():
    matrix, pairs = np.array([[-1.0, 3], [0, -2]]), {("a", "a"): -1, ("a", "b"): 3, ("b", "b"): -2}
    bits = [[0, 0], [0, 1], [1, 0], [1, 1]]
    for form in pairs, BCOO.fromdense(matrix, nse=4):
        assert qubo(form).value(bits).tolist() == [0, -2, -1, 0]
    assert qubo(pairs).by_label([0, 1]) == {"a": 0, "b": 1}
    assert ising({("a", "b"): 2}, {"b": 1}).value(bits).tolist() == [-1, 1, 3, -3]
    graph = nx.Graph([("x", "y", {"weight": 5}), ("y", "z")])
    for form in graph, [("x", "y", 5), ("y", "z", 1)]:
        assert max_cut(form).value([[0, 1, 0], [0, 1, 1]]).tolist() == [-6, -5]
    assert TSP(graph).distances.tolist() == [[0, 5, np.inf], [5, 0, 1], [np.inf, 1, 0]]


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_a_dimod_model_keeps_its_energy(vartype, rng):
    dimod = pytest.importorskip("dimod")
    model = dimod.BQM({"a": 1, "b": -2, "c": 0.5}, {("a", "c"): 3, ("c", "b"): -1}, 7, vartype)
    for x in itertools.product([0, 1], repeat=3):
        assert qubo(model).value(x) == model.energy(qubo(model).by_label(x))


@pytest.mark.long
def test_traced_constraints(key, rng):
    worth = rng.random(12)

    def best(count):
        return jn.minimize(
            qubo(np.diag(-worth)).subject_to(np.ones(12), None, count), key=key
        ).value

    expected = -np.cumsum(np.sort(worth)[::-1])[1:3]
    np.testing.assert_allclose(jax.jit(jax.vmap(best))(np.array([2.0, 3])), expected, rtol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize(
    "name", ["biqmac/t2g15_5555", "biqmac/bqp250-1.sparse", "qaplib/els19.dat"]
)
def test_public_instances(name, data, key):
    known = json.loads((data / name).with_name("best_known.json").read_text())
    best = known[name.split("/")[1].removesuffix(".dat")]
    best = -abs(best["best"]) if isinstance(best, dict) else best
    assert jn.minimize(read(data / name), key=key).value == pytest.approx(best, rel=1e-3)
