"""Networks of well-known kinds, with random weights."""

import torch
from torch import nn


class Unpatch(nn.Module):
    """Turns each cell of a grid into a block of 16x16x16 voxels."""

    def __init__(self, channels_last, channels=256):
        super().__init__()
        self.channels_last = channels_last
        self.up = nn.ConvTranspose3d(channels, 8, 16, stride=16)

    def forward(self, x):
        return self.up(x.permute(0, 4, 1, 2, 3) if self.channels_last else x)


def layer(inputs, outputs, size, stride=1, groups=1):
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        first, second = layer(inputs, outputs, 3, stride), layer(outputs, outputs, 3)
        self.main = nn.Sequential(first, nn.ReLU(), second)
        self.skip = nn.Identity() if stride == 1 else layer(inputs, outputs, 1, stride)

    def forward(self, x):
        return (self.main(x) + self.skip(x)).relu()


def classifier(layers, channels):
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)]
    return nn.Sequential(*layers, *head).eval()


def resnet18():
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [layer(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    return classifier([*stem, *map(Residual, widths, widths[1:])], 512)


class Bottleneck(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        outputs = 4 * width
        narrow = [layer(inputs, width, 1), nn.ReLU(True), layer(width, width, 3, stride)]
        self.main = nn.Sequential(*narrow, nn.ReLU(True), layer(width, outputs, 1))
        self.skip = nn.Identity() if inputs == outputs else layer(inputs, outputs, 1, stride)
        # Small, as training leaves it. At 1, each block would amplify rounding errors.
        nn.init.constant_(self.main[-1][1].weight, 0.1)

    def forward(self, x):
        y = self.main(x)
        y += self.skip(x)  # in place, as torchvision's is
        return y.relu_()


def resnet50(stem=64, depths=(3, 4, 6, 3)):
    layers, channels = [layer(3, stem, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], stem
    for stage, depth in enumerate(depths):
        for block in range(depth):
            layers.append(Bottleneck(channels, stem << stage, 2 if stage and not block else 1))
            channels = 4 * (stem << stage)
    return classifier(layers, channels)


def depthwise():
    layers = [layer(3, 16, 3, 2), nn.Hardswish()]
    for inputs, outputs, size in [(16, 24, 3), (24, 40, 5), (40, 80, 3), (80, 160, 5)]:
        wide = 6 * inputs
        layers += [layer(inputs, wide, 1), nn.ReLU6(), layer(wide, wide, size, 2, wide), nn.ReLU6()]
        layers += [layer(wide, outputs, 1)]
    return classifier(layers, 160)


class Vit(nn.Module):
    def __init__(self, width=192):
        super().__init__()
        self.patches = nn.Conv2d(3, width, 16, 16)
        block = nn.TransformerEncoderLayer(width, 3, 4 * width, 0.0, "gelu", batch_first=True)
        self.blocks = nn.TransformerEncoder(block, 2, enable_nested_tensor=False)

    def forward(self, x):
        return torch.mean(self.blocks(self.patches(x).flatten(2).transpose(1, 2)), 1)
