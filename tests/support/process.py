"""What Linux counts for a process."""

import time
from pathlib import Path


def _stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def page_faults(pid):
    fields = _stat(pid)
    return int(fields[7]) + int(fields[9])


def cpu_ticks(pid):
    fields = _stat(pid)
    return int(fields[11]) + int(fields[12])


def memory_mb(pid, name="VmRSS"):
    """VmRSS is the resident size now, and VmHWM its peak."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name)) / 1024


def thread_names(pid):
    return [path.read_text().strip() for path in Path(f"/proc/{pid}/task").glob("*/comm")]


def is_idle(pid, name):
    """Whether the threads of that name sleep through a tenth of a second."""

    def states():
        try:
            texts = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status")]
        except (FileNotFoundError, ProcessLookupError):  # A library's thread has just ended.
            return ["running"]
        texts = [text for text in texts if f"Name:\t{name}\n" in text]
        return [
            line
            for text in texts
            for line in text.splitlines()
            if "ctxt" in line or "State" in line
        ]

    before = states()
    time.sleep(0.1)
    return before == states() and not any("running" in line for line in before)


def descriptors(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def libraries(pid):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {Path(line.split(maxsplit=5)[-1]) for line in lines if ".so" in line}
