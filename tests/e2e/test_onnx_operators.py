"""ONNX's own node tests, for every operator that the manual lists.

An operator's cases share a model, and all models a daemon. Each case runs in three forms, since
the reader does much at load that it otherwise leaves to libtorch. Its shape is an output too, which
tests what the reader has inferred.
"""

import collections
import importlib
import pkgutil
import re
import warnings

import numpy as np
import pytest

from support.daemon import REPOSITORY, Daemon, npy
from support.onnx_files import declare, graph, model, node, onnx, write

pytestmark = [pytest.mark.answers, pytest.mark.cpu_only]

LISTED = (REPOSITORY / "docs/onnx.md").read_text().split("## Operators")[1].split("\n## ")[0]
OPERATORS = [
    name
    for row in re.findall(r"^\| \w.*? \| (`.*) \|$", LISTED, re.M)
    for name in re.findall(r"`(\w+)`", row)
]
FORMS = ("constant", "computed", "unsized")
TYPES = {
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
}

# Inputs that must be constants, by position.
CONSTANT_INPUTS = {"Slice": {3, 4}, "Squeeze": {1}, "Unsqueeze": {1}, "Pad": {3}, "Dropout": {2}}
CONSTANT_INPUTS |= {name: {1} for name in OPERATORS if name.startswith("Reduce")}

# Forms that the manual says are refused.
REFUSED = re.compile(
    r"training_dropout|tf_crop_and_resize|maxpool_with_argmax_2d_precomputed_strides"
    r"|deform_conv_[13]d|col2im_5d|lstm_(with_peepholes|batchwise|reverse)"
    r"|attention.*(past|softcap|qk_matmul|nonpad|padded_kv|window(?!_default))"
)
DIFFERENT = re.compile(
    # The reference scales by a fractional length. PyTorch, which writes this form, does not.
    r"resize_downsample_scales_(linear|cubic)_align_corners"
    # It counts what ceil_mode adds beyond the padding. PyTorch and ONNX Runtime do not.
    r"|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
)
WITHOUT_CASES = {
    "SequenceEmpty",
    "SequenceConstruct",
    "SequenceAt",
    "SequenceLength",
    "ConcatFromSequence",
}  # test_onnx.py has some.


