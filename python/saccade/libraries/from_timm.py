"""`python -m saccade export timm`."""

import difflib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import timm
from timm.data import ImageNetInfo, create_transform, infer_imagenet_subset, resolve_data_config
from torch import Tensor, nn

from saccade.errors import SaccadeError
from saccade.exporting import Device, Exported, export
from saccade.libraries.hub import loading
from saccade.libraries.preprocessing import checked_example

RESIZES = {"center": "crop", "squash": "stretch", "border": "letterbox"}


class Cropping(nn.Module):
    """The model behind a centre crop, for the modes in which the daemon's resize leaves a rim."""

    def __init__(self, model: nn.Module, given: Sequence[int], wanted: Sequence[int]) -> None:
        super().__init__()
        self.model = model
        self.cuts = [
            (axis, round((length - kept) / 2), kept)
            for axis, length, kept in zip((2, 3), given, wanted, strict=True)
            if length > kept
        ]

    def crop(self, image: Tensor) -> Tensor:
        for axis, start, length in self.cuts:
            image = image.narrow(axis, start, length)
        return image

    def forward(self, image: Tensor) -> Tensor:
        result: Tensor = self.model(self.crop(image))
        return result


def _source(name: str) -> str:
    if Path(name).is_dir():
        return f"local-dir:{name}"
    if ":" in name or "/" in name:
        return name if ":" in name else f"hf-hub:{name}"
    known = timm.list_pretrained()
    if name not in known and not timm.is_model_pretrained(name):
        names = {*known, *(full.partition(".")[0] for full in known)}
        close = difflib.get_close_matches(name, names, n=3)
        remedy = f"try {' or '.join(close)}" if close else "see timm.list_pretrained()"
        raise SaccadeError(f"timm has no pretrained model named {name}; {remedy}")
    return name


def _load(name: str) -> Any:
    source = _source(name)
    with loading(name, "timm"):
        return timm.create_model(source, pretrained=True)


def _input(name: str, config: Mapping[str, Any]) -> dict[str, Any]:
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
    if section["resize"] == "crop" and width == height <= scaled_height:
        section |= {"width": width, "height": height, "short_side": scaled_width}
    if section["resize"] == "letterbox":
        section["fill"] = round(255 * sum(config["mean"]) / channels)
    return section


def _labels(model: Any) -> list[str] | None:
    names = model.pretrained_cfg.get("label_names")
    descriptions = model.pretrained_cfg.get("label_descriptions") or {}
    indices = range(model.num_classes)
    if isinstance(names, Mapping):
        by_text = {str(index): name for index, name in names.items()}
        names = [by_text.get(str(index), str(index)) for index in indices]
    if names:
        return [str(descriptions.get(name, name)) for name in names]
    if subset := infer_imagenet_subset(model):
        return list(map(ImageNetInfo(subset).index_to_description, indices))
    return None


def export_timm(name: str, output: Path, head: str | None, device: Device) -> Exported:
    model = _load(name)
    head = head or ("classes" if model.num_classes else "embedding")
    keys: dict[str, Any] = {"type": head}
    if head == "embedding":
        model.reset_classifier(0)
    elif not model.num_classes:
        raise SaccadeError(f"{name} has no classifier; export it with --head embedding")
    elif labels := _labels(model):
        keys["labels"] = labels
    config = resolve_data_config(model=model)
    section = _input(name, config)
    cropping = Cropping(model, (section["height"], section["width"]), config["input_size"][1:])
    manifest = {
        "description": f"{name}, from timm",
        "input": section,
        "outputs": ["logits" if head == "classes" else "features"],
        "head": keys,
    }
    example = checked_example(name, section, create_transform(**config), cropping.crop)
    return export(cropping, output, example, manifest=manifest, device=device)
