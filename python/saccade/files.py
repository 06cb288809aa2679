"""Writing files so that a reader, such as a reloading daemon, never sees half of one."""

import contextlib
import os
import secrets
from pathlib import Path

from saccade.errors import SaccadeError


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content`, making its folder if need be, or leave it as it was."""
    partial = path.parent / f".saccade-{secrets.token_hex(8)}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise SaccadeError(
            f"cannot write {path} ({error.strerror}); name a file in a writable folder"
        ) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
