"""SuperPoint files with seeded weights, made by the exporter as a user would make them."""

import torch

from saccade.__main__ import main
from support.published_layouts import FULL, random_checkpoint

NARROW = (8, 8, 12, 12, 20, 20, 24, 24, 36, 65, 36, 40)


def export_random(layout, folder, widths=FULL):
    """Writes LAYOUT.pt, and returns its path and its weights."""
    tensors = random_checkpoint(layout, widths)
    weights, path = folder / f"{layout}.pth", folder / f"{layout}.pt"
    torch.save(tensors, weights)
    assert main(["export", "superpoint", "--weights", str(weights), "-o", str(path)]) == 0
    return path, tensors
