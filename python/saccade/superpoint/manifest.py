"""What the daemon must be told to turn a SuperPoint's dense outputs into keypoints."""

from typing import Literal

Sampling = Literal["half_pixel", "magic_leap"]


def keypoints_manifest(description: str, sampling: Sampling) -> dict[str, object]:
    return {
        "format": 1,
        "description": description,
        "input": {"color": "gray", "max_side": 1600, "warmup": [{"width": 640, "height": 480}]},
        "head": {
            "type": "keypoints",
            "logits": "logits",
            "descriptors": "descriptors",
            "sampling": sampling,
        },
    }
