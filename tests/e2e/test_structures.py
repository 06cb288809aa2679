"""What forward may take and return, with no configuration. Eager PyTorch gives the answers."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import Tensor, nn

from checks import as_input, assert_close, assert_error, save
from support.daemon import Daemon, npy, npz, wait_until
from support.pictures import encode, scene

pytestmark = pytest.mark.answers


class Stereo(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)

    def forward(self, left, right):
        return self.conv(left) - 2 * self.conv(right)


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(5, 2)

    def forward(self, x, mask, gain: Tensor | None = None, shift: float = 0.5):
        y = self.linear(x.masked_fill(~mask, 0)) + shift
        return y if gain is None else y * gain[:, None]


class Keyed(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 2, 3)

    def forward(self, data: dict[str, Tensor]) -> dict[str, Tensor]:
        maps = self.conv(data["image"])
        if "bias" in data:
            maps = maps + data["bias"][:, :, None, None]
        return {"maps": maps, "peak": maps.amax([2, 3])}


class TracedKeyed(Keyed):
    def forward(self, data):
        return {"maps": self.conv(data["image"]) * data["count"][:, None, None, None]}


class AnyKeys(nn.Module):
    def forward(self, data: dict[str, Tensor]) -> dict[str, Tensor]:
        return {key + "!": value * 2 for key, value in data.items()}


class ReturnsItsDict(nn.Module):
    def forward(self, data: dict[str, Tensor]) -> dict[str, Tensor]:
        return data


class Paired(nn.Module):
    def forward(self, pair: tuple[Tensor, Tensor]):
        return pair[0] - pair[1]


class Finds(nn.Module):
    """As the published SuperPoint does: for each image, a list of its own length."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 1, 1)
        nn.init.ones_(self.conv.weight)
        nn.init.zeros_(self.conv.bias)

    def forward(self, x) -> dict[str, list[Tensor]]:
        maps = self.conv(x)[:, 0]
        return {
            "points": [torch.nonzero(one > 0.9) for one in maps.unbind(0)],
            "scores": [one[one > 0.9] for one in maps.unbind(0)],
        }


class FindsInTuples(Finds):
    """Tracing takes no dict of lists."""

    def forward(self, x):
        return {name: tuple(values) for name, values in super().forward(x).items()}


class Detects(Finds):
    """In the form of torchvision's detectors."""

    def forward(self, images: list[Tensor]) -> tuple[dict[str, Tensor], list[dict[str, Tensor]]]:
        losses: dict[str, Tensor] = {}
        maps = self.conv(torch.stack(images))[:, 0]
        return losses, [{"points": torch.nonzero(one > 0.9)} for one in maps.unbind(0)]


class Pyramid(Finds):
    def forward(self, x) -> list[Tensor]:
        return [self.conv(x)]


class Parts(NamedTuple):
    low: Tensor
    high: Tensor


class Named(nn.Module):
    def forward(self, x):
        return Parts(x - 1, x + 1)


