"""Recognising a Python function in another process."""

import dis
import functools
import hashlib
import numbers
import re
import types
from typing import Any

import jax
import numpy as np

from jaxneuro.core.jobs import digest


def identity(fn: Any) -> str:
    """A digest of a function's code, and of the numbers, strings and arrays that it reads.

    Lists, dicts and other objects are left out, since they often count or log the calls.
    """
    text = repr((fn, _contents(fn, set())))
    return hashlib.sha256(re.sub(r" at 0x\w+", "", text).encode()).hexdigest()


def _contents(value: Any, seen: set[Any]) -> Any:
    match value:
        case np.ndarray() | jax.Array() if value.dtype != object:
            return value.shape, digest(value)
        case numbers.Number() | str():
            return value
        case tuple():
            return [_contents(item, seen) for item in value]
        case functools.partial():
            return _contents((value.func, value.args, *value.keywords.items()), seen)
        case types.MethodType():
            return _contents(value.__func__, seen)
        case types.CodeType():
            return value.co_code, value.co_names, _contents(value.co_consts, seen)
        case types.FunctionType() if value not in seen:
            # A library's own globals may be caches, so only the first function's module is read.
            own = all(other.__module__ == value.__module__ for other in seen)
            defaults = value.__defaults__, *(value.__kwdefaults__ or {}).items()
            parts = value.__code__, defaults, *(_read_by(value) if own else ())
            return _contents(parts, seen | {value})
    return getattr(value, "__name__", type(value).__name__)


def _read_by(fn: types.FunctionType) -> list[tuple[str, Any]]:
    """The outer variables that a function reads and does not itself assign."""
    code = fn.__code__
    cells = zip(code.co_freevars, fn.__closure__ or (), strict=True)
    outer = {name: fn.__globals__[name] for name in code.co_names if name in fn.__globals__}
    outer |= {name: cell.cell_contents for name, cell in cells}
    stores = ("STORE_GLOBAL", "STORE_DEREF")
    assigned = {step.argval for step in dis.get_instructions(code) if step.opname in stores}
    return [item for item in outer.items() if item[0] not in assigned]
