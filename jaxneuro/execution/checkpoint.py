"""A folder of a sweep's finished parts."""

import functools
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxneuro.core.archive import DAMAGE, read_arrays
from jaxneuro.core.files import atomically

_MANIFEST, _VERSION = "jaxneuro-checkpoint.json", 2
_FUNCTION = "function, precision or version of JAX"
_LEFT_BY_THE_SYSTEM = {"lost+found", "System Volume Information", "$RECYCLE.BIN", "Thumbs.db"}


class Checkpoint:
    """Parts are named by the items that they hold, so any chunk size can resume from them.

    Attributes:
        in_doubt: Whether the program cannot show that the parts are its own, since it calls Python
            or other software worded it. Some must then be computed again, before `accept`.
    """

    def __init__(
        self, folder: str | os.PathLike[str], grid: str, key: str, function: str, calls_python: bool
    ) -> None:
        self._folder, self._writes = Path(folder), jax.process_index() == 0
        self._identity = {"grid": grid, "key": key, _FUNCTION: function, "software": _software()}
        begun = (self._folder / _MANIFEST).is_file()
        if not begun and self._folder.exists() and not self._is_vacant():
            raise ValueError(
                f"checkpoint {folder} holds files that are not a sweep's: name a new folder."
            )
        self.in_doubt = begun and (not self._is_same() or calls_python)
        self._parts = sorted(self._folder.glob("jaxneuro-part-*.npz"))
        if jax.process_count() > 1:
            multihost_utils.assert_equal(
                len(self._parts), "Every host must see the same checkpoint folder."
            )
        if not begun:
            self.accept()

    def accept(self) -> None:
        """Record that the folder belongs to this sweep."""
        self.in_doubt = False
        if self._writes:
            self._folder.mkdir(parents=True, exist_ok=True)
            with atomically(self._folder / _MANIFEST) as file:
                file.write(json.dumps({"version": _VERSION, **self._identity}, indent=1).encode())

    def refusal(self, cause: str = _FUNCTION) -> ValueError:
        """The error for a folder that belongs to another sweep."""
        return ValueError(
            f"checkpoint {self._folder} was made with another {cause}: "
            "name a new folder, or delete this one to start again."
        )

    def read(self, count: int) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Each part's first item and `count` arrays. A damaged part is left to compute again."""
        for path in self._parts:
            with path.open("rb") as file:
                try:
                    stored = read_arrays(file)
                    first, *arrays = (stored[f"arr_{i}"] for i in range(len(stored)))
                except (*DAMAGE, KeyError):
                    continue
            if len(arrays) == count:
                yield int(first), arrays
            elif self.in_doubt:
                raise self.refusal()

    def write(self, first: int, arrays: list[np.ndarray]) -> None:
        """Store a part."""
        if self._writes:
            with atomically(self._folder / f"jaxneuro-part-{first}-{len(arrays[0])}.npz") as file:
                np.savez(file, first, *arrays)

    def _is_vacant(self) -> bool:
        return self._folder.is_dir() and all(
            p.name.startswith(".") or p.name in _LEFT_BY_THE_SYSTEM for p in self._folder.iterdir()
        )

    def _is_same(self) -> bool:
        """Whether this very program wrote the folder; refuse it if another sweep surely did."""
        manifest = self._folder / _MANIFEST
        try:
            found = json.loads(manifest.read_bytes())
            newer = found["version"] > _VERSION
            differing = {name for name, own in self._identity.items() if found.get(name) != own}
        except KeyError, TypeError, ValueError:
            raise ValueError(f"{manifest} is damaged: delete its folder to start again.") from None
        if newer:
            raise ValueError(f"checkpoint {self._folder} needs a newer jaxneuro: upgrade it.")
        for name in "grid", "key":
            if name in differing:
                raise self.refusal(name)
        if differing == {_FUNCTION}:
            raise self.refusal()
        return _FUNCTION not in differing


@functools.cache
def _software() -> str:
    """JAX's version and a digest of this package, either of which can reword a program."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"jax {jax.__version__}, jaxneuro {digest[:16]}"
