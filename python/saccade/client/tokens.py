"""The file that the daemon's --token-file names, read as server/access/tokens.c reads it."""

import codecs
import re
from pathlib import Path

from saccade.errors import SaccadeError

_MAX_FILE_BYTES = 8 << 20
_LINE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?!#)([!-~]{1,4096})(?:\s+#.*|\s*)")


def first_token(path: Path) -> str:
    """Bad lines are passed over, as at the daemon's reload. No error quotes the file."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SaccadeError(f"cannot read {path} ({error.strerror}); name a token file") from error
    if len(data) > _MAX_FILE_BYTES:
        raise SaccadeError(f"{path} is larger than {_MAX_FILE_BYTES >> 20} MiB; name a token file")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    for line in data.split(b"\n"):
        if found := _LINE.fullmatch(line):
            return found[1].decode()
    raise SaccadeError(
        f'{path} holds no token; put one on a line of its own, without "Bearer", '
        "and begin any comment with #"
    )
