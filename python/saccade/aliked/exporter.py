"""From an ALIKED checkpoint to a file that the daemon serves."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor
from torch.export import Dim

from saccade.aliked.network import RADIUS, Aliked
from saccade.checkpoint import fill_network, read_tensors
from saccade.errors import SaccadeError
from saccade.exporting import Device, program
from saccade.sources import PinnedFile, read_pinned, read_weights

# The authors' checkpoints, under the BSD licence.
_FOLDER = (
    "https://raw.githubusercontent.com/Shiaoming/ALIKED/"
    "683d7c65197395c0b3f01ebe76e1084a27e73a65/models"
)
PUBLISHED = {
    name: PinnedFile(f"{_FOLDER}/aliked-{name}.pth", blob)
    for name, blob in {
        "t16": "97822f50c8458b5a92a678f6d9ad747c5c1989c7",
        "n16": "9449ca16f784aff7fa4c88ea0925b41f6411eef0",
        "n16rot": "5aad43f3a944dd9461ecc89e648f15f11dc0c9aa",
        "n32": "4a8323b10023acaed1195b4d9235224a363186cc",
    }.items()
}


def _network(tensors: Mapping[str, Tensor]) -> Aliked:
    try:
        widths = [len(tensors[f"block{number}.bn1.weight"]) for number in range(1, 5)]
        network = Aliked(widths, len(tensors["desc_head.agg_weights"]))
    except (KeyError, TypeError) as error:
        raise SaccadeError(
            f"the weights are not ALIKED's ({error} is missing); give --weights one of "
            f"{', '.join(PUBLISHED)}, or a state dict of that network"
        ) from error
    return fill_network(network, tensors, "ALIKED")


def export_aliked(source: str, output: Path, device: Device = "auto") -> str:
    """Export a published variant or a checkpoint, and describe it."""
    is_published = source in PUBLISHED
    content = read_pinned(PUBLISHED[source]) if is_published else read_weights(source, output)
    network = _network(read_tensors(content))
    places, width, _ = network.desc_head.agg_weights.shape
    variant = source if is_published else f"{'t' if width < 128 else 'n'}{places}"
    description = f"ALIKED-{variant}, with {width} values a descriptor"
    manifest = {
        "format": 1,
        "description": description,
        "input": {"color": "rgb", "max_side": 1600, "warmup": [{"width": 640, "height": 480}]},
        "head": {
            "type": "keypoints",
            "layout": "points",
            "extractor": "aliked",
            "threshold": 0.2,
            "nms_radius": RADIUS,
            "subpixel": True,
        },
    } | ({} if device == "auto" else {"device": device})
    example = torch.zeros(2, 3, 230, 300), 1024, torch.tensor(0.2)
    free = dict.fromkeys((0, 2, 3), Dim.DYNAMIC), Dim.DYNAMIC, None
    program.save_unchecked(network, example, free, manifest, output)
    return description
