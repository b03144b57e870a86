"""A folder of a sweep's finished parts."""

import json
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxneuro.core.files import UNFINISHED, atomically

_MANIFEST, _VERSION = "jaxneuro-checkpoint.json", 1


class Checkpoint:
    """Parts are named by the items that they hold, so any chunk size can resume from them."""

    def __init__(self, folder: str | os.PathLike[str], identity: dict[str, str]) -> None:
        self._folder, self._writes = Path(folder), jax.process_index() == 0
        manifest, expected = self._folder / _MANIFEST, {"version": _VERSION, **identity}
        if manifest.is_file():
            self._require_same(manifest, expected)
        elif self._folder.exists() and not self._is_vacant():
            raise ValueError(
                f"checkpoint {folder} holds files that are not a sweep's: name a new folder."
            )
        self._parts = sorted(self._folder.glob("jaxneuro-part-*.npz"))
        if jax.process_count() > 1:
            multihost_utils.assert_equal(
                len(self._parts), "Every host must see the same checkpoint folder."
            )
        if self._writes and not manifest.is_file():
            self._folder.mkdir(parents=True, exist_ok=True)
            with atomically(manifest) as file:
                file.write(json.dumps(expected, indent=1).encode())

    def read(self) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Each stored part, with the index of its first item. A damaged one is computed again."""
        for path in self._parts:
            try:
                with path.open("rb") as file, np.load(file) as stored:
                    first, *arrays = (stored[f"arr_{i}"] for i in range(len(stored)))
            except (zipfile.BadZipFile, EOFError, KeyError, ValueError):
                continue
            yield int(first), arrays

    def write(self, first: int, arrays: list[np.ndarray]) -> None:
        """Store a part."""
        if self._writes:
            with atomically(self._folder / f"jaxneuro-part-{first}-{len(arrays[0])}.npz") as file:
                np.savez(file, first, *arrays)

    def _is_vacant(self) -> bool:
        return self._folder.is_dir() and all(
            p.name.startswith(UNFINISHED) for p in self._folder.iterdir()
        )

    def _require_same(self, manifest: Path, expected: dict[str, object]) -> None:
        try:
            found = json.loads(manifest.read_bytes())
        except ValueError:
            raise ValueError(f"{manifest} is damaged: delete its folder to start again.") from None
        for name, value in expected.items():
            if found.get(name) != value:
                raise ValueError(
                    f"checkpoint {self._folder} was made with another {name}: "
                    "name a new folder, or delete this one to start again."
                )
