"""The row for ten 1000x1000 float32 tensors to the device, and their sums back."""

import time
from statistics import median

import torch
from torch import nn

from bench.compare import wire
from bench.gpu.models import save
from bench.gpu.report import MS, spread
from support.daemon import Daemon, Reply, npy, read_timing

OURS = "saccade: the decode and model stages"
AT_CLIENT = "saccade: at the client, with the upload"
REUSED = "PyTorch, reusing its pinned blocks"


class Sums(nn.Module):
    def forward(self, x):
        return x.sum((2, 3))


def in_process(tensors, prepare, device):
    start_s = time.perf_counter()
    moved = (prepare(tensor).to(device, non_blocking=True) for tensor in tensors)
    sums = torch.stack([tensor.sum() for tensor in moved]).cpu()
    return 1000 * (time.perf_counter() - start_s), sums


def peers(tensors, scale):
    # A machine with no GPU cannot pin, so a copy stands in for it.
    pin = torch.Tensor.pin_memory if scale.on_gpu else torch.Tensor.clone
    pinned = pin(tensors)
    return {
        REUSED: lambda: in_process(tensors, pin, scale.device),
        "PyTorch, from pageable memory": lambda: in_process(tensors, lambda x: x, scale.device),
        "PyTorch, already pinned": lambda: in_process(pinned, lambda x: x, scale.device),
    }


def served(connection, message):
    """The daemon's stages and the client's time, in ms, and the sums."""
    start_s = time.perf_counter()
    reply = connection.exchange(message)
    at_client_ms = 1000 * (time.perf_counter() - start_s)
    sums = Reply(reply.status, None, bytes(reply.body)).arrays()["output0"]
    timing = read_timing(wire.header(reply.head, "server-timing"))
    return timing["decode"] + timing["model"], at_client_ms, torch.from_numpy(sums)


def measure(ways, expected, rounds):
    """In turns. Each way runs twice, so that none is timed on caches that another has filled."""
    times_ms = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            way()
            took_ms, sums = way()
            torch.testing.assert_close(sums, expected, rtol=1e-5, atol=0)
            times_ms[name].append(took_ms)
    return times_ms


def staging(folder, scale, report):
    tensors = torch.rand(10, *scale.size(1000, 1000))
    message = wire.request("/infer?format=npz", npy(tensors.numpy()))
    path = save(torch.jit.script(Sums()), folder / "sums.pt", {})
    with (
        report.row("Ten 1000x1000 tensors to the device"),
        Daemon(path, "--device", scale.device) as daemon,
        wire.Connection(daemon.address[1]) as connection,
    ):
        ways = {
            OURS: lambda: served(connection, message)[::2],
            AT_CLIENT: lambda: served(connection, message)[1:],
        }
        expected = tensors.double().sum((1, 2)).float()
        times_ms = measure(ways | peers(tensors, scale), expected, 5 * scale.rounds)
        report.result(MS, times_ms[OURS], times_ms[REUSED], median(times_ms[REUSED]))
        for name, times in times_ms.items():
            print(f"  {name}: {spread(times)} ms")
