"""`save` and `load`."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import PyTree

from jaxneuro.core.archive import DAMAGE, read_arrays
from jaxneuro.core.files import atomically
from jaxneuro.storage.encoding import Function, Reader, Writer
from jaxneuro.storage.schema import FORMAT_VERSION

_MANIFEST = "jaxneuro"


def save(path: str | os.PathLike[str], model: PyTree) -> None:
    """Write a model to a file, which appears whole or not at all.

    Args:
        path: The file. If it exists, its permissions are kept; a symbolic link is followed.
        model: A network, controller, memory, map, method or result, or dicts, lists and tuples
            of them. Of a function of your own, such as a `Map`'s, only the name is written:
            give it to `load` again.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     jn.save(f"{folder}/henon.npz", jn.maps.Henon(a=1.2))
        ...     jn.load(f"{folder}/henon.npz")
        Henon(a=1.2, b=0.3)
    """
    writer = Writer()
    manifest = json.dumps({"version": FORMAT_VERSION, "model": writer.encode(model)})
    try:
        Reader(writer.arrays, FORMAT_VERSION, {}).decode(json.loads(manifest)["model"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"This model cannot be saved, as it would not open: {error}") from error
    entries: Any = writer.arrays | {_MANIFEST: np.frombuffer(manifest.encode(), np.uint8)}
    with atomically(Path(path)) as file:
        np.savez(file, **entries)


def load(
    path: str | os.PathLike[str], *, functions: Mapping[str, Function] | None = None
) -> PyTree:
    """Read what `save` wrote, in this release or any earlier one. No code is run.

    Args:
        path: The file.
        functions: Your own functions that the model held, by name. One that is left out raises
            an error if it is ever called.

    Returns:
        The model. With x64 off, its float64 arrays are NumPy's, so that they keep their digits.
    """
    with open(path, "rb") as file:
        try:
            arrays = read_arrays(file)
            manifest = json.loads(arrays[_MANIFEST].tobytes())
            version = manifest["version"]
            if version <= FORMAT_VERSION:
                return Reader(arrays, version, functions or {}).decode(manifest["model"])
        except (*DAMAGE, AttributeError, KeyError, TypeError) as error:
            raise ValueError(
                f"{path} is cut off, damaged, or not written by jaxneuro.save: {error}"
            ) from error
    raise ValueError(
        f"{path} has format version {version}, but this jaxneuro reads up to "
        f"{FORMAT_VERSION}: upgrade it."
    )
