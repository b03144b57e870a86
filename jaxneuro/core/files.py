"""Writing a file so that it appears whole or not at all."""

import contextlib
import errno
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[IO[bytes]]:
    """A file that replaces `path` once the block ends without an error.

    As with a plain `open`, a symbolic link is followed, and the old file's permissions stay.
    """
    path = Path(os.path.realpath(path)) if path.is_symlink() else path
    path.parent.stat()  # so that a missing folder is reported by its own name
    old = _replaceable(path)
    draft = path.with_name(f".jaxneuro-unfinished-{uuid.uuid4().hex}")
    mode = stat.S_IMODE(old.st_mode) if old else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old:
                with contextlib.suppress(PermissionError, AttributeError):  # or not on Unix
                    os.chown(draft, old.st_uid, old.st_gid)
                draft.chmod(mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _replaceable(path: Path) -> os.stat_result | None:
    try:
        old = path.stat()
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(old.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if not stat.S_ISREG(old.st_mode):
        raise ValueError(f"{path} is a device or a pipe: name an ordinary file.")
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    return old