class Looks(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(9, 3)

    def forward(self, ids):
        return self.table(ids)


class FromBytes(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 2, 3)

    def forward(self, pixels):
        return self.conv(pixels.permute(0, 3, 1, 2).float() / 255)


TYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64"]
HALVES = {"float16": torch.float16, "bfloat16": torch.bfloat16}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    torch.manual_seed(0)
    image = torch.rand(1, 3, 12, 10)
    gray = {"image": image[:, :1], "count": torch.ones(1, dtype=torch.int32)}
    models = {
        "stereo": (Stereo(), None),
        "traced_stereo": (Stereo(), (image, image.clone())),
        "masked": (Masked(), None),
        "keyed": (Keyed(), None),
        "traced_keyed": (TracedKeyed(), (gray,)),
        "any_keys": (AnyKeys(), None),
        "same_dict": (ReturnsItsDict(), None),
        "paired": (Paired(), None),
        "finds": (Finds(), None),
        "finds_traced": (FindsInTuples(), image[:, :1]),
        "finds_traced_in_twos": (FindsInTuples(), torch.rand(2, 1, 8, 8)),
        "detects": (Detects(), None),
        "pyramid": (Pyramid(), None),
        "named": (Named(), None),
        "looks": (Looks(), None),
        "from_bytes": (FromBytes(), torch.zeros(1, 12, 10, 3, dtype=torch.uint8)),
        "flat": (nn.Sequential(nn.Flatten(), nn.Linear(120, 3)), image[:, :1]),
    }
    models |= {name: (nn.Linear(4, 3).to(kind), None) for name, kind in HALVES.items()}
    models |= {name: (nn.Flatten(), torch.ones(1, 3, dtype=getattr(torch, name))) for name in TYPES}
    folder = tmp_path_factory.mktemp("structures")
    for name, (module, example) in models.items():
        save(module, folder / f"{name}.pt", trace_with=example)
    with Daemon(folder, "--max-batch", 3, "--max-wait-ms", 30, "--kernels", "off") as daemon:
        yield daemon, {name: module for name, (module, _) in models.items()}


def batch(array):
    return torch.as_tensor(array)[None]


@pytest.mark.parametrize("name", ["stereo", "traced_stereo"])
def test_arguments_go_by_name_or_position_and_each_may_be_an_image(served, name):
    daemon, modules = served
    left, right = (np.asarray(scene(14, 9, seed)) for seed in (1, 2))
    expected = modules[name](as_input(left), as_input(right))[0]
    planes = as_input(right)[0].double().numpy()
    for body in (npz(right=right, left=left), npz(left, right), npz(left=left, right=planes)):
        assert_close(daemon.infer(body, model=name)["output0"], expected)
    assert [given["name"] for given in daemon.model(name)["inputs"]] == ["left", "right"]
    assert daemon.model(name)["max_batch"] == 3


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (encode(scene(9, 9)), "one input is too few"),
        (npz(left=np.zeros((9, 9))), "no array for right"),
        (
            npz(left=np.zeros((9, 9)), rihgt=np.zeros((9, 9))),
            'no input rihgt (did you mean "right"?)',
        ),
        (npz(np.zeros((9, 9)), left=np.zeros((9, 9))), "two arrays for left"),
    ],
    ids=["image", "missing", "misspelt", "twice"],
)
def test_a_mismatch_of_names_lists_the_right_ones(served, body, words):
    assert_error(served[0].post(body, model="stereo"), 400, "bad_array", words, "left, right")


def test_a_mask_stays_boolean_and_optional_arguments_may_be_left_out(served):
    daemon, modules = served
    x, mask = np.arange(5.0), np.array([1, 0, 1, 1, 0], bool)
    given = batch(x).float(), batch(mask)
    found = daemon.infer(npz(x=x, mask=mask), model="masked")["output0"]
    assert_close(found, modules["masked"](*given)[0])
    found = daemon.infer(npz(x=x, mask=mask, gain=3.0), model="masked")["output0"]
    assert_close(found, modules["masked"](*given, torch.tensor([3.0]))[0])


def test_a_dict_gets_an_image_under_its_key(served):
    daemon, modules = served
    image = scene(11, 13).convert("L")
    for extra in ({}, {"bias": np.float32([1, 2])}):
        body = npz(image=np.asarray(image), **extra) if extra else encode(image)
        expected = modules["keyed"](
            {"image": as_input(image)} | {k: batch(v) for k, v in extra.items()}
        )
        found = daemon.infer(body, model="keyed")
        assert list(found) == ["maps", "peak"]
        for name, values in found.items():
            assert_close(values, expected[name][0])
    expected = modules["traced_keyed"]({"image": as_input(image), "count": torch.tensor([4])})
    found = daemon.infer(npz(image=np.asarray(image), count=4.0), model="traced_keyed")
    assert_close(found["maps"], expected["maps"][0])


