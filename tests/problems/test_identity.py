import functools

import numpy as np
import pytest

from jaxneuro.problems.identity import identity


def shifted(x, by=0):
    return x + by


@pytest.mark.parametrize(
    "build",
    [
        lambda k: lambda x: x + k,
        lambda k: lambda x, k=k: x + k,
        lambda k: functools.partial(shifted, by=k),
        lambda k: functools.partial(shifted, by=np.full(2000, k)),
        lambda k: eval("lambda x: x + K", {"K": k}),
        lambda k: eval("lambda x: inner(x)", {"inner": eval(f"lambda x: x + {k}")}),
    ],
)
def test_a_function_is_known_by_the_numbers_that_it_reads(build):
    assert identity(build(1)) == identity(build(1)) != identity(build(2))


def test_counting_or_logging_calls_changes_nothing():
    count, log = 0, []

    def logged(x):
        nonlocal count
        count += 1
        log.append(x)
        return x if x < 1 else logged(x - 1)

    before = identity(logged)
    logged(2)
    assert identity(logged) == before
