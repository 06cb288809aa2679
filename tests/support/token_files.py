"""Token files as people save them. Each holds FIRST and then SECOND."""

import codecs
import re

from support.daemon import REPOSITORY

_PRINTED = re.search(r"```text\n(.*?)```", (REPOSITORY / "docs/access.md").read_text(), re.S)[1]
FIRST, SECOND = re.findall(r"^\w+", _PRINTED, re.MULTILINE)
_WINDOWS = f"# Zoë's\r\n\r\n{FIRST}\r\n{SECOND}\t# Bob\r\n"

TOKEN_FILES = {
    "as the docs print it": _PRINTED.encode(),
    "indented, with no last newline": f"  #{SECOND}0\n\t{FIRST} \n {SECOND}".encode(),
    "Notepad": _WINDOWS.encode("utf-8-sig"),
    "Latin-1": _WINDOWS.encode("latin-1"),
    "PowerShell": _WINDOWS.encode("utf-16"),
    "big-endian": codecs.BOM_UTF16_BE + _WINDOWS.encode("utf-16-be"),
    "joined": b"".join(f"{line}\n".encode("utf-8-sig") for line in ("#", FIRST, SECOND)),
}
