"""A model with no example is verified on its first input, while requests are served."""

import numpy as np
import pytest
import torch
from torch import nn

from checks import assert_close, save
from gpu_models import Affine, assert_affine, pixels, save_affine
from support.daemon import Daemon, npy, wait_until
from support.simulation import SimulatedDaemon


def spend_time():
    spent = torch.zeros(1 << 17)
    for _ in range(250):
        spent = (spent + 1).tanh()
    return spent[0]


class Slow(nn.Module):
    """Verification takes some twenty of its runs, and a test's requests far fewer."""

    def forward(self, x):
        return 2 * x + 0 * spend_time()


class SlowWithState(nn.Module):
    """Of two runs at once, one would answer the other's input."""

    def __init__(self):
        super().__init__()
        self.kept = torch.zeros(1)

    def forward(self, x):
        self.kept = x
        spent = spend_time()
        return 2 * self.kept + 0 * spent


def check(daemon):
    item = torch.rand(4)
    found = daemon.infer(npy(item.numpy()), model="slow")["output0"]
    assert_close(found, 2 * item)


@pytest.mark.cpu_only
@pytest.mark.parametrize("kind", [Slow, SlowWithState])
def test_its_own_requests_and_another_models_are_served_meanwhile(tmp_path, kind):
    save(kind(), tmp_path / "slow.pt")
    save_affine(tmp_path)
    with Daemon(tmp_path, "--threads", 2, "--max-batch", 4) as daemon:
        check(daemon)
        assert_affine(daemon.post(npy(pixels(0)), model="affine", format="npz"), pixels(0))
        check(daemon)
        assert not daemon.model("slow")["proved"]
        while "slow: verified on a real input" not in daemon.log():
            check(daemon)
        assert daemon.model("slow")["proved"]


@pytest.mark.cpu_only
def test_it_can_be_unloaded_and_the_daemon_stopped_meanwhile(tmp_path):
    save(Slow(), tmp_path / "slow.pt")
    with Daemon(tmp_path, "--lazy", "--allow-control", "--threads", 1) as daemon:
        check(daemon)
        assert daemon.request("POST", "/models/unload?model=slow").status == 200
        assert daemon.request("POST", "/models/load?model=slow").status == 200
        assert daemon.log().count("slow: verified on a real input") == 1
        check(daemon)
        assert not daemon.model("slow")["proved"]
    assert daemon.process.returncode == 0


@pytest.mark.simulated
def test_a_gpu_serves_another_model_meanwhile(tmp_path):
    paths = [save(Affine(), tmp_path / "bare.pt"), save_affine(tmp_path)]
    with SimulatedDaemon(*paths, "--max-batch", 2) as daemon:
        daemon.file("slow").touch()
        try:
            assert daemon.post(npy(np.float32([1, 2])), model="bare").status == 200
            wait_until(lambda: daemon.trace("stopped"), "the verification to reach the GPU")
            assert_affine(daemon.post(npy(pixels(0)), model="affine", format="npz"), pixels(0))
            assert not daemon.model("bare")["proved"]
        finally:
            daemon.file("slow").unlink()
        wait_until(lambda: daemon.model("bare")["proved"], "its verification")
