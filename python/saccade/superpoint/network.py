"""SuperPoint's dense network, built around given weights, in a form that TorchScript compiles.

Each module is a single operator. Those of `torch.nn` would add branches and checks to the graph.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor, nn

POOLED_LAYERS = (2, 4, 6)  # The backbone's layers that follow a 2x2 pool.
DETECTOR_OUTPUTS = 65  # A cell's 8x8 pixels, and "no keypoint".


@dataclass(frozen=True)
class Norm:
    scale: Tensor
    shift: Tensor
    mean: Tensor
    variance: Tensor
    epsilon: float


@dataclass(frozen=True)
class Layer:
    """A convolution, then perhaps a ReLU, and only then perhaps a batch norm."""

    weight: Tensor
    bias: Tensor
    relu: bool
    norm: Norm | None = None


def _parameter(tensor: Tensor) -> nn.Parameter:
    """A dense float32 copy, since saving a view would save the whole of what it views."""
    return nn.Parameter(torch.empty(tensor.shape).copy_(tensor.detach()), requires_grad=False)


class Convolution(nn.Module):
    padding: Final[int]

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.weight = _parameter(weight)
        self.bias = _parameter(bias)
        self.padding = weight.shape[2] // 2

    def forward(self, x: Tensor) -> Tensor:
        return torch.conv2d(x, self.weight, self.bias, [1, 1], [self.padding, self.padding])


class Relu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(x)


class BatchNorm(nn.Module):
    epsilon: Final[float]

    def __init__(self, norm: Norm) -> None:
        super().__init__()
        self.scale = _parameter(norm.scale)
        self.shift = _parameter(norm.shift)
        self.mean = _parameter(norm.mean)
        self.variance = _parameter(norm.variance)
        self.epsilon = norm.epsilon

    def forward(self, x: Tensor) -> Tensor:
        return torch.batch_norm(
            x, self.scale, self.shift, self.mean, self.variance, False, 0.0, self.epsilon, True
        )


class Pool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.max_pool2d(x, [2, 2], [2, 2])


def _chain(layers: Sequence[Layer], pooled: Sequence[int] = ()) -> nn.Sequential:
    chain = nn.Sequential()
    for index, layer in enumerate(layers):
        if index in pooled:
            chain.append(Pool())
        chain.append(Convolution(layer.weight, layer.bias))
        if layer.relu:
            chain.append(Relu())
        if layer.norm is not None:
            chain.append(BatchNorm(layer.norm))
    return chain


class SuperPoint(nn.Module):
    """Gray images [N,1,H,W] to logits [N,65,H/8,W/8] and unnormalised descriptors [N,D,H/8,W/8]."""

    def __init__(
        self, backbone: Sequence[Layer], detector: Sequence[Layer], descriptor: Sequence[Layer]
    ) -> None:
        super().__init__()
        self.backbone = _chain(backbone, POOLED_LAYERS)
        self.detector = _chain(detector)
        self.descriptor = _chain(descriptor)

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        features = self.backbone(image)
        return {"logits": self.detector(features), "descriptors": self.descriptor(features)}
