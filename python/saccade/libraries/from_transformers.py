"""`python -m saccade export transformers`."""

from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor, nn

from saccade.errors import SaccadeError
from saccade.exporting import Device, Exported, export
from saccade.libraries.hub import loading
from saccade.libraries.preprocessing import checked_example

# For each head, the end of its models' class names.
TASKS = {
    "classes": "ForImageClassification",
    "boxes": "ForObjectDetection",
    "mask": "ForSemanticSegmentation",
    "embedding": "",
}
CONVNEXT_WARPS_FROM = 384
# The checks run at up to twice this, and a detector at its real size would make them slow.
FREE_EXAMPLE_SIZE = (288, 352)


class Selecting(nn.Module):
    """Keeps the outputs that the head reads, so that the file need not compute the others."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def everything(self, pixel_values: Tensor) -> Any:
        # CLIP and its kin also have a text tower, which their forward would run.
        run = getattr(self.model, "get_image_features", self.model)
        outputs = run(pixel_values=pixel_values)
        return {"pooler_output": outputs} if isinstance(outputs, Tensor) else outputs

    def forward(self, pixel_values: Tensor) -> dict[str, Tensor]:
        outputs = self.everything(pixel_values)
        return {name: outputs[name] for name in self.names}


def _own_head(config: Any) -> str:
    architecture = (config.architectures or [""])[0]
    return next(head for head, task in TASKS.items() if task in architecture)


def _load(name: str, head: str | None) -> tuple[Any, Any, str, list[str]]:
    """The model, its image processor, the head, and the weights that the checkpoint lacks."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with loading(name, "transformers"):
        head = head or _own_head(
            transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        )
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        model, report = getattr(transformers, f"AutoModel{TASKS[head]}").from_pretrained(
            name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    return model, processor, head, sorted(report["missing_keys"])


def _geometry(name: str, processor: Any) -> dict[str, Any]:
    size = {key: value for key, value in dict(processor.size or {}).items() if value}
    short = size.get("shortest_edge")
    crop = {"resize": "crop", "short_side": short, "crop_rounding": "down"}
    if short and getattr(processor, "crop_pct", None):  # ConvNeXt's, which ResNet shares.
        square = {"width": short, "height": short}
        if short >= CONVNEXT_WARPS_FROM:
            return {"resize": "stretch"} | square
        return crop | square | {"short_side": int(short / processor.crop_pct)}
    if short and getattr(processor, "do_center_crop", False):
        return crop | {key: processor.crop_size[key] for key in ("width", "height")}
    if short:
        longest = {"max_side": size["longest_edge"]} if "longest_edge" in size else {}
        return {"resize": "none", "short_side": short} | longest
    if "width" in size and "height" in size:
        return {"resize": "stretch", "width": size["width"], "height": size["height"]}
    raise SaccadeError(
        f"{name} gives its size as {size}, which the daemon has no resize for; export it with "
        "saccade.export, and write the manifest's input yourself"
    )


def _input(name: str, processor: Any) -> dict[str, Any]:
    normalizes = getattr(processor, "do_normalize", False)
    factor = processor.rescale_factor if getattr(processor, "do_rescale", False) else 1
    return {
        "color": "rgb",
        **_geometry(name, processor),
        "filter": Image.Resampling(processor.resample).name.lower(),
        "range": round(255 * factor, 6),
        "mean": processor.image_mean if normalizes else 0,
        "std": processor.image_std if normalizes else 1,
    }


def _embedding(outputs: Any, untrained: list[str]) -> str:
    """A classifier's checkpoint has no weights for the pooler, which is then random."""
    return "pooler_output" if "pooler_output" in outputs and not untrained else "last_hidden_state"


def _head(head: str, config: Any, outputs: Any) -> dict[str, Any]:
    if head == "embedding":
        return {"type": head}
    labels = [config.id2label.get(index, str(index)) for index in range(config.num_labels)]
    keys: dict[str, Any] = {"type": head, "labels": labels}
    if head == "boxes":
        has_no_object_class = outputs["logits"].shape[-1] > config.num_labels
        keys |= {"layout": "detr", "activation": "softmax" if has_no_object_class else "sigmoid"}
    elif head == "classes" and (
        config.problem_type == "multi_label_classification" or config.num_labels == 1
    ):
        keys["activation"] = "sigmoid"
    return keys


def export_transformers(name: str, output: Path, head: str | None, device: Device) -> Exported:
    model, processor, head, untrained = _load(name, head)
    # A mask token serves only in training.
    untrained = [key for key in untrained if not key.endswith("mask_token")]
    if needed := [key for key in untrained if head != "embedding" or "pooler." not in key]:
        raise SaccadeError(
            f"{name} has no weights for {needed[0]}, which the {head} head needs; choose another "
            "--head, or a checkpoint that was trained for this one"
        )
    section = _input(name, processor)
    example = checked_example(
        name, section, lambda image: processor(images=image, return_tensors="pt").pixel_values[0]
    )
    if section["resize"] == "none":
        example = nn.functional.interpolate(example, FREE_EXAMPLE_SIZE)
    selecting = Selecting(model, ["logits", "pred_boxes"] if head == "boxes" else ["logits"])
    with torch.no_grad():
        outputs = selecting.everything(example)
    if head == "embedding":
        selecting.names = [_embedding(outputs, untrained)]
    manifest = {
        "description": f"{name}, from transformers",
        "input": section,
        "head": _head(head, model.config, outputs),
    }
    return export(selecting, output, example, manifest=manifest, device=device)
