"""Other people's models: what is swapped, what is batched, and that the answer stays PyTorch's."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from checks import as_input, assert_close, assert_error, processor_tiers, save
from support.daemon import DEVICE, Daemon, npy, wait_until
from support.pictures import encode, scene

# Named, so that only the answers decide what is switched on, and the machine's load does not.
CHOSEN = ("--kernels", processor_tiers()[-1], "--max-batch", 4)


def conv(inputs, outputs, size=3, **options):
    return nn.Conv2d(inputs, outputs, size, **({"padding": size // 2} | options))


def norm(channels, **options):
    layer = nn.BatchNorm2d(channels, **options)
    layer.running_mean.normal_(0, 0.1)
    layer.running_var.uniform_(0.5, 2)
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    return layer


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.a, self.b, self.norm = conv(3, 10), conv(10, 10), conv(10, 10), norm(10)

    def forward(self, x):
        x = self.stem(x)
        y = self.norm(self.b(F.relu(self.a(F.relu(x)), inplace=True)))
        y += x
        return F.relu(y)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.last = conv(3, 6), conv(6, 7, padding=0), nn.Linear(7 * 16, 5)

    def forward(self, x):
        x = F.relu(F.max_pool2d(self.b(F.relu(F.max_pool2d(self.a(x), 2))), 2))
        x = F.adaptive_avg_pool2d(x, 4)
        return self.last(x.view(x.size(0), -1))


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide, self.tall = conv(3, 5), conv(3, 5, 1)

    def forward(self, x):
        return self.wide(x).relu() if x.size(3) >= x.size(2) else self.tall(x)


class WritesItsInput(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = conv(3, 6), conv(6, 3)

    def forward(self, x):
        y = self.a(x)
        x.mul_(3)
        return self.b(y) + x


# Each with the number of its convolutions that the kernels support.
GRAPHS = {
    "norm_first": (
        lambda: nn.Sequential(
            conv(3, 17, bias=False), norm(17), nn.ReLU(True), conv(17, 70), nn.MaxPool2d(2)
        ),
        2,
    ),
    "norm_last": (
        lambda: nn.Sequential(
            conv(3, 9),
            nn.ReLU(),
            norm(9),
            conv(9, 9),
            nn.ReLU(),
            norm(9, affine=False),
            nn.MaxPool2d(2),
            nn.ReLU(),
            norm(9),
        ),
        2,
    ),
    "paddings": (
        lambda: nn.Sequential(
            conv(3, 5, padding="valid"),
            conv(5, 6, padding="same"),
            conv(6, 7, padding=2),
            conv(7, 8, padding=(1, 0)),
            conv(8, 8, padding_mode="reflect"),
        ),
        5,
    ),
    "pools": (
        lambda: nn.Sequential(
            conv(3, 5),
            nn.MaxPool2d(2, ceil_mode=True),
            conv(5, 5),
            nn.MaxPool2d(2, 1),
            conv(5, 5, 1),
            nn.MaxPool2d(2),
        ),
        3,
    ),
    "unsupported": (
        lambda: nn.Sequential(
            conv(3, 6, groups=3),
            conv(6, 6, groups=2),
            nn.ConvTranspose2d(6, 6, 3, padding=1),
            conv(6, 6, 1, padding=1),
            conv(6, 4, 1),
        ),
        3 if DEVICE == "cpu" else 1,  # A GPU's kernels take no groups.
    ),
    "double": (lambda: nn.Sequential(conv(3, 4)).double(), 0),
    "residual": (Residual, 3),
    "classifier": (Classifier, 2),
    "branching": (Branching, 2),
    "writes_its_input": (WritesItsInput, 2),
}
FORMS = [
    (name, form)
    for name in GRAPHS
    for form in ("scripted", "traced", "frozen")
    if (name, form) != ("branching", "traced")
]


def linear_layers(module):
    return sum(isinstance(layer, nn.Linear) for layer in module.modules())


def eager(module, tensor):
    with torch.inference_mode():
        weight = next(module.parameters(), tensor)
        return module(tensor.to(weight.dtype, copy=True))[0].numpy()


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("graphs")
    modules = {name: make() for name, (make, _) in GRAPHS.items()}
    # A simulated GPU would take over a second for each model's CUDA graphs at the default size.
    small = {"input": {"warmup": [{"width": 48, "height": 48}]}} if DEVICE == "sim" else None
    paths = []
    for name, form in FORMS:
        module, path = modules[name], folder / f"{name}-{form}.pt"
        if form == "scripted":  # in training mode, as people often save them
            paths.append(save(module.train(), path, small))
        elif form == "frozen":
            paths.append(save(torch.jit.freeze(torch.jit.script(module.eval())), path, small))
        else:
            example = torch.rand(1, 3, 32, 32, dtype=next(module.parameters()).dtype)
            paths.append(save(module, path, small, trace_with=example))
    with Daemon(*paths, *CHOSEN) as daemon:
        yield daemon, {name: module.eval() for name, module in modules.items()}


@pytest.mark.answers
@pytest.mark.parametrize(("name", "form"), FORMS)
def test_patterns_are_swapped_in_any_graph(graphs, name, form):
    daemon, modules = graphs
    model = daemon.model(f"{name}-{form}")
    expected = (GRAPHS[name][1] + linear_layers(modules[name]), 4)
    assert (model["swapped_convolutions"], model["max_batch"]) == expected, daemon.log()
    for size in ((61, 35), (30, 47)):
        image = scene(*size)
        found = daemon.infer(encode(image), model=model["name"])["output0"]
        assert_close(found, eager(modules[name], as_input(image)))


@pytest.mark.answers
@pytest.mark.cpu_only
def test_a_nan_spreads_no_further_than_in_pytorch(graphs):
    daemon, modules = graphs
    array = torch.rand(1, 3, 30, 30)
    array[0, 1, 13, 14] = torch.nan
    found = daemon.infer(npy(array[0].numpy()), model="residual-traced")["output0"]
    assert_close(found, eager(modules["residual"], array))


@pytest.mark.answers
def test_an_array_is_converted_to_the_models_type(graphs):
    daemon, modules = graphs
    array = torch.randint(0, 9, (1, 3, 12, 12))
    for name, sent in (
        ("residual", array.double()),
        ("double", array.float()),
        ("double", array > 4),
    ):
        found = daemon.infer(npy(sent[0].numpy()), model=f"{name}-scripted")["output0"]
        assert_close(found, eager(modules[name], sent))


@pytest.mark.answers
def test_what_the_model_throws_is_a_400_without_its_traceback(graphs):
    daemon, _ = graphs
    assert_error(
        daemon.post(encode(scene(3, 3)), model="classifier-traced"), 400, "image_too_small", "3x3"
    )
    reply = daemon.post(npy(np.zeros((5, 9, 9))), model="residual-scripted")
    assert_error(reply, 400, "model_rejected_input", "float32[5, 9, 9]", "3 channels")
    assert ".py" not in reply.json()["error"]


class ReadsStrides(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = conv(3, 8)

    def forward(self, x):
        y = self.conv(x)
        return y.as_strided([y.size(0), 16], [y[0].numel(), 1])


@pytest.mark.answers
@pytest.mark.cpu_only
def test_kernels_that_change_the_answer_are_switched_off(tmp_path):
    module, image = ReadsStrides(), scene(20, 20)
    with Daemon(save(module, tmp_path / "m.pt"), *CHOSEN) as daemon:
        assert daemon.model()["kernels"] == "off"
        assert "kernels are off, because with them output0 changes" in daemon.log()
        assert_close(daemon.infer(encode(image))["output0"], eager(module, as_input(image)))


class SubtractsMean(nn.Module):
    def forward(self, x):
        return x - x.mean()


class DividesByMaximum(nn.Module):
    def forward(self, x):
        return x / x.max()


class BakesInTheBatch(nn.Module):
    def forward(self, x):
        return x.reshape(len(x), -1)


@pytest.mark.parametrize("kind", [SubtractsMean, DividesByMaximum, BakesInTheBatch])
@pytest.mark.answers
def test_batches_that_change_the_answer_are_switched_off(tmp_path, kind):
    path = save(kind(), tmp_path / "m.pt", {"input": {"color": "rgb"}}, torch.rand(1, 3, 8, 8))
    images = [scene(16, 16, seed) for seed in range(4)]
    with Daemon(path, *CHOSEN, "--max-wait-ms", 500) as daemon, ThreadPoolExecutor(4) as clients:
        assert daemon.model()["max_batch"] == 1 and "batching is off" in daemon.log()
        for image, found in zip(
            images, clients.map(daemon.infer, map(encode, images)), strict=True
        ):
            assert_close(found["output0"], eager(kind(), as_input(image)))


class RefusesNegatives(nn.Module):
    def forward(self, x):
        if bool((x < 0).any()):
            raise ValueError("no negatives, please")
        return x.mul_(2)


def test_one_bad_item_does_not_fail_its_batch(tmp_path):
    path = save(RefusesNegatives(), tmp_path / "m.pt", {"input": {"color": "gray"}})
    arrays = [np.full((1, 2, 2), value, np.float32) for value in (1, 2, -1, 3)]
    with Daemon(path, *CHOSEN, "--max-wait-ms", 10000) as daemon, ThreadPoolExecutor(4) as clients:
        replies = list(clients.map(daemon.post, map(npy, arrays)))
    assert_error(replies.pop(2), 400, "model_rejected_input", "(no negatives, please)")
    assert [reply.json()["outputs"]["output0"][0][0][0] for reply in replies] == [2, 4, 6]


def test_a_model_with_no_example_is_proved_on_real_input(tmp_path):
    module = nn.Sequential(conv(2, 8), nn.Flatten(), nn.Linear(8 * 11 * 13, 3))
    with Daemon(save(module, tmp_path / "m.pt"), *CHOSEN) as daemon:
        assert "runs plain and unbatched" in daemon.log()
        for array in (torch.zeros(1, 2, 11, 13), torch.rand(1, 2, 11, 13)):
            model = daemon.model()
            assert (model["proved"], model["kernels"], model["max_batch"]) == (False, "off", 1)
            assert_close(daemon.infer(npy(array[0].numpy()))["output0"], eager(module, array))
        wait_until(lambda: daemon.model()["proved"], "the proofs")
        model = daemon.model()
        expected = (1 + linear_layers(module), 4)
        assert (model["swapped_convolutions"], model["max_batch"]) == expected
        assert_close(daemon.infer(npy(array[0].numpy()))["output0"], eager(module, array))


class ReturnsTuple(nn.Module):
    def forward(self, x, scale: float = 2.0):
        return x * scale, [x.long(), x > 1], x.half(), x.size(1)


class ReturnsDict(nn.Module):
    def forward(self, x) -> dict[str, Tensor]:
        return {'é "quoted"': x.flip(1), "total": x.sum(1)}


@pytest.mark.answers
def test_outputs_are_named_and_lose_their_batch_axis(tmp_path):
    paths = save(ReturnsTuple(), tmp_path / "tuple.pt"), save(ReturnsDict(), tmp_path / "dict.pt")
    body = npy(np.float32([1, 2.5]))
    expected = {
        "tuple": {
            "output0": [2, 5],
            "output1.0": [1, 2],
            "output1.1": [False, True],
            "output2": [1, 2.5],
            "output3": 2,
        },
        "dict": {'é "quoted"': [2.5, 1], "total": 3.5},
    }
    with Daemon(*paths) as daemon:
        for name, outputs in expected.items():
            assert daemon.post(body, model=name).json()["outputs"] == outputs
            assert {k: v.tolist() for k, v in daemon.infer(body, model=name).items()} == outputs


@pytest.mark.answers
def test_the_first_convolution_decides_the_colour(tmp_path):
    paths = [save(nn.Sequential(nn.ReLU(), conv(n, 2)), tmp_path / f"takes{n}.pt") for n in (1, 3)]
    with Daemon(*paths) as daemon:
        for name, color in (("takes1", "gray"), ("takes3", "rgb")):
            assert daemon.model(name)["input"] == {
                "color": color,
                "max_side": None,
                "decode": "full",
            }
            assert daemon.infer(encode(scene(9, 8)), model=name)["output0"].shape == (2, 8, 9)
