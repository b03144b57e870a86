"""Writing a file so that it appears whole or not at all."""

import contextlib
import errno
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

UNFINISHED = ".jaxneuro-unfinished-"


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[IO[bytes]]:
    """A file that replaces `path` once the block ends without an error."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    path.parent.stat()  # so that a missing folder is reported by its own name
    draft = path.with_name(UNFINISHED + uuid.uuid4().hex)
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
