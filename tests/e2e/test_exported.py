"""Files from torch.export.save, against eager PyTorch. It runs on the newest PyTorch too."""

import collections
import dataclasses
import itertools
import json
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

from checks import as_input, assert_close, assert_error, rewrite_archive, run_daemon
from support.daemon import DEVICE, Daemon, npy, npz
from support.pictures import encode, scene

# PyTorch's exporter warns of its own internals.
pytestmark = [pytest.mark.answers, pytest.mark.filterwarnings("ignore")]

ANY = Dim.DYNAMIC
BATCH = ({0: ANY},)
IMAGE = ({0: ANY, 2: ANY, 3: ANY},)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        torch.manual_seed(0)
        self.function = function
        self.conv = nn.Conv2d(3, 4, 3, padding=1)
        self.register_buffer("calls", torch.zeros(1))
        self.register_buffer("scratch", torch.zeros(4), persistent=False)
        self.table = torch.arange(24.0).view(4, 6).t()[1:]
        self.eval()

    def forward(self, x):
        return self.function(self, x)


def classifier():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 16, 3, 2), nn.BatchNorm2d(16), nn.ReLU(inplace=True), nn.MaxPool2d(2)
    layers[1].running_mean.normal_()
    pool = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(16, 5)
    return nn.Sequential(*layers, nn.Conv2d(16, 16, 3), nn.SiLU(), *pool).eval()


def export(module, path, example, shapes=None, manifest=None, decomposed=False, **options):
    arguments = example if isinstance(example, tuple) else (example,)
    program = torch.export.export(module, arguments, dynamic_shapes=shapes, **options)
    extra = {"saccade.json": json.dumps({"format": 1} | manifest)} if manifest else {}
    torch.export.save(
        program.run_decompositions() if decomposed else program, path, extra_files=extra
    )
    return path


def images(height=16, width=24, batch=2):
    return torch.rand(batch, 3, height, width)


