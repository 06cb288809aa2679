"""Runs load_generator.c against a server, and reads what it recorded."""

import contextlib
import resource
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.compare import wire
from support.daemon import BUILD, PATIENCE_S, read_timing

GENERATOR = BUILD / "tests" / "load_generator"


@dataclass
class Turn:
    starts_s: np.ndarray  # on time.monotonic's clock
    ends_s: np.ndarray
    timings: list  # each reply's Server-Timing
    replies: list  # the readers' last, each with the body that it answers
    generator_s: float  # of processor time

    @property
    def latencies_ms(self):
        return 1000 * (self.ends_s - self.starts_s)

    @property
    def seconds(self):
        return self.ends_s.max() - self.starts_s.min()

    @property
    def rate(self):
        return len(self.ends_s) / self.seconds


def children_s():
    """Of those that have ended, so not of the daemon."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def for_at_most(seconds):
    def wait(generator):
        with contextlib.suppress(subprocess.TimeoutExpired):
            generator.wait(seconds)

    return wait


def read_turn(folder, bodies, generator_s):
    lines = (line.split("\t") for line in (folder / "requests").read_text().splitlines())
    starts, ends, timings = zip(*lines, strict=True)
    replies = [(file.read_bytes(), bodies[int(file.stem)]) for file in folder.glob("*.reply")]
    timings = [read_timing(timing) for timing in timings if timing]
    return Turn(np.array(starts, float), np.array(ends, float), timings, replies, generator_s)


def generate(port, path, bodies, clients, meanwhile, once=False):
    """Posts the bodies in rotation, or each once, until `meanwhile(generator)` returns."""
    with tempfile.TemporaryDirectory() as name:
        folder, files = Path(name), [str(number) for number in range(len(bodies))]
        for file, body in zip(files, bodies, strict=True):
            (folder / file).write_bytes(wire.request(path, body))
        command = [GENERATOR.resolve(), str(port), str(clients), "once" if once else "repeat"]
        before_s = children_s()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([*command, *files], cwd=folder, **pipes) as generator:
            try:
                generator.stdout.readline()
                meanwhile(generator)
            finally:
                generator.terminate()
            _, complaint = generator.communicate(timeout=PATIENCE_S)
        assert generator.returncode == 0, complaint.decode(errors="replace")
        return read_turn(folder, bodies, children_s() - before_s)
