"""Times the built-in model in bfloat16 and float32, in turns, and reports the effect on keypoints.

A processor without bfloat16 emulates it, which shows the effect and says nothing of the speed.
Keypoints that are not those of eager PyTorch's autocast end the run with an error.
"""

import argparse
import contextlib
import time
import warnings
from pathlib import Path
from statistics import median

import torch
from PIL import Image, ImageOps

from bench import effect, machine
from support.daemon import BUILTIN_FILE, REPOSITORY, Daemon
from support.keypoints import agreement, extract, gray_tensor
from support.pictures import DATA, decode, encode

FLOAT32, BFLOAT16 = "float32, saccade's kernels", "bfloat16"
WAYS = {
    FLOAT32: (),
    "float32, libtorch's kernels": ("--kernels", "off"),
    BFLOAT16: ("--kernels", "off", "--precision", "bfloat16", "--emulate-bfloat16"),
}


def default_photos():
    found = [*sorted(DATA.glob("photos/*")), *sorted(DATA.glob("pairs/*/img1.png"))]
    return found or sorted(REPOSITORY.glob("server/page/*.jpg"))


def as_jpeg(path, size):
    with Image.open(path) as image:
        return encode(ImageOps.fit(image.convert("RGB"), size), "JPEG", quality=92)


@torch.inference_mode()
def check(found, jpeg):
    with torch.jit.optimized_execution(False), torch.autocast("cpu", torch.bfloat16):
        dense = torch.jit.load(BUILTIN_FILE)(gray_tensor(decode(jpeg)))
    expected = extract({name: value.float() for name, value in dense.items()}, "half_pixel")
    assert (result := agreement(found, expected)).holds(), result


def time_in_turns(daemons, jpeg, rounds):
    seen = {name: [] for name in daemons}
    for turn in range(rounds):
        for name in reversed(daemons) if turn % 2 else daemons:
            start_s = time.perf_counter()
            reply = daemons[name].post(jpeg, format="npz")
            seen[name].append(1000 * (time.perf_counter() - start_s))
            assert reply.status == 200, reply.body
    return {name: median(times) for name, times in seen.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="*", default=default_photos())
    parser.add_argument("--rounds", type=int, default=5, help="turns for each precision")
    parser.add_argument("--size", type=int, nargs=2, default=(640, 480), help="width and height")
    arguments = parser.parse_args()
    size = tuple(arguments.size)
    warnings.filterwarnings("ignore", message=r".*torch\.jit\.")
    jpegs = [as_jpeg(path, size) for path in arguments.photos]
    print(machine.processor())
    with contextlib.ExitStack() as stack:
        daemons = {
            name: stack.enter_context(Daemon(*flags, "--max-batch", 1, "--workers", 1))
            for name, flags in WAYS.items()
        }
        assert daemons[BFLOAT16].model()["precision"] == "bfloat16", daemons[BFLOAT16].log()
        pairs = [(daemons[BFLOAT16].infer(jpeg), daemons[FLOAT32].infer(jpeg)) for jpeg in jpegs]
        check(pairs[0][0], jpegs[0])
        times = time_in_turns(daemons, jpegs[0], arguments.rounds)
        log = daemons[BFLOAT16].log()
    print(f"\na {size[0]}x{size[1]} JPEG to keypoints: ms, and speed against the first")
    for name, ms in times.items():
        print(f"  {name:30}{ms:10.1f}{times[FLOAT32] / ms:8.2f}x")
    if "emulated" in log:
        print("  This processor emulates bfloat16, so that time says nothing of one that has it.")
    print(*(line for line in log.splitlines() if "against float32" in line))
    count = sum(len(exact["scores"]) for _, exact in pairs)
    print(f"\nof {count:,} keypoints in {len(pairs)} photographs: {effect.KEYPOINT_HEADINGS}")
    print(f"  {BFLOAT16:30}{effect.on_keypoints(pairs)}")


if __name__ == "__main__":
    main()
