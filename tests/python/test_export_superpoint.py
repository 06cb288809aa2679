"""Exporting checkpoints that are already on disk."""

import collections
import errno
import os
import pickle

import pytest
import torch

from command_helpers import (
    REPOSITORY,
    assert_computes,
    export,
    load_model,
    manifest,
    members,
    one_sentence,
    refusal,
    run_python,
)
from saccade.__main__ import main
from support.published_layouts import FULL, NAMES, NARROW, random_checkpoint

SAMPLING = {"pautrat": "half_pixel", "magic_leap": "magic_leap", "transformers": "magic_leap"}


@pytest.fixture
def output(tmp_path):
    return tmp_path / "model.pt"


@pytest.fixture
def saved(tmp_path):
    def save(value, **options):
        torch.save(value, tmp_path / "weights.pth", **options)
        return tmp_path / "weights.pth"

    return save


@pytest.mark.parametrize("widths", [FULL, NARROW], ids=["full", "narrow"])
@pytest.mark.parametrize("layout", NAMES)
def test_export_equals_the_reference_at_any_size_and_batch(layout, widths, saved, output):
    tensors = random_checkpoint(layout, widths)
    assert export(saved(tensors), output) == 0
    assert_computes(output, layout, tensors, [(1, 1, 8, 8), (3, 1, 16, 16), (2, 1, 45, 67)])


@pytest.mark.parametrize("layout", NAMES)
def test_manifest_names_the_layouts_sampling(layout, saved, output):
    assert export(saved(random_checkpoint(layout)), output) == 0
    found = manifest(output)
    assert "SuperPoint" in found.pop("description")
    assert found == {
        "format": 1,
        "input": {"color": "gray", "max_side": 1600, "warmup": [{"width": 640, "height": 480}]},
        "head": {
            "type": "keypoints",
            "logits": "logits",
            "descriptors": "descriptors",
            "sampling": SAMPLING[layout],
        },
    }


def test_graph_is_in_eval_mode_and_holds_only_plain_operators(saved, output):
    assert export(saved(random_checkpoint("pautrat")), output) == 0
    model = load_model(output)
    assert not model.training
    kinds = {node.kind() for node in model.inlined_graph.nodes()}
    kinds -= {"prim::GetAttr", "prim::Constant", "prim::ListConstruct", "prim::DictConstruct"}
    assert kinds == {"aten::conv2d", "aten::relu", "aten::batch_norm", "aten::max_pool2d"}


def test_export_is_repeatable_and_holds_no_local_path(saved, output, tmp_path):
    weights = saved(random_checkpoint("pautrat"))
    again = tmp_path / "again.pt"
    assert export(weights, output) == export(weights, again) == 0
    assert output.read_bytes() == again.read_bytes()
    for content in members(output).values():
        assert os.fsencode(REPOSITORY) not in content and b"network.py" not in content


def test_two_processes_write_the_same_bytes(saved, tmp_path):
    weights = saved(random_checkpoint("pautrat"))
    for seed in "12":
        command = ["export", "superpoint", "--weights", weights, "-o", tmp_path / f"{seed}.pt"]
        done = run_python("-m", "saccade", *command, PYTHONHASHSEED=seed)
        assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "1.pt").read_bytes() == (tmp_path / "2.pt").read_bytes()


@pytest.mark.parametrize("layout", ["pautrat", "magic_leap"])
def test_format_from_before_pytorch_1_6_is_read(layout, saved, output):
    tensors = random_checkpoint(layout)
    state = collections.OrderedDict(tensors)
    state._metadata = {"": {"version": 1}}
    first, second, third = [key for key in tensors if tensors[key].ndim == 4][:3]
    state[first] = torch.nn.Parameter(tensors[first].double())
    state[second] = tensors[second].contiguous(memory_format=torch.channels_last)
    state[third] = torch.stack([tensors[third] * 0, tensors[third]])[1]
    assert export(saved({"model": state}, _use_new_zipfile_serialization=False), output) == 0
    assert_computes(output, layout, tensors)


@pytest.mark.parametrize("zipped", [True, False])
def test_checkpoint_cut_anywhere_is_refused(zipped, saved, tmp_path, capsys):
    weights = saved(random_checkpoint("magic_leap"), _use_new_zipfile_serialization=zipped)
    whole = weights.read_bytes()
    for length in (*range(1, len(whole), 997), len(whole) - 4):
        weights.write_bytes(whole[:length])
        assert "damaged" in refusal(weights, tmp_path, capsys)


def test_wrapped_prefixed_half_precision_weights_are_read(saved, output):
    tensors = {key: value.half() for key, value in random_checkpoint("pautrat").items()}
    prefixed = {f"module.{key}": value for key, value in tensors.items()}
    assert export(saved({"epoch": 3, "state_dict": prefixed}), output) == 0
    assert_computes(output, "pautrat", {key: value.float() for key, value in tensors.items()})


def test_safetensors_file_and_transformers_folder_are_read(tmp_path, output):
    safetensors = pytest.importorskip("safetensors.torch")
    tensors = random_checkpoint("transformers")
    safetensors.save_file(tensors, tmp_path / "model.safetensors")
    for source in (tmp_path / "model.safetensors", tmp_path):
        assert export(source, output) == 0
        assert_computes(output, "transformers", tensors)
        output.unlink()


