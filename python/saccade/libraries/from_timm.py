"""`python -m saccade export timm`."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import timm
import torch
from timm.data import ImageNetInfo, infer_imagenet_subset, resolve_data_config

from saccade.errors import SaccadeError
from saccade.exporting import Device, Exported, export
from saccade.libraries.hub import loading
from saccade.libraries.preprocessing import Cropping
from saccade.libraries.timm_transform import follow_transform

IMAGE_TOWERS = re.compile("clip|pe_core")
PROJECTION_STEP = 128  # Every such tower's width is a multiple of it.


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


def _projects(model: Any) -> bool:
    """Whether its last layer is CLIP's projection, whose width timm gives as num_classes."""
    config = model.pretrained_cfg
    is_tower = IMAGE_TOWERS.search(f"{config.get('architecture')}.{config.get('tag')}")
    is_wide = model.num_classes and model.num_classes % PROJECTION_STEP == 0
    return bool(is_tower and is_wide and not _labels(model))


def _head(name: str, model: Any, asked: str | None) -> dict[str, Any]:
    """It takes the classifier off the model if the head does not read it."""
    has_classes = model.num_classes and not _projects(model)
    head = asked or ("classes" if has_classes else "embedding")
    if asked == "embedding":
        model.reset_classifier(0)
    if head != "classes":
        return {"type": head}
    if not has_classes:
        raise SaccadeError(f"{name} has no classifier; export it with --head embedding")
    keys = {"type": head, "activation": "softmax" if model.num_classes > 1 else "sigmoid"}
    return keys | {"labels": labels} if (labels := _labels(model)) else keys


def export_timm(
    name: str, output: Path, head: str | None, device: Device, aot: bool = False
) -> Exported:
    model = _load(name).eval()
    keys = _head(name, model, head)
    preparation, example = follow_transform(name, resolve_data_config(model=model))
    cropping = Cropping(model, preparation)
    if keys["type"] == "embedding":
        with torch.no_grad():
            is_pooled = cropping(example).dim() == 2
        if not is_pooled and getattr(model, "cls_token", None) is not None:
            keys["pool"] = "first"
        elif not is_pooled:
            keys = keys | {"pool": "mean"} if head else {"type": "raw"}
    manifest = {
        "description": f"{name}, from timm",
        "input": preparation.section,
        "outputs": ["logits" if model.num_classes and not _projects(model) else "features"],
        "head": keys,
    }
    return export(cropping, output, example, manifest=manifest, device=device, aot=aot)
