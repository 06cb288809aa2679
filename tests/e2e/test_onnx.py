"""ONNX files as models: what PyTorch exports, external data, repositories and damage."""

import copy
import os
import re
import signal

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from support.daemon import Daemon, npy, npz, wait_until
from support.onnx_files import declare, graph, helper, model, node, onnx, write
from support.pictures import encode, scene

pytestmark = pytest.mark.answers

X = [declare("x", ["batch", 4])]
WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3)
MASK = np.float32([[0, -np.inf, 1], [-np.inf] * 3, [0, 0, 0]])
ITEM = np.float32([1, 2, 3, 4])


def product(weights=WEIGHTS, **options):
    return model(graph([node("MatMul", "x w", "y")], X, "y", w=weights), **options)


def external(location, **entries):
    made = product()
    (tensor,) = made.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in ({"location": location} | entries).items():
        tensor.external_data.add(key=key, value=str(value))
    return made


class Mixed(nn.Module):
    """It takes any size, so its export is full of arithmetic on shapes."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.Hardswish())
        self.group_norm, self.layer_norm = nn.GroupNorm(2, 8), nn.LayerNorm(8)
        self.up, self.qkv = nn.ConvTranspose2d(4, 4, 2, 2), nn.Linear(8, 24)
        self.token = nn.Parameter(torch.randn(1, 1, 8))

    def forward(self, image):
        x = self.stem(functional.pad(image, (0, image.shape[3] % 2, 1, 2)))
        x = functional.max_pool2d(self.group_norm(x), 3, 2, 1, ceil_mode=True)
        tokens = torch.cat([self.token.expand(x.shape[0], -1, -1), x.flatten(2).transpose(1, 2)], 1)
        parts = self.qkv(self.layer_norm(tokens)).reshape(x.shape[0], -1, 3, 2, 4)
        tokens = functional.scaled_dot_product_attention(*parts.permute(2, 0, 3, 1, 4).unbind())
        left, right = x.chunk(2, 1)
        right = torch.cat([left, right, right, left], 1)
        left = functional.interpolate(self.up(left), image.shape[2:], mode="bilinear")
        right = functional.interpolate(right.flip(3), scale_factor=1.7)
        return functional.gelu(tokens).mean(2), left, functional.pad(right, [1] * 4, "reflect")


def collecting_loop():
    """Doubles x as often as its first value says, and keeps each step in both of a loop's ways."""
    body = graph(
        [node("Add", "now now", "next"), node("SequenceInsert", "list next", "longer")],
        [declare("i", [], np.int64), declare("go", [], bool), declare("now"), declare("list")],
        "go next longer next",
    )
    nodes = [
        node("Squeeze", "x zero", "row"),
        node("Gather", "row first", "count"),
        node("Cast", "count", "rounds", to=onnx.TensorProto.INT64),
        node("SequenceEmpty", "", "none"),
        node("SequenceConstruct", "row row", "two"),
        node("SequenceAt", "two first", "start"),
        node("SequenceInsert", "none start", "one"),
        node("Loop", "rounds _ row one", "last all steps", body=body),
        node("ConcatFromSequence", "all", "joined", axis=0),
        node("ConcatFromSequence", "all", "stacked", axis=1, new_axis=1),
        node("SequenceLength", "all", "length"),
        node("SequenceAt", "all rounds", "picked"),
    ]
    names = ["last", "steps", "joined", "stacked", "length", "picked"]
    nodes += [node("Unsqueeze", f"{name} zero", name.upper()) for name in names]
    return model(graph(nodes, [declare("x", [1, 4])], " ".join(names).upper(), zero=[0], first=0))


def endless_loop():
    """It never ends if any value is above 9."""
    parameters = [declare("i", [], np.int64), declare("go", [], bool), declare("now")]
    nodes = [
        node("ReduceMax", "x", "top", keepdims=0),
        node("Greater", "top nine", "starts"),
        node("Loop", "_ starts x", "y", body=graph([], parameters, "go now")),
    ]
    return alone(*nodes, nine=np.float32(9))


