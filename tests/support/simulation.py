"""The daemon on the simulated CUDA runtime, which tests/cuda_sim/sim.h describes."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from support.daemon import BUILD, DEVICE, Daemon

SIMULATED_BINARY = BUILD / "sim" / "saccade"


@dataclass
class Step:
    gpu: int
    kind: str
    start_ns: int
    end_ns: int
    bytes: int
    serving: bool


class SimulatedDaemon(Daemon):
    binary = SIMULATED_BINARY
    device = "cuda"

    def file(self, name):
        return Path(self.folder.name) / name

    def steps(self):
        text = self.file("trace").read_text()
        rows = (line.split() for line in text[: text.rfind("\n")].splitlines())
        return [Step(int(gpu), kind, *map(int, rest)) for gpu, kind, *rest in rows]

    def trace(self, *kinds, serving=True):
        """What has happened while serving, or else before, in the order in which it ended."""
        return [step for step in self.steps() if step.kind in kinds and step.serving == serving]

    def operators(self):
        """The names of libtorch's that have run while serving, under SIM_OPERATORS."""
        kinds = {step.kind for step in self.steps() if step.serving}
        return {kind.removeprefix("aten::") for kind in kinds if kind.startswith("aten::")}

    @contextlib.contextmanager
    def kernels_held(self):
        self.file("hold").touch()
        try:
            yield
        finally:
            self.file("hold").unlink()


# For tests that hold on a real GPU too, and run there under make gpu-check.
GpuDaemon = Daemon if DEVICE == "cuda" else SimulatedDaemon
