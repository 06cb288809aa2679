"""A file that holds up whoever opens it, as a slow file server would."""

import fcntl
import os
import signal

from support.daemon import wait_until


class Lease:
    """It is empty until `give`. The kernel lets a reader go on by itself after 45 s."""

    def __init__(self, path):
        hidden = path.with_name(".new")
        self.descriptor = os.open(hidden, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
        fcntl.fcntl(self.descriptor, fcntl.F_SETSIG, signal.SIGURG)  # which does nothing
        fcntl.fcntl(self.descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        self.path = hidden.rename(path)

    def await_reader(self):
        wait_until(
            lambda: fcntl.fcntl(self.descriptor, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "a reader"
        )

    def give(self, data=b""):
        with open(self.descriptor, "wb") as file:
            file.write(data)