def arithmetic(self, x):
    height, width = x.shape[2:]
    side = torch.sym_int(width * 1.5) - torch.sym_min(height, 9) + width % 5
    resized = F.interpolate(x, size=(torch.sym_max(height // 2, 7), side), mode="bilinear")
    return resized * (height * width) ** -0.5 + height / width


def constants(self, x):
    offsets = torch.tensor([1.0, 2.0, 3.0]).mul_(2).view(3, 1, 1)
    y = (x + offsets).clamp(max=float("inf")).contiguous(memory_format=torch.channels_last)
    exact = torch.full_like(x, 2**62 + 1, dtype=torch.int64) - 2**62
    return (y.masked_fill(x < 0, float("-inf")) + exact)[:, :, 1:, :4] @ self.table.t()


def selection(self, x):
    count = (x[0, 0] > 0.7).sum().item()
    torch._check(count >= 0)
    return x[0, 1][x[0, 0] > 0.7] * x.max().item() + torch.arange(count)


def branches(self, x):
    def bright(x):
        return torch.cond(x.shape[3] > 20, lambda: self.conv(x) + 1, lambda: self.conv(x) * 2)

    return torch.cond(x.mean() > 0.3, bright, lambda x: -self.conv(x), (x,))


def loop(self, x):
    return torch.while_loop(lambda x: x.max() < 40, lambda x: (x * 1.5 + 0.01,), (x,))[0]


def counting(self, x):
    self.calls.add_(1)
    self.scratch.copy_(self.conv.bias * 2)
    return self.conv(x.mul_(2)) + self.scratch[:, None, None]


def wrappers(self, x):
    with torch.no_grad():
        doubled = x * 2
    with torch.autocast("cpu", torch.bfloat16):
        rounded = F.linear(doubled[..., :1], self.table[:, :1])
        with torch.autocast("cpu", enabled=False):
            exact = F.linear(x[..., :4], self.table)
        return rounded.prod(1, keepdim=True) / 1e4 + exact


def pieces(self, x):
    red, green, blue = x.unbind(1)
    values, indices = x.max(1)
    red = (torch.fft.fft(red) * 1j).real
    return torch.stack([red * blue, green + indices, values], 1)


def oldest(self, x):
    """from_torch_2_10.pt2 is what saccade.export wrote of this under that release, for images()."""
    return constants(self, arithmetic(self, x))


FUNCTIONS = (arithmetic, constants, selection, branches, loop, counting, wrappers, pieces)
Pair = collections.namedtuple("Pair", "low high")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="test_exported.Pair")


@dataclasses.dataclass
class Summary:
    mean: torch.Tensor
    nothing: None = None


torch.export.register_dataclass(Summary, serialized_type_name="test_exported.Summary")


class Nested(nn.Module):
    def forward(self, data, pair, times, gain, *rest, last):
        assert rest[0].shape[1] % 2 == 0
        sums = [pair[0] * times, None, pair[1][:, : pair[0].shape[1]] * gain + pair[0]]
        return {
            "sums": sums,
            "range": Pair(data["a"].amin(1), data["last"].amax(1)),
            "summary": Summary(rest[0].mean(1) + last),
        }


class Detector(nn.Module):
    def forward(self, images):
        return [{"places": (image[0] > 0.9).nonzero(), "mean": image.mean()} for image in images]


def guarded(self, x):
    assert x.shape[3] % 8 == 0
    return x + 1 if x.shape[2] < x.shape[3] else x


def export_all(folder):
    def at(name):
        return folder / f"{name}.pt2"

    for function in FUNCTIONS:
        is_single = function in (selection, branches, loop)
        shapes = ({2: ANY, 3: ANY},) if is_single else IMAGE
        example = images(batch=1 if is_single else 2)
        export(Function(function), at(function.__name__), example, shapes)
    shutil.copy(Path(__file__).with_name("from_torch_2_10.pt2"), at("oldest"))
    export(Function(counting), at("functional"), images(), IMAGE, decomposed=True)
    manifest = {"head": {"type": "classes", "labels": list("abcde")}}
    export(classifier(), at("classifier"), images(40, 48), IMAGE, manifest)
    export(classifier(), at("decomposed"), images(40, 48), IMAGE, decomposed=True)
    export(classifier(), at("one"), images(40, 48, 1))
    export(classifier(), at("four"), images(40, 48, 4))
    export(Function(lambda _, x: x / x.max()), at("mixing"), images(), BATCH)
    export(Function(guarded), at("guarded"), images(), IMAGE)
    deferred = {"prefer_deferred_runtime_asserts_over_guards": True}
    export(Function(guarded), at("deferred"), images(), IMAGE, **deferred)
    sides = {0: ANY, 2: Dim("height", min=10, max=50), 3: 8 * Dim("eighth", min=3, max=6)}
    export(Function(pieces), at("ranges"), images(), (sides,))
    export(nn.Embedding(50, 4), at("lookup"), torch.ones(2, 3, dtype=torch.int32), BATCH)
    export(Detector(), at("detector"), ([images()[0]],), ([{1: ANY, 2: ANY}],))

    batch, length = Dim("batch"), Dim("length")
    rows = [torch.rand(2, n) for n in (3, 3, 4, 9, 6)]
    shapes = {
        "data": {"a": {0: batch}, "last": {0: batch}},
        "pair": ({0: batch, 1: length}, {0: batch, 1: 2 * length + 1}),
        "times": ANY,
        "gain": None,
        "rest": ({0: batch, 1: ANY},),
        "last": {0: batch},
    }
    arguments = ({"a": rows[0], "last": rows[1]}, (rows[2], rows[3]), 3, 0.5, rows[4])
    export(Nested(), at("nested"), arguments, shapes, kwargs={"last": torch.rand(2)})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    export_all(folder)
    return folder


@pytest.fixture(scope="module")
def daemon(folder):
    with Daemon(folder, "--strict", "--max-batch", 8) as daemon:
        yield daemon


def answer(daemon, model, batch):
    return daemon.infer(npy(batch[0].numpy()), model=model)["output0"]


@pytest.mark.parametrize(
    ("model", "function"),
    [*((f.__name__, f) for f in (*FUNCTIONS, oldest)), ("functional", counting)],
)
def test_it_answers_as_eager_pytorch_at_other_sizes_and_values(daemon, model, function):
    for batch in (images(batch=1), images(21, 37, 1), images(12, 17, 1) / 2):
        expected = Function(function)(batch.clone())
        assert_close(answer(daemon, model, batch), expected[0] if expected.dim() > 1 else expected)


def test_it_is_described_and_optimised_as_torchscript_is(daemon):
    model = daemon.model("classifier")
    assert (model["format"], model["max_batch"] > 1) == ("export", True)
    assert [(given["name"], given["shape"]) for given in model["inputs"]] == [
        ("input", [3, -1, -1])
    ]
    picture = scene(72, 52)  # PyTorch 2.10 fixes whether a pool's input is odd or even.
    expected = classifier()(as_input(picture)).softmax(1)[0].sort(descending=True)
    found = daemon.post(encode(picture, "PNG"), model="classifier").json()["outputs"]
    assert found["labels"] == ["abcde"[index] for index in expected.indices]
    assert_close(np.float32(found["scores"]), expected.values)


@pytest.mark.parametrize("model", ["decomposed", "one", "four"])
def test_each_of_many_requests_gets_its_own_answer_whatever_the_batch_axis(daemon, model):
    batch = images(40, 48, 12)
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda item: answer(daemon, model, item[None]), batch))
    assert_close(np.stack(found), classifier()(batch))


