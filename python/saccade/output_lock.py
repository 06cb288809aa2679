"""Keeping two commands from writing one output, on one node or on several."""

import contextlib
import fcntl
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from saccade.errors import SaccadeError
from saccade.files import hidden_beside, remove_abandoned, writing
from saccade.lease import HeldError, Lease, leased

Item = TypeVar("Item")


class OutputLock:
    def __init__(self, output: Path, lease: Lease) -> None:
        self._output = output
        self._lease = lease

    def confirm(self) -> None:
        """Due before each change to the output or its journal."""
        with writing(self._output):
            if self._lease.renew():
                return
        raise SaccadeError(
            f"another command took over {self._output} while this one was suspended or cut off; "
            "let that one finish, since it has what this one had stored"
        )

    def confirmed(self, items: Iterable[Item]) -> Iterator[Item]:
        """For what goes into a partial file. A later takeover removes that, so it is never used."""
        self.confirm()
        yield from items
        self.confirm()


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Where locks work, this keeps the output even for a writer that is suspended."""
    with contextlib.ExitStack() as stack:
        while True:
            file = stack.enter_context(path.open("ab"))
            try:
                fcntl.flock(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise HeldError("it holds the lock") from None
            except OSError:  # Lustre, unless it is mounted with flock, and NFS with no lockd.
                break
            # The last holder may have removed this file between our opening and locking it.
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    break
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                path.unlink()


@contextlib.contextmanager
def lock_output(output: Path, flag: str = "-o") -> Iterator[OutputLock]:
    """What a killed command leaves behind does not stop the next. `flag` names the output."""
    with contextlib.ExitStack() as stack:
        try:
            with writing(output):
                output.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(_locked(hidden_beside(output, "lock")))
                lock = OutputLock(
                    output, stack.enter_context(leased(hidden_beside(output, "writer")))
                )
        except HeldError as holder:
            raise SaccadeError(
                f"another command is writing {output} ({holder}); wait for it, or give each its "
                f"own {flag}"
            ) from None
        remove_abandoned(output)
        try:
            yield lock
        except SaccadeError:
            lock.confirm()  # A takeover is then the true cause.
            raise


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise SaccadeError(f"{path} exists already; remove it, or name another file with -o")
