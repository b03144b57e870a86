"""Slips that new users make, each met with its remedy."""

import math

import jax
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro import maps, problems, rbf

KEY = jax.random.PRNGKey
DATES = np.arange("2020-01-01", "2020-01-09", dtype="datetime64[D]")
MISTAKES = {
    "jax.random.key": lambda: jn.minimize(problems.sphere(2), key=0),
    "by name": lambda: jn.sweep(lambda a: a, [1, 2]),
    "does not fit int32": lambda: jn.sweep(lambda n: n, {"n": [3 * 10**9]}),
    "real and imaginary": lambda: maps.trajectory(lambda z: z * z, 0.1j, 3),
    "as two coordinates": lambda: maps.trajectory(lambda z: 1j * z, 0.1, 3),
    "use jax.numpy": lambda: maps.trajectory(np.sin, 0.1, 3),
    "use problems.external": lambda: jn.minimize(
        problems.Box(lambda x: math.sin(x[0]), [0], [1]), key=KEY(0)
    ),
    "one row for each city": lambda: problems.TSP.from_coordinates(np.ones((2, 7))),
    "convert dates": lambda: rbf.fit(DATES, np.ones(8), key=KEY(0)),
    r"series\[2\] is nan": lambda: rbf.delay_embed([1, 2, np.nan, 4], 2),
    r"Hamacher\(\)": lambda: jn.fuzzy.store([[0.5]], jn.fuzzy.Hamacher),
    "'nowhere'": lambda: jn.save("nowhere/model", [1]),
}


@pytest.mark.parametrize("remedy", MISTAKES)
def test_the_error_names_the_remedy(remedy):
    with pytest.raises((ValueError, TypeError, OSError), match=remedy):
        MISTAKES[remedy]()
