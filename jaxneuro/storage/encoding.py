"""A model as a tree of plain values that refers to arrays, and back."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from jaxneuro.core.arrays import Numbers, to_host
from jaxneuro.storage.migrations import migrated
from jaxneuro.storage.schema import KINDS, Kind

type Function = Callable[..., PyTree]


class Writer:
    """Describes a tree, and collects its `arrays`."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self._functions: dict[str, Function] = {}
        self._names = {kind.cls: name for name, kind in KINDS.items()}

    def encode(self, node: PyTree) -> PyTree:
        """What JSON should hold for `node`."""
        if isinstance(node, np.ma.MaskedArray):
            parts = node.data, np.ma.getmaskarray(node), np.asarray(node.fill_value)
            return {"masked": [self._array(part) for part in parts]}
        if eqx.is_array(node):
            return self._array(node)
        if node is None or isinstance(node, bool | int | float | str):
            return node
        if name := self._names.get(type(node)):
            return {"class": name, "fields": self._fields(node, KINDS[name].attributes)}
        if type(node) in (list, tuple):
            return {type(node).__name__: [self.encode(item) for item in node]}
        if isinstance(node, tuple) and hasattr(node, "_fields"):
            fields = self._fields(node, {name: name for name in node._fields})
            return {"namedtuple": type(node).__name__, "fields": fields}
        if type(node) is dict:
            return {"dict": [[self.encode(key), self.encode(value)] for key, value in node.items()]}
        if callable(node) and hasattr(node, "__name__") and not isinstance(node, eqx.Module):
            label = node.__name__
            while self._functions.setdefault(label, node) is not node:
                label += "'"
            return {"function": label}
        raise ValueError(
            f"A {type(node).__name__} cannot be saved: save the arrays that it was built from. "
            "Networks, controllers, memories, maps, methods and results can be."
        )

    def _fields(self, node: PyTree, attributes: dict[str, str]) -> dict[str, PyTree]:
        return {stored: self.encode(getattr(node, own)) for stored, own in attributes.items()}

    def _array(self, array: Numbers) -> dict[str, PyTree]:
        entry: dict[str, PyTree] = {"array": len(self.arrays), "jax": isinstance(array, jax.Array)}
        if isinstance(array, np.generic):
            entry["scalar"] = True
        elif jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
            entry["generator"] = str(jax.random.key_impl(array))
        array = to_host(array)
        if array.dtype.kind not in "biufcU":
            raise ValueError(f"An array of {array.dtype} cannot be saved: convert it to float32.")
        self.arrays[f"arr_{entry['array']}"] = array
        return entry


@dataclasses.dataclass
class Reader:
    """Builds the tree that a file of some `version` describes, from the schema's classes alone."""

    arrays: Mapping[str, np.ndarray]
    version: int
    functions: Mapping[str, Function]

    def decode(self, node: PyTree) -> PyTree:
        """The value that `Writer.encode` described as `node`."""
        match node:
            case {"array": index}:
                return _restored(self.arrays[f"arr_{index}"], node)
            case {"masked": parts}:
                data, mask, filling = map(self.decode, parts)
                return np.ma.MaskedArray(data, mask, fill_value=filling)
            case {"class": name, "fields": fields}:
                values = {field: self.decode(value) for field, value in fields.items()}
                return _built(KINDS[name], migrated(name, values, self.version))
            case {"namedtuple": name, "fields": fields}:
                return _named_tuple(name, tuple(fields))(*map(self.decode, fields.values()))
            case {"list": items}:
                return list(map(self.decode, items))
            case {"tuple": items}:
                return tuple(map(self.decode, items))
            case {"dict": pairs}:
                return {_hashable(self.decode(key)): self.decode(value) for key, value in pairs}
            case {"function": name}:
                return self.functions.get(name) or _missing(name)
            case dict() | list():
                raise ValueError(f"it describes an unknown kind of value, {str(node)[:40]}")
        return node


def _restored(array: np.ndarray, entry: dict[str, PyTree]) -> PyTree:
    if "generator" in entry:
        return jax.random.wrap_key_data(jnp.asarray(array), impl=entry["generator"])
    if entry["jax"] and jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype:
        return jax.device_put(array)
    return array[()] if entry.get("scalar") else array


@functools.cache  # so that two of a kind have one pytree structure
def _named_tuple(name: str, fields: tuple[str, ...]) -> type:
    return collections.namedtuple(name, fields, rename=True)


def _built(kind: Kind, stored: dict[str, PyTree]) -> PyTree:
    values = {own: stored[name] for name, own in kind.attributes.items()}
    if issubclass(kind.cls, tuple):
        return kind.cls(**values)
    for field in dataclasses.fields(kind.cls):
        if field.metadata.get("static"):
            values[field.name] = _hashable(values[field.name])
    # Constructors take what users have, not what is stored, so the fields are set as they were.
    module: Any = object.__new__(kind.cls)
    vars(module).update(values)
    return module


def _hashable(value: PyTree) -> PyTree:
    """Format 1 wrote a NumPy number as an array, which can be neither a key nor static."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_hashable, value))
    return value[()] if isinstance(value, np.ndarray) else value


def _missing(name: str) -> Function:
    def fail(*arguments: Any, **keywords: Any) -> Any:
        raise ValueError(f"This model needs its function: load(path, functions={{{name!r}: ...}}).")

    fail.__name__ = name
    return fail
