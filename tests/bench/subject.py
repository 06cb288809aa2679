"""The SuperPoint that the benchmarks run, and its right answer."""

from dataclasses import dataclass
from pathlib import Path

import torch

from support.keypoints import SAMPLING, agreement, extract, gray_tensor
from support.pictures import decode
from support.published_layouts import reference_forward


@dataclass
class Subject:
    """One layout's file and weights, and the picture."""

    layout: str
    path: Path
    weights: dict
    jpeg: bytes

    def dense(self):
        return reference_forward(self.layout, self.weights, gray_tensor(decode(self.jpeg)))

    @torch.inference_mode()
    def keypoints(self):
        return extract(self.dense(), SAMPLING[self.layout])

    def checker(self, read):
        expected = self.keypoints()
        assert len(expected["keypoints"]) == 1024

        def check(result):
            found = agreement(read(result), expected)
            assert found.holds(), found

        return check


class Network(torch.nn.Module):
    """Magic Leap's layout as its users write it, in operators that the peers can fuse."""

    def __init__(self, weights):
        super().__init__()
        self.weights = weights

    def layer(self, name, x):
        weight, bias = self.weights[f"conv{name}.weight"], self.weights[f"conv{name}.bias"]
        return torch.nn.functional.conv2d(x, weight, bias, padding=weight.shape[-1] // 2)

    def forward(self, x):
        for stage in "1234":
            x = self.layer(f"{stage}b", self.layer(f"{stage}a", x).relu_()).relu_()
            if stage != "4":
                x = torch.nn.functional.max_pool2d(x, 2)
        return tuple(self.layer(f"{head}b", self.layer(f"{head}a", x).relu_()) for head in "PD")