def masked_attention():
    """As the newer exporter spells it, with the keys transposed on three axes."""
    nodes = [
        node("Reshape", "x flat", "keys"),
        node("Transpose", "keys", "swapped", perm=[0, 2, 1]),
        node("Reshape", "swapped whole", "k"),
        node("Mul", "x half", "q"),
        node("MatMul", "q k", "scores"),
        node("Add", "scores mask", "masked"),
        node("Softmax", "masked", "raw"),
        node("IsNaN", "raw", "is_nan"),
        node("Where", "is_nan zero raw", "weights"),
        node("MatMul", "weights x", "y"),
    ]
    weights = {"flat": [-1, 3, 4], "whole": [1, 2, 4, 3], "mask": MASK}
    numbers = {"half": np.float32(0.5), "zero": np.float32(0)}
    return model(graph(nodes, [declare("x", [1, 2, 3, 4])], "y", **weights, **numbers))


def yolo(**about):
    """It gives 20 anchors, each with a box, two classes and two keypoints."""
    anchors = np.zeros((1, 12, 20), np.float32)
    anchors[0, :, 3] = [20, 20, 10, 10, 0.1, 0.75, *[30] * 6]
    body = graph([node("Identity", "a", "y")], [declare("x", [1, 3, 32, 32])], "y", a=anchors)
    made = model(body, manifest={"head": {"type": "boxes", "layout": "yolov8"}})
    for key, value in ({"names": {0: "it's 1: 2", 1: 'a "b\' c": d'}} | about).items():
        made.metadata_props.add(key=key, value=str(value))
    return made


def nested_branches(depth):
    made = product()
    inner = made.graph
    for _ in range(depth):
        inner = inner.node.add(op_type="If").attribute.add(name="then_branch").g
    inner.name = "last"
    return made.SerializeToString()


def changed(change, made=None):
    made = made or product()
    change(made)
    return made


def alone(*nodes, **weights):
    return model(graph(nodes, X, "y", **weights))


def set_dims(*dims):
    def change(made):
        made.graph.initializer[0].dims[:] = dims

    return changed(change)


WHOLE = product().SerializeToString()
OUTSIDE = "external data.*not within the model's folder"
REFUSALS = {
    "operators": (
        alone(node("Det", "x", "d"), node("Own", "d", "y", domain="my.ops")),
        "not supported: Det, my.ops.Own$",
    ),
    "attribute": (alone(node("Relu", "x", "y", slope=1)), 'Relu node "y" has the attribute slope'),
    "attribute_type": (alone(node("Softmax", "x", "y", axis="last")), "wrong type, axis"),
    "old": (product(opset=12), "opset 12; export it with one from 13"),
    "new": (product(opset=99), "opset 99"),
    "cut": (WHOLE[:40], "damaged or cut off"),
    "twice": (WHOLE + WHOLE, "damaged"),
    "deep": (nested_branches(40), "nested more than"),
    "cycle": (alone(node("Relu", "z", "y"), node("Relu", "y", "z")), 'reads "z", which nothing'),
    "no_input": (alone(node("Add", "x", "y")), "lacks its input 1"),
    "axis": (alone(node("Flatten", "x", "y", axis=-(2**63))), "names the axis"),
    "by_zero": (alone(node("Div", "one zero", "y"), one=1, zero=0), "divides by zero"),
    "short_data": (set_dims(4, 4), "48 bytes of data, but its shape needs 64"),
    "overflow": (set_dims(2**62, 4, 0), "impossible shape"),
    "negative": (set_dims(-4, -3), "impossible shape"),
    "text": (product(np.array([["a"]])), "element type 8"),
    "manifest": (product(manifest={"haed": {}}), '"haed" is unknown'),
    "wrong_task": (yolo(task="obb"), "the model's metadata names 2"),
    "absolute": (None, OUTSIDE),
    "parent": (external("../secret.bin"), OUTSIDE),
    "round_trip": (external("data/../../models/data/w.bin"), OUTSIDE),
    "link_out": (external("out.bin"), OUTSIDE),
    "folder_link_out": (external("data/up/secret.bin"), OUTSIDE),
    "sibling": (external("sibling.bin"), OUTSIDE),
    "missing": (external("none.bin"), "none.bin, cannot be read: No such file"),
    "pipe": (external("pipe"), "not a regular file"),
    "past_the_end": (external("data/w.bin", offset=6), "cut off"),
    "offset": (external("data/w.bin", offset=-1), "wrong location, offset or length"),
    "length": (external("data/w.bin", length=2**40), "wrong location, offset or length"),
    "vast": (
        changed(lambda made: made.graph.initializer[0].dims.append(2**40), external("data/w.bin")),
        "external data",
    ),
}
CONFIG = """platform: "onnxruntime_onnx" max_batch_size: 4
input [{name: "b__0" data_type: TYPE_FP32 dims: [4]}, {name: "x" data_type: TYPE_FP32 dims: [4]}]
output [{name: "less__0" data_type: TYPE_FP32 dims: [4]}]"""


