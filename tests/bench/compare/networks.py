"""The networks that the benchmark makes for itself."""

import torch
from torch import nn

from models.alike import Alike
from saccade.superpoint.network import Layer, SuperPoint


class Nothing(nn.Module):
    def forward(self, x):
        return x


def double_convolution(inputs, outputs):
    layers = []
    for channels in (inputs, outputs):
        convolution = nn.Conv2d(channels, outputs, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """RGB, with sides that 8 divides, to two logits for each pixel."""

    def __init__(self, widths=(16, 32, 64, 128)):
        super().__init__()
        wide, narrow = widths[:0:-1], widths[-2::-1]
        self.down = nn.ModuleList(map(double_convolution, (3, *widths), widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(w, w // 2, 2, stride=2) for w in wide)
        self.merge = nn.ModuleList(map(double_convolution, wide, narrow))
        self.logits = nn.Conv2d(widths[0], 2, 1)

    def forward(self, image):
        skips = [self.down[0](image)]
        for block in self.down[1:]:
            skips.append(block(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return {"logits": self.logits(x)}


def seeded_alike(widths=(8, 16, 32, 64), length=64):
    """ALIKE-T's shapes."""

    def weight(outputs, inputs, side):
        return nn.init.kaiming_normal_(torch.empty(outputs, inputs, side, side))

    weights = {"convhead2.weight": weight(length + 1, length, 1)}
    for n, (inputs, width) in enumerate(zip((3, *widths), widths, strict=False), 1):
        weights[f"conv{n}.weight"] = weight(length // 4, width, 1)
        for half, channels in ((1, inputs), (2, width)):
            weights[f"block{n}.conv{half}.weight"] = weight(width, channels, 3)
            weights |= nn.BatchNorm2d(width).state_dict(prefix=f"block{n}.bn{half}.")
        if n > 1:
            weights |= nn.Conv2d(inputs, width, 1).state_dict(prefix=f"block{n}.downsample.")
    return Alike(weights)


def eager_copy(path):
    """Of the built-in model, in which every layer but the last of each head has a ReLU."""
    tensors = list(torch.jit.load(path).state_dict().values())
    pairs = list(zip(tensors[::2], tensors[1::2], strict=True))
    layers = [Layer(*pair, relu=n not in (9, len(pairs) - 1)) for n, pair in enumerate(pairs)]
    return SuperPoint(layers[:8], layers[8:10], layers[10:]).eval()
