"""Writes small ONNX files."""

import json

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
helper = onnx.helper


def node(operator, inputs, outputs, **attributes):
    """Names have spaces between them, and `_` is an input that is left out."""
    names = ["" if name == "_" else name for name in inputs.split()]
    return helper.make_node(operator, names, outputs.split(), **attributes)


def declare(name, shape=None, dtype=np.float32):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def graph(nodes, inputs, outputs, **weights):
    constants = [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in weights.items()]
    results = [onnx.ValueInfoProto(name=name) for name in outputs.split()]
    return helper.make_graph(nodes, "graph", inputs, results, constants)


def model(body, opset=18, manifest=None):
    made = helper.make_model(body, opset_imports=[helper.make_opsetid("", opset)])
    if manifest is not None:
        helper.set_model_props(made, {"saccade.json": json.dumps({"format": 1} | manifest)})
    return made


def write(made, path):
    """As it is, where onnx.save would act on its external data."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(made.SerializeToString())
    return path
