"""Times SuperPoint through saccade and its peers, in turns, on the same cores.

A wrong answer ends the run with an error. A missed target is only reported.
"""

import argparse
import contextlib
import shlex
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
import torch
from PIL import ImageOps

from bench import contenders, machine
from bench.subject import Subject
from support import process
from support.pictures import DATA, decode, encode, scene
from support.superpoint import export_random

SIZE = (640, 480)
CALLS_PER_TURN = 3
SETTLE_S = 0.3  # Longer than any contender's idle threads spin.
STAGES = ("decode", "queue", "model", "head", "encode")

NPZ, JSON, PAUTRAT = "saccade, npz", "saccade, JSON", "saccade, Pautrat's layout, npz"
ONNX, EAGER, FASTAPI = "ONNX Runtime, bare network", "eager PyTorch", "FastAPI with TorchScript"


def picture():
    photos = sorted((DATA / "photos").glob("*.jpg"))
    print(f"picture: {photos[0].name if photos else 'drawn, since ../shared/data is absent'}")
    image = ImageOps.fit(decode(photos[0].read_bytes()), SIZE) if photos else scene(*SIZE)
    return encode(image.convert("RGB"), "JPEG", quality=90)


def start(stack, flags):
    folder, jpeg = Path(stack.enter_context(tempfile.TemporaryDirectory())), picture()
    leap, pautrat = (
        Subject(layout, *export_random(layout, folder), jpeg)
        for layout in ("magic_leap", "pautrat")
    )
    return [
        stack.enter_context(contenders.saccade(NPZ, leap, "npz", flags)),
        stack.enter_context(contenders.saccade(JSON, leap, "json", flags)),
        stack.enter_context(contenders.saccade(PAUTRAT, pautrat, "npz", flags)),
        contenders.onnx_runtime(ONNX, leap),
        contenders.eager_pytorch(EAGER, leap),
        stack.enter_context(contenders.fastapi(FASTAPI, leap)),
    ]


def take_turn(contender):
    time.sleep(SETTLE_S)
    contender.call()  # Untimed: it wakes the threads and fills the caches.
    faults = process.page_faults(contender.pid) if contender.pid else 0
    results = []
    for _ in range(CALLS_PER_TURN):
        start_s = time.perf_counter()
        results.append(contender.call())
        contender.times_ms.append((time.perf_counter() - start_s) * 1000)
    if contender.pid:
        contender.page_faults += process.page_faults(contender.pid) - faults
    contender.check(results[-1])
    if contender.name.startswith("saccade"):
        contender.stages_ms += [reply.timing() for reply in results]


def print_times(everyone):
    print(f"\n{'milliseconds':32}{'median':>8}{'10%':>8}{'90%':>8}")
    for one in everyone:
        cells = "".join(f"{value:8.1f}" for value in np.percentile(one.times_ms, [50, 10, 90]))
        print(f"{one.name:32}{cells}")


def print_stages(everyone):
    print(f"\n{'where the time goes':32}" + "".join(f"{name:>8}" for name in (*STAGES, "HTTP")))
    for one in (one for one in everyone if one.stages_ms):
        inside = np.array([[stages[name] for name in STAGES] for stages in one.stages_ms])
        row = [*np.median(inside, axis=0), median(one.times_ms - inside.sum(axis=1))]
        print(f"{one.name:32}" + "".join(f"{value:8.1f}" for value in row))


def print_resources(servers):
    time.sleep(SETTLE_S)
    before = [process.cpu_ticks(one.pid) for one in servers]
    time.sleep(2)
    print(f"\n{'':32}{'MB resident':>12}{'at peak':>9}{'faults a request':>18}{'idle ticks':>12}")
    for one, ticks in zip(servers, before, strict=True):
        print(
            f"{one.name:32}{process.memory_mb(one.pid):12.0f}"
            f"{process.memory_mb(one.pid, 'VmHWM'):9.0f}"
            f"{one.page_faults / len(one.times_ms):18.1f}{process.cpu_ticks(one.pid) - ticks:12}"
        )


def print_targets(by_name):
    def time_ratio(first, second):
        return median(by_name[first].times_ms) / median(by_name[second].times_ms)

    memory = process.memory_mb(by_name[NPZ].pid) / process.memory_mb(by_name[FASTAPI].pid)
    print(f"\n{'ratio':48}{'found':>6}{'at most':>9}")
    for what, found, most in (
        ("time: npz to ONNX Runtime's bare network", time_ratio(NPZ, ONNX), 0.5),
        ("time: JSON to npz", time_ratio(JSON, NPZ), 1.25),
        ("time: Pautrat's layout to Magic Leap's", time_ratio(PAUTRAT, NPZ), 1.25),
        ("resident memory: saccade to FastAPI", memory, 1),
    ):
        print(f"{what:48}{found:6.2f}{most:9.2f}  {'met' if found <= most else 'MISSED'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="turns for each contender")
    parser.add_argument("--daemon", default="", help="saccade's flags: --daemon='--kernels avx2'")
    options = parser.parse_args()
    torch.set_num_threads(machine.THREADS)
    print(machine.processor())
    print(f"PyTorch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}")
    with contextlib.ExitStack() as stack:
        everyone = start(stack, shlex.split(options.daemon))
        for one in everyone:
            for _ in range(3):  # TorchScript compiles during its first two.
                one.check(one.call())
        for turn in range(options.rounds):
            for offset in range(len(everyone)):
                take_turn(everyone[(turn + offset) % len(everyone)])
        print_times(everyone)
        print_stages(everyone)
        print_resources([one for one in everyone if one.pid])
        print_targets({one.name: one for one in everyone})


if __name__ == "__main__":
    main()
