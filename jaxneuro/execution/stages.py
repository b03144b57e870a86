"""Running a long program in stages, so that Python can see Ctrl-C between them.

Compiled code cannot be interrupted. So a program that may take long is cut at its long loops,
and each of those is compiled to take any stretch of its turns. The operations stay the same.
"""

import contextvars
import functools
import itertools
import threading
import time
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Literal, Var
from jaxtyping import Array, PyTree

from jaxneuro.core.arrays import select
from jaxneuro.core.jaxprs import Equation, Jaxpr, evaluate, scan_layout
from jaxneuro.execution.device import Device
from jaxneuro.execution.footprint import duration

type Stage = Callable[..., Sequence[Array]]

LONGEST_UNBROKEN = 0.5  # seconds, as `duration` guesses them
_STRETCH = 0.1  # seconds, as measured
_CALLS = {"jit": "jaxpr", "remat2": "jaxpr", "closed_call": "call_jaxpr"}
_CALLS |= {"custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_CALLS |= {"custom_vmap_call": "call"}

cancellation: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar(
    "cancellation", default=None
)
"""Only the main thread gets Ctrl-C, so it sets this event for each worker."""


def staged(program: Jaxpr, device: Device) -> Callable[..., list[Array]]:
    """A function that runs the program. Each stage is compiled when it is first reached."""
    whole = _Stager(device, device.compiler_options()).program(program)

    def run(*inputs: Array) -> list[Array]:
        with jax.enable_x64(True):  # JAX cannot lower some float64 operations without it
            try:
                return list(whole(*inputs))
            except (ValueError, jax.errors.JaxRuntimeError) as error:
                # Ctrl-C inside a callback comes back as the text of another error.
                if "\nKeyboardInterrupt" in str(error):
                    raise KeyboardInterrupt from None
                raise

    return run


class _Stager:
    def __init__(self, device: Device, options: dict) -> None:
        self._device = device
        self._jit = functools.partial(jax.jit, compiler_options=options)

    def seconds(self, *equations: Equation) -> float:
        return sum(duration(equation, self._device) for equation in equations)

    def is_long(self, equation: Equation) -> bool:
        divisible = equation.primitive.name in (*_CALLS, "scan", "while", "cond")
        return divisible and self.seconds(equation) > LONGEST_UNBROKEN

    def program(self, program: Jaxpr) -> Stage:
        """Each long operation is a stage, and so is each stretch of short ones between."""
        if not any(map(self.is_long, program.eqns)):
            return self._jit(functools.partial(evaluate, program))
        known: dict[Var, Array] = {}
        equations, inputs, outputs = self._inlined(program, known)
        groups = [
            (long, group)
            for long, run in itertools.groupby(equations, self.is_long)
            for group in ([[equation] for equation in run] if long else [list(run)])
        ]
        stages, needed = [], _variables(outputs)
        for long, group in reversed(groups):
            made = [var for equation in group for var in equation.outvars]
            read = _variables([var for equation in group for var in equation.invars])
            if long:
                reads, writes, stage = group[0].invars, made, self._operation(group[0])
            else:
                reads, writes = list(_without(read, made)), [var for var in made if var in needed]
                part = program.replace(constvars=[], invars=reads, outvars=writes, eqns=group)
                stage = self._jit(functools.partial(evaluate, part))
            stages.append((stage, reads, writes, needed))
            needed = _without(needed | read, made)

        def run(*arguments: Array) -> list[Array]:
            values = known | dict(zip(inputs, arguments, strict=True))

            def read(var: PyTree) -> Array:
                if isinstance(var, Literal):
                    return jnp.asarray(var.val, var.aval.dtype)  # type: ignore[attr-defined]
                return values[var]

            for stage, reads, writes, needed in reversed(stages):
                values.update(zip(writes, stage(*map(read, reads)), strict=True))
                values = {var: values[var] for var in needed}
            return list(map(read, outputs))

        return run

    def _inlined(self, program: Jaxpr, known: dict[Var, Array]) -> tuple[list, list, list]:
        """The operations, inputs and outputs, with long calls replaced by their contents."""
        equations = []

        def visit(program: Jaxpr, inputs: Sequence[Var | Literal]) -> list[Var | Literal]:
            names = dict(zip(program.invars, inputs, strict=True))
            for var, value in zip(program.constvars, program.consts, strict=True):
                names[var] = constant = Var(var.aval)
                known[constant] = value

            def renamed(variables: Sequence[Var | Literal]) -> list[Var | Literal]:
                return [var if isinstance(var, Literal) else names[var] for var in variables]

            for equation in program.eqns:
                body, reads = _CALLS.get(equation.primitive.name), renamed(equation.invars)
                if body and self.is_long(equation):
                    results = visit(equation.params[body], reads)
                else:  # with new names, since one function may be called twice
                    results = [Var(var.aval) for var in equation.outvars]
                    equations.append(equation.replace(invars=reads, outvars=results))
                names.update(zip(equation.outvars, results, strict=True))
            return renamed(program.outvars)

        inputs = list(program.invars)
        return equations, inputs, visit(program, inputs)

    def _operation(self, equation: Equation) -> Stage:
        if equation.primitive.name == "scan":
            return self._scan(equation)
        if equation.primitive.name == "cond":
            branches = list(map(self.program, equation.params["branches"]))
            return lambda index, *inputs: branches[int(index)](*inputs)
        goes_on, body = (self.program(equation.params[f"{x}_jaxpr"]) for x in ("cond", "body"))
        own, both = itertools.accumulate(equation.params[f"{x}_nconsts"] for x in ("cond", "body"))

        def loop(*inputs: Array) -> Sequence[Array]:
            carry: Sequence[Array] = inputs[both:]
            while (going := goes_on(*inputs[:own], *carry)[0]).any():
                _pause(carry)
                ahead = body(*inputs[own:both], *carry)
                carry = select(going, list(ahead), list(carry)) if going.ndim else ahead
            return carry

        return loop

    def _scan(self, equation: Equation) -> Stage:
        body, length = equation.params["jaxpr"], equation.params["length"]
        shared, carried = scan_layout(equation)

        def turn(step: Stage, count: Array, inputs: Sequence[Array], state: tuple) -> tuple:
            index = length - 1 - count if equation.params["reverse"] else count
            rows = [
                lax.dynamic_index_in_dim(x, index, 0, False) for x in inputs[shared + carried :]
            ]
            results = step(*inputs[:shared], *state[0], *rows)
            return list(results[:carried]), _with_row(state[1], results[carried:], index)

        def stretch(first: Array, last: Array, inputs: list, carry: list, outputs: list) -> tuple:
            step = functools.partial(evaluate, body)
            return lax.fori_loop(
                first, last, lambda i, x: turn(step, i, inputs, x), (carry, outputs)
            )

        advance: Callable[..., tuple] = self._jit(stretch, donate_argnames="outputs")
        if divided := any(map(self.is_long, body.eqns)):
            stages = self.program(body)
            advance = lambda first, _, inputs, *state: turn(stages, first, inputs, state)  # noqa: E731
        guess = _STRETCH / self.seconds(*body.eqns)

        def scan(*inputs: Array) -> list[Array]:
            outputs = [
                jnp.zeros(var.aval.shape, var.aval.dtype) for var in equation.outvars[carried:]
            ]
            state, first, turns = (list(inputs[shared : shared + carried]), outputs), 0, guess
            while first < length:
                last = min(first + (1 if divided else max(int(turns), 1)), length)
                began = time.perf_counter()
                state = _pause(advance(np.int32(first), np.int32(last), list(inputs), *state))
                growth = _STRETCH / (time.perf_counter() - began)
                first, turns = last, (last - first) * min(growth, 4) + 0.5
            return state[0] + state[1]

        return scan


@functools.partial(jax.jit, donate_argnums=0)
def _with_row(outputs: list[Array], rows: Sequence[Array], index: Array) -> list[Array]:
    pairs = zip(outputs, rows, strict=True)
    return [lax.dynamic_update_index_in_dim(whole, row, index, 0) for whole, row in pairs]


def _pause(state: tuple | Sequence[Array]) -> tuple:
    """Wait for a stage, and stop here if the call has been given up."""
    state = jax.block_until_ready(state)
    if (event := cancellation.get()) and event.is_set():
        raise KeyboardInterrupt
    return tuple(state)


def _variables(atoms: Sequence[Var | Literal]) -> dict[Var, None]:
    """As an ordered set, so that a program is worded the same in every process."""
    return dict.fromkeys(var for var in atoms if not isinstance(var, Literal))


def _without(variables: dict[Var, None], others: Sequence[Var]) -> dict[Var, None]:
    dropped = set(others)
    return {var: None for var in variables if var not in dropped}
