"""On a GPU an index that is out of range would stop every model. It must be a 400 instead."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from checks import assert_close, assert_error, save
from gpu_models import SIDE, gray_at
from support.daemon import npy
from support.pictures import encode
from support.simulation import GpuDaemon

pytestmark = pytest.mark.gpu

# Each takes a table of ten rows for every item, and indices that a dim image keeps below ten.
USES = {
    "subscript": lambda table, index: table[0][index],
    "subscript_behind_a_mask": lambda table, index: table[0].T[table[0, 0] >= 0, index[:, :1]],
    "assignment": lambda table, index: (
        table[0].clone().index_put_((index[0],), table[0, 0]) + table
    ),
    "index_select": lambda table, index: table[0].index_select(0, index.flatten()).view(-1, 16, 4),
    "embedding": lambda table, index: F.embedding(index, table[0]),
    "gather": lambda table, index: table[:, :, 0].gather(1, index),
    "take": lambda table, index: table[0, :, 0].take(index),
    "scatter": lambda table, index: table[:, :, 0].scatter(1, index, 5.0),
    "scatter_add": lambda table, index: table[:, :, 0].scatter_add(1, index, index.float()),
    "scatter_reduce": lambda t, index: t[:, :, 0].scatter_reduce(1, index, index.float(), "amax"),
    "index_add": lambda table, index: table.index_add(1, index[0, :10], table),
    "index_fill": lambda table, index: table.index_fill(1, index[0], 3.0),
    "one_hot": lambda table, index: F.one_hot(index, 10),
    "max_unpool": lambda table, index: torch._C._nn.max_unpool2d(
        table[:, None, :1] * 0 + 1, index[:, None, None, :4], [2, 5]
    ),
    "cross_entropy": lambda t, index: F.cross_entropy(t[:, :, 0], index[:, 0], reduction="none"),
    "embedding_bag": lambda table, index: F.embedding_bag(index, table[0]),
}


class Uses(nn.Module):
    def __init__(self, use):
        super().__init__()
        self.use = use
        self.register_buffer("table", torch.rand(1, 10, 4))

    def forward(self, x):
        return self.use(self.table + x[:, :, :1, :1].flatten(2) * 0, (x[:, 0, 0] * 9).long())


class Picks(nn.Module):
    """Its indices are constants, and the request decides how long the axis is."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 2, 3, padding=1)
        self.register_buffer("where", torch.arange(0, SIDE * SIDE, 16))

    def forward(self, x):
        return self.conv(x).flatten(2)[:, :, self.where]


class InABranch(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.rand(10))

    def forward(self, x):
        return self.table[(x * 9).long()] if x.size(3) == 9 else x


def image(seed, brightness=1.0, side=SIDE):
    return np.random.default_rng(seed).random((side, side), np.float32) * np.float32(brightness)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("indices")
    modules = {name: Uses(use) for name, use in USES.items()}
    for name, module in modules.items():
        save(module, folder / f"{name}.pt", gray_at(max_batch=1), torch.rand(1, 1, SIDE, SIDE))
    modules |= {"picks": Picks(), "branch": InABranch()}
    for name in ("picks", "branch"):
        save(modules[name], folder / f"{name}.pt", gray_at())
    with GpuDaemon(folder, "--max-batch", 2) as daemon:
        yield daemon, modules


def assert_right(daemon, module, name, sent):
    expected = module(torch.from_numpy(sent)[None, None])
    assert_close(daemon.infer(npy(sent), model=name)["output0"].squeeze(), expected.squeeze())


@pytest.mark.answers
@pytest.mark.parametrize("name", USES)
def test_a_value_that_makes_a_bad_index_is_refused(served, name):
    daemon, modules = served
    for brightness in (50, -50):
        assert_error(
            daemon.post(npy(image(0, brightness)), model=name), 400, "model_rejected_input"
        )
    assert_right(daemon, modules[name], name, image(1))


@pytest.mark.answers
def test_the_check_waits_for_nothing_and_so_keeps_the_graphs(served):
    daemon, _ = served
    waiting = {name for name in USES if not daemon.model(name)["cuda_graphs"]}
    assert waiting == {"subscript_behind_a_mask", "cross_entropy", "embedding_bag"}, daemon.log()


@pytest.mark.answers
def test_an_index_from_the_end_is_still_allowed_where_pytorch_allows_it(served):
    daemon, modules = served
    for name in ("subscript", "take", "index_fill"):
        assert_right(daemon, modules[name], name, image(2, -1))
    assert_error(daemon.post(npy(image(2, -1)), model="gather"), 400, "model_rejected_input")


def test_a_small_image_is_refused(served):
    daemon, modules = served
    for _ in range(5):  # By the last, its shape has a graph.
        reply = daemon.post(encode(Image.new("L", (8, 8))), model="picks")
        assert_error(reply, 400, "model_rejected_input", "8x8", "index out of range")
    assert_right(daemon, modules["picks"], "picks", image(3))


def test_a_branch_that_loading_never_took_is_guarded_too(served):
    daemon, modules = served
    assert_error(daemon.post(npy(image(0, 50, 9)), model="branch"), 400, "model_rejected_input")
    assert_right(daemon, modules["branch"], "branch", image(0, 1, 9))


def test_a_bad_item_does_not_harm_its_batch(tmp_path):
    module = Uses(USES["gather"])
    path = save(module, tmp_path / "m.pt", gray_at(), torch.rand(1, 1, SIDE, SIDE))
    sent = [image(0), image(1, 50), image(2)]
    with (
        GpuDaemon(path, "--max-batch", 3, "--max-wait-ms", 10000) as daemon,
        ThreadPoolExecutor(3) as clients,
    ):
        assert daemon.model()["max_batch"] == 3
        replies = list(clients.map(lambda item: daemon.post(npy(item), format="npz"), sent))
    assert_error(replies[1], 400, "model_rejected_input")
    for reply, item in zip(replies[::2], sent[::2], strict=True):
        assert_close(reply.arrays()["output0"], module(torch.from_numpy(item)[None, None])[0])
