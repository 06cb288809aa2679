"""The slim network as it is trained: with batch norms, which export folds away."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from saccade.superpoint.network import DETECTOR_OUTPUTS, POOLED_LAYERS, Layer, SuperPoint

BACKBONE_WIDTHS = (16, 16, 32, 32, 64, 64, 96, 96)
DETECTOR_WIDTH = 96
DESCRIPTOR_WIDTH = 160
DESCRIPTOR_SIZE = 128


class _Hidden(nn.Module):
    """3x3 convolution, batch norm, ReLU."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        # Muon takes only matrices. Rows run (y, x, channel), so the kernel is a channels-last view.
        self.matrix = nn.Parameter(torch.randn(outputs, 9 * inputs) / math.sqrt(9 * inputs))
        self.norm = nn.BatchNorm2d(outputs, momentum=0.02)

    def _kernel(self) -> Tensor:
        return self.matrix.view(len(self.matrix), 3, 3, -1).permute(0, 3, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.norm(F.conv2d(x, self._kernel(), padding=1)), inplace=True)

    def folded(self) -> Layer:
        assert self.norm.running_mean is not None and self.norm.running_var is not None
        scale = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        bias = self.norm.bias - self.norm.running_mean * scale
        return Layer(self._kernel() * scale[:, None, None, None], bias, relu=True)


class _Head(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.hidden = _Hidden(inputs, width)
        self.output = nn.Conv2d(width, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(self.hidden(x), self.output.weight, self.output.bias)

    def folded(self) -> list[Layer]:
        assert self.output.bias is not None
        return [self.hidden.folded(), Layer(self.output.weight, self.output.bias, relu=False)]


class Student(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self._layers = [_Hidden(*pair) for pair in itertools.pairwise((1, *BACKBONE_WIDTHS))]
        self.backbone = nn.ModuleList(self._layers)
        self.detector = _Head(BACKBONE_WIDTHS[-1], DETECTOR_WIDTH, DETECTOR_OUTPUTS)
        self.descriptor = _Head(BACKBONE_WIDTHS[-1], DESCRIPTOR_WIDTH, DESCRIPTOR_SIZE)
        assert self.detector.output.bias is not None
        self.detector.output.bias.data[-1] = 5  # Most cells hold no keypoint.

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        x = image.to(memory_format=torch.channels_last)
        for index, layer in enumerate(self._layers):
            if index in POOLED_LAYERS:
                x = F.max_pool2d(x, 2, 2)
            x = layer(x)
        return {"logits": self.detector(x), "descriptors": self.descriptor(x)}

    @torch.no_grad()
    def folded(self) -> SuperPoint:
        """The same function as this network in eval mode, from convolutions and ReLUs alone."""
        backbone = [layer.folded() for layer in self._layers]
        return SuperPoint(backbone, self.detector.folded(), self.descriptor.folded()).eval()