def test_batching_is_off_where_the_file_or_its_arithmetic_rules_it_out(daemon):
    assert [daemon.model(name)["max_batch"] for name in ("one", "mixing")] == [1, 1]
    assert "exported for one item" in daemon.log()
    assert "takes max() over the whole batch" in daemon.log()


@pytest.mark.parametrize(
    ("model", "size", "rule"),
    [
        ("one", (40, 40), "[3, 40, 48]"),
        ("guarded", (16, 28), "x.shape[3] % 8"),
        ("guarded", (32, 24), "x.shape[2] < x.shape[3]"),
        ("deferred", (16, 28), "exported for sizes where"),
        ("deferred", (32, 24), "exported for sizes where"),
        ("ranges", (9, 24), "10..50"),
        ("ranges", (51, 24), "10..50"),
        ("ranges", (16, 28), "x.shape[3] == 8 * n"),
        ("ranges", (16, 16), "n >= 3"),
        ("ranges", (16, 56), "n <= 6"),
    ],
)
def test_a_size_that_it_was_not_exported_for_is_refused(daemon, model, size, rule):
    reply = daemon.post(npy(images(*size)[0].numpy()), model=model)
    assert_error(reply, 400, "wrong_size", rule)


@pytest.mark.parametrize(("model", "function"), [("guarded", guarded), ("ranges", pieces)])
def test_a_size_at_the_edge_of_its_rules_is_served(daemon, model, function):
    batch = images(47, 48, 1)
    assert_close(answer(daemon, model, batch), function(None, batch)[0])


def nested_item(**changes):
    lengths = {"a": [3], "data.last": [3], "pair.0": [2], "pair.1": [5], "rest_0": [4], "last": []}
    return {name: torch.rand(shape) for name, shape in (lengths | changes).items()}


def test_nested_arguments_and_results_have_the_usual_names(daemon):
    item = nested_item()
    model = daemon.model("nested")
    assert [given["name"] for given in model["inputs"]] == list(item)
    assert [given["name"] for given in model["arguments"]] == ["times"]
    a, data_last, first, second, rest, last = (tensor[None] for tensor in item.values())
    wanted = Nested()({"a": a, "last": data_last}, (first, second), 7, 0.5, rest, last=last)
    expected = {
        "sums.0": wanted["sums"][0],
        "sums.2": wanted["sums"][2],
        "range.low": wanted["range"].low,
        "range.high": wanted["range"].high,
        "summary.mean": wanted["summary"].mean,
    }
    found = daemon.infer(npz(**item), model="nested", times=7)
    assert list(found) == list(expected)
    for name, batch in expected.items():
        assert_close(found[name], batch[0])


