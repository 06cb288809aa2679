"""Reading maps at positions that are given in pixels."""

import torch
from torch import Tensor
from torch.nn import functional as F


def pair(x: int, y: int, like: Tensor) -> Tensor:
    """Unlike torch.tensor, it keeps sizes symbolic."""
    return torch.stack([like.new_full((), x), like.new_full((), y)])


def sample(maps: Tensor, shares: Tensor) -> Tensor:
    """`shares` is [B, h, w, 2], from 0 at the first pixel's centre to 1 at the last's."""
    return F.grid_sample(maps, shares * 2 - 1, padding_mode="border", align_corners=True)


def square(side: int) -> Tensor:
    """The (x, y) of a square's pixels, in reading order."""
    return torch.cartesian_prod(torch.arange(side), torch.arange(side)).flip(1).float()


def pixel_centres(maps: Tensor) -> Tensor:
    """[H * W, 2], in reading order."""
    height, width = maps.shape[2:]
    numbers = torch.arange(height * width, device=maps.device)
    return torch.stack([numbers % width, numbers // width], 1).float()
