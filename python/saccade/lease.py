"""One writer at a time among the nodes that share a file system, which need have no locks.

The lease is a folder, since mkdir is atomic on all of them. It holds one empty file, whose name
says who the writer is and whose date is its heartbeat. No two writers have one name, so removing a
dead one's file can never remove a live one's. No two nodes' clocks are ever compared.
"""

import contextlib
import os
import re
import secrets
import socket
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from saccade.features import stopping

HEARTBEAT_S = 1.0
EXPIRY_S = 20.0
_POLL_S = 0.1
_ATTEMPTS = 100


class Writer(NamedTuple):
    host: str
    pid_space: str
    """The same for two processes only if each can look the other up by its number."""
    pid: str
    started: str
    token: str

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"


class HeldError(Exception):
    """Its message says by whom."""


def _pid_space() -> str:
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}-{os.stat('/proc/self/ns/pid').st_ino}"
    except OSError:
        return ""


def _started(pid: str) -> str | None:
    """When it began, which tells it from a later process of that number. None if it has ended."""
    try:
        os.kill(int(pid), 0)
        state, *rest = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except ProcessLookupError:
        return None
    except OSError:  # Another user's, or there is no /proc.
        return ""
    return None if state == "Z" else rest[18]


def _this_writer() -> Writer:
    host = re.sub(r"[^\w.-]", "_", socket.gethostname(), flags=re.ASCII)[:64]
    pid = str(os.getpid())
    return Writer(host, _pid_space(), pid, _started(pid) or "", secrets.token_hex(8))


def _writer_of(path: Path) -> Writer:
    match = re.fullmatch(r"([\w.-]*)\+([\w-]*)\+(\d{1,9})\+(\d*)\+(\w+)", path.name, re.ASCII)
    return Writer(*match.groups()) if match else Writer("an unknown host", "", "0", "", "")


def _heartbeat(path: Path) -> int:
    with path.open("rb") as file:  # Opening makes NFS ask its server, and not its cache.
        return os.fstat(file.fileno()).st_mtime_ns


def _is_alive(path: Path) -> bool:
    writer = _writer_of(path)
    if writer.pid_space and writer.pid_space == _pid_space():
        started = _started(writer.pid)
        if started != "":
            return started == writer.started
    first, began, is_said = _heartbeat(path), time.monotonic(), False
    while (waited := time.monotonic() - began) < EXPIRY_S:
        if waited > 3 * HEARTBEAT_S and not is_said:
            is_said = True
            print(
                f"saccade: waiting {EXPIRY_S:g} s to be sure that {writer} has stopped writing",
                file=sys.stderr,
            )
        time.sleep(_POLL_S)
        stopping.check()
        if _heartbeat(path) != first:
            return True
    return False


def _clear(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError):  # Its writer may finish at any moment.
        for path in list(folder.iterdir()):
            if _is_alive(path):
                raise HeldError(str(_writer_of(path)))
            path.unlink()
    with contextlib.suppress(OSError):  # It fails if another writer has just come in.
        folder.rmdir()


def _take(folder: Path) -> Path:
    path = folder / "+".join(_this_writer())
    for attempt in range(_ATTEMPTS):
        try:
            folder.mkdir()
            path.touch(exist_ok=False)
            # While it was empty, another writer may have removed the folder and made its own.
            if list(folder.iterdir()) == [path]:
                return path
            path.unlink()
        except (FileExistsError, FileNotFoundError):
            time.sleep(min(attempt * 0.01, _POLL_S))
            _clear(folder)
    raise HeldError(f"{folder} keeps changing")


class Lease:
    def __init__(self, path: Path) -> None:
        self._path = path

    def renew(self) -> bool:
        """False if another writer took this one for dead, as it may one that was suspended."""
        try:
            with self._path.open("rb") as file:
                os.utime(file.fileno())
        except FileNotFoundError:
            return False
        return True

    def keep_alive(self, done: threading.Event) -> None:
        while not done.wait(HEARTBEAT_S):
            with contextlib.suppress(OSError):  # The writer meets the same error, and reports it.
                self.renew()


@contextlib.contextmanager
def leased(folder: Path) -> Iterator[Lease]:
    """Raises HeldError if a live writer has it."""
    path = _take(folder)
    lease, done = Lease(path), threading.Event()
    heart = threading.Thread(target=lease.keep_alive, args=(done,), daemon=True)
    try:
        heart.start()
        yield lease
    finally:
        done.set()
        heart.join()
        with contextlib.suppress(OSError):
            path.unlink()
            folder.rmdir()
