"""How much the benchmark does: all of it on a GPU, and a miniature as a rehearsal on the CPU."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    device: str
    shrink: int  # Divides the sides of images, and the counts of clients and photographs.
    rounds: int
    turn_s: float

    @property
    def on_gpu(self):
        return self.device != "cpu"

    @property
    def miniature(self):
        return self.shrink > 1

    def size(self, width, height):
        return width // self.shrink, height // self.shrink

    def count(self, full):
        """It stays plural."""
        return min(full, max(2, full // self.shrink**2))


SCALES = {"cuda": Scale("cuda:0", 1, 3, 0.8), "cpu": Scale("cpu", 8, 1, 0.05)}
