"""saccade's own kernels in a served graph on a GPU, and what loading does about a bad one."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

from checks import assert_close, read_manifest, run_daemon, save
from layer_models import MODELS, assert_gives_pytorchs_answer, conv, save_both_forms
from support.daemon import npy
from support.keypoints import agreement, extract, gray_tensor
from support.networks import Residual, layer
from support.pictures import decode, encode, scene
from support.published_layouts import reference_forward
from support.simulation import GpuDaemon, SimulatedDaemon
from support.superpoint import NARROW, export_random

UNTIMED = ("--kernels", "portable")  # Any named tier keeps a GPU's kernels, however fast they are.
TIMED = ("--kernels", "auto", "--max-batch-pixels", 21000)  # The simulation computes what it times.


class Linears(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.up, self.down = nn.Linear(3, 18), nn.Linear(18, 70), nn.Linear(70, 18)
        self.plain, self.last = nn.Linear(18, 18, bias=False), nn.Linear(18, 5)

    def forward(self, x):
        tokens = self.first(x.permute(0, 2, 3, 1))
        tokens = tokens + self.down(nn.functional.gelu(self.up(tokens)))
        tokens = self.plain(tokens.mean(1, keepdim=True)) + tokens  # The layer's side is broadcast.
        return self.last(tokens.mean([1, 2])).relu()


def batch_norm_orders():
    module = nn.Sequential(
        *(conv(3, 16), nn.ReLU(), nn.BatchNorm2d(16), nn.MaxPool2d(2)),
        *(layer(16, 32, 3), nn.ReLU(), conv(32, 20), nn.MaxPool2d(2), nn.ReLU6()),
    )
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            nn.init.uniform_(norm.weight, -2, 2)
            nn.init.uniform_(norm.running_mean, -1, 1)
    return module


GPU_MODELS = MODELS | {"linears": (Linears, 5), "norms": (batch_norm_orders, 3)}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu_kernels")
    modules = save_both_forms(GPU_MODELS, folder)
    with GpuDaemon(folder, *UNTIMED, "--max-batch", 1) as daemon:
        yield daemon, modules


@pytest.mark.gpu
@pytest.mark.answers
@pytest.mark.parametrize("form", ["scripted", "traced"])
@pytest.mark.parametrize("name", GPU_MODELS)
def test_layers_give_pytorchs_answer(served, name, form):
    daemon, modules = served
    model = daemon.model(f"{name}-{form}")
    assert (model["kernels"], model["swapped_convolutions"]) == ("cuda", GPU_MODELS[name][1])
    assert "is off" not in daemon.log()
    assert_gives_pytorchs_answer(daemon, modules[name], model["name"])


@pytest.mark.gpu
@pytest.mark.answers
def test_what_the_kernels_do_not_take_is_answered_as_in_pytorch(served):
    daemon, modules = served
    item = torch.rand(3, 20, 20)
    item[1, 3, 4] = torch.nan
    found = daemon.infer(npy(item.numpy()), model="norms-scripted")["output0"]
    assert np.isnan(found).any() and not np.isnan(found).all()
    assert_close(found, modules["norms"](item[None])[0])
    reply = daemon.post(npy(np.zeros((3, 3), np.uint8)), model="norms-scripted")
    assert (reply.status, reply.json()["code"]) == (400, "image_too_small")


@pytest.fixture(scope="module")
def superpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("superpoint")
    path, weights = export_random("pautrat", folder, NARROW)
    manifest = read_manifest(path)
    manifest["input"]["warmup"] = [{"width": 96, "height": 72}]
    return save(torch.jit.load(path), folder / "m.pt", manifest), weights


def assert_superpoints_answer(daemon, weights, seed=0, size=(131, 77)):
    file = encode(scene(*size, seed), "JPEG", quality=90)
    dense = reference_forward("pautrat", weights, gray_tensor(decode(file)))
    result = agreement(daemon.infer(file), extract(dense, "half_pixel"))
    assert result.holds(), result


@pytest.mark.simulated
def test_superpoint_runs_from_jpeg_to_keypoints_in_no_operator_but_the_scaling(superpoint):
    path, weights = superpoint
    with (
        SimulatedDaemon(path, "--max-batch", 2, *TIMED, SIM_OPERATORS="1") as daemon,
        ThreadPoolExecutor(4) as clients,
    ):
        model = daemon.model()
        assert (model["swapped_convolutions"], model["hardware_jpeg"]) == (12, True), daemon.log()
        assert "off" not in daemon.log()
        list(clients.map(lambda seed: assert_superpoints_answer(daemon, weights, seed), range(10)))
        assert len(daemon.trace("jpeg")) == 10 and daemon.trace("replay")
        assert daemon.operators() <= {"copy_", "div_", "div", "fill_"}
        assert not daemon.trace("wait")


@pytest.mark.gpu
@pytest.mark.answers
def test_descriptors_come_from_the_gpu_as_float16(superpoint):
    body = npy(np.asarray(scene(131, 77).convert("L")))
    with GpuDaemon(superpoint[0], "--max-batch", 1, *UNTIMED) as daemon:
        whole, halves = daemon.infer(body), daemon.infer(body, dtype="float16")
        if isinstance(daemon, SimulatedDaemon):
            first, second = (step.bytes for step in daemon.trace("out")[2::3])
            assert first == 2 * second
    np.testing.assert_array_equal(halves["keypoints"], whole["keypoints"], strict=True)
    for name in ("scores", "descriptors"):
        np.testing.assert_array_equal(halves[name], whole[name].astype(np.float16), strict=True)


# The simulation's settings, a pattern for the log, and the layers that our kernels keep.
FAULTS = {
    "wrong tiled": (
        {"SIM_WRONG_KERNEL": "tiled"},
        "tiled kernel is off on cuda:0, because with",
        12,
    ),
    "wrong stem": (
        {"SIM_WRONG_KERNEL": "stem"},
        "tiled kernel is off on cuda:0, because other",
        12,
    ),
    "wrong gather": (
        {"SIM_WRONG_KERNEL": "gather"},
        "gather kernel is off on cuda:0, because",
        None,
    ),
    "wrong head": ({"SIM_WRONG_KERNEL": "keypoints"}, "keypoints kernels are off.*other key", 12),
    "slow": ({"SIM_OWN_KERNEL_US": "3000"}, "kernel is off on cuda:0 for .* libtorch is faster", 0),
    "old card": ({"SIM_GPUS": "75"}, "kernels are off on cuda:0, because .*8.0", 0),
}


@pytest.mark.simulated
@pytest.mark.answers
@pytest.mark.parametrize("fault", FAULTS)
def test_a_kernel_that_is_wrong_or_slower_is_switched_off(superpoint, fault):
    settings, saying, kept = FAULTS[fault]
    path, weights = superpoint
    with SimulatedDaemon(
        path, "--max-batch", 1, *(TIMED if fault == "slow" else UNTIMED), **settings
    ) as daemon:
        assert re.search(saying, daemon.log()), daemon.log()
        swapped = daemon.model()["swapped_convolutions"]
        assert swapped < 12 if kept is None else swapped == kept
        assert_superpoints_answer(daemon, weights)


def small_resnet():
    stem = (layer(3, 8, 3), nn.ReLU(), conv(8, 8, groups=2))
    head = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10))
    return nn.Sequential(*stem, Residual(8, 8), Residual(8, 16), *head).eval()


@pytest.mark.gpu
@pytest.mark.answers
@pytest.mark.parametrize("kernels", ["off", "portable"])
@pytest.mark.parametrize(
    ("precision", "allowed"), [("tf32", 5e-3), ("float16", 5e-3), ("bfloat16", 5e-2)]
)
def test_a_reduced_precision_is_frozen_cast_once_and_fused(tmp_path, precision, allowed, kernels):
    module, item = small_resnet(), torch.rand(3, 30, 21)
    manifest = {"input": {"color": "rgb", "warmup": [{"width": 16, "height": 16}]}}
    path = save(module, tmp_path / "m.pt", manifest, torch.rand(1, 3, 16, 16))
    flags = ("--precision", precision, "--kernels", kernels, "--max-batch", 1)
    with GpuDaemon(path, *flags, SIM_OPERATORS="1") as daemon:
        assert daemon.model()["swapped_convolutions"] == (0 if kernels == "off" else 7)
        assert "as it was saved" not in daemon.log()
        found = daemon.infer(npy(item.numpy()))["output0"]
        expected = module(item[None])[0].detach().numpy()
        assert np.abs(found - expected).max() <= allowed * np.abs(expected).max()
        if kernels == "off" and isinstance(daemon, SimulatedDaemon):
            fused = daemon.trace("aten::cudnn_convolution_relu", "aten::cudnn_convolution_add_relu")
            assert len(fused) == (0 if precision == "bfloat16" else 4)
            assert not any("norm" in name for name in daemon.operators())
            # The input and the output, and none of the sixteen weights and biases.
            assert len(daemon.trace("aten::copy_")) <= 4


@pytest.mark.gpu
@pytest.mark.answers
def test_doctor_names_the_kernels(superpoint):
    flags = ("--device", "cuda", *UNTIMED, "--max-batch", 1)
    result = run_daemon("doctor", superpoint[0], *flags, binary=GpuDaemon.binary)
    assert result.returncode == 0 and "CUDA kernels on 12 layers" in result.stdout, result.stderr
    assert "conv2d (saccade) [1, 1, 72, 96], [8, 1, 3, 3], [8, 8, 3, 3]" in result.stdout, (
        result.stdout
    )
