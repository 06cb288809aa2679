"""kornia's ALIKED, as the reference for ours."""

import numpy as np
import torch
from kornia.feature import ALIKED

from saccade.__main__ import main


def export_with_reference(variant, weights, path, **options):
    assert main(["export", "aliked", "--weights", str(weights), "-o", str(path)]) == 0
    reference = ALIKED(f"aliked-{variant}", **options).eval()
    reference.load_state_dict(torch.load(weights))
    return reference


def as_tensor(image):
    return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1)[None] / 255


def share_alike(found, expected):
    """Of kornia's points, the share that are within 0.02 pixels of ours, at a cosine of 0.999."""
    ours = torch.from_numpy(found["keypoints"]).double()
    gaps, rows = torch.cdist(expected.keypoints.double(), ours).min(1)
    cosines = (torch.from_numpy(found["descriptors"])[rows] * expected.descriptors).sum(1)
    return float(((gaps <= 0.02) & (cosines >= 0.999)).float().mean())
