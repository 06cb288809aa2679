"""From a SuperPoint checkpoint, wherever it is, to a file that the daemon serves."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch.export import Dim

from saccade.archive import PROGRAM_SUFFIX
from saccade.checkpoint import read_tensors
from saccade.exporting import Device, export, program
from saccade.sources import PinnedFile, read_pinned, read_weights
from saccade.superpoint.layouts import read_network
from saccade.superpoint.manifest import keypoints_manifest
from saccade.superpoint.network import SuperPoint

# Pautrat and Sarlin's checkpoint, under the MIT licence.
DEFAULT_WEIGHTS = PinnedFile(
    url="https://raw.githubusercontent.com/rpautrat/SuperPoint/"
    "1411bbd68c50163555d39c1b26e9e046ebd48f27/weights/superpoint_v6_from_tf.pth",
    git_blob="f645e8db1b10a7be84d4e50d67a3c64dd240a49a",
)


def save_network(
    network: SuperPoint, manifest: Mapping[str, object], output: Path, aot: bool = False
) -> None:
    images = torch.zeros(2, 1, 240, 320)
    if aot:
        export(network, output, images, manifest=manifest, aot=True)
    elif output.suffix == PROGRAM_SUFFIX:
        program.save_unchecked(
            network, (images,), (dict.fromkeys((0, 2, 3), Dim.DYNAMIC),), manifest, output
        )
    else:
        from saccade.exporting import torchscript

        torchscript.save_unchecked(network, manifest, output)


def export_superpoint(
    source: str | None, output: Path, device: Device = "auto", aot: bool = False
) -> str:
    """Export `source`, or the default weights if it is None, and say which layout it had."""
    content = read_pinned(DEFAULT_WEIGHTS) if source is None else read_weights(source, output)
    network, layout = read_network(read_tensors(content))
    manifest = keypoints_manifest(layout.description, layout.sampling)
    if device != "auto":
        manifest["device"] = device
    save_network(network, manifest, output, aot)
    return layout.description
