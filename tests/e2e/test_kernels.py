"""Each kind of layer that the CPU's kernels take over, in a served graph, against eager PyTorch."""

import json
import re

import numpy as np
import pytest
import torch
from torch import nn

import layer_models
import operator_models
from checks import assert_close, assert_same_arrays, processor_tiers, run_daemon, save
from layer_models import SMALL, assert_gives_pytorchs_answer, conv, save_both_forms
from support import process
from support.daemon import Daemon, npy
from support.pictures import encode, scene

pytestmark = [pytest.mark.cpu_only, pytest.mark.answers]
TIER = ("--kernels", processor_tiers()[-1])
MODELS = layer_models.MODELS | operator_models.MODELS


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture(scope="module")
def served(folder):
    modules = save_both_forms(MODELS, folder)
    with Daemon(folder, *TIER, "--max-batch", 1, "--workers", 1) as daemon:
        yield daemon, modules


@pytest.mark.parametrize("form", ["scripted", "traced"])
@pytest.mark.parametrize("name", MODELS)
def test_layers_give_pytorchs_answer(served, name, form):
    daemon, modules = served
    model = daemon.model(f"{name}-{form}")
    assert model["swapped_convolutions"] == MODELS[name][1], daemon.log()
    assert_gives_pytorchs_answer(daemon, modules[name], model["name"])


@pytest.mark.unsanitized
@pytest.mark.usefixtures("served")
def test_libtorch_is_left_none_of_their_operators(folder):
    paths = [folder / f"{name}-traced.pt" for name in operator_models.MODELS]
    flags = ("--json", "--shape", "24x24", "--threads", 1, "--max-batch", 1, *TIER)
    models = json.loads(run_daemon("doctor", *paths, *flags).stdout)["models"]
    rows = [row for model in models for row in model["operators"]]
    ours = {row["name"] for row in rows if row["kernel"] == "saccade"}
    assert ours >= operator_models.KERNELS
    assert sum(row["calls"] for row in rows if "attention" in row["name"]) == 13
    left = {row["name"] for row in rows if row["kernel"] != "saccade"}
    assert not [
        name for name in left if re.search("attention|isnan|mm|matmul|norm|max|pool|upsample", name)
    ]


class NearTwins(nn.Module):
    """Its answer is small beside the two maps that it is the difference of."""

    def __init__(self):
        super().__init__()
        self.spread, self.one, self.other = conv(3, 32, 1), conv(32, 32), conv(32, 32)
        self.other.load_state_dict({k: v * 1.01 for k, v in self.one.state_dict().items()})

    def forward(self, x):
        x = self.spread(x)
        return self.one(x) - self.other(x)


def test_a_model_that_large_tiles_would_round_badly_gets_smaller_ones(tmp_path):
    module, item = NearTwins(), torch.rand(3, 40, 40)
    with Daemon(save(module, tmp_path / "m.pt", SMALL), *TIER, "--max-batch", 1) as daemon:
        assert "its kernels leave out Winograd's" in daemon.log()
        assert daemon.model()["swapped_convolutions"] == 3
        found = daemon.infer(npy(item.numpy()))["output0"]
    expected = module.double()(item.double()[None])[0].detach().numpy()
    assert np.abs(found - expected).max() < 3e-4 * np.abs(expected).max()


@pytest.mark.unsanitized
def test_maps_between_layers_are_never_whole_in_memory(tmp_path):
    module = nn.Sequential(conv(3, 8), conv(8, 64, 1), nn.ReLU(), conv(64, 64, groups=64))
    module.append(conv(64, 1, 1))
    item = torch.rand(3, 1000, 1000)
    one_map_mb = 64 * 4
    with Daemon(save(module, tmp_path / "m.pt"), *TIER, "--threads", 2) as daemon:
        before_mb = process.memory_mb(daemon.process.pid)
        found = daemon.infer(npy(item.numpy()))["output0"]
        assert process.memory_mb(daemon.process.pid) - before_mb < one_map_mb / 2
    assert_close(found[:, :399], module(item[None, :, :401])[0, :, :399])
    assert_close(found[:, -99:], module(item[None, :, -101:])[0, :, -99:])


def test_a_descriptor_has_the_same_bits_however_few_are_computed(superpoints):
    data = encode(scene(320, 240))
    with Daemon(superpoints["pautrat"][0], *TIER, "--max-batch", 1) as daemon:
        # The few first, so that no descriptor is left in memory from the many.
        few, many = (daemon.infer(data, max_keypoints=count) for count in (5, "all"))
    assert len(many["scores"]) > 200
    assert_same_arrays(few, {name: array[:5] for name, array in many.items()})
