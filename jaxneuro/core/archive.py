"""Reading a NumPy `.npz` archive that may be damaged."""

import math
import zipfile
import zlib
from typing import IO

import numpy as np

from jaxneuro.core.checks import require_memory

DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError)
"""What `read_arrays` raises for an archive that is cut off or damaged."""


def read_arrays(file: IO[bytes]) -> dict[str, np.ndarray]:
    """Every array by name. Nothing is parsed or allocated before it has passed its checksum."""
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        for member in members:
            known = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if not known or member.header_offset < 0:
                raise ValueError(f"the record of {member.filename} makes no sense")
        require_memory("Its arrays", sum(m.file_size for m in members), "use a larger machine")
        if name := archive.testzip():
            raise ValueError(f"{name} fails its checksum")
        return {m.filename.removesuffix(".npy"): _read_array(archive, m) for m in members}


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} is not as long as its header says")
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)
