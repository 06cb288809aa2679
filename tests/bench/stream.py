"""Times one stream against the same images from concurrent clients, in turns, on one daemon.

A wrong answer ends the run with an error. A missed target is only reported.
"""

import argparse
import contextlib
import io
import json
import shlex
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import torch
from PIL import ImageOps

from bench import machine
from support.daemon import Daemon, send
from support.pictures import DATA, decode, encode, scene
from support.streams import Duplex, all_members, tar

CLIENTS = 16
DISTINCT_PICTURES = 8
TARGET = 0.9
CONCURRENT, STREAM = f"{CLIENTS} concurrent clients", "one stream"


def pictures(size):
    photos = sorted((DATA / "photos").glob("*.jpg"))[:DISTINCT_PICTURES]
    images = [ImageOps.fit(decode(photo.read_bytes()), size) for photo in photos]
    images = images or [scene(*size, seed) for seed in range(DISTINCT_PICTURES)]
    return [encode(image.convert("RGB"), "JPEG", quality=90) for image in images]


def save_small_network(path):
    """So quick that the server's own work is much of the time."""
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 16, 3, 2), torch.nn.ReLU(), torch.nn.Conv2d(16, 32, 3, 2)]
    network = torch.nn.Sequential(*layers, torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    torch.jit.save(torch.jit.script(network.eval()), path)
    return path


def time_clients(daemon, bodies):
    replies = [None] * len(bodies)

    def client(first):
        with contextlib.closing(daemon.connect()) as connection:
            for n in range(first, len(bodies), CLIENTS):
                replies[n] = send(connection, "POST", "/infer?format=npz", bodies[n]).body

    with ThreadPoolExecutor(CLIENTS) as clients:
        start_s = time.perf_counter()
        list(clients.map(client, range(CLIENTS)))
        return time.perf_counter() - start_s, replies


def time_stream(daemon, bodies):
    archive = tar(bodies)
    with ThreadPoolExecutor(1) as sender:
        start_s = time.perf_counter()
        with Duplex(daemon, format="npz") as stream:
            sender.submit(stream.finish, archive)
            reply = stream.reply().read()
        seconds = time.perf_counter() - start_s
    found = all_members(reply)
    assert json.loads(found["done.json"]) == {"done": True, "items": len(bodies), "failed": 0}
    return seconds, [data for name, data in found.items() if name.endswith(".npz")]


def check(reply, expected):
    """A batch may round otherwise, and so reorder keypoints whose scores nearly tie."""
    found = np.load(io.BytesIO(reply))
    assert list(found) == list(expected)
    assert all(found[name].shape == expected[name].shape for name in expected)
    name = "scores" if "scores" in expected else "output0"
    np.testing.assert_allclose(found[name], expected[name], atol=1e-4)


def compare(title, daemon, size, count, rounds):
    distinct = pictures(size)
    alone = [daemon.infer(body) for body in distinct]
    bodies = [distinct[n % len(distinct)] for n in range(count)]
    ways = [(CONCURRENT, time_clients), (STREAM, time_stream)]
    rates = {name: [] for name, _ in ways}
    time_clients(daemon, bodies[:CLIENTS])  # Untimed: it warms the batches and the allocator.
    for turn in range(rounds):
        for name, run in reversed(ways) if turn % 2 else ways:
            seconds, replies = run(daemon, bodies)
            rates[name].append(count / seconds)
            assert len(replies) == count
            for n, reply in enumerate(replies):
                check(reply, alone[n % len(alone)])

    print(f"\n{title}, {count} JPEGs of {size[0]}x{size[1]}, as npz")
    print(f"{'images a second':32}{'median':>8}{'least':>8}{'most':>8}")
    for name, found in rates.items():
        print(f"{name:32}{median(found):8.1f}{min(found):8.1f}{max(found):8.1f}")
    ratio = median(rates[STREAM]) / median(rates[CONCURRENT])
    verdict = "met" if ratio >= TARGET else "MISSED"
    print(f"{'stream to clients':32}{ratio:8.2f}  at least {TARGET}: {verdict}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="turns for each way of sending")
    parser.add_argument("--daemon", default="", help="saccade's flags: --daemon='--max-batch 16'")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", message=r".*torch\.jit\.")
    flags = shlex.split(options.daemon)
    print(machine.processor())
    with Daemon(*flags) as daemon:
        compare("the built-in model", daemon, (320, 240), 48, options.rounds)
    with (
        tempfile.TemporaryDirectory() as folder,
        Daemon(save_small_network(Path(folder) / "small.pt"), *flags) as daemon,
    ):
        compare("a two-layer network", daemon, (128, 128), 600, options.rounds)


if __name__ == "__main__":
    main()