def write_refused(folder):
    secret = folder.parent / "secret.bin"
    for path in secret, folder.parent / "models-2" / "w.bin":
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(WEIGHTS.tobytes())
    (folder / "out.bin").symlink_to(secret)
    (folder / "sibling.bin").symlink_to("../models-2/w.bin")
    (folder / "data/up").symlink_to(folder.parent)
    os.mkfifo(folder / "pipe")
    for name, (made, _) in REFUSALS.items():
        content = (
            made if isinstance(made, bytes) else (made or external(secret)).SerializeToString()
        )
        (folder / f"{name}.onnx").write_bytes(content)


def write_equals(folder):
    """One model in several files."""
    (folder / "data").mkdir()
    (folder / "data/w.bin").write_bytes(b"ahead" + WEIGHTS.tobytes())
    (folder / "linked.bin").symlink_to("data/w.bin")
    write(product(), folder / "inline.onnx")
    write(external("data/w.bin", offset=5, length=48), folder / "apart.onnx")
    write(external("./linked.bin", offset=5), folder / "linked.onnx")
    renamed = model(graph([node("MatMul", "x other", "y", name="layer")], X, "y"))
    renamed.graph.initializer.append(helper.make_tensor("other", 1, [4, 3], WEIGHTS.ravel()))
    renamed.producer_name = renamed.doc_string = "someone"
    write(renamed, folder / "renamed.onnx")
    write(external("data/w.bin", offset=1), folder / "shifted.onnx")


@pytest.fixture(scope="module")
def mixed():
    torch.manual_seed(0)
    return Mixed().eval()


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, mixed):
    folder = tmp_path_factory.mktemp("onnx") / "models"
    folder.mkdir()
    write_equals(folder)
    write_refused(folder)
    write(product(manifest={"head": {"type": "classes", "top_k": 1}}), folder / "headed.onnx")
    write(yolo(task="pose", kpt_shape=[2, 3]), folder / "pose.onnx")
    write(masked_attention(), folder / "attention.onnx")
    least = alone(node("Div", "a b", "y"), a=np.full((1, 40), -(2**63)), b=[-1, 2] * 20)
    write(least, folder / "least.onnx")
    write(collecting_loop(), folder / "loop.onnx")
    write(endless_loop(), folder / "endless.onnx")
    gain = graph([node("Mul", "x gain", "y")], [*X, declare("gain", [])], "y")
    write(model(gain), folder / "gain.onnx")
    both = [node("Add", "x b__0", "sum"), node("Sub", "x b__0", "less__0")]
    write(
        model(graph(both, [*X, declare("b__0", ["batch", 4])], "sum less__0")),
        folder / "triton/1/model.onnx",
    )
    (folder / "triton/config.pbtxt").write_text(CONFIG)
    with pytest.warns():  # That this exporter is the older one, and what it cannot fold.
        for opset in 14, 20:
            torch.onnx.export(
                copy.deepcopy(mixed),
                (torch.rand(1, 3, 20, 21),),
                folder / f"mixed{opset}.onnx",
                input_names=["image"],
                output_names=["tokens", "left", "right"],
                dynamic_axes={"image": {0: "batch", 2: "height", 3: "width"}},
                opset_version=opset,
                dynamo=False,
            )
    with Daemon(folder, "--max-batch", 2, "--threads", 1) as daemon:
        yield daemon


@pytest.mark.parametrize("name", ["mixed14", "mixed20"])
@pytest.mark.parametrize("size", [(20, 21), (37, 38)])
def test_an_export_answers_as_pytorch_does_at_any_size(daemon, mixed, name, size):
    image = torch.rand(3, *size)
    found = daemon.infer(npy(image.numpy()), model=name)
    assert list(found) == ["tokens", "left", "right"]
    for ours, theirs in zip(found.values(), mixed(image[None]), strict=True):
        np.testing.assert_allclose(ours, theirs[0].detach(), atol=2e-5)
    assert daemon.model(name)["max_batch"] == 2


