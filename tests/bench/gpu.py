"""The benchmark of make gpu-check: saccade against eager PyTorch on one device, in turns.

A wrong float32 answer ends the run with an error. A missed target is only reported.
"""

import argparse
import contextlib
import queue
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import torch
from torch import nn

from bench.subject import Network, Subject
from support.daemon import Daemon, npy, send
from support.keypoints import agreement, extract
from support.pictures import decode, encode, scene
from support.superpoint import export_random

TARGETS = {1: 2, 32: 4}  # For a number of clients, the least speed-up on a GPU.
# PyTorch serves its clients from the better of these pools. Its threads share the interpreter's
# lock, and each has cuDNN time its algorithms anew.
PEER_THREADS = {1: [1], 32: [4, 12]}


class Bench:
    def __init__(self, device, folder):
        self.device, self.folder = device, folder
        self.on_gpu = device != "cpu"
        # On the CPU this is a rehearsal, whose figures nobody needs.
        self.size = (640, 480) if self.on_gpu else (96, 72)
        self.rounds, self.turn_s = (5, 0.6) if self.on_gpu else (1, 0.1)
        self.flags = ("--device", "cuda:0" if self.on_gpu else "cpu")

    def rate(self, call, threads, pool):
        """Calls a second, with that many threads each making one after another."""

        def keep_calling(deadline_s):
            calls = 0
            while not calls or time.perf_counter() < deadline_s:
                call()
                calls += 1
            return calls

        start_s = time.perf_counter()
        calls = sum(pool.map(keep_calling, [start_s + self.turn_s] * threads))
        return calls / (time.perf_counter() - start_s)

    def rates_in_turns(self, contenders):
        # Threads last from turn to turn, since cuDNN keeps plans for each. Turn 0 is untimed.
        entries = [(call, threads, ThreadPoolExecutor(threads)) for call, threads in contenders]
        turns = [[self.rate(*entry) for entry in entries] for _ in range(1 + self.rounds)]
        for _, _, pool in entries:
            pool.shutdown()
        return np.array(turns[1:])

    def eager_superpoint(self, subject):
        network = Network({name: value.to(self.device) for name, value in subject.weights.items()})

        @torch.inference_mode()
        def call():
            gray = torch.from_numpy(np.array(decode(subject.jpeg).convert("L"))).to(self.device)
            logits, descriptors = network(gray[None, None] / 255)
            return extract({"logits": logits, "descriptors": descriptors}, "magic_leap")

        return call

    def superpoint(self, subject, precision):
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = precision == "tf32"
        eager, expected = self.eager_superpoint(subject), subject.keypoints()
        with (
            Daemon(subject.path, *self.flags, "--precision", precision) as daemon,
            client_of(daemon, subject.jpeg) as post,
        ):
            print(f"\n{daemon.log().partition('  listen')[0]}")
            for name, result in (("saccade", post().arrays()), ("eager PyTorch", eager())):
                found = agreement(result, expected)
                print(f"{name} in {precision}, against float32 on the CPU: {found}")
                assert found.holds() or precision != "float32"
            for clients, target in TARGETS.items():
                peers = [(eager, threads) for threads in PEER_THREADS[clients]]
                rates = self.rates_in_turns([(post, clients), *peers])
                ours, theirs = rates[:, 0], rates[:, 1 + np.median(rates[:, 1:], axis=0).argmax()]
                ratio = median(ours) / median(theirs)
                verdict = f"target {target}x {'met' if ratio >= target else 'MISSED'}"
                print(
                    f"{clients:2} client(s), images a second: saccade {spread(ours)}, "
                    f"eager PyTorch {spread(theirs)}: {ratio:.2f}x, "
                    f"{verdict if self.on_gpu else 'no target'}"
                )
            print("a lone request's stages, in ms:", post().timing())
            print("served:", daemon.model()["served"])

    def staging(self):
        tensors = torch.rand(10, 1000, 1000)
        expected = tensors.sum((1, 2))
        # A machine with no GPU cannot pin, so a copy stands in for it.
        pin = torch.Tensor.pin_memory if self.on_gpu else torch.Tensor.clone

        def in_process(prepare, keep_pinned=True):
            start_s = time.perf_counter()
            moved = (prepare(tensor).to(self.device, non_blocking=True) for tensor in tensors)
            sums = torch.stack([tensor.sum() for tensor in moved]).cpu()
            if self.on_gpu and not keep_pinned:
                torch._C._host_emptyCache()
            return (time.perf_counter() - start_s) * 1000, sums

        path = self.folder / "sums.pt"
        torch.jit.save(torch.jit.script(Sums()), path)
        with Daemon(path, *self.flags) as daemon, client_of(daemon, npy(tensors.numpy())) as post:

            def through_ring():
                reply = post()
                return reply.timing()["model"], torch.from_numpy(reply.arrays()["output0"])

            ways = {
                "saccade's ring": through_ring,
                "PyTorch, pinning for each request": lambda: in_process(pin, keep_pinned=False),
                "PyTorch, reusing its pinned blocks": lambda: in_process(pin),
                "PyTorch, from pageable memory": lambda: in_process(lambda tensor: tensor),
            }
            times_ms = {name: [] for name in ways}
            for _ in range(3 * self.rounds):
                for name, way in ways.items():
                    way()
                    took_ms, sums = way()
                    torch.testing.assert_close(sums, expected, rtol=1e-4, atol=0)
                    times_ms[name].append(took_ms)
        print("\nTen 1000x1000 float32 tensors to the device and their sums back, in ms:")
        for name, times in times_ms.items():
            ratio = median(times) / median(times_ms["saccade's ring"])
            print(f"  {name:36}{spread(times):24}{ratio:.2f}x the ring's")

    def placement(self):
        layers = [nn.Conv2d(2, 8, 3, 2), nn.ReLU(), nn.Conv2d(8, 8, 3, 2), nn.AdaptiveAvgPool2d(1)]
        path = self.folder / "tiny.pt"
        manifest = '{"format": 1, "input": {"warmup": [{"width": 128, "height": 128}]}}'
        torch.jit.save(torch.jit.script(nn.Sequential(*layers)), path, {"saccade.json": manifest})
        with Daemon(path, "--device", "auto") as daemon:
            print(f"\n--device auto puts a tiny CNN on 2x128x128 on: {daemon.model()['device']}")
            print(
                *(
                    line
                    for line in daemon.log().splitlines()
                    if "runs on" in line or "none:" in line
                )
            )


