"""Remembering compiled code by what a user's function does, and not by which object it is.

JAX keys its caches on a function's identity. It then misses an edit to a variable that the
function reads, and compiles again for every fresh lambda. So each function of a user's is wrapped
in one that equals another just when they trace to the same programs, for every signature with
which compiled code has called them.
"""

import collections
import contextlib
import dataclasses
import functools
import threading
import types
from collections.abc import Callable, Hashable

import equinox as eqx
import jax
from jaxtyping import Array, PyTree

from jaxneuro.core.tracing import is_plain_call
from jaxneuro.execution.forms import Form, split
from jaxneuro.execution.outlines import Same, outline

_LIBRARIES = "jaxneuro", "jax", "jaxlib", "equinox", "optax"  # whose code is not edited
_MOST_VERSIONS = 256


class _Version:
    """One behaviour of a function or class: its program for each method and form seen so far."""

    def __init__(self, code: Hashable, first: Callable) -> None:
        self.code, self.first = code, first
        self.programs: dict[tuple[str | None, Form], Hashable] = {}

    def call(
        self, own: Callable, method: str | None, /, *arguments: PyTree, **keywords: PyTree
    ) -> PyTree:
        outcome = (getattr(own, method) if method else own)(*arguments, **keywords)
        if not is_plain_call():
            signature = method, Form((arguments, keywords))
            if signature not in self.programs:
                self.programs[signature] = None  # so that a method may call its own object
                self.programs[signature] = _program(own, *signature)
        return guarded(outcome) if method else outcome  # such as the user's system for a method

    @functools.cached_property
    def subclass(self) -> type:
        """The user's class, as a type that stands for this version of its methods."""
        cls: PyTree = self.first

        def recording(name: str) -> Callable:
            method = lambda *args, **keywords: self.call(cls, name, *args, **keywords)  # noqa: E731
            return functools.wraps(getattr(cls, name))(method)

        methods = {name: recording(name) for name in _users_methods(cls)}
        return type(cls)(cls.__name__, (cls,), methods | {"_unguarded": cls})


class _Guarded:
    """A user's function, equal to any other of the same version."""

    def __init__(self, fn: Callable, version: _Version) -> None:
        self.__wrapped__, self._version = fn, version

    def __call__(self, /, *arguments: PyTree, **keywords: PyTree) -> PyTree:
        return self._version.call(self.__wrapped__, None, *arguments, **keywords)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Guarded) and other._version is self._version

    def __hash__(self) -> int:
        return id(self._version)

    def __getattr__(self, name: str) -> object:
        return getattr(self.__wrapped__, name)


_versions: collections.deque[_Version] = collections.deque(maxlen=_MOST_VERSIONS)
_lock = threading.Lock()


def guarded[Tree](tree: Tree) -> Tree:
    """`tree`, with the user's functions and modules as they are now."""
    return jax.tree.map(_guard, tree, is_leaf=_hides_code)


def unguarded[Tree](tree: Tree) -> Tree:
    """`tree`, with the user's own functions and modules again."""

    def restore(node: PyTree) -> PyTree:
        if _hides_code(node):
            return _rebuilt(node, getattr(type(node), "_unguarded", type(node)), unguarded)
        return node.__wrapped__ if isinstance(node, _Guarded) else node

    return jax.tree.map(restore, tree, is_leaf=_hides_code)


def _guard(node: PyTree) -> PyTree:
    if _hides_code(node):
        cls: PyTree = type(node)
        is_new = _users_methods(cls) and not hasattr(cls, "_unguarded")
        return _rebuilt(node, _version_of(cls, cls).subclass if is_new else cls, guarded)
    if isinstance(node, _Guarded | type) or not callable(node):
        return node
    inner: PyTree = node.func if isinstance(node, functools.partial) else node
    if inner is node and not _is_users(node):
        return node
    return _Guarded(node, _version_of(node, getattr(inner, "__code__", type(inner))))  # type: ignore[arg-type]


def _version_of(own: Callable, code: Hashable) -> _Version:
    now = functools.cache(functools.partial(_program, own))
    with _lock:
        candidates = [version for version in _versions if version.code == code]
    for version in candidates:
        programs = list(version.programs.items())
        if all(now(*seen) == old for seen, old in programs) if programs else version.first is own:
            break
    else:
        version = _Version(code, own)
    with _lock:
        with contextlib.suppress(ValueError):
            _versions.remove(version)
        _versions.appendleft(version)
    return version


def _program(own: Callable, method: str | None, inputs: Form) -> Hashable:
    def call(arrays: list[Array]) -> tuple[list[Array], Form]:
        arguments, keywords = inputs.filled(arrays)
        outcome = (getattr(own, method) if method else own)(*arguments, **keywords)
        return split(guarded(outcome) if method else outcome)

    try:
        with inputs.settings():
            program, (_, outcome) = jax.make_jaxpr(call, return_shape=True)(inputs.types)
    except Exception:  # the user's own error, which the real call will raise if it matters
        return Same(own)
    return outline(program, own), outcome


def _is_users(definition: object) -> bool:
    module = getattr(definition, "__module__", None) or ""
    return module.partition(".")[0] not in _LIBRARIES


def _hides_code(node: PyTree) -> bool:
    """Whether this is a module with code that is not among its leaves."""
    if not isinstance(node, eqx.Module):
        return False
    cls = type(node)
    statics = (vars(node).get(name) for name in _static_fields(cls))
    return hasattr(cls, "_unguarded") or bool(_users_methods(cls)) or any(map(callable, statics))


@functools.lru_cache(maxsize=1024)
def _static_fields(cls: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(cls) if field.metadata.get("static"))


@functools.lru_cache(maxsize=1024)
def _users_methods(cls: type) -> tuple[str, ...]:
    """The public methods that the user wrote."""
    if not _is_users(cls):
        return ()
    definitions = {name: (base, x) for base in cls.__mro__[::-1] for name, x in vars(base).items()}
    fields = {field.name for field in dataclasses.fields(cls)}
    return tuple(
        name
        for name, (base, definition) in definitions.items()
        if _is_users(base) and isinstance(definition, types.FunctionType) and name not in fields
        if name == "__call__" or not name.startswith("_")
    )


def _rebuilt(module: eqx.Module, cls: type, convert: Callable[[PyTree], PyTree]) -> eqx.Module:
    copy: eqx.Module = object.__new__(cls)
    children, structure = eqx.tree_flatten_one_level(module)
    vars(copy).update(vars(jax.tree.unflatten(structure, convert(children))))
    statics = {name: vars(copy).get(name) for name in _static_fields(cls)}
    vars(copy).update({name: convert(x) for name, x in statics.items() if callable(x)})
    return copy
