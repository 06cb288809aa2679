"""The daemon's `keypoints` head in PyTorch, with half-pixel sampling, for training to use."""

import torch
from torch import Tensor
from torch.nn import functional as F

CELL = 8
NMS_RADIUS = 4
BORDER = 4
THRESHOLD = 0.005


def sample_at(maps: Tensor, points: Tensor, stride: int = 1) -> Tensor:
    """Read `maps` [N,C,h,w], of `stride` pixels a cell, at (x, y) `points` [N,K,2]: [N,K,C]."""
    extent = torch.tensor([maps.shape[3], maps.shape[2]]) * stride
    grid = (points + 0.5) / extent * 2 - 1
    return F.grid_sample(maps, grid[:, None], align_corners=False)[:, :, 0].transpose(1, 2)


def sample_descriptors(descriptors: Tensor, points: Tensor) -> Tensor:
    """Unit descriptors [N,K,D] at `points` [N,K,2]."""
    return F.normalize(sample_at(F.normalize(descriptors, dim=1), points, CELL), dim=2)


def window_maximum(scores: Tensor, radius: int) -> Tensor:
    """The maximum of each square window, taken along rows and then columns, which is faster."""
    side = 2 * radius + 1
    rows = F.max_pool2d(scores, (1, side), 1, (0, radius))
    return F.max_pool2d(rows, (side, 1), 1, (radius, 0))


def detect(logits: Tensor, max_keypoints: int) -> Tensor:
    """The best (x, y) keypoints [K,2] of one image's `logits` [1,65,h,w], best first."""
    scores = F.pixel_shuffle(logits.softmax(1)[:, :-1], CELL)
    kept = scores == window_maximum(scores, NMS_RADIUS)
    for _ in range(2):
        covered = window_maximum(kept.float(), NMS_RADIUS) > 0
        rest = scores.masked_fill(covered, 0)
        kept |= (rest == window_maximum(rest, NMS_RADIUS)) & ~covered
    inner = (scores * kept)[0, 0, BORDER:-BORDER, BORDER:-BORDER]
    rows, columns = torch.where(inner > THRESHOLD)
    best = inner[rows, columns].argsort(descending=True, stable=True)[:max_keypoints]
    return torch.stack([columns[best], rows[best]], dim=1).float() + BORDER
