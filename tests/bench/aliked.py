"""Times a JPEG through ALIKED in the daemon against kornia's bare network in process.

Features that are not kornia's end the run with an error.
"""

import argparse
import contextlib
import functools
import tempfile
import time
from pathlib import Path
from statistics import median

import torch
from PIL import Image, ImageOps

from bench import machine
from support.aliked import as_tensor, export_with_reference, share_alike
from support.daemon import Daemon, send
from support.pictures import DATA, decode, encode

TARGET, MOST_BYTES = 6, 2 << 30
MAX_MEMORY = "1800M"  # Freed memory is kept up to this limit, and the program takes about 200 MB.
PHOTOS = [DATA / "pairs" / name / "img1.png" for name in ("graf", "leuven")]


def jpeg_of(path, size):
    return encode(ImageOps.fit(Image.open(path), size).convert("RGB"), "JPEG", quality=90)


def turn(call, calls):
    time.sleep(0.25)  # Longer than anyone's idle threads spin.
    times_ms = []
    for _ in range(calls):
        start_s = time.perf_counter()
        result = call()
        times_ms.append(1000 * (time.perf_counter() - start_s))
    return median(times_ms), result


def peak_bytes(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) << 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="turns for each")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "aliked.pt2"
        kornia = export_with_reference("n16rot", DATA / "weights" / "aliked-n16rot.pth", path)
        daemon = stack.enter_context(Daemon(path, "--max-memory", MAX_MEMORY))
        connection = stack.enter_context(contextlib.closing(daemon.connect()))
        stack.enter_context(torch.inference_mode())
        post = functools.partial(send, connection, "POST", "/infer?format=npz&max_keypoints=all")
        print(f"{machine.processor()}; 640x480, median milliseconds")
        print(f"{'':8}{'points':>8}{'saccade':>9}{'kornia':>9}{'ratio':>7}")
        for photo in PHOTOS:
            jpeg = jpeg_of(photo, (640, 480))
            calls = (
                functools.partial(post, jpeg),
                functools.partial(kornia, as_tensor(decode(jpeg))),
            )
            turns = [(turn(calls[0], 7), turn(calls[1], 3)) for _ in range(options.rounds)]
            (_, reply), (_, (expected,)) = turns[0]
            assert share_alike(reply.arrays(), expected) >= 0.99
            ours, theirs = (median(each[i][0] for each in turns) for i in range(2))
            verdict = "met" if theirs >= TARGET * ours else "MISSED"
            row = f"{photo.parent.name:8}{expected.n:8}{ours:9.1f}{theirs:9.1f}{theirs / ours:7.2f}"
            print(f"{row}  at least {TARGET}: {verdict}")
        large = functools.partial(daemon.infer, jpeg_of(PHOTOS[0], (4000, 3000)), max_side="none")
        took_ms, _ = turn(large, 1)
        peak = peak_bytes(daemon)
        verdict = "met" if peak <= MOST_BYTES else "MISSED"
        print(
            f"4000x3000: {took_ms:.0f} ms, and a peak of {peak >> 20} MiB; at most 2048: {verdict}"
        )


if __name__ == "__main__":
    main()
