"""How long a small request takes while 10-megapixel ones are served, against its time alone.

A wrong answer ends the run with an error. A missed target is only reported.
"""

import argparse
import contextlib
import random
import shlex
import tempfile
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn

from bench import machine
from support.daemon import BUILTIN_FILE, Daemon, send
from support.pictures import encode, scene

TARGET = 5
WHOLE = "max_side=none"
SLIM = "model=superpoint-slim&format=npz&max_keypoints=128"
MIXER = "model=mixer&format=npz"
# A name, the large requests' query, how many go at once, and the small one's query and size.
CASES = [
    ("one model, 160x120", f"{SLIM}&{WHOLE}", 1, SLIM, (160, 120)),
    ("one model, 640x480", f"{SLIM}&{WHOLE}", 1, SLIM, (640, 480)),
    ("scaled to max_side, 160x120", SLIM, 1, SLIM, (160, 120)),
    ("three large at once, 160x120", f"{SLIM}&{WHOLE}", 3, SLIM, (160, 120)),
    ("another model, 64x64", f"{SLIM}&{WHOLE}", 1, MIXER, (64, 64)),
    ("behind libtorch's layers, 320x240", MIXER, 1, SLIM, (320, 240)),
]


def save_mixer(path):
    """None of its layers is one that saccade's kernels take."""
    layers = [nn.Conv2d(3, 12, 5, 2, groups=3), nn.GELU(), nn.Conv2d(12, 12, 5, groups=2)]
    model = nn.Sequential(*layers, nn.GroupNorm(2, 12), nn.AdaptiveAvgPool2d(1)).eval()
    torch.jit.trace(model, torch.rand(1, 3, 64, 64)).save(path)


def post(connection, query, body):
    began_s = time.perf_counter()
    reply = send(connection, "POST", f"/infer?{query}", body)
    return 1000 * (time.perf_counter() - began_s), reply.arrays()


def time_small(daemon, query, body, right, seconds):
    """Requests come apart, so that each finds the large one at full speed."""
    times, end_s = [], time.perf_counter() + seconds
    with contextlib.closing(daemon.connect()) as connection:
        while time.perf_counter() < end_s:
            time.sleep(random.uniform(0.02, 0.06))
            took_ms, arrays = post(connection, query, body)
            for name, array in right.items():
                np.testing.assert_allclose(arrays[name], array, atol=1e-4)
            times.append(took_ms)
    return times


@contextlib.contextmanager
def loaded(daemon, query, body, clients):
    stop, times = threading.Event(), []

    def keep_posting():
        with contextlib.closing(daemon.connect()) as connection:
            while not stop.is_set():
                times.append(post(connection, query, body)[0])

    threads = [threading.Thread(target=keep_posting) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield times
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="seconds of each case")
    parser.add_argument("--daemon", default="", help="saccade's flags: --daemon='--threads 4'")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", message=r".*torch\.jit\.")
    large = encode(scene(3872, 2592), "JPEG", quality=90)
    print(machine.processor())
    print(f"{'ms':36}{'alone':>8}{'median':>8}{'p95':>8}{'ratio':>7}{'p95':>6}{'large':>8}")
    with tempfile.TemporaryDirectory() as folder:
        save_mixer(mixer := Path(folder) / "mixer.pt")
        flags = ("--log-requests", "none", *shlex.split(options.daemon))
        with Daemon(BUILTIN_FILE, mixer, *flags) as daemon:
            for name, large_query, clients, query, size in CASES:
                body = encode(scene(*size), "JPEG", quality=90)
                with contextlib.closing(daemon.connect()) as connection:
                    post(connection, large_query, large)
                    right = post(connection, query, body)[1]
                alone = np.median(time_small(daemon, query, body, right, 1))
                with loaded(daemon, large_query, large, clients) as large_times:
                    times = time_small(daemon, query, body, right, options.rounds)
                median, p95 = np.percentile(times, [50, 95])
                missed = f"  over the target of {TARGET}" if p95 > TARGET * alone else ""
                print(
                    f"{name:36}{alone:8.2f}{median:8.2f}{p95:8.2f}{median / alone:7.1f}"
                    f"{p95 / alone:6.1f}{np.median(large_times):8.0f}{missed}"
                )


if __name__ == "__main__":
    main()
