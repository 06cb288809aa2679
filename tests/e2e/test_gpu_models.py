"""Other people's models on a GPU: CUDA graphs, precision, and what tracing leaves behind."""

import re

import numpy as np
import pytest
import torch
from torch import nn

from checks import assert_error, assert_refuses_to_start, rewrite_archive, save
from gpu_models import SIDE, Affine, gray_at, pixels
from support.daemon import npy, wait_until
from support.simulation import GpuDaemon

pytestmark = pytest.mark.gpu


class ReadsAValue(nn.Module):
    def forward(self, x):
        return x * 2 if bool(x[0, 0, 0, 0] > -1) else x


class FindsBrightPixels(nn.Module):
    def forward(self, x):
        return torch.nonzero(x[0, 0] > 0.9)


class WritesItsInput(nn.Module):
    def forward(self, x):
        return x.mul_(3).flip(3)


class ReturnsItsInput(nn.Module):
    def forward(self, x):
        return x[:, 0]


class MakesTensors(nn.Module):
    def forward(self, x):
        ramp = torch.arange(x.shape[3] // 2 * 2.0, device=x.device)
        return x * 0.5 + ramp + torch.ones(x.shape[2], 1, device=x.device)


class Forks(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = Affine()

    def forward(self, x):
        return torch.jit.wait(torch.jit.fork(self.inner, x)) + x


# Each with its manifest's batch_sizes, and the graphs that it gets when batches go up to 20.
MODELS = {
    "default": (Affine, None, 10),
    "listed": (Affine, [1, 3, 200], 2),
    "unlisted": (Affine, [], 0),
    "reads_a_value": (ReadsAValue, None, 0),
    "finds_bright_pixels": (FindsBrightPixels, None, 0),
    "writes_its_input": (WritesItsInput, None, 10),
    "returns_its_input": (ReturnsItsInput, None, 10),
    "traced": (MakesTensors, None, 10),
    "traced_on_another_gpu": (MakesTensors, None, 10),
    "forks": (Forks, None, 10),
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu_models")
    for name, (kind, sizes, _) in MODELS.items():
        manifest = gray_at() if sizes is None else gray_at(batch_sizes=sizes)
        example = torch.rand(1, 1, SIDE, SIDE) if name.startswith("traced") else None
        save(kind(), folder / f"{name}.pt", manifest, example)
    rewrite_archive(folder / "traced_on_another_gpu.pt", b'device("cpu")', b'device("cuda:7")')
    with GpuDaemon(*folder.glob("*.pt"), "--max-batch", 20) as daemon:
        yield daemon


@pytest.mark.parametrize("name", MODELS)
def test_the_answer_is_pytorchs_with_or_without_a_graph(daemon, name):
    kind, _, graphs = MODELS[name]
    assert daemon.model(name)["cuda_graphs"] == graphs, daemon.log()
    for sent in (pixels(1), pixels(2), pixels(3, side=22)):
        expected = kind()(torch.from_numpy(sent)[None, None] / 255)
        found = daemon.infer(npy(sent), model=name)["output0"]
        np.testing.assert_allclose(found, expected.squeeze(0), rtol=1e-6)


def test_the_log_says_why_a_model_has_no_graphs(daemon):
    assert re.search(r"reads_a_value: runs without CUDA graphs.*synchronizing", daemon.log())


def test_every_gray_level_becomes_the_float_that_the_cpu_gives(daemon):
    levels = np.arange(256, dtype=np.uint8).reshape(SIDE, SIDE)
    found = daemon.infer(npy(levels), model="returns_its_input")["output0"]
    np.testing.assert_array_equal(found, levels.astype(np.float32) / np.float32(255))


@pytest.mark.answers
@pytest.mark.parametrize(
    ("precision", "least", "most"),
    [("float32", 0, 1e-5), ("tf32", 0, 1e-2), ("float16", 1e-5, 1e-2), ("bfloat16", 1e-3, 5e-2)],
)
@pytest.mark.answers
def test_a_reduced_precision_is_used_and_its_error_reported(tmp_path, precision, least, most):
    module = nn.Sequential(nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3))
    frozen = torch.jit.freeze(torch.jit.script(module.eval()))
    # Tracing records these switches in the graph.
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=precision != "tf32"):
        traced = save(module, tmp_path / "traced.pt", gray_at(), torch.rand(1, 1, SIDE, SIDE))
    paths = [traced, save(frozen, tmp_path / "frozen.pt", gray_at())]
    sent = pixels(0)
    with torch.inference_mode():
        expected = module(torch.from_numpy(sent)[None, None] / 255)[0].numpy()
    with GpuDaemon(
        *paths, "--precision", precision, "--max-batch", 2, "--kernels", "off"
    ) as daemon:
        for name in ("traced", "frozen"):
            model = daemon.model(name)
            assert (model["precision"], model["max_batch"], model["cuda_graphs"]) == (
                precision,
                2,
                2,
            )
            found = daemon.infer(npy(sent), model=name)["output0"]
            assert found.dtype == np.float32
            assert least <= np.abs(found - expected).max() / np.abs(expected).max() <= most
            line = re.search(rf"{name}: in {precision} on cuda:\d+, against (.*)", daemon.log())
            assert bool(line) == (precision != "float32")
            if least:
                assert least <= float(re.search(r"output0 changes by (\S+)", line[1])[1]) <= most


@pytest.mark.answers
def test_a_model_that_overflows_float16_is_refused(tmp_path):
    module = nn.Conv2d(1, 1, 3)
    nn.init.constant_(module.weight, 30000)
    path = save(module, tmp_path / "m.pt", gray_at())
    flags = ("--device", "cuda", "--precision", "float16")
    assert_refuses_to_start(path, *flags, saying="a wider --precision", binary=GpuDaemon.binary)


class Embeds(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.kinds = nn.Embedding(60, 4), nn.Embedding(50, 4)

    def forward(self, x):
        return self.words(x.long()) + self.kinds(x.long())


def test_indices_are_checked_on_the_host_and_the_model_is_proved_late(tmp_path):
    module = Embeds()
    with GpuDaemon(save(module, tmp_path / "m.pt"), "--max-batch", 4) as daemon:
        for bad in (np.int64([1, 50]), np.int8([-1]), np.float32([np.nan]), np.uint64([2**63])):
            assert_error(daemon.post(npy(bad)), 400, "bad_array", "indices from 0 to 49")
        assert "beware" not in daemon.log()
        good = torch.tensor([0, 49, 7])
        found = daemon.infer(npy(good.numpy()))["output0"]
        np.testing.assert_allclose(found, module(good[None])[0].detach(), rtol=1e-6)
        wait_until(lambda: daemon.model()["proved"], "the proofs")
        assert (daemon.model()["device"], daemon.model()["max_batch"]) == ("cuda", 4)