@pytest.mark.parametrize("rounds", [0, 3])
def test_a_loop_carries_tensors_and_sequences(daemon, rounds):
    row = np.float32([rounds, 1, 2, 3])
    every = np.stack([row * 2**i for i in range(rounds + 1)])
    found = daemon.infer(npy(row), model="loop")
    expected = [every[-1], every[1:], every.ravel(), every.T, rounds + 1, every[-1]]
    for ours, theirs in zip(found.values(), expected, strict=True):
        assert ours.tolist() == np.asarray(theirs).tolist()


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        pytest.param("loop", "4096 tensors", marks=pytest.mark.unsanitized),
        ("endless", "65536 steps"),
    ],
)
def test_a_loop_is_limited(daemon, name, limit):
    reply = daemon.post(npy(np.float32([1e9, 0, 0, 0])), model=name).json()
    assert reply["code"] == "model_rejected_input" and f"more than {limit}" in reply["error"]


def test_attention_gives_zeros_where_all_is_masked(daemon):
    x = torch.randn(2, 3, 4)
    expected = (x @ x.mT / 2 + torch.from_numpy(MASK)).softmax(-1).nan_to_num() @ x
    found = daemon.infer(npy(x.numpy()), model="attention")["y"]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_least_integer_is_divided_without_a_trap(daemon):
    assert daemon.infer(npy(ITEM), model="least")["y"].tolist() == [-(2**63), -(2**62)] * 20


def test_an_input_with_no_axes_is_a_parameter(daemon):
    assert daemon.infer(npy(ITEM), model="gain", gain=0.5)["y"].tolist() == [0.5, 1, 1.5, 2]


def test_another_size_is_refused(daemon):
    assert daemon.post(npy(ITEM[:3]), model="inline").json()["code"] == "wrong_size"


def test_the_manifest_is_in_the_metadata(daemon):
    assert daemon.infer(npy(ITEM), model="headed")["indices"].tolist() == [2]


def test_ultralytics_metadata_tells_classes_from_keypoints(daemon):
    found = daemon.infer(encode(scene(32, 32)), model="pose")
    assert found["boxes"].tolist() == [[15, 15, 25, 25]]
    assert (found["indices"].tolist(), found["scores"].tolist()) == ([1], [0.75])


def test_the_digest_follows_the_weights_wherever_they_are(daemon):
    for name in "inline", "apart", "linked", "renamed":
        assert daemon.infer(npy(ITEM), model=name)["y"].tolist() == (ITEM @ WEIGHTS).tolist()
        assert daemon.model(name)["digest"] == "7f4bde897147f211"  # Users store it.
    assert daemon.model("shifted")["digest"] != daemon.model("inline")["digest"]


def test_a_triton_repository_binds_by_name(daemon):
    found = daemon.infer(npz(x=ITEM, b__0=np.ones(4, np.float32)), model="triton")
    assert {name: array.tolist() for name, array in found.items()} == {"less__0": [0, 1, 2, 3]}
    assert daemon.request("GET", "/v2/models/triton").json()["platform"] == "onnx_onnxv1"


@pytest.mark.parametrize("name", REFUSALS)
def test_a_bad_file_is_refused_with_its_reason(daemon, name):
    failed = {
        each["name"]: each["error"] for each in daemon.request("GET", "/models").json()["failed"]
    }
    assert re.search(REFUSALS[name][1], failed[name])


@pytest.mark.parametrize(("data", "flags"), [("m.onnx.data", ["--watch"]), ("weights.bin", [])])
def test_new_external_data_is_reloaded(tmp_path, data, flags):
    def answer():
        return daemon.infer(npy(ITEM))["y"].tolist()

    (tmp_path / data).write_bytes(WEIGHTS.tobytes())
    with Daemon(write(external(data), tmp_path / "m.onnx"), "--max-batch", 1, *flags) as daemon:
        assert answer() == (ITEM @ WEIGHTS).tolist()
        (tmp_path / "next").write_bytes((2 * WEIGHTS).tobytes())
        (tmp_path / "next").rename(tmp_path / data)
        if not flags:
            daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: answer() == (2 * ITEM @ WEIGHTS).tolist(), "the new weights")
