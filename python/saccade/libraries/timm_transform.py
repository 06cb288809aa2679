"""timm's evaluation transform, as a manifest's `input`."""

import math
from collections.abc import Mapping
from typing import Any

from timm.data import create_transform
from torch import Tensor

from saccade.errors import SaccadeError
from saccade.libraries.preprocessing import Preparation, checked_example

RESIZES = {"center": "crop", "squash": "stretch", "border": "letterbox"}


def _section(name: str, config: Mapping[str, Any]) -> dict[str, Any]:
    channels, height, width = config["input_size"]
    if channels not in (1, 3):
        raise SaccadeError(
            f"{name} takes {channels} channels, which no image file has; export it with "
            "saccade.export, and send it arrays"
        )
    scaled_height, scaled_width = (math.floor(n / config["crop_pct"]) for n in (height, width))
    section = {
        "color": "gray" if channels == 1 else "rgb",
        "resize": RESIZES.get(config["crop_mode"], "crop"),
        "width": scaled_width,
        "height": scaled_height,
        "filter": config["interpolation"],
        "mean": list(config["mean"]) if channels == 3 else config["mean"][0],
        "std": list(config["std"]) if channels == 3 else config["std"][0],
    }
    if section["resize"] == "crop" and width == height:
        section |= {"width": width, "height": height, "short_side": scaled_width}
    if section["resize"] == "letterbox":
        section["fill"] = round(255 * sum(config["mean"]) / channels)
    return section


def follow_transform(name: str, config: Mapping[str, Any]) -> tuple[Preparation, Tensor]:
    """With an example. `config` is what `resolve_data_config` gives."""
    _, height, width = config["input_size"]
    preparation = Preparation(_section(name, config)).cropped_to(height, width, round)
    suspects = f"crop_mode={config['crop_mode']} with crop_pct={config['crop_pct']}"
    if config["crop_mode"] == "border" and len(set(config["mean"])) > 1:
        suspects = "crop_mode=border, whose border is not gray"
    return preparation, checked_example(name, preparation, create_transform(**config), suspects)
