"""Keeping each call of LAPACK on the thread that makes it.

jaxlib shares a large batch of factorisations among XLA's threads, and blocks one of them to wait.
Once every thread waits so, as when two programs run at once, none is left to do the work.
"""

import math

import jax
from jax import lax
from jaxtyping import Array

from jaxneuro.core.jaxprs import Equation, Jaxpr, Replacement, applied, rewritten

_SHARED_WORK = 200_000  # jaxlib's threshold, in multiplications
# At least what jaxlib counts for a real matrix, as a multiple of rows × columns × the shorter side.
_WEIGHTS = {"cholesky": 1, "lu": 1, "triangular_solve": 1}
_WEIGHTS |= dict.fromkeys(["geqrf", "geqp3", "householder_product", "qr", "ormqr"], 4)
_WEIGHTS |= dict.fromkeys(["eig", "eigh", "hessenberg", "schur", "svd", "tridiagonal"], 30)


def is_lapack(equation: Equation) -> bool:
    """Whether the CPU hands this operation to LAPACK."""
    return equation.primitive.name in _WEIGHTS


def work_for_each_matrix(equation: Equation) -> int:
    """A generous count of an operation's multiplications."""
    first = equation.invars[0].aval
    entries = max(math.prod(var.aval.shape[first.ndim - 2 :]) for var in equation.invars)
    weight = _WEIGHTS[equation.primitive.name] * (4 if first.dtype.kind == "c" else 1)
    return max(weight * entries * min(first.shape[-2:]), 1)


def in_small_batches(program: Jaxpr) -> Jaxpr:
    """The same program, with each large batch of matrices as a loop over small ones."""
    with jax.enable_x64(True):
        return rewritten(program, _as_a_loop)


def _as_a_loop(equation: Equation) -> Replacement | None:
    if not is_lapack(equation):
        return None
    batch = equation.invars[0].aval.shape[:-2]
    most = max((_SHARED_WORK - 1) // work_for_each_matrix(equation), 1)
    if math.prod(batch) <= most:
        return None

    def looped(*inputs: Array) -> list[Array]:
        flat = [x.reshape(math.prod(batch), *x.shape[len(batch) :]) for x in inputs]
        results = lax.map(lambda x: applied(equation, *x), flat, batch_size=most)
        return [x.reshape(batch + x.shape[1:]) for x in results]

    return looped
