"""Remembering compiled code by what a user's function does, and not by which object it is.

JAX keys its caches on a function's identity. It then misses an edit to a variable that the
function reads, and compiles again for every fresh lambda. So each function of a user's is wrapped
in one that equals another just when they trace to the same programs, for every signature with
which compiled code has called them.
"""

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax

from jaxneuro.core.arrays import x64_enabled
from jaxneuro.core.programs import Same, outline
from jaxneuro.core.tracing import is_plain_call

Tree = TypeVar("Tree")

_LIBRARIES = "jaxneuro", "jax", "jaxlib", "equinox", "optax"  # whose code is not edited
_METHODS = "step", "apply", "__call__"
_MOST_VERSIONS = 256


class _Signature(NamedTuple):
    method: str | None
    structure: Any
    leaves: tuple[Any, ...]  # descriptions in place of arrays
    x64: bool


class _Version:
    """One behaviour of a function or class: its program for each signature seen so far."""

    def __init__(self, code: Hashable, first: Any) -> None:
        self.code, self.first = code, first
        self.programs: dict[_Signature, Hashable] = {}

    def call(self, own: Any, method: str | None, /, *arguments: Any, **keywords: Any) -> Any:
        outcome = (getattr(own, method) if method else own)(*arguments, **keywords)
        if not is_plain_call():
            leaves, structure = jax.tree.flatten((arguments, keywords))
            signature = _Signature(method, structure, tuple(map(_described, leaves)), x64_enabled())
            if signature not in self.programs:
                self.programs[signature] = None  # so that a method may call its own object
                self.programs[signature] = _program(own, signature)
        return outcome

    @functools.cached_property
    def subclass(self) -> type:
        """The user's class, as a type that stands for this version of its methods."""
        cls = self.first

        def recording(name: str) -> Callable[..., Any]:
            method = lambda *args, **keywords: self.call(cls, name, *args, **keywords)  # noqa: E731
            return functools.wraps(getattr(cls, name))(method)

        methods = {name: recording(name) for name in _METHODS if _is_users(_definer(cls, name))}
        return type(cls)(cls.__name__, (cls,), methods | {"_unguarded": cls})


class _Guarded:
    """A user's function, equal to any other of the same version."""

    def __init__(self, fn: Callable[..., Any], version: _Version) -> None:
        self.__wrapped__, self._version = fn, version

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._version.call(self.__wrapped__, None, *arguments, **keywords)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Guarded) and other._version is self._version

    def __hash__(self) -> int:
        return id(self._version)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)


_versions: collections.deque[_Version] = collections.deque(maxlen=_MOST_VERSIONS)
_lock = threading.Lock()


def guarded(tree: Tree) -> Tree:
    """`tree`, with the user's functions and modules as they are now."""
    return jax.tree.map(_guard, tree, is_leaf=_is_users_module)


def unguarded(tree: Tree) -> Tree:
    """`tree`, with the user's own functions and modules again."""

    def restore(node: Any) -> Any:
        if hasattr(type(node), "_unguarded"):
            return _rebuilt(node, node._unguarded, unguarded)
        return node.__wrapped__ if isinstance(node, _Guarded) else node

    return jax.tree.map(restore, tree, is_leaf=lambda node: hasattr(type(node), "_unguarded"))


def _guard(node: Any) -> Any:
    if _is_users_module(node):
        return _rebuilt(node, _version_of(type(node), type(node)).subclass, guarded)
    if isinstance(node, _Guarded | type) or not callable(node):
        return node
    inner: Any = node.func if isinstance(node, functools.partial) else node
    if inner is node and not _is_users(node):
        return node
    return _Guarded(node, _version_of(node, getattr(inner, "__code__", type(inner))))


def _version_of(own: Any, code: Any) -> _Version:
    now = functools.cache(functools.partial(_program, own))
    with _lock:
        candidates = [version for version in _versions if version.code == code]
    for version in candidates:
        programs = list(version.programs.items())
        if all(now(seen) == old for seen, old in programs) if programs else version.first is own:
            break
    else:
        version = _Version(code, own)
    with _lock:
        with contextlib.suppress(ValueError):
            _versions.remove(version)
        _versions.appendleft(version)
    return version


def _program(own: Any, signature: _Signature) -> Hashable:
    results = []

    def call(*arrays: Any) -> Any:
        values = iter(arrays)
        leaves = [next(values) if _is_description(x) else x.value for x in signature.leaves]
        arguments, keywords = jax.tree.unflatten(signature.structure, leaves)
        fn = getattr(own, signature.method) if signature.method else own
        outcome, structure = jax.tree.flatten(fn(*arguments, **keywords))
        results.append((structure, tuple(None if eqx.is_array(x) else x for x in outcome)))
        return list(filter(eqx.is_array, outcome))

    try:
        with jax.enable_x64(signature.x64):
            traced = jax.make_jaxpr(call)(*filter(_is_description, signature.leaves))
    except Exception:  # the user's own error, which the real call will raise if it matters
        return Same(own)
    return outline(traced, own), *results


class _Static(NamedTuple):
    value: Any


def _described(leaf: Any) -> Any:
    if not eqx.is_array(leaf):
        return _Static(leaf)
    kind = jax.typeof(leaf)
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type)


def _is_description(leaf: Any) -> bool:
    return isinstance(leaf, jax.ShapeDtypeStruct)


def _definer(cls: type, name: str) -> Any:
    return next((base for base in cls.__mro__ if name in vars(base)), None)


def _is_users(definition: Any) -> bool:
    module = getattr(definition, "__module__", None) or ""
    return definition is not None and module.partition(".")[0] not in _LIBRARIES


def _is_users_module(node: Any) -> bool:
    return isinstance(node, eqx.Module) and _has_users_methods(type(node))


@functools.lru_cache(maxsize=1024)
def _has_users_methods(cls: type) -> bool:
    return not hasattr(cls, "_unguarded") and any(_is_users(_definer(cls, x)) for x in _METHODS)


def _rebuilt(module: Any, cls: type, convert: Callable[[Any], Any]) -> Any:
    children, structure = eqx.tree_flatten_one_level(module)
    copy: Any = object.__new__(cls)
    vars(copy).update(vars(jax.tree.unflatten(structure, convert(children))))
    return copy
