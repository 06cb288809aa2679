"""A daemon's process, which does not outlive the Python process that started it."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
import weakref
from collections.abc import Sequence
from pathlib import Path

from saccade.errors import SaccadeError

STOP_TIMEOUT_S = 10

_KILL_TIMEOUT_S = 10
_MAX_SOCKET_PATH_BYTES = 107
_POLL_S = 0.005
_PREFIX = "saccade: "

# Its input is a pipe from us, which ends however we do. PR_SET_PDEATHSIG would not serve: it fires
# when the thread that started the daemon ends, and it cannot remove the folder.
_WATCHER = """
read -r pid && read -r _
kill "$pid"
rm -rf -- "$1"
left=$2
while [ "$left" -gt 0 ] && kill -0 "$pid"; do sleep 1; left=$((left - 1)); done
[ "$left" -gt 0 ] || kill -9 "$pid"
"""

_watchers: "weakref.WeakSet[subprocess.Popen[bytes]]" = weakref.WeakSet()


def _leave_watchers() -> None:
    """A forked worker that kept a pipe open would keep the daemon after its parent had gone."""
    for watcher in _watchers:
        if watcher.stdin:
            watcher.stdin.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_watchers)


def find_binary(given: str | os.PathLike[str] | None) -> str:
    if named := given or os.environ.get("SACCADE_BINARY"):
        if found := shutil.which(os.path.expanduser(named)):
            return found
        raise SaccadeError(
            f"{'binary' if given else 'SACCADE_BINARY'} is {os.fspath(named)}, which is not a "
            "program that can be run; name the daemon, such as build/saccade in a checkout"
        )
    checkout = Path(__file__).resolve().parent.parent.parent.parent
    for candidate in ("saccade", str(checkout / "build/saccade"), "build/saccade"):
        if found := shutil.which(candidate):
            return found
    raise SaccadeError(
        "the saccade daemon is not on the PATH, and pip does not install it; run make in a "
        "checkout of saccade, and set SACCADE_BINARY to the build/saccade that it makes"
    )


def _private_folder() -> Path:
    longest = os.path.join(tempfile.gettempdir(), "saccade-12345678", "socket")
    fits = len(os.fsencode(longest)) <= _MAX_SOCKET_PATH_BYTES
    return Path(tempfile.mkdtemp(prefix="saccade-", dir=None if fits else "/tmp"))


def _message(line: str) -> str:
    try:
        return str(json.loads(line)["message"])
    except (ValueError, KeyError, TypeError):
        return line


def _end(process: "subprocess.Popen[bytes]") -> None:
    try:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(STOP_TIMEOUT_S)
    finally:
        process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # stuck in a driver, say
            process.wait(_KILL_TIMEOUT_S)


class Daemon:
    """Both of its processes have sessions of their own, so Ctrl-C reaches neither."""

    def __init__(self, binary: str, arguments: Sequence[str], start_timeout_s: float) -> None:
        self._owner = os.getpid()
        self._final_log = ""
        self._cleanup = contextlib.ExitStack()
        try:
            self._start(binary, arguments)
            self._wait_until_ready(start_timeout_s)
        except BaseException:
            self.stop()
            raise

    def _start(self, binary: str, arguments: Sequence[str]) -> None:
        try:
            self._folder = _private_folder()
            self._cleanup.callback(self._remove_folder)
            self.url = f"unix:{self._folder}/socket"
            watcher = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHER, "saccade-watcher", self._folder, str(STOP_TIMEOUT_S)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            _watchers.add(self._cleanup.enter_context(watcher))
            self._cleanup.callback(watcher.kill)
            assert watcher.stdin
            own = [f"--listen={self.url}", f"--ready-file={self._folder}/ready"]
            with (self._folder / "log").open("wb") as log:
                process = subprocess.Popen(
                    [binary, "serve", *own, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    # The image sets it, but nobody would read a token in this log.
                    env=os.environ | {"SACCADE_AUTO_TOKEN": "false"},
                    start_new_session=True,
                )
            self._cleanup.callback(_end, process)
            self.pid = process.pid
            watcher.stdin.write(b"%d\n" % self.pid)
        except (OSError, ValueError) as error:
            raise SaccadeError(
                f"cannot start {binary} ({error}); "
                "check that it runs on this machine, and that TMPDIR is writable"
            ) from error

    def _wait_until_ready(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while not (self._folder / "ready").exists():
            if ending := self._ending(_POLL_S):
                last = self._last_message()
                if last.startswith(_PREFIX) and ending.startswith("exited"):
                    raise SaccadeError(last.removeprefix(_PREFIX))
                raise SaccadeError(
                    f"the daemon {ending} as it started{self._log_ends()}; "
                    "try the model with saccade check"
                )
            if time.monotonic() > deadline:
                raise SaccadeError(
                    f"the daemon was not ready after {timeout_s:g} s{self._log_ends()}; "
                    "raise start_timeout_s"
                )

    def _log_ends(self) -> str:
        return f" (its log ends: {last})" if (last := self._last_message()) else ""

    def report_death(self) -> str | None:
        """A sentence on how it ended, if it has. Its sockets close a moment earlier."""
        if os.getpid() != self._owner or not (ending := self._ending(1)):
            return None
        return f"the private daemon {ending}{self._log_ends()}; start another with saccade.serve"

    def _ending(self, wait_s: float) -> str | None:
        deadline = time.monotonic() + wait_s
        try:
            # It is not reaped, so that the watcher's pid cannot come to mean another process.
            while not (end := os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
                if time.monotonic() >= deadline:
                    return None
                time.sleep(_POLL_S)
        except ChildProcessError:
            return "exited"
        how = "exited with status" if end.si_code == os.CLD_EXITED else "was killed by signal"
        return f"{how} {end.si_status}"

    def log(self) -> str:
        try:
            return (self._folder / "log").read_text("utf-8", "replace")
        except OSError:
            return self._final_log

    def _last_message(self) -> str:
        return _message(self.log().strip().rpartition("\n")[2].strip())

    def _remove_folder(self) -> None:
        self._final_log = self.log()
        shutil.rmtree(self._folder, ignore_errors=True)

    def stop(self) -> None:
        """In a forked child this does nothing, since the parent still needs the daemon."""
        if os.getpid() == self._owner:
            self._cleanup.close()
