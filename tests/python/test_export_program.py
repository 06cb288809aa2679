"""saccade.export in its usual format, torch.export's. It runs on the newest PyTorch too."""

import io

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import saccade
from command_helpers import assert_computes, export, load_model, manifest, members, run_python
from support.published_layouts import random_checkpoint
from support.superpoint import NARROW
from test_export import Detector, Function, Several, image, network, refusal, shapes


@pytest.fixture
def path(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "model.pt2"


def test_file_is_pytorchs_own_and_answers_at_any_size_and_batch(path):
    module = network()
    exported = saccade.export(module, path, image(), manifest={"head": {"type": "embedding"}})
    assert manifest(path) == exported.manifest and "max_batch" not in exported.manifest
    assert shapes(exported) == {"input": [3, -1, -1]} and exported.notes == ()
    assert module.training and exported.difference < 1e-5
    for other in (image(9, 31, batch=1), image(40, 7, batch=300)):
        torch.testing.assert_close(load_model(path)(other)["output0"], module.eval()(other))


def test_file_tells_nothing_of_the_example_or_the_source(path):
    module = Function(lambda x: x.relu())
    saccade.export(module, path, image(200, 200))
    first, files = path.read_bytes(), members(path)
    assert not [name for name, data in files.items() if b".py" in data]
    (example,), _ = torch.load(io.BytesIO(files["data/sample_inputs/model.pt"]))
    assert not example.any() and len(first) < 20_000
    saccade.export(module, path, image(200, 200))
    assert path.read_bytes() == first


def test_it_needs_no_compiler_and_nothing_of_torchscript(path):
    code = f"""if True:
        import sys, torch, saccade
        saccade.export(torch.nn.ReLU(), {str(path)!r}, torch.rand(1, 2), fixed_size=True)
        sys.exit("saccade.exporting.torchscript" in sys.modules)"""
    result = run_python("-c", code, CXX="absent", PATH="")
    assert (result.returncode, result.stderr) == (0, "")


def test_inputs_and_nested_outputs_are_named(path):
    example = {"ids": torch.tensor([[1, 2, 3]]), "right": image(), "left": image(), "gain": 3.0}
    exported = saccade.export(Several(), path, example)
    assert shapes(exported) == {"left": [3, -1, -1], "right": [3, -1, -1], "ids": [-1]}
    assert exported.manifest["outputs"] == ["pair.sum", "pair.ids", "more.0", "more.1"]
    left, right = image(5, 6), image(5, 6)
    found = load_model(path)(left, right, example["ids"])
    torch.testing.assert_close(found["pair.sum"], 3 * (left + right))


def test_results_for_each_image_are_for_one_item_of_any_size(path):
    exported = saccade.export(Detector(), path, [image()[0]])
    assert shapes(exported) == {"images": [3, -1, -1]} and exported.manifest["max_batch"] == 1
    other = image(30, 9)
    torch.testing.assert_close(load_model(path)(other)["places"][0], Detector()(other)[0]["places"])


@pytest.mark.parametrize("function", [lambda x: x - x.mean(0), lambda x: x.view(1, -1)])
def test_batching_is_switched_off_where_it_would_be_wrong(function, path):
    exported = saccade.export(Function(function), path, image())
    assert exported.manifest["max_batch"] == 1 and shapes(exported) == {"x": [3, -1, -1]}


def test_guard_leaves_other_sizes_free_and_is_pointed_out(path):
    module = Function(lambda x: F.pad(x, (0, 1)) if x.shape[3] % 2 else x)
    exported = saccade.export(module, path, image())
    assert shapes(exported) == {"x": [3, -1, -1]}
    assert "does not take every size" in exported.notes[0] and "% 2" in exported.notes[0]


def test_guard_that_changes_no_answer_is_left_out(path):
    def padded(x):
        height, width = x.shape[2:]
        pooled = F.max_pool2d(F.pad(x, (0, -width % 8, 0, -height % 8)), 3, 1, 1)
        pooled = pooled + F.interpolate(F.avg_pool2d(pooled, 8), scale_factor=8)
        cut = pooled[:, :, :height, :width].contiguous()
        return -cut if width > 1000 else cut

    assert saccade.export(Function(padded), path, image()).notes == ()
    for other in (image(13, 29, batch=2), image(5, 3)):
        torch.testing.assert_close(load_model(path)(other)["output0"], padded(other))
    with pytest.raises(AssertionError, match="1000"):
        load_model(path)(image(16, 1008))


def test_size_that_pytorch_fixes_is_pointed_out(path):
    exported = saccade.export(Function(lambda x: x / int(x[0].numel())), path, image())
    assert shapes(exported) == {"x": [3, 16, 24]} and "only the example's size" in exported.notes[0]


def test_branch_on_values_needs_torch_cond(path, capfd):
    assert "torch.cond" in refusal(Function(lambda x: x if x.mean() > 0.3 else -x), path, image())
    assert capfd.readouterr() == ("", "")
    module = Function(lambda x: torch.cond(x.mean() > 0.3, torch.sin, torch.cos, (x,)))
    assert saccade.export(module, path, image()).difference == 0


def test_operator_that_the_daemon_lacks_is_refused(path):
    class Mapped(nn.Module):
        def forward(self, x):
            return torch._higher_order_ops.map(lambda item: item.sin(), x)

    assert "aot=True" in refusal(Mapped(), path, image())


def test_superpoint_takes_odd_sizes_and_the_smallest(path):
    tensors = random_checkpoint("magic_leap", NARROW)
    torch.save(tensors, path.with_suffix(".pth"))
    assert export(path.with_suffix(".pth"), path) == 0
    assert manifest(path)["head"]["sampling"] == "magic_leap"
    assert_computes(path, "magic_leap", tensors, [(1, 1, 8, 15), (3, 1, 37, 50)])
