"""Saves a network in every format, as a user would without saccade's exporter."""

import torch
from torch import nn

SUFFIXES = (".pt", ".pt2", ".onnx", ".legacy.onnx")  # The last is from the older ONNX exporter.


class OneOutput(nn.Module):
    def __init__(self, network, key):
        super().__init__()
        self.network, self.key = network, key

    def forward(self, image):
        return self.network(image)[self.key]


def save(network, path, example):
    """With any batch size."""
    torch.jit.save(torch.jit.trace(network, example, check_trace=False), path.with_suffix(".pt"))
    pair = torch.cat([example, example])  # torch.export takes a length of 1 for a constant.
    program = torch.export.export(network, (pair,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    torch.export.save(program, path.with_suffix(".pt2"))
    torch.onnx.export(
        program,
        f=path.with_suffix(".onnx"),
        input_names=["input"],
        output_names=["output0"],
        dynamic_shapes=({0: "batch"},),
        external_data=False,
        verbose=False,
    )
    torch.onnx.export(
        network,
        (example,),
        path.with_suffix(".legacy.onnx"),
        input_names=["input"],
        output_names=["output0"],
        dynamic_axes={"input": {0: "batch"}, "output0": {0: "batch"}},
        dynamo=False,
    )
