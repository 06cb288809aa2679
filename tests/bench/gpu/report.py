"""Prints each row as it is measured, and all of them as a table at the end."""

import contextlib
import traceback
from collections import Counter
from statistics import median

import numpy as np

from bench.machine import THREADS

MS, RATE = "ms", "a second"


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def spread(values):
    if len(values) == 1:
        return figure(values[0])
    return f"{figure(median(values))} ({figure(min(values))} to {figure(max(values))})"


def print_stages(turns):
    timings = [timing for turn in turns for timing in turn.timings]
    names = [name for name in timings[0] if name != "batch"]
    stages = (f"{name} {figure(median(timing[name] for timing in timings))}" for name in names)
    print("  median ms in each stage:", ", ".join(stages))
    sizes = Counter(int(timing["batch"]) for timing in timings)
    common = (f"{count / len(timings):.0%} in {size}" for size, count in sizes.most_common(4))
    print(f"  batches of up to {max(sizes)}; of {len(timings):,} requests,", ", ".join(common))


def print_client(turns):
    latencies = np.concatenate([turn.latencies_ms for turn in turns])
    middle, tail = map(figure, np.percentile(latencies, [50, 99]))
    cores = sum(turn.generator_s for turn in turns) / sum(turn.seconds for turn in turns)
    print(f"  at the client: median {middle} ms, 99th percentile {tail} ms")
    print(f"  the load generator used {cores:.2f} of {THREADS} cores")


class Report:
    def __init__(self, scale):
        self.scale, self.lines, self.failed = scale, [], False

    @contextlib.contextmanager
    def row(self, title):
        """A row that fails does not cost the others their time on the GPU."""
        self.title = title
        print(f"\n### {title}")
        try:
            yield
        except Exception:
            print(traceback.format_exc())
            self.failed = True
            self.lines.append((title, "FAILED", "", "", ""))

    def verdict(self, ours, target, unit):
        if target is None:
            return "none"
        met = ours <= target if unit == MS else ours >= target
        word = ("met" if met else "MISSED") if self.scale.on_gpu else "not judged on a CPU"
        return f"{figure(target)} {unit}: {word}"

    def result(self, unit, ours, theirs=None, target=None):
        """Each has a figure for every turn."""
        peer = ratio = ""
        if theirs:
            times = median(ours) / median(theirs)
            peer = f"{figure(median(theirs))} {unit}"
            ratio = f"{1 / times if unit == MS else times:.2f}x"
        verdict = self.verdict(median(ours), target, unit)
        self.lines.append((self.title, f"{spread(ours)} {unit}", peer, ratio, verdict))
        against = f"; PyTorch {peer}, so {ratio}" if theirs else ""
        print(f"  saccade {spread(ours)} {unit}{against}; target {verdict}")

    def print_table(self):
        print("\n| Work | saccade: median (range) | Eager PyTorch | Speed-up | Target |")
        print("|---" * 5 + "|")
        for line in self.lines:
            print("|", " | ".join(line), "|")
