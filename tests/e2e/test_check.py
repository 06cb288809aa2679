"""saccade check: what it says of good models, and of each usual mistake."""

import json
import re

import pytest
import torch
from torch import nn

from checks import processor_tiers, rewrite_archive, run_daemon, save
from support.daemon import BUILTIN_FILE, DEVICE

pytestmark = pytest.mark.answers


class ReturnsText(nn.Module):
    def forward(self, x):
        return "hello"


class TakesText(nn.Module):
    def forward(self, x, mode: str):
        return x * len(mode)


class MakesOnes(nn.Module):
    def forward(self, x):
        return x + torch.ones(x.shape[1], device=x.device)


class CallsCuda(nn.Module):
    def forward(self, x):
        return x.cuda() + 1


def with_manifest(module, **manifest):
    return lambda path: save(module, path, manifest)


def with_bytes(data):
    return lambda path: path.write_bytes(data)


def write_unknown_operator(path):
    save(nn.Tanh(), path)
    rewrite_archive(path, b"torch.tanh(", b"ops.torchvision.roi_pool(")


def write_bad_json(path):
    save(nn.ReLU(), path)
    path.with_suffix(".json").write_text('{"format": 1,\n "head": {"type" "raw"}}')


WEIGHTS = nn.Linear(2, 2).state_dict()
HEADER = json.dumps({"weight": {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}}).encode()
GRAY = nn.Conv2d(1, 1, 5)
BROKEN = {
    "empty": (with_bytes(b""), "is empty"),
    "text": (with_bytes(b"<html>"), "not a model in a format"),
    "pointer": (with_bytes(b"version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
    "cut": (with_bytes(BUILTIN_FILE.read_bytes()[:100_000]), "cut short"),
    "onnx": (with_bytes(b"\x08\x08\x12\x07pytorch\x1a\x052.1.0"), "ONNX file.*cut off"),
    "safetensors": (with_bytes(len(HEADER).to_bytes(8, "little") + HEADER), "as safetensors"),
    "state_dict": (lambda path: torch.save(WEIGHTS, path), "state dict"),
    "old_state_dict": (
        lambda path: torch.save(WEIGHTS, path, _use_new_zipfile_serialization=False),
        "only weights",
    ),
    "operator": (write_unknown_operator, "torchvision::roi_pool.*--op-library"),
    "text_input": (lambda path: save(TakesText(), path), "mode is a str.*give it a default"),
    "text_output": (with_manifest(ReturnsText(), input={"color": "rgb"}), "not a tensor"),
    "syntax": (write_bad_json, "syntax.json.*line 2, column 18"),
    "misspelt": (with_manifest(GRAY, haed={}), '"haed" is unknown.*did you mean "head"'),
    "wrong_head": (
        with_manifest(nn.Conv2d(1, 65, 8, 8), head={"type": "keypoints"}),
        "second output",
    ),
    "warm_up": (
        with_manifest(GRAY, input={"warmup": [{"width": 2, "height": 2}]}),
        "warm-up failed",
    ),
    "too_many_inputs": (with_manifest(GRAY, inputs=[{}, {}]), "lists 2, but the model takes 1"),
    "too_many_outputs": (with_manifest(GRAY, outputs=["a", "b"]), "has 1 outputs"),
    "three_means": (with_manifest(GRAY, input={"mean": [0.1, 0.2, 0.3]}), "takes gray images"),
    "mean_of_bytes": (
        with_manifest(nn.ReLU(), input={"mean": 0.5}, inputs=[{"dtype": "uint8"}]),
        "cannot apply",
    ),
    "optimized": (
        lambda path: torch.jit.optimize_for_inference(
            torch.jit.script(nn.Conv2d(8, 8, 3).eval())
        ).save(path),
        "optimize_for_inference",
    ),
    "wrong_resize": (
        with_manifest(
            GRAY, input={"resize": "crop", "width": 9, "height": 9}, inputs=[{"shape": [1, 8, 8]}]
        ),
        "9x9.*only 8x8",
    ),
}


def reports_of(result):
    """For each model, its verdict and its rows."""
    parts = re.findall(r"^(\S+): (.*)\n((?:  .*\n)+)", result.stdout, re.MULTILINE)
    return {name: (verdict, rows) for name, verdict, rows in parts}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    for name, (write, _) in BROKEN.items():
        write(folder / f"{name}.pt")
    rewrite_archive(
        save(MakesOnes(), folder / "on_gpu.pt", trace_with=torch.ones(1, 2)),
        b'device("cpu")',
        b'device("cuda:0")',
    )
    save(CallsCuda(), folder / "calls_cuda.pt", {"inputs": [{"shape": [2]}]})
    save(nn.ReLU(), folder / "no_example.pt")
    result = run_daemon("check", folder, "--device", "cpu")
    assert result.returncode == 1
    assert result.stderr == f"saccade: {len(BROKEN)} of {len(BROKEN) + 3} cannot be served\n"
    return reports_of(result)


@pytest.mark.parametrize("name", BROKEN)
def test_a_mistake_is_named_with_its_remedy(verdicts, name):
    verdict, rows = verdicts[name]
    assert verdict == "cannot be served" and re.search(f"  error .*{BROKEN[name][1]}", rows), rows


@pytest.mark.parametrize("name", ["on_gpu", "calls_cuda"])
def test_a_device_that_is_traced_in_is_replaced_and_noted(verdicts, name):
    verdict, rows = verdicts[name]
    assert verdict == "ok" and re.search("note +the device cuda(:0)? is traced in", rows)
    assert "output0: float32[2]" in rows


def test_a_model_that_could_not_be_run_says_so(verdicts):
    assert verdicts["no_example"][0] == "loads, but is untried"


def test_a_good_model_is_described(tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    manifest = {"input": {"resize": "crop", "width": 20, "height": 10}, "outputs": ["features"]}
    path = save(module, tmp_path / "good.pt", manifest, torch.rand(1, 3, 10, 20))
    tier = processor_tiers()[-1]
    result = run_daemon("check", path, "--max-batch", 2, "--kernels", tier)
    assert (result.returncode, result.stderr) == (0, "")
    verdict, rows = reports_of(result)["good"]
    rows = dict(row.split(maxsplit=1) for row in rows.splitlines())
    assert verdict == "ok" and rows["output"] == "features: float32[8]"
    assert (
        rows["input"] == "input: float32, traced as [3, 10, 20]; takes rgb images, cropped to 20x10"
    )
    assert rows["batching"] == "up to 2 items"
    assert rows["kernels"].startswith(f"{tier} kernels on 1 layer" if DEVICE == "cpu" else "GPU in")