def test_truncated_safetensors_file_is_refused(tmp_path, capsys):
    safetensors = pytest.importorskip("safetensors.torch")
    (tmp_path / "cut").write_bytes(safetensors.save(random_checkpoint("magic_leap"))[:-9])
    assert "incomplete safetensors" in refusal(tmp_path / "cut", tmp_path, capsys)


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_code_is_not_run(zipped, saved, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    evidence = tmp_path / "ran"
    tensors = random_checkpoint("magic_leap") | {"extra": MakesAFolder(evidence)}
    weights = saved(tensors, _use_new_zipfile_serialization=zipped)
    assert "pickled code" in refusal(weights, tmp_path, capsys)
    assert not evidence.exists()
    torch.load(weights, weights_only=False)
    assert evidence.exists(), "the file must run code when trusted, or this test shows nothing"


@pytest.mark.parametrize(
    ("layout", "key", "value", "cause"),
    [
        ("magic_leap", "conv3b.bias", None, "lacks the tensor conv3b.bias"),
        ("magic_leap", "conv1a.weight", torch.ones(3, 3, 3, 3), "[any, 1, 3, 3] is needed"),
        ("magic_leap", "conv2a.weight", torch.ones(7, 4, 3, 3), "[any, 5, 3, 3] is needed"),
        ("magic_leap", "convPb.weight", torch.ones(64, 13, 1, 1), "[65, 13, 1, 1] is needed"),
        ("magic_leap", "convDb.weight", torch.ones(0, 12, 1, 1), "[0, 12, 1, 1]"),
        ("magic_leap", "conv1a.bias", torch.ones(3, 1), "[3] is needed"),
        ("magic_leap", "conv1a.bias", torch.ones(3, dtype=torch.int8), "floats"),
        ("magic_leap", "conv1a.bias", torch.ones(3, device="meta"), "floats"),
        ("magic_leap", "conv1a.bias", torch.full((3,), torch.nan), "not finite"),
        ("magic_leap", "bn1a.weight", torch.ones(3), "bn1a.weight, which SuperPoint has no place"),
        ("pautrat", "detector.1.bn.running_mean", None, "lacks the tensor detector.1.bn"),
        ("pautrat", "backbone.0.0.bn.running_var", -torch.ones(3), "negative variance"),
    ],
)
def test_altered_checkpoint_is_refused(layout, key, value, cause, saved, tmp_path, capsys):
    weights = saved(random_checkpoint(layout) | {key: value})
    assert cause in refusal(weights, tmp_path, capsys)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"fc.weight": torch.ones(2, 2)}, "such as fc.weight"),
        ({}, "no named tensors"),
        (torch.ones(2), "no named tensors"),
    ],
)
def test_checkpoint_of_something_else_is_refused(value, cause, saved, tmp_path, capsys):
    assert cause in refusal(saved(value), tmp_path, capsys)


@pytest.mark.parametrize("content", [b"", b"<html>Sign in</html>", b"PK\3\4cut", pickle.dumps(1)])
def test_file_that_is_no_checkpoint_is_refused(content, tmp_path, capsys):
    (tmp_path / "weights.pth").write_bytes(content)
    assert "not a checkpoint" in refusal(tmp_path / "weights.pth", tmp_path, capsys)


def test_torchscript_file_is_refused_as_weights(saved, output, tmp_path, capsys):
    assert export(saved(random_checkpoint("magic_leap")), output) == 0
    assert "state dict" in refusal(output, tmp_path, capsys)


def test_missing_file_and_empty_folder_are_refused(tmp_path, capsys):
    assert "there is no file" in refusal(tmp_path / "absent.pth", tmp_path, capsys)
    assert "there is no file" in refusal("", tmp_path, capsys)
    assert "holds neither" in refusal(tmp_path, tmp_path, capsys)


def test_output_that_is_a_folder_is_refused(saved, tmp_path, capsys):
    assert export(saved(random_checkpoint("magic_leap")), tmp_path) == 1
    assert "cannot write" in one_sentence(capsys.readouterr().err)


def test_weights_are_never_replaced_by_their_export(saved, capsys):
    weights = saved(random_checkpoint("magic_leap"))
    before = weights.read_bytes()
    assert export(weights, weights) == 1
    assert "replace the weights" in one_sentence(capsys.readouterr().err)
    assert weights.read_bytes() == before


def test_old_pytorch_is_refused(saved, tmp_path, capsys, monkeypatch):
    weights = saved(random_checkpoint("magic_leap"))
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.9.1+cpu"))
    assert "install 2.10 or later" in refusal(weights, tmp_path, capsys)


def test_failed_write_keeps_the_old_file(saved, output, tmp_path, capsys, monkeypatch):
    def disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    weights = saved(random_checkpoint("magic_leap"))
    output.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", disk_full)
    assert export(weights, output) == 1
    assert "No space left" in one_sentence(capsys.readouterr().err)
    assert output.read_bytes() == b"old"
    assert set(tmp_path.iterdir()) == {weights, output}


@pytest.mark.parametrize("argv", [[], ["export", "resnet"], ["export", "superpoint"]])
def test_wrong_usage_is_one_sentence(argv, capsys):
    assert main(argv) == 2
    assert "--help" in one_sentence(capsys.readouterr().err)


def test_without_pytorch_help_works_and_export_says_what_to_install(output):
    # -S leaves out site-packages, and PyTorch with them.
    helped = run_python("-S", "-m", "saccade", "--help")
    assert helped.returncode == 0 and "export" in helped.stdout
    command = ["export", "superpoint", "--weights", "absent.pth", "-o", output]
    failed = run_python("-S", "-m", "saccade", *command)
    assert failed.returncode == 1
    assert "torch" in one_sentence(failed.stderr) and "[export]" in failed.stderr
