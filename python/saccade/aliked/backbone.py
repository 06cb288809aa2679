"""The four stages that make ALIKED's maps. Their members are named as the checkpoints have them."""

from torch import Tensor, nn
from torch.nn import functional as F

from saccade.aliked.sampling import pair, pixel_centres, square


def three_by_three(inputs: int, outputs: int, bias: bool = False) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=bias)


class Deformable(nn.Module):
    """A 3x3 convolution whose taps each move by a learned offset."""

    taps: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.offset_conv = three_by_three(inputs, 18, bias=True)
        self.regular_conv = three_by_three(inputs, outputs)
        self.register_buffer("taps", square(3) - 1, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        sides = pair(width, height, x)
        reach = sides.amax(0) / 4
        # Each tap has two channels: down, and then across.
        offsets = self.offset_conv(x).permute(0, 2, 3, 1).reshape(batch, -1, 9, 2).flip(3)
        at = offsets.clamp(-reach, reach) + (pixel_centres(x)[:, None] + self.taps)
        grids = ((2 * at + 1) / sides - 1).reshape(batch, height, width, 9, 2).unbind(3)
        weights = self.regular_conv.weight.flatten(2).unbind(2)
        # A tap at a time, since all nine together would set the network's peak of memory.
        terms = (
            F.conv2d(F.grid_sample(x, grid, align_corners=False), weight[:, :, None, None])
            for grid, weight in zip(grids, weights, strict=True)
        )
        return sum(terms, next(terms))


class Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, number: int) -> None:
        super().__init__()
        convolution = Deformable if number > 2 else three_by_three
        self.conv1, self.bn1 = convolution(inputs, outputs), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = convolution(outputs, outputs), nn.BatchNorm2d(outputs)
        self.downsample = nn.Conv2d(inputs, outputs, 1) if number > 1 else None

    def forward(self, x: Tensor) -> Tensor:
        sums = self.bn2(self.conv2(F.selu(self.bn1(self.conv1(x)))))
        return F.selu(sums if self.downsample is None else sums + self.downsample(x))
