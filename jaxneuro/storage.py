"""Saving and loading: one NumPy `.npz` file of arrays, with a JSON description of their tree.

Loading builds only the classes listed here, from plain values. A stored class's name and fields
are part of the format: changing them takes a new `FORMAT_VERSION` and a migration.
"""

import collections
import dataclasses
import json
import os
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxneuro import control, fuzzy, hopfield, maps, optimize, rbf, swarm
from jaxneuro.control.controller import Custom as CustomController
from jaxneuro.core.arrays import to_host
from jaxneuro.core.driver import Run
from jaxneuro.core.files import atomically
from jaxneuro.core.sweep import Sweep
from jaxneuro.fuzzy.tnorms import Zadeh
from jaxneuro.hopfield import mean_field, momentum, transient_chaos
from jaxneuro.hopfield.adaptive import Striding
from jaxneuro.rbf.scaling import Standardiser
from jaxneuro.swarm import cma, pso, sacpso

FORMAT_VERSION = 1

_MANIFEST = "jaxneuro"
_UNEXPORTED: dict[str, list[type]] = {
    "core": [Run, Sweep],
    "control": [CustomController],
    "fuzzy": [Zadeh],
    "hopfield": [
        mean_field.Bits,
        mean_field.Edges,
        momentum.Motion,
        transient_chaos.Inhibited,
        Striding,
    ],
    "rbf": [Standardiser],
    "swarm": [pso.Particles, sacpso.Flock, sacpso.Proposal, cma.Cloud, cma.Generation],
}
_CLASSES: dict[str, Any] = {
    f"{package.__name__.removeprefix('jaxneuro.')}.{name}": member
    for package in (control, fuzzy, hopfield, maps, optimize, rbf, swarm)
    for name in package.__all__
    if isinstance(member := getattr(package, name), type) and issubclass(member, eqx.Module)
} | {f"{package}.{kind.__name__}": kind for package, kinds in _UNEXPORTED.items() for kind in kinds}
_NAMES = {kind: name for name, kind in _CLASSES.items()}


def save(path: str | os.PathLike[str], model: Any) -> None:
    """Write a network, controller, memory, method or result, or a dict or list of them.

    The file appears whole or not at all. Of a function of your own, such as a `Map`'s, only the
    name is written: give it to `load` again.
    """
    writer = _Writer()
    manifest = json.dumps({"version": FORMAT_VERSION, "model": writer.encode(model)})
    with atomically(Path(path)) as file:
        np.savez(file, *writer.arrays, **{_MANIFEST: np.frombuffer(manifest.encode(), np.uint8)})  # type: ignore[arg-type]


def load(
    path: str | os.PathLike[str], *, functions: Mapping[str, Callable[..., Any]] | None = None
) -> Any:
    """Read what `save` wrote. No code is run, and no digit is lost whatever the x64 flag.

    Args:
        path: The file.
        functions: Your own functions that the model held, by name. One that is left out raises
            an error if it is ever called.
    """
    with open(path, "rb") as file:
        try:
            stored = np.lib.npyio.NpzFile(file, allow_pickle=False)
            manifest = json.loads(stored[_MANIFEST].tobytes())
            if manifest["version"] <= FORMAT_VERSION:
                return _decode(manifest["model"], stored, functions or {})
        except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"{path} is cut off, damaged, or not written by jaxneuro.save: {error}"
            ) from error
    raise ValueError(
        f"{path} has format version {manifest['version']}, but this jaxneuro reads up to "
        f"{FORMAT_VERSION}: upgrade it."
    )


class _Writer:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._functions: dict[str, Any] = {}

    def encode(self, node: Any) -> Any:
        if eqx.is_array(node):
            return self._array(node)
        if node is None or isinstance(node, bool | int | float | str):
            return node
        if type(node) in _NAMES:
            fields = {name: self.encode(getattr(node, name)) for name in _fields(type(node))}
            return {"class": _NAMES[type(node)], "fields": fields}
        if type(node) in (list, tuple):
            return {type(node).__name__: [self.encode(item) for item in node]}
        if isinstance(node, tuple) and hasattr(node, "_fields"):
            fields = {name: self.encode(getattr(node, name)) for name in node._fields}
            return {"namedtuple": type(node).__name__, "fields": fields}
        if type(node) is dict:
            return {"dict": [[self.encode(key), self.encode(value)] for key, value in node.items()]}
        if callable(node) and hasattr(node, "__name__") and not isinstance(node, eqx.Module):
            name = node.__name__
            while self._functions.setdefault(name, node) is not node:
                name += "'"
            return {"function": name}
        raise ValueError(
            f"A {type(node).__name__} cannot be saved: save the arrays that it was built from. "
            "Networks, controllers, memories, maps, methods and results can be."
        )

    def _array(self, array: Any) -> dict[str, Any]:
        entry: dict[str, Any] = {"array": len(self.arrays), "jax": isinstance(array, jax.Array)}
        if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
            entry["generator"] = str(jax.random.key_impl(array))
        array = to_host(array)
        if array.dtype.kind not in "biufcU":
            raise ValueError(f"An array of {array.dtype} cannot be saved: convert it to float32.")
        self.arrays.append(array)
        return entry


def _decode(node: Any, stored: Any, functions: Mapping[str, Callable[..., Any]]) -> Any:
    def inner(node: Any) -> Any:
        return _decode(node, stored, functions)

    match node:
        case {"array": index, "generator": generator}:
            return jax.random.wrap_key_data(stored[f"arr_{index}"], impl=generator)
        case {"array": index, "jax": on_device}:
            array = stored[f"arr_{index}"]
            fits = on_device and jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype
            return jax.device_put(array) if fits else array
        case {"class": name, "fields": fields}:
            return _build(
                _CLASSES[name], {field: inner(fields[field]) for field in _fields(_CLASSES[name])}
            )
        case {"namedtuple": name, "fields": fields}:
            return collections.namedtuple(name, fields)(*map(inner, fields.values()))
        case {"list": items}:
            return list(map(inner, items))
        case {"tuple": items}:
            return tuple(map(inner, items))
        case {"dict": pairs}:
            return {inner(key): inner(value) for key, value in pairs}
        case {"function": name}:
            return functions.get(name) or _missing(name)
    return node


def _fields(kind: Any) -> list[str]:
    return (
        list(kind._fields)
        if issubclass(kind, tuple)
        else [f.name for f in dataclasses.fields(kind)]
    )


def _build(kind: Any, fields: dict[str, Any]) -> Any:
    if issubclass(kind, tuple):
        return kind(**fields)
    # Constructors take what users have, not what is stored, so the fields are set as they were.
    module = object.__new__(kind)
    vars(module).update(fields)
    return module


def _missing(name: str) -> Callable[..., Any]:
    def fail(*arguments: Any, **keywords: Any) -> Any:
        raise ValueError(f"This model needs its function: load(path, functions={{{name!r}: ...}}).")

    fail.__name__ = name
    return fail