@pytest.mark.parametrize(
    ("change", "rule"),
    [({"pair.1": [6]}, "pair.1.shape[1] == (2 * pair.0.shape[1] + 1)"), ({"rest_0": [5]}, "% 2")],
)
def test_lengths_that_depend_on_others_are_checked(daemon, change, rule):
    reply = daemon.post(npz(**nested_item(**change)), model="nested", times=7)
    assert_error(reply, 400, "wrong_size", rule)


def test_a_list_of_one_image_is_an_item_and_so_is_its_result(daemon):
    image = images(9, 30)[0]
    found = daemon.infer(npz(images=image), model="detector")
    assert list(found) == ["places", "mean"]
    for name, expected in Detector()([image])[0].items():
        assert_close(found[name], expected)


def test_indices_are_checked_against_their_table(daemon):
    assert daemon.infer(npy(np.array([0, 49, 3])), model="lookup")["output0"].shape == (3, 4)
    reply = daemon.post(npy(np.array([0, 50, 3])), model="lookup")
    # A GPU must not meet the index at all.
    refusal = ("model_rejected_input", "out of range") if DEVICE == "cpu" else ("bad_array", "49")
    assert_error(reply, 400, *refusal)


def test_the_digest_follows_weights_and_code_but_not_the_example_or_the_zip(folder, tmp_path):
    changed = classifier()
    changed[0].bias.data[3] += 1
    other_code = classifier()
    other_code[2] = nn.ReLU6(inplace=True)
    modules = {"again": classifier(), "weights": changed, "code": other_code}
    for name, module in modules.items():
        export(module, tmp_path / f"{name}.pt2", images(30, 30, 1))
    with (
        zipfile.ZipFile(folder / "one.pt2") as old,
        zipfile.ZipFile(tmp_path / "zipped.pt2", "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in reversed(old.namelist()):
            new.writestr("elsewhere/" + name.partition("/")[2], old.read(name))
    with Daemon(tmp_path, folder / "one.pt2", "--strict") as daemon:
        digests = {name: daemon.model(name)["digest"] for name in (*modules, "zipped", "one")}
        batch = images(40, 48, 1)
        assert_close(answer(daemon, "zipped", batch), classifier()(batch)[0])
    assert digests["one"] == digests["again"] == digests["zipped"]
    assert len(set(digests.values())) == 3


def remembering(self, x):
    return x + self.calls.add_(x.mean())


class SequenceFirst(nn.GRU):
    def __init__(self):
        super().__init__(48, 2)

    def forward(self, x):
        return super().forward(x[:, 0])[0]


WRONG_MODELS = {
    "training": (lambda: classifier().train(), "fixed in training mode"),
    "dropout": (lambda: Function(lambda _, x: F.dropout(x)), "dropout is fixed in training"),
    "state": (lambda: Function(remembering), "keeps state between calls"),
    "sequence": (SequenceFirst, "batch_first=True"),
    "meta": (lambda: nn.Conv2d(3, 4, 1, device="meta"), "has no values"),
}
RELU = b"torch.ops.aten.relu_.default"
DAMAGE = {
    "json": (b'"nodes": [', b'"nodes": [[', "its JSON is not valid"),
    "future": (b'"major": 8', b'"major": 9', "version 9 of torch.export's schema"),
    "unknown": (RELU, b"torch.ops.mine.relu.default", "lacks (mine::relu)"),
    "python": (RELU, b"os.system", "os.system, which is a Python function"),
    "file": (RELU, b"torch.ops.aten.from_file.default", "saccade does not run"),
    "scan": (RELU, b"torch.ops.higher_order.scan", "higher-order operator scan"),
    "argument": (b'"name": "stride"', b'"name": "strode"', "argument 'strode'"),
    "order": (
        b'"name": "input", "arg": {"as_tensor": {"name": "input"}}',
        b'"name": "input", "arg": {"as_tensor": {"name": "linear"}}',
        "uses linear before computing it",
    ),
    "guard": (b'"guards_code": [', b'"guards_code": ["open(\'x\')"', "cannot read (open('x'))"),
    "outside": (b'"weight_0"', b'"../../../../one.pt2"', "has no member data/weights/../"),
    "overrun": (b'"storage_offset": {"as_int": 0}', b'"storage_offset": {"as_int": 1}', "larger"),
    "backwards": (b'{"as_int": 27}', b'{"as_int": -27}', "negative"),
    "pickle": (b'"use_pickle": false', b'"use_pickle": true', "pickled"),
}


@pytest.fixture(scope="module")
def refusals(folder, tmp_path_factory):
    bad = tmp_path_factory.mktemp("bad")
    for name, (make, _) in WRONG_MODELS.items():
        example = images(40, 48).to("meta" if name == "meta" else "cpu")
        export(make(), bad / f"{name}.pt2", example)
    for name, (old, new, _) in DAMAGE.items():
        rewrite_archive(shutil.copy(folder / "one.pt2", bad / f"{name}.pt2"), old, new, ".json")
    (bad / "short.pt2").write_bytes((folder / "one.pt2").read_bytes()[:5000])
    result = run_daemon("check", bad)
    assert result.returncode == 1, result.stderr
    blocks = result.stdout.split(": cannot be served\n")
    return {before.split()[-1]: after for before, after in itertools.pairwise(blocks)}


@pytest.mark.parametrize(
    ("name", "reason"),
    [*((name, row[-1]) for name, row in (WRONG_MODELS | DAMAGE).items()), ("short", "cut short")],
)
def test_a_file_that_is_damaged_or_would_answer_wrongly_is_refused(refusals, name, reason):
    assert reason in refusals[name]


class Scaled(nn.Module):
    def forward(self, x, gain, divisor):
        return x * gain, torch.div(x.long(), divisor, rounding_mode="trunc")


def test_a_tensor_with_no_axes_is_a_number(tmp_path):
    example = torch.rand(2, 3), torch.tensor(0.5), torch.tensor(2)
    path = export(Scaled(), tmp_path / "scaled.pt2", example, ({0: ANY}, None, None))
    with Daemon(path) as daemon:
        found = daemon.infer(npy(np.float32([9, -7, 4])), gain=0.25, divisor=-2)
        assert [each.tolist() for each in found.values()] == [[2.25, -1.75, 1], [-4, 3, -2]]
        if DEVICE == "cpu":  # where this quotient would raise a signal
            reply = daemon.post(npy(np.float32([-(2.0**63), 0, 0])), gain=1, divisor=-1)
            assert_error(reply, 400, "model_rejected_input", "overflowed")


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 5, num_layers=2, batch_first=True, bidirectional=True)

    def forward(self, x):
        return self.lstm(x)[0]


@pytest.mark.cpu_only
def test_an_lstm_runs_only_with_weights_that_fit(tmp_path):
    module, steps = Recurrent().eval(), torch.rand(1, 4, 3)
    path = export(module, tmp_path / "whole.pt2", steps)
    damaged = shutil.copy(path, tmp_path / "damaged.pt2")
    rewrite_archive(
        damaged,
        b'"name": "p_lstm_weight_hh_l1"}, {',
        b'"name": "p_lstm_bias_hh_l1"}, {',
        "model.json",
    )
    with Daemon(path, damaged) as daemon:
        assert_close(
            daemon.infer(npy(steps[0].numpy()), model="whole")["output0"], module(steps)[0]
        )
        reply = daemon.post(npy(steps[0].numpy()), model="damaged")
        assert_error(reply, 400, "model_rejected_input", "do not fit")
