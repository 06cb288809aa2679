"""Inputs on which libtorch itself would crash, sent to TorchScript models."""

import numpy as np
import pytest
import torch
from torch import nn

from checks import assert_close, assert_error, processor_tiers, save
from support.daemon import Daemon, npy, npz

pytestmark = [pytest.mark.answers, pytest.mark.cpu_only]
REJECTED = (400, "model_rejected_input")
FORMS = ["floor", "trunc", "remainder", "fmod", "in place"]


class Divides(nn.Module):
    def forward(self, a, b, form: int = 0):
        if form == 0:
            return a // b
        if form == 1:
            return torch.div(a, b, rounding_mode="trunc")
        if form == 2:
            return a % b
        if form == 3:
            return torch.fmod(a, b)
        copy = a.clone()
        copy.div_(b, rounding_mode="trunc")
        return copy


class Strides(nn.Module):
    """Its convolution has it run in saccade's own graph, unless the kernels are off."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3)

    def forward(self, x, length: int = 7, stride: int = 2):
        return self.conv(x) + length % stride + length // stride


class Reads(nn.Module):
    """As a recogniser of text does, it takes each column of an image for a step."""

    def __init__(self):
        super().__init__()
        self.conv, self.lstm = nn.Conv2d(3, 8, 1), nn.LSTM(8 * 4, 5, batch_first=True)

    def forward(self, x):
        return self.lstm(self.conv(x).flatten(1, 2).transpose(1, 2))[0]


@pytest.fixture(scope="module", params=["off", processor_tiers()[-1]])
def served(tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("checks")
    modules = {"divides": Divides(), "strides": Strides(), "reads": Reads().eval()}
    small = {"input": {"warmup": [{"width": 8, "height": 4}]}}
    save(modules["divides"], folder / "divides.pt")
    save(modules["strides"], folder / "strides.pt", small)
    save(modules["reads"], folder / "reads.pt", small, torch.rand(1, 3, 4, 8))
    with Daemon(folder, "--kernels", request.param) as daemon:
        for name in "strides", "reads":
            assert daemon.model(name)["swapped_convolutions"] == (request.param != "off")
        yield daemon, modules


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("form", range(len(FORMS)), ids=FORMS)
def test_the_least_integer_is_not_divided_by_minus_one(served, form, dtype):
    daemon, modules = served
    a = np.array([np.iinfo(dtype).min, -7, 9], dtype)
    reply = daemon.post(npz(a=a, b=np.array([-1, 2, 2], dtype)), model="divides", form=form)
    assert_error(reply, *REJECTED, "overflowed")
    b = np.array([3, -1, -2], dtype)
    found = daemon.infer(npz(a=a, b=b), model="divides", form=form)["output0"]
    assert found.tolist() == modules["divides"](torch.tensor(a), torch.tensor(b), form).tolist()


def test_a_parameter_is_not_divided_by_zero(served):
    daemon, x = served[0], torch.rand(3, 4, 8)
    reply = daemon.post(npy(x.numpy()), model="strides", stride=0)
    assert_error(reply, *REJECTED, "division by zero")
    found = daemon.infer(npy(x.numpy()), model="strides", stride=-3)["output0"]
    assert_close(found, served[1]["strides"](x[None], stride=-3)[0])


def test_a_traced_lstm_takes_only_steps_of_its_own_width(served):
    daemon, x = served[0], torch.rand(3, 4, 11)
    for height in 3, 4000:
        reply = daemon.post(npy(np.ones((3, height, 11), np.float32)), model="reads")
        assert_error(reply, *REJECTED, "do not fit")
    found = daemon.infer(npy(x.numpy()), model="reads")["output0"]
    assert_close(found, served[1]["reads"](x[None])[0])
