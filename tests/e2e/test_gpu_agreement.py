"""A GPU serves a model only if it gives the CPU's answer, as far as the model has one answer."""

import numpy as np
import pytest
import torch
from torch import nn

from checks import assert_error, assert_refuses_to_start, save
from gpu_models import SIDE, gray_at, pixels
from support.daemon import npy
from support.simulation import GpuDaemon

pytestmark = [pytest.mark.gpu, pytest.mark.answers]


class Drifts(nn.Module):
    def forward(self, x):
        return x * 1.01 if x.is_cuda else x


class DriftsBesideNoise(nn.Module):
    def forward(self, x):
        return torch.rand_like(x), x * 1.01 if x.is_cuda else x


class OtherClass(nn.Module):
    def forward(self, x):
        return (x > 0.5).long() + int(x.is_cuda)


class OtherShape(nn.Module):
    def forward(self, x):
        return x[:, :, 1:] if x.is_cuda else x


class DriftsInAVolume(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv3d(2, 1, 1)

    def forward(self, x):
        return self.conv(x) + float(x.is_cuda)


class Samples(nn.Module):
    def forward(self, x):
        return x + torch.randn_like(x), x * 2


class MagnifiesRounding(nn.Module):
    """As if the GPU's last digits were others."""

    def forward(self, x):
        y = x * (1 + 1e-6) if x.is_cuda else x
        return (y * 30000).sin(), (y * 30000).long()


class BreaksTies(nn.Module):
    def forward(self, x):
        scores, places = (x.flatten(1) > 0.5).float().topk(8)
        return scores, places.flip(1) if x.is_cuda else places


class DriftsWithKernels(nn.Module):
    """Each step is within the tolerance: from the CPU to the GPU, and from there to the kernels,
    whose maps are channels-last."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 8, 3, padding=1)

    def forward(self, x):
        y = self.conv(x)
        return y * (1 + 9e-4 * (int(y.is_cuda) + int(y.stride(1) == 1)))


REFUSED = {
    "drifts": (Drifts, gray_at(), "output0 changes by 0.01"),
    "beside_noise": (DriftsBesideNoise, gray_at(), "output1 changes by 0.01"),
    "other_class": (OtherClass, gray_at(), "the integers in output0 change"),
    "other_shape": (OtherShape, gray_at(), "the shape of output0 changes"),
    "no_example": (Drifts, None, "output0 changes by 0.01"),
    "volume": (DriftsInAVolume, None, "output0 changes"),
}
SERVED = {"samples": Samples, "magnifies": MagnifiesRounding, "ties": BreaksTies}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu_agreement")
    for name, (kind, manifest, _) in REFUSED.items():
        save(kind(), folder / f"{name}.pt", manifest)
    for name, kind in SERVED.items():
        save(kind(), folder / f"{name}.pt", gray_at(batch_sizes=[]))
    torch.manual_seed(0)
    save(DriftsWithKernels(), folder / "kernels.pt", gray_at(batch_sizes=[]))
    with GpuDaemon(folder, "--max-batch", 1) as daemon:
        yield daemon


@pytest.mark.parametrize("name", REFUSED)
def test_another_answer_is_refused_with_the_way_out(daemon, name):
    words = ("another answer on cuda:", REFUSED[name][2], "--device cpu")
    assert_error(daemon.post(npy(pixels(0)), model=name), 404, "unknown_model", *words)


@pytest.mark.parametrize("name", SERVED)
def test_what_differs_on_the_cpu_too_is_no_disagreement(daemon, name):
    assert daemon.model(name)["device"] == "cuda", daemon.log()
    found = daemon.infer(npy(pixels(0)), model=name)["output0"]
    assert found.shape == ((8,) if name == "ties" else (1, SIDE, SIDE)) and np.isfinite(found).all()


@pytest.mark.simulated
def test_where_only_the_kernels_disagree_it_is_served_without_them(daemon):
    assert "kernels: runs as it was saved on cuda:0, because otherwise, against" in daemon.log()
    assert daemon.model("kernels")["kernels"] == "off"
    torch.manual_seed(0)
    expected = DriftsWithKernels()(torch.from_numpy(pixels(0))[None, None] / 255)[0].detach()
    found = daemon.infer(npy(pixels(0)), model="kernels")["output0"]
    assert np.abs(found - expected.numpy()).max() <= 1e-3 * expected.abs().max()


@pytest.mark.parametrize(
    ("flags", "manifest"),
    [
        (("--device", "cuda", "--precision", "float16"), gray_at()),
        (("--device", "auto"), gray_at(device="cuda")),
    ],
    ids=["float16", "manifest"],
)
def test_neither_a_precision_nor_a_manifest_excuses_it(tmp_path, flags, manifest):
    path = save(Drifts(), tmp_path / "m.pt", manifest)
    assert_refuses_to_start(path, *flags, saying="another answer", binary=GpuDaemon.binary)