class Sums(nn.Module):
    def forward(self, x):
        return x.sum((2, 3))


def spread(values):
    return f"{median(values):.4g} ({min(values):.4g} to {max(values):.4g})"


@contextlib.contextmanager
def client_of(daemon, body):
    """Gives a function that posts the body, from any thread, on a kept-alive connection."""
    connections = queue.LifoQueue()
    for _ in range(max(TARGETS)):
        connections.put(daemon.connect())

    def post():
        connection = connections.get()
        try:
            reply = send(connection, "POST", "/infer?format=npz", body)
        finally:
            connections.put(connection)
        assert reply.status == 200, reply.body
        return reply

    try:
        yield post
    finally:
        for connection in connections.queue:
            connection.close()


def main():
    warnings.filterwarnings("ignore", message=r".*torch\.jit\.")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(parser.parse_args().device, Path(folder))
        bench.placement()
        bench.staging()
        jpeg = encode(scene(*bench.size), "JPEG", quality=90)
        subject = Subject("magic_leap", *export_random("magic_leap", bench.folder), jpeg)
        print(
            "\nSuperPoint, from a {}x{} JPEG to keypoints; medians, with ranges".format(*bench.size)
        )
        for precision in ("float32", "tf32") if bench.on_gpu else ("float32",):
            bench.superpoint(subject, precision)


if __name__ == "__main__":
    main()
