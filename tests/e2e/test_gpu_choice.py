"""Which devices are used: the causes for which a GPU is not, and what --device auto decides."""

import re
import shutil

import pytest
import torch
from torch import nn

from checks import assert_refuses_to_start, save
from gpu_models import Affine, assert_affine, gray_at, pixels, save_affine
from support import process
from support.daemon import BINARY, BUILD, npy
from support.simulation import SIMULATED_BINARY, SimulatedDaemon

pytestmark = pytest.mark.simulated

CAUSES = {
    "no driver": ({"SIM_DRIVER": "0"}, "there is no NVIDIA driver; install version 580"),
    "old driver": ({"SIM_DRIVER": "12040"}, "supports CUDA 12.4 and this build needs 13; install"),
    "no card": ({"SIM_GPUS": ""}, "shows no GPU; check CUDA_VISIBLE_DEVICES"),
    "old card": ({"SIM_GPUS": "70"}, "compute capability is 7.0 and CUDA 13 needs 7.5; use"),
    "busy card": ({"SIM_GPUS": "-90"}, "busy or unavailable); see whether another program"),
    "no pinning": ({"SIM_PINNED_MB": "8"}, "lower --pinned-memory"),
    "full card": ({"SIM_MEMORY_MB": "1"}, "too little free memory"),
}


def loaded_libtorch_cuda(daemon):
    names = {path.name for path in process.libraries(daemon.process.pid)}
    return "libsaccade_torch_cuda.so" in names


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.answers
def test_cuda_says_why_it_cannot_start_and_auto_uses_the_cpu(tmp_path, cause):
    settings, saying = CAUSES[cause]
    path = save_affine(tmp_path)
    assert_refuses_to_start(
        path, "--device", "cuda", saying=saying, binary=SIMULATED_BINARY, **settings
    )
    with SimulatedDaemon(path, "--device", "auto", **settings) as daemon:
        assert saying in daemon.log() and daemon.model()["device"] == "cpu"
        assert_affine(daemon.post(npy(pixels(0)), format="npz"), pixels(0))
        if "driver" in cause:
            assert not loaded_libtorch_cuda(daemon)


def test_a_build_without_cuda_says_how_to_get_it(tmp_path):
    has_cuda = (BUILD / "libsaccade_cuda.so").exists()
    saying = "libsaccade_cuda.so is missing" if has_cuda else "make CUDA=1"
    assert_refuses_to_start("--device", "cuda", saying=saying, binary=shutil.copy(BINARY, tmp_path))


@pytest.mark.answers
def test_cpu_leaves_cuda_alone(tmp_path):
    with SimulatedDaemon(save_affine(tmp_path), "--device", "cpu", "--precision", "float16") as cpu:
        assert (cpu.model()["gpus"], cpu.model()["precision"]) == ([], "float32")
        assert not cpu.file("trace").exists() and not loaded_libtorch_cuda(cpu)


@pytest.mark.answers
def test_a_numbered_gpu_is_the_only_one_touched(tmp_path):
    path, three = save_affine(tmp_path), {"SIM_GPUS": "90,86,80"}
    with SimulatedDaemon(path, "--device", "cuda:1", **three) as daemon:
        assert daemon.model()["gpus"] == [1] and "cuda:1: Simulated sm_86, 8 GiB" in daemon.log()
        assert {step.gpu for step in daemon.trace("enter", serving=False)} == {1}
        assert loaded_libtorch_cuda(daemon)
    assert_refuses_to_start(
        path,
        "--device",
        "cuda:3",
        saying="last visible GPU is cuda:2",
        binary=daemon.binary,
        **three,
    )


@pytest.mark.answers
def test_old_and_busy_gpus_are_passed_over(tmp_path):
    with SimulatedDaemon(save_affine(tmp_path), SIM_GPUS="-90,61,90,-90,80") as daemon:
        assert daemon.model()["gpus"] == [2, 4]
        assert all(
            f"cuda:{n} {why}" in daemon.log() for n, why in ((0, "failed"), (1, "is too old"))
        )
        assert_affine(daemon.post(npy(pixels(0)), format="npz"), pixels(0))


class SlowOnCpu(nn.Module):
    """Hundreds of times slower there, so that no load on the machine can change the verdict."""

    def forward(self, x):
        if not x.is_cuda:
            x = x + torch.ones(1500, 1500).mm(torch.zeros(1500, 1500)).sum()
        return x * 255 + 1


class DiffersOnGpu(nn.Module):
    def forward(self, x):
        return x + 1 if x.is_cuda else x


class FailsOnGpu(nn.Module):
    def forward(self, x):
        return x + torch.zeros(x.shape)


@pytest.mark.answers
def test_auto_puts_each_model_where_it_is_faster_or_safe(tmp_path):
    verdicts = {
        "slow": (SlowOnCpu(), gray_at(), "runs on the GPU, since an item takes"),
        "tiny": (Affine(), gray_at(), "runs on the CPU, since an item takes"),
        "differs": (DiffersOnGpu(), gray_at(), "runs on the CPU, since .* output0 changes"),
        "fails": (FailsOnGpu(), gray_at(), "runs on the CPU, since it cannot run on cuda:0"),
        "unknown": (Affine(), None, "runs on the CPU, since it cannot be timed"),
        "asks_cpu": (SlowOnCpu(), gray_at(device="cpu"), None),
        "asks_gpu": (Affine(), gray_at(device="cuda"), None),
    }
    paths = [
        save(m, tmp_path / f"{name}.pt", manifest) for name, (m, manifest, _) in verdicts.items()
    ]
    flags = ("--device", "auto", "--max-batch", 1)
    with SimulatedDaemon(*paths, *flags, SIM_GPUS="90,90", SIM_COPY_US="2000") as daemon:
        for name, (_, _, verdict) in verdicts.items():
            assert daemon.model(name)["gpus"] == ([0, 1] if name in ("slow", "asks_gpu") else [])
            assert not verdict or re.search(f"{name}: {verdict}", daemon.log()), daemon.log()
        for name, copies in (("tiny", 0), ("slow", 1)):
            assert_affine(daemon.post(npy(pixels(0)), model=name, format="npz"), pixels(0))
            assert len(daemon.trace("in")) == copies


def test_auto_opens_one_gpu_to_time_a_tiny_model_and_lets_it_go(tmp_path):
    settings = {"SIM_GPUS": "90,90", "SIM_COPY_US": "2000"}
    with SimulatedDaemon(save_affine(tmp_path), "--device", "auto", **settings) as daemon:
        assert daemon.model()["device"] == "cpu"
        assert {step.gpu for step in daemon.trace("enter", serving=False)} == {0}
        assert "saccade-gpu" not in process.thread_names(daemon.process.pid)


@pytest.mark.answers
def test_cuda_refuses_another_answer_and_what_cannot_run(tmp_path):
    for kind, saying in ((DiffersOnGpu, "output0 changes by 1"), (FailsOnGpu, "same device")):
        path = save(kind(), tmp_path / "m.pt", gray_at())
        assert_refuses_to_start(path, "--device", "cuda", saying=saying, binary=SIMULATED_BINARY)
