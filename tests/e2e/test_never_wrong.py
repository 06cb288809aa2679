"""Models that would give a wrong answer without any error. Each request gets what eager PyTorch
gives it alone, or a refusal with the reason."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from checks import as_input, assert_close, assert_error, save
from support.daemon import Daemon, npy, npz
from support.pictures import encode, scene

pytestmark = pytest.mark.answers

SIDE = 20


class Wraps(nn.Module):
    """A convolution, and then a function for tracing to record."""

    def __init__(self, function):
        super().__init__()
        self.conv, self.function = nn.Conv2d(3, 4, 3, padding=1), function

    def forward(self, x):
        return self.function(self.conv(x))


def centre_rows(y):
    rows = y.view(len(y), -1)
    return (rows - rows.mean(1, keepdim=True)).view(y.shape)


ANCHORS = torch.arange(8.0).view(4, 2)

# Each with the batch that it is traced with, and whether its answer has a batch axis.
ANSWERED = {
    "batch_of_one": (lambda y: y.view(len(y), -1), 1, True),
    "batch_of_four": (lambda y: y.view(len(y), -1), 4, True),
    "batch_hidden_inside": (centre_rows, 4, True),
    "batch_unrolled": (lambda y: torch.stack([item.sum(0) for item in y]), 2, True),
    "batch_broadcast": (lambda y: y + torch.zeros(len(y), 1, 1, 1), 4, True),
    "softmax_over_batch": (lambda y: y.softmax(0) + y, 1, True),
    "mean_over_batch": (lambda y: y - y.mean(0), 4, True),
    "squeezed": (lambda y: y.mean([2, 3]).squeeze(), 1, False),
    "batch_second": (lambda y: y.transpose(0, 1), 1, False),
    "flattened": (lambda y: y.flatten(), 1, False),
    "table_as_long_as_the_batch": (lambda y: ANCHORS + y.shape[1], 4, False),
}


# Freezing drops the example that they were traced with.
FROZEN = ["batch_of_four", "batch_hidden_inside", "batch_unrolled"]


def own_size(y):
    return int(y.shape[2]), int(y.shape[3])


FIXED_SIZE = {
    "folds": lambda y: y.view(-1, 4 * SIDE * SIDE).sum(1, keepdim=True),
    "upsamples": lambda y: F.interpolate(F.max_pool2d(y, 2), own_size(y)),
    "crops": lambda y: F.pad(y, (0, 3, 0, 3))[:, :, : own_size(y)[0], : own_size(y)[1]],
    "averages": lambda y: F.avg_pool2d(y, own_size(y)),
    "scales_boxes": lambda y: y.mean([2, 3]) * torch.tensor([*own_size(y)] * 2),
    "unravels": lambda y: y.flatten(2).argmax(2) % own_size(y)[1],
    "reshapes": lambda y: y.reshape(y.shape[0], 4, *own_size(y)),
}


class Guesses(nn.Module):
    """Mixes items only when one is out of range, which no proof on noise would meet."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)

    def forward(self, x):
        if bool(x.max() > 1.5):
            x = x / 255
        return self.conv(x)


class GuessesByFlatMaximum(Guesses):
    def forward(self, x):
        return self.conv(x / 255 if bool(x.flatten().max(0)[0] > 1.5) else x)


class PadsToTheLongest(Guesses):
    """On noise every list reaches its cap, so noise alone shows no padding."""

    def forward(self, x):
        points = [torch.nonzero(item > 0.5)[:9] for item in self.conv(x).abs().unbind(0)]
        return nn.utils.rnn.pad_sequence(points, batch_first=True)


class Subtracts(Guesses):
    """A scalar for each item broadcasts along the wrong axis."""

    def forward(self, x, level: torch.Tensor | None = None):
        y = self.conv(x).mean([2, 3])
        return y if level is None else y - level


class MakesItsOwnGray(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 2, 3)
        self.register_buffer("shares", torch.tensor([0.2, 0.7, 0.1]).view(1, 3, 1, 1))

    def forward(self, x):
        return self.conv((x * self.shares).sum(1, keepdim=True))


