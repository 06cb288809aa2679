"""A GPU that runs out of memory, or fails for good."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from torch import nn

from checks import assert_error, assert_refuses_to_start, save
from gpu_models import assert_affine, gray_at, pixels, save_affine
from support import process
from support.daemon import PATIENCE_S, npy, wait_until
from support.simulation import SimulatedDaemon


class Hungry(nn.Module):
    """Takes 1 KiB for each pixel."""

    def forward(self, x):
        return x.repeat(1, 256, 1, 1).amax(1, keepdim=True) * 255 + 1


@pytest.mark.simulated
def test_a_batch_that_does_not_fit_is_split_and_a_lone_item_is_told_why(tmp_path):
    path = save(Hungry(), tmp_path / "m.pt", gray_at(batch_sizes=[]))
    flags = ("--max-batch", 4, "--max-wait-ms", 10000, "--max-batch-pixels", 4 * 256 * 256)
    with (
        SimulatedDaemon(path, *flags, SIM_MEMORY_MB="200") as daemon,
        ThreadPoolExecutor(4) as clients,
    ):
        assert_error(daemon.post(npy(pixels(0, 512))), 503, "device_full", "even alone", "max_side")
        sent = [pixels(seed, 256) for seed in range(4)]
        replies = list(clients.map(lambda item: daemon.post(npy(item), format="npz"), sent))
        for reply, item in zip(replies, sent, strict=True):
            assert_affine(reply, item)
        assert [reply.timing()["batch"] for reply in replies] == [2] * 4
        assert daemon.model()["served"]["splits"] == 1


@pytest.mark.answers
@pytest.mark.simulated
def test_a_graph_that_does_not_fit_leaves_room_for_the_smaller_ones(tmp_path):
    path = save(Hungry(), tmp_path / "m.pt", gray_at(512, batch_sizes=[1, 4]))
    with SimulatedDaemon(path, "--max-batch", 4, SIM_MEMORY_MB="700") as daemon:
        assert (
            "no CUDA graph for batches of 4" in daemon.log() and daemon.model()["cuda_graphs"] == 1
        )
        assert_affine(daemon.post(npy(pixels(0, 512)), format="npz"), pixels(0, 512))
        assert daemon.trace("replay")


class Swells(nn.Module):
    """Returns 1 KiB for each pixel."""

    def forward(self, x):
        return x.repeat(1, 256, 1, 1)


@pytest.mark.simulated
def test_an_item_waits_for_the_memory_of_the_batches_ahead(tmp_path):
    path = save(Swells(), tmp_path / "m.pt", gray_at(batch_sizes=[]))
    flags = ("--max-batch", 1, "--pinned-memory", "256M")
    with (
        SimulatedDaemon(path, *flags, SIM_MEMORY_MB="100") as daemon,
        ThreadPoolExecutor(2) as clients,
    ):
        sent = [pixels(seed, 256) for seed in range(2)]
        with daemon.kernels_held():
            results = clients.map(daemon.infer, map(npy, sent))
            wait_until(lambda: daemon.trace("refused"), "the second item's refusal")
        for result, item in zip(results, sent, strict=True):
            np.testing.assert_array_equal(result["output0"][255], item / np.float32(255))


def assert_exits_for_restart(daemon, code):
    daemon.expected_status = 1
    assert daemon.process.wait(PATIENCE_S) == 1
    assert not daemon.ready_file.exists()
    assert f"CUDA error {code}" in daemon.log().splitlines()[-1]


@pytest.mark.simulated
def test_a_sticky_error_fails_what_is_in_flight_and_ends_the_process(tmp_path):
    with (
        SimulatedDaemon(save_affine(tmp_path), "--max-batch", 1) as daemon,
        ThreadPoolExecutor(5) as clients,
    ):
        with daemon.kernels_held():
            replies = clients.map(daemon.post, [npy(pixels(0))] * 5)
            wait_until(lambda: len(daemon.trace("replay")) == 3, "three launches")
            wait_until(lambda: process.is_idle(daemon.process.pid, "saccade-codec"), "decoding")
            daemon.file("fault").touch()
        replies = sorted(replies, key=lambda reply: reply.status)
        for reply in replies[:3]:
            assert_error(reply, 500, "device_lost", "cuda:0", "illegal memory access")
        for reply in replies[3:]:
            assert_error(reply, 503, "draining")
        assert_exits_for_restart(daemon, 700)


@pytest.mark.simulated
def test_one_lost_gpu_spares_the_batch_on_the_other(tmp_path):
    with (
        SimulatedDaemon(save_affine(tmp_path), "--max-batch", 1, SIM_GPUS="90,90") as daemon,
        ThreadPoolExecutor(2) as clients,
    ):
        with daemon.kernels_held():
            replies = clients.map(
                lambda item: daemon.post(npy(item), format="npz"), [pixels(0)] * 2
            )
            wait_until(lambda: len(daemon.trace("replay")) == 2, "both launches")
            daemon.file("fault").touch()
        spared, lost = sorted(replies, key=lambda reply: reply.status)
        assert_affine(spared, pixels(0))
        assert_error(lost, 500, "device_lost")
        assert_exits_for_restart(daemon, 700)


@pytest.mark.simulated
def test_a_sticky_error_while_loading_stops_the_start(tmp_path):
    path = save_affine(tmp_path)
    folder = tmp_path / "simulation"
    folder.mkdir()
    (folder / "fault").touch()
    flags = ("--device", "auto", "--max-batch", 1, "--workers", 1)
    options = {"binary": SimulatedDaemon.binary, "SIM_FOLDER": str(folder), "SIM_FAULT_AFTER": "20"}
    assert_refuses_to_start(path, *flags, saying="CUDA error 700", **options)
