import jax
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro import problems

FORMULAS = {
    "sphere": (0, lambda x: (x**2).sum()),
    "rosenbrock": (1, lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()),
    "rastrigin": (0, lambda x: 30 + (x**2 - 10 * np.cos(2 * np.pi * x)).sum()),
    "ackley": (
        0,
        lambda x: (
            20
            + np.e
            - 20 * np.exp(-0.2 * np.sqrt((x**2).mean()))
            - np.exp(np.cos(2 * np.pi * x).mean())
        ),
    ),
    "griewank": (0, lambda x: 1 + (x**2).sum() / 4000 - np.cos(x / np.sqrt([1, 2, 3])).prod()),
    "schwefel": (420.968746, lambda x: 3 * 418.9828873 - (x * np.sin(np.sqrt(abs(x)))).sum()),
    "schwefel_1_2": (0, lambda x: sum(x[: i + 1].sum() ** 2 for i in range(3))),
    "schwefel_2_22": (0, lambda x: abs(x).sum() + abs(x).prod()),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_formula_and_minimum(name, rng, x64):
    box, (minimum, formula) = getattr(problems, name)(3), FORMULAS[name]
    x = rng.uniform(box.lower, box.upper)
    assert box.value(x) == pytest.approx(formula(x))
    value, gradient = jax.value_and_grad(box.value)(np.full(3, float(minimum)))
    assert value == pytest.approx(0, abs=1e-9)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: problems.Box(sum, [0, 0], [1, 1, 1]), "shapes"),
        (lambda: problems.Box(sum, [2], [1]), "swap"),
        (lambda: jn.minimize(problems.Box(sum, [0], np.inf), key=jax.random.key(0)), "x0"),
        (lambda: problems.Box(lambda x: x, [0, 0], 1).value([0, 0]), "one number"),
        (lambda: problems.sphere(2).value([0]), "shape"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
