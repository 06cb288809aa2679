"""SuperPoint's post-processing in eager PyTorch, as its papers' code does it, and a comparison.

Nothing here comes from the daemon or the package.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

SAMPLING = {"pautrat": "half_pixel", "magic_leap": "magic_leap"}


def gray_tensor(image):
    return torch.from_numpy(np.array(image.convert("L")))[None, None].float() / 255


def suppress(scores, radius):
    def window_maximum(values):
        return F.max_pool2d(values, 2 * radius + 1, stride=1, padding=radius)

    kept = scores == window_maximum(scores)
    for _ in range(2):
        near = window_maximum(kept.float()) > 0
        rest = scores.masked_fill(near, 0)
        kept |= (rest == window_maximum(rest)) & ~near
    return scores * kept


def sample(descriptors, points, sampling):
    cells = torch.tensor(descriptors.shape[:1:-1], device=points.device)
    if sampling == "magic_leap":
        grid, align_corners = (points - 3.5) / (8 * cells - 4.5), True
    else:
        grid, align_corners = (points + 0.5) / (8 * cells), False
    sampled = F.grid_sample(
        F.normalize(descriptors, dim=1), (2 * grid - 1)[None, None], align_corners=align_corners
    )
    return F.normalize(sampled[0, :, 0].T, dim=1)


def extract(dense, sampling, max_keypoints=1024, threshold=0.005, nms_radius=4):
    scores = F.pixel_shuffle(dense["logits"].softmax(1)[:, :64], 8)
    inner = suppress(scores, nms_radius)[0, 0, 4:-4, 4:-4]
    y, x = torch.nonzero(inner > threshold, as_tuple=True)
    best, order = inner[y, x].topk(len(y) if max_keypoints == "all" else min(max_keypoints, len(y)))
    points = torch.stack([x, y], 1)[order].float() + 4
    descriptors = sample(dense["descriptors"], points, sampling)
    result = {"keypoints": points, "scores": best, "descriptors": descriptors}
    return {name: tensor.cpu().numpy() for name, tensor in result.items()}


@dataclass
class Agreement:
    identical: float  # share of keypoints
    score_error: float
    cosine: float  # the least

    def holds(self):
        return self.identical >= 0.99 and self.score_error <= 1e-3 and self.cosine >= 0.9999


def agreement(found, expected):
    def rows(result):
        return {tuple(point): row for row, point in enumerate(result["keypoints"].round(2))}

    ours, theirs = rows(found), rows(expected)
    common = ours.keys() & theirs.keys()
    assert common, "no keypoint is shared, so nothing can be compared"
    a, b = [ours[point] for point in common], [theirs[point] for point in common]
    return Agreement(
        len(common) / max(len(found["keypoints"]), len(expected["keypoints"])),
        float(np.abs(found["scores"][a] - expected["scores"][b]).max()),
        float((found["descriptors"][a] * expected["descriptors"][b]).sum(1).min()),
    )
