"""CUDA graphs for the shapes that recur, batch sizes, and loading beside a model that serves."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

from checks import save
from gpu_models import Affine, assert_affine, gray_at, pixels, save_affine
from support.daemon import npy, wait_until
from support.metrics import Metrics
from support.simulation import GpuDaemon, SimulatedDaemon
from support.streams import lines, tar


class Repeats(nn.Module):
    """Touches 1 KiB for each pixel."""

    def forward(self, x):
        return x.repeat(1, 256, 1, 1).amax(1, keepdim=True) * 255 + 1


def exchange(daemon, side, seed=0, **query):
    sent = pixels(seed, side)
    assert_affine(daemon.post(npy(sent), format="npz", **query), sent)


@pytest.mark.gpu
def test_graphs_that_share_a_pool_answer_rightly_in_any_order(tmp_path):
    sides = np.random.default_rng(0).choice([5, 16, 33, 90, 150], 80)
    with (
        GpuDaemon(save_affine(tmp_path), "--max-batch", 3) as daemon,
        ThreadPoolExecutor(6) as pool,
    ):
        list(pool.map(lambda n: exchange(daemon, sides[n], n), range(len(sides))))


@pytest.mark.simulated
def test_a_shape_gets_a_graph_at_its_third_run_and_they_share_their_memory(tmp_path):
    with SimulatedDaemon(save_affine(tmp_path), "--max-batch", 1) as daemon:
        for seed, captured in enumerate([0, 0, 1, 1]):
            exchange(daemon, 900, seed)
            assert len(daemon.trace("capture")) == captured
        assert len(daemon.trace("replay")) == 2
        taken = len(daemon.trace("malloc"))
        for seed in range(12):
            exchange(daemon, 890 + seed % 4, seed)
        assert len(daemon.trace("capture")) == 5 and len(daemon.trace("malloc")) == taken


@pytest.mark.simulated
@pytest.mark.answers
def test_the_graphs_are_bounded_and_only_a_stale_one_makes_way(tmp_path):
    def run(widths):
        body = tar(npy(np.zeros((1, width), np.uint8)) for width in widths)
        assert all("error" not in line for line in lines(daemon.post(body).body))

    fast = {"SIM_COPY_US": "1", "SIM_KERNEL_US": "1"}
    with SimulatedDaemon(save_affine(tmp_path), "--max-batch", 1, **fast) as daemon:
        run([*range(1, 141)] * 4)
        assert len(daemon.trace("capture")) == 128 - daemon.model()["cuda_graphs"]
        run([1] * 1000)
        run([200] * 3)
        assert len(daemon.trace("capture")) == 128


@pytest.mark.simulated
@pytest.mark.answers
def test_rising_sizes_cannot_fill_the_card_with_graphs(tmp_path):
    path = save(Repeats(), tmp_path / "m.pt", gray_at())
    with SimulatedDaemon(path, "--max-batch", 1, SIM_MEMORY_MB="320") as daemon:
        for side in range(160, 281, 15):  # From 25 to 77 MB each, and 440 together.
            for seed in range(3):
                exchange(daemon, side, seed)
        assert len(daemon.trace("capture")) == 1


class Remembers(nn.Module):
    """Keeps a grid for the last size, as YOLO does. A graph would read one that has been freed."""

    def __init__(self):
        super().__init__()
        self.grid = torch.zeros(1)

    def forward(self, x):
        if self.grid.size(0) != x.size(3):
            self.grid = torch.ones(x.size(3), device=x.device)
        return x * 255 + self.grid


@pytest.mark.gpu
def test_a_model_that_writes_its_state_is_never_captured(tmp_path):
    with GpuDaemon(save(Remembers(), tmp_path / "m.pt", gray_at())) as daemon:
        assert daemon.model()["cuda_graphs"] == 0 and "it writes its own state" in daemon.log()
        for seed, side in enumerate([16, 16, 16, 16, 24, 16, 24, 24, 24, 16]):
            exchange(daemon, side, seed)


@pytest.mark.simulated
def test_a_model_serves_while_another_is_held_up_loading(tmp_path):
    paths = [save_affine(tmp_path, name=name) for name in ("first", "second")]
    with (
        SimulatedDaemon(*paths, "--lazy", "--max-batch", 2) as daemon,
        ThreadPoolExecutor(1) as client,
    ):
        exchange(daemon, 16, model="first")
        daemon.file("slow").touch()
        try:
            second = client.submit(exchange, daemon, 16, model="second")
            wait_until(lambda: daemon.trace("stopped"), "the load to reach the GPU")
            for seed in range(5):  # The shape recurs, and its capture must not wait either.
                exchange(daemon, 20, seed, model="first")
            assert not second.done()
        finally:
            daemon.file("slow").unlink()
        while not second.done():
            exchange(daemon, 20, model="first")
        second.result()


# The simulated GPU takes a fixed time for each launch, and more for the memory that it touches.
@pytest.mark.simulated
@pytest.mark.answers
@pytest.mark.parametrize(
    ("module", "side", "settings", "flags", "expected"),
    [
        (Affine, 16, {}, (), 64),
        (Affine, 16, {}, ("--max-batch", 12), 12),
        (Affine, 16, {"SIM_KERNEL_US": "0"}, (), 8),
        (Repeats, 32, {"SIM_KERNEL_US": "1000"}, (), 64),
        (Repeats, 32, {"SIM_KERNEL_US": "1000", "SIM_MEMORY_MB": "200"}, (), 32),
    ],
    ids=["gains", "chosen", "gains nothing", "fits", "would not fit"],
)
def test_the_batch_limit_follows_time_and_memory(tmp_path, module, side, settings, flags, expected):
    path = save(module(), tmp_path / "m.pt", gray_at(side, batch_sizes=[]))
    with SimulatedDaemon(path, *flags, SACCADE_MAX_BATCH_PIXELS="auto", **settings) as daemon:
        assert daemon.model()["max_batch"] == expected, daemon.log()


@pytest.mark.simulated
def test_every_batch_that_forms_has_a_graph(tmp_path):
    with SimulatedDaemon(save_affine(tmp_path)) as daemon, ThreadPoolExecutor(40) as clients:
        assert daemon.model()["cuda_graphs"] == len([*range(1, 8), *range(8, 65, 8)])
        with daemon.kernels_held():
            replies = clients.map(lambda seed: exchange(daemon, 16, seed), range(40))
            wait_until(lambda: Metrics.of(daemon).total("saccade_items_in_flight") == 40, "all")
        list(replies)
        served = daemon.model()["served"]
        assert served["largest_batch"] > 8 and len(daemon.trace("replay")) == served["batches"]
        assert not daemon.trace("capture")