def load_cases():
    """Importing a module makes its cases. All of ONNX's would take ten times as long."""
    package = importlib.import_module("onnx.backend.test.case.node")
    stems = {name.lower() for name in OPERATORS} | {"rangeop"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in pkgutil.iter_modules(package.__path__):
            if module.name.replace("_", "") in stems:
                importlib.import_module(f"{package.__name__}.{module.name}")
    return [case for case in package._NodeTestCases if "_expanded" not in case.name]


def as_array(value):
    if isinstance(value, list):
        return [as_array(member) for member in value]
    return (
        onnx.numpy_helper.to_array(value)
        if isinstance(value, onnx.TensorProto)
        else np.asarray(value)
    )


def has_served_types(case):
    infos = [*case.model.graph.input, *case.model.graph.output]
    values = [as_array(value) for side in case.data_sets[0] for value in side]
    arrays = [
        array for value in values for array in (value if isinstance(value, list) else [value])
    ]
    return not any(info.type.HasField("optional_type") for info in infos) and all(
        array.dtype.name in TYPES and array.ndim < 8 for array in arrays
    )


class Builder:
    def __init__(self):
        self.nodes = [node("Reshape", "x no_axes", "number"), node("Equal", "number number", "yes")]
        self.weights = {"zero": [0], "no_axes": np.zeros(0, int)}
        self.expected = {}

    def give(self, name, array, form):
        if isinstance(array, list):
            for i, member in enumerate(array):
                self.give(f"{name}.{i}", member, form)
            members = " ".join(f"{name}.{i}" for i in range(len(array)))
            self.nodes.append(
                node("SequenceConstruct", members, name)
                if array
                else node("SequenceEmpty", "", name)
            )
        elif form == "constant":
            self.weights[name] = array
        elif form == "computed" or not array.ndim:
            self.weights[f"{name}.given"] = array
            self.nodes.append(node("Where", f"yes {name}.given {name}.given", name))
        else:
            self.give(f"{name}.whole", array, "computed")
            self.give(f"{name}.ends", np.array(array.shape), "computed")
            self.give(f"{name}.starts", np.zeros(array.ndim, int), "constant")
            self.nodes.append(node("Slice", f"{name}.whole {name}.starts {name}.ends", name))

    def expect(self, name, array, case):
        if isinstance(array, list):
            self.nodes.append(node("SequenceLength", name, f"{name}.count"))
            self.expect(f"{name}.count", np.array(len(array)), case)
            for i, member in enumerate(array):
                self.give(f"{name}.at{i}", np.array(i), "constant")
                self.nodes.append(node("SequenceAt", f"{name} {name}.at{i}", f"{name}.{i}"))
                self.expect(f"{name}.{i}", member, case)
            return
        self.nodes.append(node("Shape", name, f"{name}.shape"))
        for output, value in (name, array), (f"{name}.shape", np.array(array.shape, int)):
            self.nodes.append(node("Unsqueeze", f"{output} zero", f"{output}.out"))
            self.expected[f"{output}.out"] = value, case

    def add(self, case, form):
        prefix = f"{case.name}.{form}."
        body = onnx.compose.add_prefix_graph(case.model.graph, prefix)
        tested = body.node[-1]
        inputs, outputs = case.data_sets[0]
        for info, value in zip(body.input, inputs, strict=True):
            position = list(tested.input).index(info.name)
            own = "computed" if form == "unsized" and position else form
            must_be_constant = position in CONSTANT_INPUTS.get(tested.op_type, ())
            self.give(info.name, as_array(value), "constant" if must_be_constant else own)
        self.nodes += body.node
        self.weights |= {own.name: as_array(own) for own in body.initializer}
        for info, value in zip(body.output, outputs, strict=True):
            self.expect(info.name, as_array(value), case)

    def write(self, path, opset):
        body = graph(self.nodes, [declare("x", [1, 1])], " ".join(self.expected), **self.weights)
        write(model(body, opset), path)


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operators")
    served, refused = collections.defaultdict(Builder), collections.defaultdict(list)
    for case in filter(has_served_types, load_cases()):
        operator = case.model.graph.node[-1].op_type
        # A case names the opset in which its operator last changed.
        if case.model.opset_import[0].version < 13:
            case.model = onnx.version_converter.convert_version(case.model, 13)
        opset = case.model.opset_import[0].version
        if REFUSED.search(case.name):
            alone = Builder()
            alone.add(case, "computed")
            alone.write(folder / f"{case.name}.onnx", opset)
            refused[operator].append(case.name)
        elif not DIFFERENT.search(case.name):
            for form in FORMS:
                served[operator, opset, form].add(case, form)
    for (operator, opset, form), builder in served.items():
        builder.write(folder / f"{operator}-{opset}-{form}.onnx", opset)
    with Daemon(folder, "--kernels", "off", "--threads", 1, "--log-requests", "none") as daemon:
        failed = {
            entry["name"]: entry["error"]
            for entry in daemon.request("GET", "/models").json()["failed"]
        }
        yield daemon, served, refused, failed


def assert_same(name, found, expected, case):
    is_half = expected.dtype.name in ("float16", "bfloat16")
    assert found.dtype == (np.float32 if is_half else expected.dtype), name
    assert found.shape == expected.shape, name
    if found.dtype.kind == "f":
        tolerance = (
            {"rtol": 2e-2, "atol": 2e-3}
            if is_half
            else {"rtol": case.rtol, "atol": max(case.atol, 1e-6)}
        )
        np.testing.assert_allclose(found, expected.astype(found.dtype), err_msg=name, **tolerance)
    else:
        np.testing.assert_array_equal(found, expected, err_msg=name)


@pytest.mark.parametrize("operator", sorted(set(OPERATORS) - WITHOUT_CASES))
def test_an_operator_passes_its_node_tests(suite, operator):
    daemon, served, refused, failed = suite
    own = {
        "-".join(map(str, key)): builder for key, builder in served.items() if key[0] == operator
    }
    assert own
    for name, builder in own.items():
        assert failed.get(name) is None
        outputs = daemon.infer(npy(np.zeros(1, np.float32)), model=name)
        for output, (expected, case) in builder.expected.items():
            assert_same(output, outputs[output], expected, case)
    for name in refused[operator]:
        assert f"its {operator} node" in failed.get(name, f"{name} has loaded")


def test_the_manual_lists_every_operator():
    tables = "".join(path.read_text() for path in (REPOSITORY / "runtime/graph/onnx").glob("*.c"))
    assert sorted(OPERATORS) == sorted(re.findall(r'^    \{"(\w+)", \w+, ', tables, re.M))
