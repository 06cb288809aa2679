"""A reply follows from its own request and the model, whatever came before it. Each model is
served twice, and the two copies get the same requests in opposite orders."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from torch import Tensor, nn

from checks import assert_close, assert_error, save
from support.daemon import Daemon, npy, npz, wait_until
from support.pictures import encode, scene

pytestmark = pytest.mark.answers


class Rows(nn.Module):
    def forward(self, x):
        return x.view(-1, 6) * 2


class SidesFirst(nn.Module):
    def forward(self, x):
        return x.transpose(0, 1)[::2]


class Squeezes(nn.Module):
    def forward(self, x):
        return x.squeeze()


class Pieces(nn.Module):
    def forward(self, x) -> list[Tensor]:
        return list(x.flatten().split(4))


class FindsLabels(nn.Module):
    def forward(self, x):
        return torch.nonzero(x)


class Optionally(nn.Module):
    def forward(self, x, flat: Tensor | None = None):
        return x if flat is None else x.flatten()


class GridOfTheFirstWidth(nn.Module):
    """A cache that should have been keyed by the height too."""

    def __init__(self):
        super().__init__()
        self.grid = torch.zeros(0)

    def forward(self, x):
        if self.grid.numel() != x.size(2):
            self.grid = torch.arange(x.size(2), device=x.device) / x.size(1)
        return x + self.grid


class RemembersGlare(nn.Module):
    """Only values that no probe has make it write."""

    def __init__(self):
        super().__init__()
        self.register_buffer("glare", torch.zeros(1))
        self.seen: list[int] = [0]

    def forward(self, x):
        y = x + self.glare + len(self.seen)
        if bool(x.min() < -5):
            self.glare.add_(1)
            self.seen.append(1)
        return y


class SharesItsLevel(nn.Module):
    def forward(self, x):
        return torch.relu(x + x.mean(0))


class AddsItsChannel(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv3d(1, 2, 1)

    def forward(self, x):
        return self.conv(x.unsqueeze(1))


def values(*shape):
    return np.random.default_rng(sum(shape)).random(shape, np.float32)


def one_channel(convolution):
    return nn.Sequential(convolution(1, 3, 1), nn.Softmax(1))


# Each request with whether its answer has a batch axis to lose.
ORDERS = {
    "rows": (Rows, [(values(12), False), (values(6), True)]),
    "sides_first": (SidesFirst, [(values(5, 3), False), (values(2, 3), True)]),
    "squeezes": (Squeezes, [(values(1, 3), False), (values(1), False), (values(2, 3), False)]),
    "labels": (FindsLabels, [(np.int64([0, 1]), False), (np.int64([1, 1, 0]), False)]),
    "grid": (GridOfTheFirstWidth, [(values(2, 4), True), (values(5, 4), True)]),
    "glare": (RemembersGlare, [(values(3) - 9, True), (values(3), True)]),
}
UNBATCHED = {"conv1d": nn.Conv1d, "conv3d": nn.Conv3d, "transposed": nn.ConvTranspose3d}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("request_order")
    twice = {name: kind() for name, (kind, _) in ORDERS.items()}
    twice |= {"pieces": Pieces(), "optionally": Optionally()}
    for name, module in twice.items():
        save(module, folder / f"{name}_forwards.pt")
        save(module, folder / f"{name}_backwards.pt")
    once = {name: one_channel(kind) for name, kind in UNBATCHED.items()}
    once |= {"shares": SharesItsLevel(), "adds_its_channel": AddsItsChannel()}
    for name, module in once.items():
        save(module, folder / f"{name}.pt")
    with Daemon(folder, "--max-batch", 2, "--max-wait-ms", 20, "--kernels", "off") as daemon:
        yield daemon, once


def in_both_orders(daemon, name, bodies):
    forwards = [daemon.infer(body, model=f"{name}_forwards") for body in bodies]
    backwards = [daemon.infer(body, model=f"{name}_backwards") for body in bodies[::-1]]
    return forwards, backwards[::-1]


@pytest.mark.parametrize("name", ORDERS)
def test_either_order_gives_pytorchs_answers(served, name):
    kind, requests = ORDERS[name]
    for replies in in_both_orders(served[0], name, [npy(array) for array, _ in requests]):
        for (array, has_batch_axis), found in zip(requests, replies, strict=True):
            expected = kind()(torch.from_numpy(array)[None])
            assert_close(found["output0"], expected[0] if has_batch_axis else expected)


def test_a_list_that_has_one_entry_by_chance_does_not_spoil_longer_ones(served):
    for short, long in in_both_orders(served[0], "pieces", [npy(values(4)), npy(values(12))]):
        assert_close(short["output0"], values(4))
        assert_close(np.concatenate(list(long.values())), values(12))


def test_an_optional_input_teaches_nothing_about_requests_without_it(served):
    bodies = [npz(x=values(2, 3), flat=0), npz(x=values(2, 3))]
    for flat, whole in in_both_orders(served[0], "optionally", bodies):
        assert_close(flat["output0"], values(2, 3).ravel())
        assert_close(whole["output0"], values(2, 3))


@pytest.mark.parametrize("name", UNBATCHED)
def test_the_batch_axis_never_passes_for_a_channel(served, name):
    daemon, modules = served
    item = values(1, 5) if name == "conv1d" else values(1, 4, 5, 6)
    for _ in range(2):
        reply = daemon.post(npy(item[0]), model=name)
        assert_error(reply, 400, "wrong_size", "lacks an axis", f"array of {item.ndim} axes")
        found = daemon.infer(npy(item), model=name)["output0"]
        assert_close(found, modules[name](torch.from_numpy(item)[None])[0])


@pytest.mark.parametrize("name", ["conv3d", "adds_its_channel"])
def test_an_images_colours_are_not_a_volumes_depth(served, name):
    for image in (encode(Image.new("L", (8, 8))), encode(scene(8, 8), "JPEG")):
        assert_error(served[0].post(image, model=name), 400, "wrong_size", "slices as one array")


def test_a_model_may_add_the_channel_itself(served):
    daemon, modules = served
    found = daemon.infer(npy(values(4, 5, 6)), model="adds_its_channel")["output0"]
    assert_close(found, modules["adds_its_channel"](torch.from_numpy(values(4, 5, 6))[None])[0])


def test_a_first_input_that_hides_mixing_does_not_let_others_mix(served):
    daemon, modules = served
    assert not daemon.infer(npy(-values(6)), model="shares")["output0"].any()
    wait_until(lambda: daemon.model("shares")["proved"], "its verification")
    items = [values(6), values(6) * 9]
    with ThreadPoolExecutor(2) as clients:
        replies = list(clients.map(lambda item: daemon.infer(npy(item), model="shares"), items))
    for item, found in zip(items, replies, strict=True):
        assert_close(found["output0"], modules["shares"](torch.from_numpy(item)[None])[0])
