"""The daemon's own nms, roi_align and deform_conv2d, against torchvision's."""

import numpy as np
import pytest
import torch
from torchvision import ops

from support.daemon import Daemon, npz


class Operators(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.deform = ops.DeformConv2d(12, 8, (3, 2), (2, 1), (1, 2), (1, 2), groups=2)

    def forward(self, maps, boxes, scores, offsets, mask):
        regions = torch.cat([torch.zeros_like(scores[0, :, None]), boxes[0]], 1)
        found = {
            "nms": ops.nms(boxes[0], scores[0], 0.3)[None],
            "deformed": self.deform(maps, offsets),
            "masked": self.deform(maps, offsets, mask),
        }
        for ratio in 0, 2:
            for aligned in False, True:
                pooled = ops.roi_align(maps, regions, (3, 2), 0.7, ratio, aligned)
                found[f"pooled{ratio}{aligned}"] = pooled[None]
        return found


def inputs(count, height, width):
    """Boxes and offsets reach outside the map, and scores repeat."""
    corners = (torch.rand(count, 2) * 2 - 0.3) * torch.tensor([width, height])
    size = torch.rand(count, 2) ** 3 * 60
    size[:1] = 1500
    samples = (1, 3 * 6, (height + 1) // 2, width + 2)
    return {
        "maps": torch.randn(1, 12, height, width),
        "boxes": torch.cat([corners - size, corners + size], 1)[None],
        "scores": torch.rand(1, count).round(decimals=2),
        "offsets": 3 * torch.randn(samples).repeat(1, 2, 1, 1),
        "mask": torch.rand(samples),
    }


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    path = tmp_path_factory.mktemp("operators") / "operators.pt"
    model = Operators().eval()
    torch.jit.save(torch.jit.trace(model, tuple(inputs(9, 8, 8).values()), strict=False), path)
    with Daemon(path, "--max-batch", 1) as daemon:
        yield daemon, model


@pytest.mark.parametrize("sizes", [(1, 1, 1), (0, 5, 4), (500, 23, 31), (40, 150, 130)])
def test_they_answer_as_torchvisions_do(served, sizes):
    daemon, model = served
    torch.manual_seed(0)
    given = inputs(*sizes)
    found = daemon.infer(npz(**{name: tensor[0].numpy() for name, tensor in given.items()}))
    for name, expected in model(**given).items():
        np.testing.assert_allclose(found[name], expected[0].detach(), atol=1e-4, err_msg=name)
