"""The float, int and bool arguments of forward. Eager PyTorch gives the answers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import saccade
from checks import as_input, assert_close, assert_error, save
from support import oip
from support.daemon import Daemon, npy, npz, wait_until
from support.pictures import encode, scene

pytestmark = pytest.mark.answers

X = np.random.default_rng(0).random((3, 6, 8), np.float32)


class Zooms(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 2, 1)

    def forward(self, x, zoom: float = 1.0, flip: bool = False, priority: int | None = None):
        y = F.interpolate(self.conv(x), scale_factor=zoom, mode="bilinear")
        y = y.flip(3) if flip else y
        return y if priority is None else y + priority


class Needs(Zooms):
    def forward(self, gain: float, x):
        return self.conv(x) * gain


class Normalises(Zooms):
    def forward(self, x, axis: int = 1):
        return self.conv(x).softmax(axis)


class Repeats(nn.Module):
    def forward(self, x, times: int = 5000, step: float = 1.0, copies: int = 1):
        total = 0.0
        for _ in range(times):
            total += 1
        while total < 3:
            total += step
        return x + total + len([0] * copies)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("arguments")
    modules = {kind.__name__.lower(): kind() for kind in (Zooms, Needs, Normalises, Repeats)}
    small = {"input": {"warmup": [{"width": 8, "height": 6}]}}
    for name, module in modules.items():
        save(module, folder / f"{name}.pt", None if name == "repeats" else small)
    with Daemon(folder, "--max-batch", 2, "--max-wait-ms", 20, "--max-memory", "1G") as daemon:
        yield daemon, modules


def answer(served, name="zooms", x=X, **arguments):
    return served[1][name](x=torch.from_numpy(x)[None], **arguments)[0]


@pytest.mark.parametrize(
    "arguments", [{}, {"zoom": 0.5}, {"flip": True}, {"zoom": 2.0, "flip": False, "priority": -3}]
)
def test_they_come_as_arrays_as_parameters_or_from_the_client(served, arguments):
    daemon, expected = served[0], answer(served, **arguments)
    assert_close(daemon.infer(npz(x=X, **arguments), model="zooms")["output0"], expected)
    query = {f"arg.{name}": str(value).lower() for name, value in arguments.items()}
    assert_close(daemon.infer(npy(X), model="zooms", **query)["output0"], expected)
    with saccade.Client(daemon.url, model="zooms") as client:
        assert_close(client.infer({"x": X} | arguments)["output0"], expected)
        assert_close(client.infer(X, arguments=arguments)["output0"], expected)


def test_they_go_by_position_after_the_tensors(served):
    found = served[0].infer(npz(X, np.float32([0.5]), 1.0), model="zooms")["output0"]
    assert_close(found, answer(served, zoom=0.5, flip=True))


def test_an_image_gets_the_defaults_or_the_querys(served):
    daemon, image = served[0], scene(8, 6)
    x = as_input(image)[0].numpy()
    assert_close(daemon.infer(encode(image), model="zooms")["output0"], answer(served, x=x))
    found = daemon.infer(encode(image), model="zooms", zoom=1.5, priority=7)["output0"]
    assert_close(found, answer(served, x=x, zoom=1.5))  # That priority is the daemon's own.
    found = daemon.infer(encode(image), model="needs", gain=3)["output0"]
    assert_close(found, answer(served, "needs", x, gain=3.0))
    assert_error(daemon.post(encode(image), model="needs"), 400, "bad_parameter", "arg.gain")


def test_on_v2_one_value_is_for_every_item_or_each_has_its_own(served):
    daemon, items = served[0], oip.in_binary("x", np.stack([X, X]))

    def check(gains, *inputs, **members):
        found = oip.outputs_of(oip.post(daemon, "needs", *inputs, **members))["output0"]
        assert_close(found, torch.stack([answer(served, "needs", gain=gain) for gain in gains]))

    check([2.0, 3.0], oip.in_json("gain", np.float32([[2], [3]])), items)
    check([2.0, 3.0], items, oip.in_binary("gain", np.int64([2, 3])))
    check([4.0, 4.0], items, oip.in_json("gain", np.float64([4])))
    check([4.0, 4.0], items, oip.in_json("gain", np.array(4.0)))
    check([0.5, 0.5], items, parameters={"gain": 0.5})
    assert oip.post(daemon, "needs", items).status == 400
    assert oip.post(daemon, "needs", items, oip.in_json("gain", np.ones(3))).status == 400
    assert oip.post(daemon, "zooms", oip.in_json("zoom", np.ones(1))).status == 400


def test_the_metadata_lists_them(served):
    daemon = served[0]
    assert daemon.model("zooms")["arguments"] == [
        {"name": "zoom", "type": "float", "optional": True, "default": 1},
        {"name": "flip", "type": "bool", "optional": True, "default": False},
        {"name": "priority", "type": "int", "optional": True, "default": None},
    ]
    assert daemon.model("needs")["arguments"] == [
        {"name": "gain", "type": "float", "optional": False}
    ]
    metadata = daemon.request("GET", "/v2/models/zooms").json()
    assert metadata["inputs"][1:] == [
        {"name": name, "datatype": datatype, "shape": [-1, 1]}
        for name, datatype in (("zoom", "FP64"), ("flip", "BOOL"), ("priority", "INT64"))
    ]
    assert metadata["outputs"][0]["shape"] == [-1] * 4


def ask_together(served, name, requests):
    """Returns the sizes of the batches."""

    def ask(request):
        x, arguments = request
        reply = served[0].post(npz(x=x, **arguments), model=name, format="npz")
        assert_close(reply.arrays()["output0"], answer(served, name, x, **arguments))
        return reply.timing()["batch"]

    with ThreadPoolExecutor(len(requests)) as clients:
        return list(clients.map(ask, requests))


def test_only_equal_values_share_a_batch(served):
    same = [(X, {"priority": 1}), (X / 2, {"priority": 1})]
    wait_until(lambda: ask_together(served, "zooms", same) == [2, 2], "a full batch")
    for _ in range(4):  # A shape that recurs gets a CUDA graph, which is for those values alone.
        assert ask_together(served, "zooms", [same[0], (X, {"priority": 2})]) == [1, 1]


def test_a_value_that_mixes_items_keeps_them_apart(served):
    assert served[0].model("normalises")["max_batch"] == 2
    assert ask_together(served, "normalises", [(X, {"axis": 0}), (X * 5, {"axis": 0})]) == [1, 1]


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("zoom", np.nan, "one finite number"),
        ("zoom", np.inf, "one finite number"),
        ("zoom", [1.0, 2.0], "one finite number"),
        ("flip", 2, "true or false"),
        ("priority", 0.5, "one whole number"),
        ("priority", -(2**63), "one whole number"),
    ],
)
def test_a_wrong_value_is_refused(served, name, value, words):
    daemon = served[0]
    reply = daemon.post(npz(x=X, **{name: value}), model="zooms")
    assert_error(reply, 400, "bad_array", name, words)
    reply = daemon.post(npy(X), model="zooms", **{f"arg.{name}": value})
    assert_error(reply, 400, "bad_parameter", name, words)


def test_a_wrong_name_lists_the_right_ones(served):
    daemon = served[0]
    assert_error(daemon.post(npz(x=X, zom=2), model="zooms"), 400, "bad_array", '"zoom"?')
    assert_error(daemon.post(npy(X), model="zooms", zom=2), 400, "bad_parameter", '"zoom"?')
    assert_error(daemon.post(npz(zoom=2), model="zooms"), 400, "bad_array", "no array for x")


@pytest.mark.parametrize("zoom", [0, -1, 1e5, 1e9, 1e300])
@pytest.mark.cpu_only
def test_no_size_does_harm(served, zoom):
    assert served[0].post(npy(X), model="zooms", zoom=zoom).status in (400, 413)
    assert_close(served[0].infer(npy(X), model="zooms")["output0"], answer(served))


@pytest.mark.parametrize(
    "query", [{"times": 2**31 - 1}, {"times": 0, "step": 0}, {"times": 0, "copies": 2**31 - 1}]
)
def test_loops_and_lists_are_bounded_for_a_request_but_not_for_the_defaults(served, query):
    daemon = served[0]
    reply = daemon.post(npy(X), model="repeats", **query)
    assert_error(reply, 400, "model_rejected_input", "more than 4096 steps")
    for given in ({}, {"times": 4000}):
        found = daemon.infer(npy(X), model="repeats", **given)["output0"]
        assert_close(found, answer(served, "repeats", **given))
