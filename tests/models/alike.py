"""ALIKE's dense network (Zhao et al., 2022), with the names of its published checkpoints."""

import torch
from torch import nn
from torch.nn import functional as F

POOLS = (1, 2, 4, 4)  # Before each block.
STRIDE = 32


class Block(nn.Module):
    def __init__(self, channels_in, channels, residual):
        super().__init__()
        self.conv1 = nn.Conv2d(channels_in, channels, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(channels)
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(channels)
        self.downsample = nn.Conv2d(channels_in, channels, 1) if residual else None

    def forward(self, x):
        y = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)))))
        return F.relu(y if self.downsample is None else y + self.downsample(x))


class Alike(nn.Module):
    """RGB in 0..1, with sides that 32 divides, to a score and a unit descriptor for each pixel."""

    def __init__(self, weights):
        super().__init__()
        for n in range(1, 5):
            channels, channels_in = weights[f"block{n}.conv1.weight"].shape[:2]
            self.add_module(f"block{n}", Block(channels_in, channels, residual=n > 1))
        for name in ("conv1", "conv2", "conv3", "conv4", "convhead2"):
            channels, channels_in = weights[f"{name}.weight"].shape[:2]
            self.add_module(name, nn.Conv2d(channels_in, channels, 1, bias=False))
        self.load_state_dict(weights)

    def forward(self, image):
        x, stride, levels = image, 1, []
        for n, pool in enumerate(POOLS, 1):
            x = self.get_submodule(f"block{n}")(F.max_pool2d(x, pool) if pool > 1 else x)
            stride *= pool
            level = F.relu(self.get_submodule(f"conv{n}")(x))
            levels.append(
                F.interpolate(level, scale_factor=stride, mode="bilinear", align_corners=True)
            )
        maps = self.convhead2(torch.cat(levels, 1))
        return {"scores": maps[:, -1:].sigmoid(), "descriptors": F.normalize(maps[:, :-1])}


class AnySize(nn.Module):
    """Pads with black to the network's stride, and cuts the maps back to the image."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, image):
        height, width = image.shape[2:]
        maps = self.network(F.pad(image, (0, -width % STRIDE, 0, -height % STRIDE)))
        return {name: dense[:, :, :height, :width] for name, dense in maps.items()}
