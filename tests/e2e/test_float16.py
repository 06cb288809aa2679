"""dtype=float16, against NumPy's own rounding."""

import numpy as np
import pytest
import torch

from checks import assert_error, assert_same_arrays, save
from support import oip, streams
from support.daemon import Daemon, npz
from support.pictures import encode, scene

pytestmark = pytest.mark.answers


class Echo(torch.nn.Module):
    def forward(self, arrays: dict[str, torch.Tensor]):
        return {name: array.clone() for name, array in arrays.items()}


class Widen(torch.nn.Module):
    def forward(self, high, low):
        return {"sum": high.double() + low.double()}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("float16")
    with Daemon(save(Echo(), folder / "echo.pt"), save(Widen(), folder / "widen.pt")) as daemon:
        yield daemon


def ties():
    """Halfway between each finite float16 and the next, with both signs."""
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    middles = (halves[:-1] + halves[1:]) / 2
    return np.concatenate([middles, -middles])


def assert_rounded(found, original):
    assert found.dtype == np.float16
    expected = original.astype(np.float16)
    np.testing.assert_array_equal(found.view(np.uint16), expected.view(np.uint16), strict=True)


def halved(daemon, **arrays):
    return daemon.infer(npz(**arrays), model="echo", dtype="float16")


def test_floats_are_rounded_to_numpys_bits(daemon):
    exact = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    beside = [np.nextafter(ties(), np.float32(toward)) for toward in (-np.inf, np.inf)]
    edges = np.float32([np.nan, 1e-45, -1e-30, 65519.996, -65519.996])
    values = np.concatenate([exact[~np.isnan(exact)], ties(), *beside, edges], dtype=np.float32)
    assert_rounded(halved(daemon, x=values)["x"], values)


@pytest.mark.parametrize("count", [0, 1, 7, 8, 9])
def test_values_that_fill_no_vector_are_rounded_too(daemon, count):
    values = np.random.default_rng(count).choice(ties(), (1, count))
    assert_rounded(halved(daemon, x=values)["x"], values)


@pytest.mark.parametrize("nudge", [-(2**-40), 0, 2**-40])
def test_doubles_are_rounded_only_once(daemon, nudge):
    high, low = ties(), ties() * np.float32(nudge)
    found = daemon.infer(npz(high=high, low=low), model="widen", dtype="float16")
    assert_rounded(found["sum"], high.astype(np.float64) + low)


def test_coordinates_and_whole_numbers_keep_their_types(daemon):
    far = np.float32([[70000.5, 1025.25]])
    kept = {"keypoints": far, "boxes": far, "n": np.int64([2**40]), "flags": np.array([True])}
    assert_same_arrays(dict(sorted(halved(daemon, **kept).items())), dict(sorted(kept.items())))


@pytest.mark.parametrize("place", [0, 8])
@pytest.mark.parametrize("value", [65520, -3e38])
def test_a_value_that_would_become_infinite_is_refused(daemon, place, value):
    values = np.full(9, np.inf, np.float32)
    values[place] = value
    body, query = npz(small=np.float32([1]), huge=values), {"model": "echo", "dtype": "float16"}
    assert_error(daemon.post(body, format="npz", **query), 400, "float16_overflow", "huge")
    assert daemon.infer(body, outputs="small", **query)["small"] == 1


def test_so_is_a_double(daemon):
    body = npz(high=np.float32([3e38]), low=np.float32([3e38]))
    reply = daemon.post(body, model="widen", format="npz", dtype="float16")
    assert_error(reply, 400, "float16_overflow", "sum")


def test_in_a_stream_such_a_value_costs_one_line(daemon):
    bodies = [npz(x=np.float32([1e6])), npz(x=ties())]
    query = {"model": "echo", "format": "npz", "dtype": "float16"}
    found = streams.all_members(daemon.post(streams.tar(bodies), **query).body)
    assert streams.lines(found["000000-0.json"])[0]["code"] == "float16_overflow"
    assert found["000001-1.npz"] == daemon.post(bodies[1], **query).body
    assert streams.lines(found["done.json"]) == [{"done": True, "items": 2, "failed": 1}]


def test_a_heads_floats_are_halved_in_safetensors(builtin):
    safetensors = pytest.importorskip("safetensors.numpy")
    image = encode(scene(320, 240), "PNG")
    full = builtin.infer(image, threshold=0)
    reply = builtin.post(image, threshold=0, format="safetensors", dtype="float16")
    found = safetensors.load(reply.body)
    np.testing.assert_array_equal(found["keypoints"], full["keypoints"], strict=True)
    assert_rounded(found["scores"], full["scores"])
    assert_rounded(found["descriptors"], full["descriptors"])


@pytest.mark.parametrize("format", ["json", "npz", "safetensors", "png"])
def test_float32_changes_nothing(builtin, jpeg, format):
    reply = builtin.post(jpeg, format=format, dtype="float32")
    assert (reply.status, reply.body) == (200, builtin.post(jpeg, format=format).body)


def test_only_a_reply_of_arrays_takes_it(builtin, jpeg):
    for query in ({}, {"format": "json"}, {"format": "png"}):
        reply = builtin.post(jpeg, dtype="float16", **query)
        assert_error(reply, 400, "bad_parameter", "dtype=float16", "format=npz")
    reply = builtin.request("POST", "/infer?dtype=float16", jpeg, {"Accept": "application/x-npz"})
    assert reply.arrays()["scores"].dtype == np.float16
    assert_error(builtin.post(jpeg, format="npz", dtype="int8"), 400, "bad_parameter", "dtype")


def test_other_protocols_refuse_it(builtin, jpeg):
    name = builtin.model()["name"]
    for reply in (
        builtin.request("POST", f"/predictions/{name}?dtype=float16", jpeg),
        oip.post(builtin, name, oip.files("image", jpeg), parameters={"dtype": "float16"}),
    ):
        assert reply.status == 400 and b"dtype" in reply.body and b"/infer" in reply.body
