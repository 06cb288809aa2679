"""What Linux counts for a process and all its descendants."""

import contextlib
import os
import threading
import time
from collections import Counter
from pathlib import Path

SPIN_S = 0.3  # Longer than any contender's idle threads spin.


def read(path):
    """A thread may end at any time."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return path.read_text()
    return ""


def threads(pid):
    return list(Path(f"/proc/{pid}/task").glob("[0-9]*"))


def tree(pid):
    children = (child for task in threads(pid) for child in read(task / "children").split())
    return [pid, *(each for child in children for each in tree(int(child)))]


def memory_mb(pid):
    """Resident memory. What the tree's processes share counts once, and in full."""
    anonymous_kb, files_kb = 0, Counter()
    for each in tree(pid):
        own = Counter()
        for line in read(Path(f"/proc/{each}/smaps")).splitlines():
            name, *fields = line.split()
            if not name.endswith(":"):
                mapping = tuple(fields[1:4])  # its offset, device and inode
            elif name in ("Rss:", "Anonymous:"):
                own[mapping] += int(fields[0]) * (1 if name == "Rss:" else -1)
        files_kb |= own
        rollup = read(Path(f"/proc/{each}/smaps_rollup")).partition("Pss_Anon:")[2]
        anonymous_kb += int(rollup.split()[0]) if rollup else 0
    return (anonymous_kb + files_kb.total()) / 1024


def settle(pid):
    """Waits for the tree's other threads to stop spinning."""
    own, deadline = str(threading.get_native_id()), time.monotonic() + SPIN_S
    others = [task / "stat" for each in tree(pid) for task in threads(each) if task.name != own]
    while any(") R " in read(stat) for stat in others) and time.monotonic() < deadline:
        time.sleep(0.01)


def others_s():
    """Grows by the time that other programs take on our CPUs, or a hypervisor takes from them.

    A child counts as ours only once it has been waited for.
    """
    ours, ticks = {f"cpu{number}" for number in os.sched_getaffinity(0)}, 0
    for name, *fields in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in ours:
            user, nice, system, _, _, _, _, stolen = map(int, fields[:8])
            ticks += user + nice + system + stolen
    return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])
