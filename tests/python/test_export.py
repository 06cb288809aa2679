"""saccade.export on tiny modules: what it writes, what it limits, and what it refuses."""

import collections
import copy
import subprocess
import threading

import numpy as np
import pytest
import torch
from torch import Tensor, nn
from torch.jit._freeze import freeze  # PyTorch 2.16 has these two under no public name.
from torch.jit._script import script
from torch.nn import functional as F

import saccade
from command_helpers import load_model, manifest, members, run_python


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pt"


class Function(nn.Module):
    """Holding a lambda, it can be traced but not scripted."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def image(height=16, width=24, batch=1):
    return torch.rand(batch, 3, height, width)


def network():
    return nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Dropout(), nn.ReLU())


def shapes(exported):
    return {entry["name"]: entry["shape"] for entry in exported.manifest["inputs"]}


def refusal(module, path, example, **options):
    with pytest.raises(saccade.SaccadeError) as raised:
        saccade.export(module, path, example, **options)
    assert not list(path.parent.iterdir())
    assert "; " in str(raised.value) and "\n" not in str(raised.value)
    return str(raised.value)


def test_importing_the_package_does_not_import_pytorch():
    code = "import sys; from saccade import *; export; sys.exit('torch' in sys.modules)"
    assert run_python("-c", code).returncode == 0


def test_file_holds_the_manifest_and_answers_at_any_size_and_batch(path):
    module = network()
    keys = {"input": {"mean": np.array([0.5, 0.25, 0.125])}, "head": {"type": "embedding"}}
    exported = saccade.export(module, str(path), image(batch=2), manifest=keys, device="cpu")
    assert manifest(path) == exported.manifest
    assert exported.manifest == {
        "format": 1,
        "device": "cpu",
        "input": {
            "color": "rgb",
            "mean": [0.5, 0.25, 0.125],
            "warmup": [{"width": 24, "height": 16}],
        },
        "inputs": [{"name": "input", "dtype": "float32", "shape": [3, -1, -1]}],
        "outputs": ["output0"],
        "head": {"type": "embedding"},
    }
    assert exported.notes == () and exported.difference < 1e-5
    assert not [name for name in members(path) if "traced_inputs" in name]
    other = image(9, 31, batch=5)
    torch.testing.assert_close(load_model(path)(other)["output0"], module.eval()(other))


@pytest.mark.parametrize("prepare", [lambda module: module, script])
def test_module_example_and_random_state_are_left_as_they_were(prepare, path):
    module = prepare(nn.Sequential(nn.ReLU(inplace=True), network()))
    list(module.modules())[-1].eval()
    example = image() - 0.5
    modes = [part.training for part in module.modules()]
    before = copy.deepcopy((module.state_dict(), example, torch.get_rng_state()))
    saccade.export(module, path, example)
    assert [part.training for part in module.modules()] == modes
    after = (module.state_dict(), example, torch.get_rng_state())
    torch.testing.assert_close(after, before, rtol=0, atol=0)
    torch.testing.assert_close(*(load_model(path)(example.clone()) for _ in range(2)))


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("wrap", [nn.utils.weight_norm, nn.DataParallel])
def test_wrapped_modules_are_exported(wrap, path):
    module, example = wrap(nn.Conv2d(3, 2, 1)), image()
    saccade.export(module, path, example)
    torch.testing.assert_close(load_model(path)(example)["output0"], module(example))


class Several(nn.Module):
    def forward(self, left, right, gain=1.0, ids=None):
        Pair = collections.namedtuple("Pair", "sum ids")
        return {"pair": Pair((left + right) * gain, ids), "nothing": None, "more": [left, right]}


def test_several_inputs_and_nested_outputs_are_named(path):
    ids = torch.tensor([[1, 2, 3]])
    exported = saccade.export(Several(), path, {"ids": ids, "right": image(), "left": image()})
    assert shapes(exported) == {"left": [3, -1, -1], "right": [3, -1, -1], "ids": [-1]}
    assert exported.manifest["inputs"][2]["dtype"] == "int64"
    assert exported.manifest["outputs"] == ["pair.sum", "pair.ids", "more.0", "more.1"]
    left, right = image(), image()
    found = load_model(path)(left=left, right=right, ids=ids)
    torch.testing.assert_close(found["pair.sum"], left + right)


def test_arguments_that_are_not_tensors_are_baked_in(path):
    exported = saccade.export(Several(), path, (image(), image(), 3.0))
    assert list(shapes(exported)) == ["left", "right"]
    one = torch.ones(1, 3, 2, 2)
    torch.testing.assert_close(load_model(path)(one, one)["pair.sum"], 6 * one)


def test_dict_argument_gives_its_keys_and_only_axes_that_vary_are_free(path):
    module = Function(lambda data: data["points"] @ torch.ones(2, 1) + data["scale"][:, None, None])
    example = {"points": torch.rand(1, 5, 2), "scale": torch.rand(1)}
    exported = saccade.export(module, path, example, manifest={"outputs": ["sums"]})
    assert shapes(exported) == {"points": [-1, 2], "scale": []}
    assert exported.manifest["outputs"] == ["sums"] and "input" not in exported.manifest


class Detector(nn.Module):
    def forward(self, images: list[Tensor]) -> list[dict[str, Tensor]]:
        return [{"places": (one[0] > 0.9).nonzero(), "mean": one.mean()} for one in images]


def test_lists_of_images_and_of_results_keep_their_batching(path):
    exported = saccade.export(Detector(), path, [image()[0], image(8, 8)[0]])
    assert shapes(exported) == {"images": [3, -1, -1]} and "max_batch" not in exported.manifest
    assert exported.manifest["outputs"] == ["places", "mean"]
    assert len(load_model(path)(list(image(batch=4)))) == 4


@pytest.mark.parametrize(
    ("function", "culprit"),
    [
        (lambda x: x.reshape(len(x), -1), "the file"),
        (lambda x: x - x.mean(0), "the module"),
        (lambda x: x.view(1, 3, x.shape[2], x.shape[3]), "the module fails"),
        (lambda x: x.sum(), "first axis is not the batch"),
    ],
)
def test_batching_is_switched_off_where_it_would_be_wrong(function, culprit, path):
    exported = saccade.export(Function(function), path, image(batch=2), manifest={"max_batch": 8})
    assert exported.manifest["max_batch"] == 1 and culprit in exported.notes[0]
    assert shapes(exported) == {"x": [3, -1, -1]}


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / int(x.shape[3]),
        lambda x: x * torch.tensor([x.shape[2]]),
        lambda x: F.pad(x, (0, 1)) if x.shape[3] % 2 else x,
        lambda x: x.transpose(2, 3) if x.shape[2] > x.shape[3] else x,
        lambda x: x.flatten(1) @ torch.ones(3 * 16 * 24, 2),
    ],
)
def test_size_is_fixed_where_another_would_be_wrong(function, path):
    exported = saccade.export(Function(function), path, image())
    assert shapes(exported) == {"x": [3, 16, 24]} and "max_batch" not in exported.manifest


@pytest.mark.parametrize(
    ("function", "rare"),
    [
        (lambda x: x / 2 if x.shape[3] > 1000 else x, torch.ones(1, 3, 2, 1001)),
        (lambda x: x / 255 if x.max() > 2 else x, torch.full((1, 3, 4, 4), 255.0)),
        (lambda x: x / 2 if x.shape[0] > 6 else x, torch.ones(7, 3, 4, 4)),
    ],
)
def test_branch_that_no_check_reaches_fails_rather_than_answers_wrongly(function, rare, path):
    assert saccade.export(Function(function), path, image()).notes == ()
    frozen = freeze(load_model(path))
    with pytest.raises(Exception, match="another path than when it was traced"):
        frozen(rare)


class Branching(nn.Module):
    def forward(self, x):
        return x * x.shape[3] if float(x.mean()) > 0.7 else x


def test_module_that_tracing_gets_wrong_is_scripted(path):
    exported = saccade.export(Branching(), path, image())
    assert shapes(exported) == {"x": [3, -1, -1]}
    assert load_model(path)(torch.ones(1, 3, 2, 5)).max() == 5


def test_sizes_are_checked_only_as_the_manifest_will_bring_them(path):
    module = Function(lambda x: x if x.shape[3] % 8 == 0 else -x)
    padded = saccade.export(module, path, image(), manifest={"input": {"multiple_of": 8}})
    assert shapes(padded) == {"x": [3, -1, -1]}
    resized = {"input": {"resize": "stretch", "width": 24, "height": 16}}
    for options in ({"manifest": resized}, {"fixed_size": True}):
        assert shapes(saccade.export(network(), path, image(), **options)) == {"input": [3, 16, 24]}


def test_manifest_beside_the_file_is_pointed_out(path):
    path.with_suffix(".json").write_text("{}")
    assert "model.json in place of" in saccade.export(network(), path, image()).notes[0]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x if x.mean() > 0.3 else -x, "other values than the example's"),
        (lambda x: torch.from_numpy(np.sqrt(x.numpy())), "other values than the example's"),
        (lambda x: x + 1 if torch.jit.is_tracing() else x, "off by 1"),
        (lambda x: F.dropout(x), "two answers"),
        (lambda x: (x, "cat"), "output1 is a str"),
        (lambda x: None, "returns no tensor"),
        (lambda x: x.view(7), "fails on the example"),
    ],
)
def test_module_that_cannot_be_served_is_refused(function, cause, path):
    assert cause in refusal(Function(function), path, image())


def test_tolerance_decides_what_is_rounding(path):
    module = Function(lambda x: x * 1.01 if torch.jit.is_tracing() else x)
    assert "raise tolerance" in refusal(module, path, image())
    exported = saccade.export(module, path, image(), tolerance=0.02)
    assert exported.difference == pytest.approx(0.01, rel=1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "model.onnx"}, "which format"),
        ({"aot": True}, "end it in .pt2"),
        ({"module": {}}, "a dict cannot be exported"),
        ({"module": Function(threading.Lock())}, "cannot be copied"),
        ({"example": np.zeros(3)}, "holds no tensor"),
        ({"example": (image(), image(batch=2))}, "same batch"),
        ({"device": "tpu"}, "no device"),
        ({"manifest": {"description": object()}}, "not JSON"),
        ({"manifest": {"inputs": []}}, "worked out from the example"),
        ({"manifest": {"max_batch": "8"}}, "whole numbers"),
        ({"manifest": {"outputs": ["a", "b"]}}, "a name for each"),
        ({"manifest": {"input": {"resize": "crop", "width": 8, "height": 8}}}, "make them agree"),
        ({"name": "model.pt2", "module": script(nn.ReLU())}, "made of TorchScript"),
        ({"name": "model.pt2", "module": Branching()}, "torch.cond"),
    ],
)
def test_wrong_arguments_are_refused(change, cause, tmp_path):
    options = {"module": network(), "example": image(), "name": "model.pt"} | change
    assert cause in refusal(path=tmp_path / options.pop("name"), **options)


class Packaged(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = network()

    def forward(self, image, left, right):
        features = F.max_pool2d(self.body(image), 2)
        if image.shape[2] * image.shape[3] > 10_000:
            features = -features
        return {"features": features, "sum": left + right}


def test_package_is_general_portable_and_free_of_python(tmp_path):
    module, path = Packaged(), tmp_path / "model.pt2"
    exported = saccade.export(module, path, (image(), torch.rand(1, 5), torch.rand(1, 5)), aot=True)
    assert manifest(path) == exported.manifest and "max_batch" not in exported.manifest
    # The package would not notice if the last two differed.
    assert shapes(exported) == {"image": [3, -1, -1], "left": [5], "right": [5]}
    assert exported.manifest["outputs"] == ["features", "sum"] and module.training

    loader = torch._C._aoti.AOTIModelPackageLoader(str(path), "model", False, 1, -1)
    for batch in (1, 5, 40):
        inputs = [image(37, 11, batch), torch.rand(batch, 5), torch.rand(batch, 5)]
        with torch.no_grad():
            torch.testing.assert_close(loader.run(inputs), list(module.eval()(*inputs).values()))
    with pytest.raises(RuntimeError):
        loader.run([image(101, 100), torch.rand(1, 5), torch.rand(1, 5)])

    files = members(path)
    kernels = b"".join(text for name, text in files.items() if name.endswith(".cpp"))
    assert b"#pragma omp parallel" in kernels and b"num_threads(" not in kernels.replace(
        b"_num_threads(", b""
    )
    if torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"):
        assert loader.get_metadata()["AOTI_CPU_ISA"] == "AVX2" and b"-march=native" not in kernels
    library = tmp_path / "model.so"
    library.write_bytes(next(code for name, code in files.items() if name.endswith(".so")))
    linked = subprocess.check_output(
        ["readelf", "--dynamic", "--dyn-syms", "-W", library], text=True
    )
    needed = [line for line in linked.splitlines() if "NEEDED" in line or " UND " in line]
    assert needed and not [line for line in needed if "python" in line or " Py" in line]