class FindsOne(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = nn.MaxPool1d(1)

    def forward(self, x):
        return torch.nonzero(self.pool(x)[0] > 0.9)


class FindsAny(FindsOne):
    def forward(self, x):
        return torch.nonzero(x > 0)


class Folds(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.linear = nn.Conv2d(3, 1, 1), nn.Linear(32 * 32, 2)

    def forward(self, x):
        return self.linear(self.conv(x).view(-1, 32 * 32))


class Remembers(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)
        self.register_buffer("level", torch.zeros(1))

    def forward(self, x):
        self.level.add_(x[:, 0, 0, 0].sum(0))
        return self.conv(x) + self.level


class ComparesFrames(Guesses):
    def __init__(self):
        super().__init__()
        self.last = torch.zeros(0)

    def forward(self, x):
        if self.last.shape != x.shape:
            self.last = x
        change, self.last = x - self.last, x
        return self.conv(change)


class KeepsItsFirstFrame(ComparesFrames):
    def forward(self, x):
        if self.last.numel() == 0:
            self.last = x.mean([2, 3], keepdim=True)
        return self.conv(x - self.last)


class Loops(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return torch.cat([self.inner(item) for item in x.split(1)])


class DropsPaths(nn.Module):
    def forward(self, x):
        return x * (0.8 + torch.rand(x.shape[0], 1, 1, 1)).floor() if self.training else x


class Counts(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.calls = nn.Conv2d(3, 4, 3), 0

    def forward(self, x):
        self.calls += 1
        return self.conv(x)


def in_training(*layers):
    module = nn.Sequential(nn.Conv2d(3, 4, 3), *layers).train()
    return torch.jit.trace(module, torch.rand(2, 3, SIDE, SIDE), check_trace=False)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("never_wrong")
    traced = {name: (function, items) for name, (function, items, _) in ANSWERED.items()}
    traced |= {name: (function, 1) for name, function in FIXED_SIZE.items()}
    modules = {name: Wraps(function) for name, (function, _) in traced.items()}
    for name, (_, items) in traced.items():
        save(modules[name], folder / f"{name}.pt", trace_with=torch.rand(items, 3, SIDE, SIDE))
    any_size = {"inputs": [{"shape": [3, -1, -1]}]}
    save(modules["upsamples"], folder / "any_size.pt", any_size, torch.rand(1, 3, SIDE, SIDE))
    scales_first = nn.Sequential(nn.Upsample((SIDE, SIDE)), nn.Conv2d(3, 4, 3))
    save(scales_first, folder / "scales_first.pt", trace_with=torch.rand(1, 3, SIDE, SIDE))
    attention = nn.TransformerEncoderLayer(8, 2, 16)
    save(attention, folder / "attends_across.pt", trace_with=torch.rand(7, 1, 8))
    four = torch.rand(4, 3, SIDE, SIDE)
    save(
        Wraps(lambda y: y.view(len(y), 4, -1).permute(2, 0, 1)),
        folder / "batch_moved.pt",
        None,
        four,
    )
    for name in FROZEN:
        save(torch.jit.freeze(torch.jit.load(folder / f"{name}.pt")), folder / f"frozen_{name}.pt")
        modules[f"frozen_{name}"] = modules[name]
    cells = Wraps(lambda y: y[:, :, ::4, ::4].reshape(y.shape[0], 1, 1, -1, 5, 5))
    save(cells, folder / "five_by_five.pt", trace_with=four[:1])
    back = nn.Sequential(nn.Upsample((8, 8)), nn.Conv2d(3, 4, 3), nn.Upsample((SIDE, SIDE)))
    modules["scales_back"] = back
    save(back, folder / "scales_back.pt", trace_with=four[:1])
    scripted = {
        "guesses": Guesses(),
        "finds_one": FindsOne(),
        "finds_any": FindsAny(),
        "scripted_folds": Folds(),
        "remembers": Remembers(),
        "counts": Counts(),
        "scripted_training": nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout()),
        "batch_statistics": nn.Sequential(
            nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4, track_running_stats=False)
        ),
        "guesses_flat": GuessesByFlatMaximum(),
        "pads": PadsToTheLongest(),
        "subtracts": Subtracts(),
        "own_gray": MakesItsOwnGray(),
        "compares_frames": ComparesFrames(),
        "first_frame": KeepsItsFirstFrame(),
        "dropout_in_a_loop": Loops(in_training(nn.Dropout())),
        "drops_paths": in_training(DropsPaths()),
        "sequence_first": torch.jit.trace(nn.GRU(8, 5).eval(), torch.rand(7, 1, 8)),
        "dropout": in_training(nn.Dropout()),
        "batch_norm": in_training(nn.BatchNorm2d(4)),
    }
    for name, module in scripted.items():
        save(module, folder / f"{name}.pt")
    with Daemon(folder, "--max-batch", 4, "--max-wait-ms", 50, "--kernels", "off") as daemon:
        yield daemon, {name: module.eval() for name, module in (modules | scripted).items()}


def check_together(served, name, items, has_batch_axis=True):
    daemon, modules = served
    with ThreadPoolExecutor(len(items)) as clients:
        replies = clients.map(lambda item: daemon.infer(npy(item.numpy()), model=name), items)
    for item, found in zip(items, replies, strict=True):
        expected = modules[name](item[None])
        assert_close(found["output0"], expected[0] if has_batch_axis else expected)


@pytest.mark.parametrize("name", ANSWERED)
def test_each_item_gets_its_own_answer(served, name):
    items = torch.rand(4, 3, SIDE, SIDE) * torch.arange(1, 5)[:, None, None, None]
    check_together(served, name, items, ANSWERED[name][2])
    check_together(served, name, items[:1], ANSWERED[name][2])


@pytest.mark.parametrize("name", FROZEN)
def test_a_frozen_trace_shows_its_batch_in_its_code(served, name):
    check_together(served, f"frozen_{name}", torch.rand(3, 3, SIDE, SIDE))


@pytest.mark.parametrize("name", ["guesses_flat", "pads"])
def test_blank_and_bright_items_show_mixing_that_noise_does_not(served, name):
    check_together(
        served,
        name,
        torch.rand(4, 3, SIDE, SIDE) * torch.tensor([1, 255, 0.1, 1])[:, None, None, None],
    )
    assert re.search(f"{name}: batching is off.*a blank or a bright item", served[0].log())


def test_an_optional_input_that_the_proof_lacked_is_not_batched(served):
    daemon, modules = served
    x = torch.rand(3, SIDE, SIDE)
    with ThreadPoolExecutor(4) as clients:
        replies = clients.map(
            lambda level: daemon.infer(npz(x=x, level=level), model="subtracts"),
            [0.0, 1.0, 2.0, 3.0],
        )
    for level, found in enumerate(replies):
        assert_close(found["output0"], modules["subtracts"](x[None])[0] - level)


def test_a_model_that_makes_its_own_gray_gets_colour(served):
    image = scene(12, 9)
    found = served[0].infer(encode(image), model="own_gray")["output0"]
    assert_close(found, served[1]["own_gray"](as_input(image))[0])


@pytest.mark.parametrize("name", ["scripted_training", "batch_statistics", "counts"])
def test_a_scripted_model_is_put_in_eval_mode(served, name):
    check_together(served, name, torch.rand(4, 3, SIDE, SIDE))


def test_mixing_that_only_some_values_would_show_is_found_in_the_graph(served):
    items = torch.rand(4, 3, SIDE, SIDE)
    items[1] *= 255
    check_together(served, "guesses", items)
    assert "guesses: batching is off, because it takes max() over the whole" in served[0].log()


@pytest.mark.parametrize("name", ["finds_one", "finds_any"])
def test_a_first_axis_of_its_own_is_kept_when_its_length_is_one(served, name):
    for count in (1, 3, 0, 1):
        item = torch.zeros(1, 2, 8)
        item[0, 0, :count] = 1
        check_together(served, name, item, has_batch_axis=False)


@pytest.mark.parametrize("name", [*FIXED_SIZE, "scales_back", "scripted_folds"])
def test_a_model_for_one_size_refuses_others(served, name):
    side = 32 if name == "scripted_folds" else SIDE
    check_together(served, name, torch.rand(2, 3, side, side))
    assert_error(
        served[0].post(encode(scene(2 * side, side)), model=name),
        400,
        "wrong_size",
        f"{2 * side}x{side}",
    )
    assert served[0].post(encode(scene(side + 1, side)), model=name).status == 400


def test_the_refusal_names_the_size_and_catches_the_same_area(served):
    reply = served[0].post(encode(scene(2 * SIDE, SIDE // 2)), model="reshapes")
    assert_error(reply, 400, "wrong_size", f"only {SIDE}x{SIDE}", '"resize"')


@pytest.mark.parametrize("name", ["any_size", "scales_first", "five_by_five"])
def test_a_size_in_the_graph_need_not_bind(served, name):
    assert served[0].post(encode(scene(40, 60)), model=name).status == 200


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("dropout", "its dropout is fixed in training mode"),
        ("batch_norm", "call eval()"),
        ("dropout_in_a_loop", "training mode"),
        ("drops_paths", "its rand is fixed in training mode"),
        ("compares_frames", "keeps state between calls"),
        ("first_frame", "keeps state between calls"),
        ("sequence_first", "batch_first=True"),
        ("attends_across", "batch_first=True"),
        ("batch_moved", "its batch size of 4 is traced in"),
        ("remembers", "keeps state between calls"),
    ],
)
def test_a_model_with_no_right_answer_is_refused(served, name, reason):
    assert_error(served[0].post(npy(np.zeros((3, 9, 9))), model=name), 404, "unknown_model", reason)
