"""Times the places where PyTorch falls off a cliff: a transposed 3-D convolution that is fed
through a permute, and the first request at a new image size or batch size.

A wrong answer ends the run with an error. A missed target is only reported.
"""

import argparse
import contextlib
import io
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import torch

from bench import machine
from support import networks
from support.daemon import BUILTIN_FILE, Daemon, npy, send
from support.pictures import encode, scene

ITEMS = 4
STALL_TARGET = 2.0
DENSE, PERMUTED = "PyTorch in process, dense", "PyTorch in process, permuted"


def timed(action, *arguments):
    start_s = time.perf_counter()
    result = action(*arguments)
    return (time.perf_counter() - start_s) * 1000, result


def save(module, path):
    torch.jit.save(torch.jit.script(module.eval()), path)
    return path


def serve_items(daemon, name, bodies):
    def post(body):
        with contextlib.closing(daemon.connect()) as connection:
            return send(connection, "POST", f"/infer?model={name}&format=npz", body)

    with ThreadPoolExecutor(len(bodies)) as clients:
        return list(clients.map(post, bodies))


def compare_cliff(folder, rounds):
    side = 8 if rounds > 1 else 4
    outside, inside = networks.Unpatch(False), networks.Unpatch(True)
    inside.load_state_dict(outside.state_dict())
    last = torch.randn(ITEMS, side, side, side, 256)
    permuted = last.permute(0, 4, 1, 2, 3)
    dense = permuted.contiguous()
    ways = {
        "saccade, a Fortran-ordered array": ("outside", [npy(np.asfortranarray(x)) for x in dense]),
        "saccade, a permute in the model": ("inside", [npy(x) for x in last]),
    }
    times = {name: [] for name in [DENSE, PERMUTED, *ways]}
    paths = save(outside, folder / "outside.pt"), save(inside, folder / "inside.pt")
    with Daemon(*paths) as daemon:
        for name, bodies in ways.values():  # Untimed: the proofs, which the second waits for.
            for _ in range(2):
                serve_items(daemon, name, bodies)
            while not daemon.model(name)["proved"]:
                time.sleep(0.05)
        outside(dense)
        for _ in range(rounds):
            ms, expected = timed(outside, dense)
            times[DENSE].append(ms)
            times[PERMUTED].append(timed(outside, permuted)[0])
            for title, way in ways.items():
                ms, replies = timed(serve_items, daemon, *way)
                times[title].append(ms)
                for reply, wanted in zip(replies, expected, strict=True):
                    found = torch.from_numpy(np.load(io.BytesIO(reply.body))["output0"])
                    assert (found - wanted).abs().max() < 1e-4 * wanted.abs().max()

    print(f"\nConvTranspose3d(256, 8, 16, stride=16) on {list(dense.shape)}; saccade's over HTTP")
    print(f"{'':36}{'ms':>8}{'to dense':>10}")
    for title, found in times.items():
        ratio = median(found) / median(times[DENSE])
        verdict = f"  at most 1: {'met' if ratio <= 1 else 'MISSED'}" if title in ways else ""
        print(f"{title:36}{median(found):8.0f}{ratio:10.2f}{verdict}")


def first_and_repeat(daemon, name, body):
    replies = [daemon.post(body, model=name, format="npz") for _ in range(4)]
    assert all(reply.status == 200 and reply.body == replies[0].body for reply in replies)
    first, *repeats = (reply.timing()["model"] for reply in replies)
    return first, median(repeats)


def new_sizes(daemon, name, rounds):
    bodies = (encode(scene(230 + 11 * n, 300 - 7 * n), "JPEG") for n in range(2 * rounds))
    return [first_and_repeat(daemon, name, body) for body in bodies]


def new_batch_sizes(daemon, name, sizes):
    """The daemon waits for a batch to fill, so the clients choose its size."""
    body = encode(scene(224, 224), "JPEG")
    pairs = []
    for size in sizes:
        timings = [serve_items(daemon, name, [body] * size)[0].timing() for _ in range(4)]
        first, *repeats = (timing["model"] for timing in timings if timing["batch"] == size)
        pairs.append((first, median(repeats)))
    return pairs


def print_stall(title, pairs):
    first, repeat = (median(column) for column in zip(*pairs, strict=True))
    ratio = median(a / b for a, b in pairs)
    verdict = "met" if ratio <= STALL_TARGET else "MISSED"
    print(f"{title:36}{first:8.1f}{repeat:8.1f}{ratio:8.2f}  at most {STALL_TARGET}: {verdict}")


def compare_stalls(folder, rounds):
    modules = {"depthwise": networks.depthwise()}
    if rounds > 1:
        modules |= {"resnet18": networks.resnet18(), "vit": networks.Vit()}
    paths = [save(module, folder / f"{name}.pt") for name, module in modules.items()]
    paths.append(BUILTIN_FILE)
    print(f"\n{'milliseconds in the model':36}{'first':>8}{'repeat':>8}{'ratio':>8}")
    with Daemon(*paths) as daemon:
        for path in paths:
            print_stall(f"{path.stem}, a new size", new_sizes(daemon, path.stem, rounds))
    with Daemon(*paths, "--workers", 1, "--max-batch", 8, "--max-wait-ms", 100) as daemon:
        for path in paths if rounds > 1 else paths[:1]:
            # Only a larger one needs memory that the process has not touched yet.
            for kind, sizes in [("larger", (5, 6, 7)), ("smaller", (4, 3, 2))]:
                pairs = new_batch_sizes(daemon, path.stem, sizes)
                print_stall(f"{path.stem}, a {kind} batch", pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="1 also makes the work smaller")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", message=r".*torch\.jit\.")
    torch.manual_seed(0)
    torch.set_num_threads(machine.THREADS)
    print(machine.processor())
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        compare_cliff(Path(folder), options.rounds)
        compare_stalls(Path(folder), options.rounds)


if __name__ == "__main__":
    main()
