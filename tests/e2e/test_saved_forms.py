"""Files that were changed after tracing, made for phones, or that return what no reply holds."""

import copy
import warnings
from typing import Any

import numpy as np
import pytest
import torch
from torch import Tensor, nn

from checks import as_input, assert_close, assert_error, rewrite_archive, save
from support.daemon import Daemon, npy, npz
from support.pictures import encode, scene

pytestmark = pytest.mark.answers

# The type that each is traced in, and the one that it is then cast to.
CASTS = [
    ("float32", "float16"),
    ("float32", "bfloat16"),
    ("float32", "float64"),
    ("float16", "float32"),
    ("float64", "float32"),
]


class Joins(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(6, 2)

    def forward(self, a, b):
        return self.linear(torch.cat([a, b], 1))


class CastsItself(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 2).half()

    def forward(self, x):
        return self.linear((x - 4096).half())


class Says(nn.Module):
    def forward(self, x) -> str:
        return "cat" if bool(x.sum() > 0) else "dog"


class SaysDeepDown(nn.Module):
    def forward(self, x) -> tuple[Tensor, dict[str, list[str]]]:
        return x, {"names": ["cat"]}


class SaysAmongAny(nn.Module):
    def forward(self, x) -> dict[str, Any]:
        found: dict[str, Any] = {"scores": x}
        found["name"] = "cat"
        return found


class NamesItsDevice(nn.Module):
    def forward(self, x):
        return x, x.device


class ReturnsNothing(nn.Module):
    def forward(self, x) -> None:
        pass


class Clamps(nn.Module):
    def forward(self, x):
        return torch.relu(x)


REFUSED = {
    "says": (Says, "it returns a string"),
    "deep": (SaysDeepDown, "returns a string in its Tuple[Tensor, Dict[str, List[str]]]"),
    "any": (SaysAmongAny, "returns a string in its Dict[str, Any]"),
    "device": (NamesItsDevice, "returns a Device"),
    "nothing": (ReturnsNothing, "returns no tensor"),
}
# This PyTorch may have no optimiser, so the calls that it writes are put in. None has all its
# arguments, so that a libtorch with XNNPACK cannot load them either.
MOBILE = {
    "xnnpack": b"ops.prepacked.linear_clamp_run(x)",
    "vulkan": b"ops.vulkan_prepack.run_conv2d_context(x)",
    "metal": b"ops.metal_prepack.conv2d_run(x)",
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("saved_forms")
    small = {"input": {"warmup": [{"width": 8, "height": 8}]}}
    modules = {"joins": Joins(), "casts_itself": CastsItself(), "lite": Clamps()}
    for old, new in CASTS:
        module = nn.Sequential(nn.Conv2d(3, 2, 1), nn.ReLU()).to(getattr(torch, old))
        traced = torch.jit.trace(module.eval(), torch.rand(1, 3, 8, 8, dtype=getattr(torch, old)))
        modules[old + new] = copy.deepcopy(module).to(getattr(torch, new))
        save(traced.to(getattr(torch, new)), folder / f"{old}{new}.pt", small)
    traced = torch.jit.trace(modules["joins"].eval(), (torch.rand(1, 3), torch.rand(1, 3)))
    save(traced.double(), folder / "joins.pt")
    save(modules["casts_itself"], folder / "casts_itself.pt", trace_with=torch.rand(1, 3))
    for name, (kind, _) in REFUSED.items():
        save(kind(), folder / f"{name}.pt")
    save(Says(), folder / "says_with_example.pt", small)
    for name, call in MOBILE.items():
        rewrite_archive(save(Clamps(), folder / f"{name}.pt"), b"torch.relu(x)", call, ".py")
    with warnings.catch_warnings(action="ignore"):  # The lite interpreter is deprecated.
        lite = torch.jit.script(Clamps())
        lite._save_for_lite_interpreter(str(folder / "lite.ptl"))
        lite._save_for_lite_interpreter(str(folder / "flat.ptl"), _use_flatbuffer=True)
    with Daemon(folder, "--max-batch", 1, "--kernels", "off") as daemon:
        yield daemon, modules


@pytest.mark.parametrize(("old", "new"), CASTS)
def test_a_model_cast_after_tracing_gets_the_type_of_its_weights(served, old, new):
    daemon, modules = served
    image = scene(9, 7)
    x = (as_input(image).double() * 255).round() / 255
    expected = modules[old + new](x.to(getattr(torch, new)))[0].detach().double()
    found = daemon.infer(encode(image), model=old + new)["output0"]
    np.testing.assert_allclose(found, expected, atol=4 * torch.finfo(getattr(torch, new)).eps)
    assert daemon.model(old + new)["inputs"][0]["dtype"] == new


def test_every_input_follows_the_cast(served):
    daemon, modules = served
    a, b = torch.rand(2, 1, 3, dtype=torch.float64)
    found = daemon.infer(npz(a=a[0], b=b[0]), model="joins")["output0"]
    assert_close(found, modules["joins"].double()(a, b)[0])


def test_a_model_that_casts_for_itself_keeps_its_traced_type(served):
    daemon, modules = served
    x = torch.rand(1, 3) + 4096
    found = daemon.infer(npy(x[0].numpy()), model="casts_itself")["output0"]
    np.testing.assert_allclose(found, modules["casts_itself"](x)[0].detach(), atol=2e-3)


def assert_not_loaded(daemon, name, words):
    assert_error(daemon.post(npy(np.zeros(3)), model=name), 404, "unknown_model", words)


@pytest.mark.parametrize("name", [*REFUSED, "says_with_example"])
def test_what_no_reply_can_hold_is_refused_at_load(served, name):
    assert_not_loaded(served[0], name, REFUSED[name.removesuffix("_with_example")][1])


@pytest.mark.parametrize("name", [*MOBILE, "flat"])
def test_a_file_for_phones_is_refused_by_name(served, name):
    assert_not_loaded(served[0], name, "optimize_for_mobile")


def test_a_lite_interpreters_file_that_has_its_code_is_served(served):
    assert served[0].infer(npy([-1.0, 2.0]), model="lite")["output0"].tolist() == [0, 2]