@pytest.mark.parametrize(
    ("name", "body", "expected"),
    [
        ("any_keys", npz(b=[1, 2], a=[0.5]), {"a!": [1.0], "b!": [2, 4]}),
        ("same_dict", npz(b=[1], a=[2]), {"a": [2], "b": [1]}),
        ("paired", npz(**{"pair.1": [1], "pair.0": [5]}), {"output0": [4]}),
        ("named", npy([1]), {"low": [0], "high": [2]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_containers(served, name, body, expected):
    assert served[0].post(body, model=name).json()["outputs"] == expected


def spots(count):
    pixels = np.zeros((6, 7), np.uint8)
    pixels.flat[: 3 * count : 3] = 255
    return pixels


@pytest.mark.parametrize("name", ["finds", "detects"])
def test_lists_of_unlike_lengths_go_to_their_images(served, name):
    daemon, _ = served

    def check(count):
        reply = daemon.post(npy(spots(count)), model=name, format="npz")
        found = reply.arrays()
        np.testing.assert_array_equal(found.pop("points"), np.argwhere(spots(count)), strict=True)
        assert [values.shape for values in found.values()] == [(count,)] * (name == "finds")
        return reply.timing()["batch"]

    assert [check(count) for count in (1, 0, 5)] == [1, 1, 1]
    with ThreadPoolExecutor(3) as clients:
        wait_until(lambda: min(clients.map(check, (1, 0, 5))) == 3, "a full batch")


@pytest.mark.parametrize("name", ["finds_traced", "finds_traced_in_twos"])
def test_a_trace_of_lists_by_image_gives_the_same(served, name):
    for count in (1, 3):
        found = served[0].infer(npy(spots(count)), model=name)
        np.testing.assert_array_equal(found["points"], np.argwhere(spots(count)), strict=True)


def test_a_list_of_one_batch_is_not_taken_for_a_list_of_images(served):
    assert served[0].infer(npy(spots(2)), model="pyramid")["output0"].shape == (1, 6, 7)


@pytest.mark.parametrize("name", TYPES)
def test_an_array_is_converted_to_the_traced_type(served, name):
    daemon, _ = served
    for sent in (np.float64([1, 0, 1]), np.uint64([1, 0, 1]), np.array([True, False, True])):
        found = daemon.infer(npy(sent), model=name)["output0"]
        np.testing.assert_array_equal(found, sent.astype(name), strict=True)
    assert daemon.model(name)["inputs"][0]["dtype"] == name


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("int32", 0.5),
        ("int32", 2**31),
        ("uint8", -1),
        ("bool", 2),
        ("int64", np.nan),
        ("int64", 2**63),
    ],
)
def test_a_value_that_the_type_cannot_hold_is_refused(served, name, value):
    assert_error(served[0].post(npy([value] * 3), model=name), 400, "bad_array", name)


def test_the_ends_of_an_integer_type_are_kept(served):
    for name, sent in (("int64", np.uint64([2**63 - 1])), ("int8", np.float64([-128, 127]))):
        assert served[0].infer(npy(sent), model=name)["output0"].tolist() == sent.tolist()


@pytest.mark.parametrize("name", HALVES)
def test_a_half_precision_model(served, name):
    daemon, modules = served
    sent = np.float64([0.1, -2, 3, 0.7])
    expected = modules[name](batch(sent).to(HALVES[name]))[0].float().detach()
    np.testing.assert_allclose(daemon.infer(npy(sent), model=name)["output0"], expected, rtol=1e-2)


def test_indices_may_come_as_doubles_as_they_do_from_r(served):
    daemon, modules = served
    found = daemon.infer(npy([8.0, 0.0]), model="looks")["output0"]
    assert_close(found, modules["looks"](torch.tensor([8, 0])))


def test_a_trace_shows_the_type_layout_and_colour_of_an_image(served):
    daemon, modules = served
    image = scene(10, 12)
    found = daemon.infer(encode(image), model="from_bytes")["output0"]
    assert_close(found, modules["from_bytes"](batch(np.array(image)))[0])
    found = daemon.infer(encode(image), model="flat")["output0"]
    assert_close(found, modules["flat"](as_input(image.convert("L")))[0])
    assert_error(daemon.post(encode(image), model="int32"), 400, "bad_array", "not an image")
