"""Times a 640x480 JPEG through the built-in model against OpenCV's SIFT and ORB in process.

Keypoints that are not those of eager PyTorch end the run with an error.
"""

import argparse
import contextlib
import io
import time
import warnings
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import torch
from PIL import Image, ImageOps

from bench import machine
from support.daemon import BUILTIN_FILE, Daemon, send
from support.keypoints import agreement, extract, gray_tensor
from support.pictures import DATA, decode, encode, scene

SIZE, KEYPOINTS = (640, 480), 1024
CALLS = 10
SETTLE_S = 0.25  # Longer than anyone's idle threads spin.
OURS = "saccade, at the client"


def picture(path):
    image = ImageOps.fit(Image.open(path), SIZE) if path.exists() else scene(*SIZE)
    return encode(image.convert("RGB"), "JPEG", quality=90)


def in_process(detector, jpeg, threads):
    def call():
        cv2.setNumThreads(threads)
        pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
        return detector.detectAndCompute(pixels, None)[1]

    return call


def turn(call):
    """The median milliseconds of its calls, and the last one's result."""
    time.sleep(SETTLE_S)
    times_ms = []
    for _ in range(CALLS):
        start_s = time.perf_counter()
        result = call()
        times_ms.append(1000 * (time.perf_counter() - start_s))
    return median(times_ms), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="turns for each")
    parser.add_argument("--photo", type=Path, default=DATA / "pairs" / "graf" / "img1.png")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", message=r".*torch\.jit\.")
    jpeg = picture(options.photo)
    with torch.inference_mode():
        expected = extract(torch.jit.load(BUILTIN_FILE)(gray_tensor(decode(jpeg))), "half_pixel")
    with Daemon() as daemon, contextlib.closing(daemon.connect()) as connection:
        calls = {OURS: lambda: send(connection, "POST", "/infer?format=npz", jpeg).body}
        for name, kind in (("SIFT", cv2.SIFT), ("ORB", cv2.ORB)):
            for threads in sorted({1, machine.THREADS}):
                calls[f"{name}, threads: {threads}"] = in_process(
                    kind.create(KEYPOINTS), jpeg, threads
                )
        seen = {name: [] for name in calls}
        for number in range(options.rounds):
            for name in reversed(calls) if number % 2 else calls:
                time_ms, result = turn(calls[name])
                seen[name].append(time_ms)
                if name == OURS:
                    assert (found := agreement(np.load(io.BytesIO(result)), expected)).holds(), (
                        found
                    )

    print(f"{machine.processor()}, OpenCV {cv2.__version__}")
    print(f"{'milliseconds':28}{'median':>8}{'least':>8}{'most':>8}")
    for name, times in seen.items():
        print(f"{name:28}{median(times):8.1f}{min(times):8.1f}{max(times):8.1f}")
    sift = min(median(times) for name, times in seen.items() if name.startswith("SIFT"))
    ratio = sift / median(seen[OURS])
    print(
        f"{'the faster SIFT to saccade':28}{ratio:8.2f}  over 1: {'met' if ratio > 1 else 'MISSED'}"
    )


if __name__ == "__main__":
    main()
