"""The blocks of mobile, grouped and transformer networks, which the CPU's kernels take whole."""

import json

import numpy as np
import pytest
import torch
from torch import nn

from checks import assert_close, processor_tiers, run_daemon, save
from layer_models import SMALL, assert_gives_pytorchs_answer, conv
from support.daemon import Daemon, npy

pytestmark = [pytest.mark.cpu_only, pytest.mark.answers]
FLAGS = ("--kernels", processor_tiers()[-1], "--max-batch", 1, "--threads", 1)


class Blocks(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(3, 24, 3, 2), nn.Hardswish()
        )
        self.expand = nn.Sequential(
            conv(24, 72, 1), nn.SiLU(), conv(72, 72, 5, groups=72), nn.SiLU()
        )
        self.excite = nn.Sequential(conv(72, 8, 1), nn.ReLU(), conv(8, 72, 1), nn.Sigmoid())
        self.project = conv(72, 24, 1)
        self.grouped = nn.Sequential(conv(24, 24, groups=3), nn.GELU())

    def forward(self, x):
        x = self.stem(x)
        wide = self.expand(x)
        x = x + self.project(wide * self.excite(wide.mean((2, 3), keepdim=True)))
        return x + self.grouped(x)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module = Blocks().eval()
    return module, save(module, tmp_path_factory.mktemp("blocks") / "blocks.pt", SMALL)


def test_they_give_pytorchs_answer(saved):
    module, path = saved
    with Daemon(path, *FLAGS) as daemon:
        assert daemon.model()["swapped_convolutions"] == 7, daemon.log()
        assert_gives_pytorchs_answer(daemon, module, "blocks")


@pytest.mark.unsanitized
def test_every_step_is_inside_a_convolution(saved):
    report = run_daemon("doctor", saved[1], "--json", "--shape", "24x24", *FLAGS)
    rows = json.loads(report.stdout)["models"][0]["operators"]
    steps = {"pad", "hardswish", "silu", "relu", "sigmoid", "gelu", "mean", "mul", "add"}
    assert not [row for row in rows if row["name"] in steps]
    assert any("[72, 24, 1, 1], [72, 1, 5, 5]" in row["inputs"] for row in rows), rows


class Windows(nn.Module):
    """Takes each channel for an item, and its rows for tokens."""

    def __init__(self):
        super().__init__()
        self.mix = nn.Sequential(nn.Linear(256, 528), nn.GELU(), nn.Linear(528, 256))

    def forward(self, x):
        tokens = x.flatten(0, 1)
        return (tokens + self.mix(tokens)).view_as(x)


@pytest.mark.skipif("avx2" not in processor_tiers(), reason="Strassen's method is chosen on AVX2")
def test_strassens_method_pairs_tokens_only_within_an_item(tmp_path):
    module, image = Windows().eval(), torch.rand(3, 99, 256)
    manifest = {"input": {"color": "rgb", "resize": "stretch", "width": 256, "height": 99}}
    changed = image.clone()
    changed[0, ::2] = torch.rand(50, 256)  # The last of them has no partner.
    path = save(module, tmp_path / "windows.pt", manifest)
    with Daemon(path, "--kernels", "avx2", *FLAGS[2:]) as daemon:
        before, after = (daemon.infer(npy(each.numpy()))["output0"] for each in (image, changed))
    with torch.inference_mode():
        assert_close(before, module(image[None])[0])
    assert not np.array_equal(before[0, 1::2], after[0, 1::2])  # Partners round each other.
    assert np.array_equal(before[1:], after[1:])
