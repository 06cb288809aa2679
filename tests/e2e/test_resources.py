"""Threads, memory and libraries, as the kernel counts them. Nothing here is timed."""

import contextlib
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from torch import nn

from checks import SANITIZED, processor_tiers, save
from support import process
from support.daemon import Daemon, npy, send
from support.pictures import encode, scene

pytestmark = pytest.mark.cpu_only


def test_there_is_one_openmp_runtime(builtin):
    names = {path.name for path in process.libraries(builtin.process.pid)}
    assert len([name for name in names if re.match(r"lib[gi]?omp", name)]) == 1, names


def test_libuv_is_the_distributions_and_not_libtorchs(identities, jpeg, tmp_path):
    with Daemon(
        identities["rgb"], LD_DEBUG="bindings", LD_DEBUG_OUTPUT=str(tmp_path / "ld")
    ) as daemon:
        assert daemon.post(jpeg).status == 200
        torch_folder = next(
            p.parent for p in process.libraries(daemon.process.pid) if "torch_cpu" in p.name
        )
    trace = "".join(path.read_text() for path in tmp_path.glob("ld.*"))
    providers = set(re.findall(r"file \S*/saccade \[0\] to (\S+) \[0\]: normal symbol `uv_", trace))
    (provider,) = providers
    assert "libuv.so" in provider and not os.path.realpath(provider).startswith(str(torch_folder))


@pytest.mark.unsanitized
def test_a_warm_request_causes_next_to_no_page_faults(superpoints):
    body, rounds = encode(scene(640, 480), "JPEG"), 10
    with (
        Daemon(superpoints["magic_leap"][0]) as daemon,
        contextlib.closing(daemon.connect()) as client,
    ):
        for reply_format in "npz", "json":
            for _ in range(2):
                before = process.page_faults(daemon.process.pid)
                for _ in range(rounds):
                    assert send(client, "POST", f"/infer?format={reply_format}", body).status == 200
            # Its reply alone is 256 pages or more.
            assert (process.page_faults(daemon.process.pid) - before) / rounds < 10, reply_format


@pytest.mark.unsanitized
def test_memory_levels_off_over_many_sizes():
    image = scene(500, 500)
    with Daemon("--cache-memory", "32M") as daemon:
        resident = []
        for offset in (0, 1):
            for side in range(100 + offset, 500, 8):
                assert (
                    daemon.post(encode(image.crop((0, 0, side, 600 - side)), "JPEG")).status == 200
                )
            resident.append(process.memory_mb(daemon.process.pid))
        assert resident[1] - resident[0] < 16


@pytest.mark.unsanitized
def test_memory_levels_off_over_thousands_of_sizes(tmp_path):
    # oneDNN generates code for the first layer at each size, and the second is ours.
    layers = [nn.Conv2d(3, 16, 5, 2, 2), nn.Conv2d(16, 16, 3, 1, 1), nn.AdaptiveAvgPool2d(1)]
    path = save(nn.Sequential(*layers), tmp_path / "mixed.pt")
    sizes = np.random.default_rng(0).permutation(np.mgrid[16:66, 16:66].reshape(2, -1).T)

    def post_each(sizes):
        with contextlib.closing(daemon.connect()) as client:
            for size in sizes:
                assert send(client, "POST", "/infer", npy(np.ones((*size, 3), "u1"))).status == 200

    flags = ["--threads", 2, "--workers", 2, "--kernels", processor_tiers()[-1]]
    with Daemon(path, *flags) as daemon, ThreadPoolExecutor(4) as clients:
        resident = []
        for half in np.split(sizes, 2):
            list(clients.map(post_each, np.array_split(half, 4)))
            resident.append(process.memory_mb(daemon.process.pid))
        assert resident[1] - resident[0] < 8


def test_an_idle_daemon_uses_no_cpu(builtin, jpeg):
    assert builtin.post(jpeg).status == 200
    time.sleep(0.05)
    before = process.cpu_ticks(builtin.process.pid)
    time.sleep(1)
    # ThreadSanitizer has a thread of its own that wakes ten times a second.
    assert process.cpu_ticks(builtin.process.pid) - before <= (2 if SANITIZED else 0)
