"""Which head suits a transformers model, from its class and from what it really gives."""

from dataclasses import dataclass
from typing import Any

import torch
from transformers.models.auto import modeling_auto

from saccade.errors import SaccadeError

# For each head, transformers' table of the classes that have it, and the class that picks one.
TASKS = {
    "classes": ("MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES", "AutoModelForImageClassification"),
    "boxes": ("MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES", "AutoModelForObjectDetection"),
    "mask": ("MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING_NAMES", "AutoModelForSemanticSegmentation"),
    "embedding": ("MODEL_MAPPING_NAMES", "AutoModel"),
}
IMAGE_TOWERS = ("VisionModel", "VisionModelWithProjection")
CLASS_TOKENS = ("cls_token", "class_embedding", "class_token")
INNER_OUTPUTS = ("hidden_state", "hidden_states", "attentions")


@dataclass(frozen=True)
class Head:
    keys: dict[str, Any]
    outputs: list[str]
    """The model's that it reads."""


def task_of(architecture: str) -> str:
    for head, (table, _) in TASKS.items():
        for names in getattr(modeling_auto, table).values():
            if architecture in ((names,) if isinstance(names, str) else names):
                return head
    return "embedding" if architecture.endswith(IMAGE_TOWERS) else "raw"


def _labels(config: Any) -> list[str]:
    return [config.id2label.get(index, str(index)) for index in range(config.num_labels)]


def _classes(config: Any) -> Head | str:
    if config.problem_type == "regression":
        return "its problem_type is regression, so its outputs are no scores"
    is_apart = config.problem_type == "multi_label_classification" or config.num_labels == 1
    keys = {"labels": _labels(config), "activation": "sigmoid" if is_apart else "softmax"}
    return Head({"type": "classes"} | keys, ["logits"])


def _boxes(config: Any, outputs: Any, processor: Any) -> Head | str:
    """Its best box, read as the daemon would, must be the one that its own processor finds."""
    if not {"logits", "pred_boxes"} <= outputs.keys() or outputs["pred_boxes"].shape[-1] != 4:
        return "it does not give DETR's logits and pred_boxes"
    logits, boxes = outputs["logits"][0], outputs["pred_boxes"][0]
    has_no_object_class = logits.shape[-1] > config.num_labels
    scores = logits.softmax(-1)[:, :-1] if has_no_object_class else logits.sigmoid()
    corners = torch.cat([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2], 1)
    try:
        [found] = processor.post_process_object_detection(outputs, 0, [(1, 1)])
        best = found["scores"].argmax()
        agrees = torch.isclose(found["scores"][best], scores.max()) and bool(
            torch.isclose(corners, found["boxes"][best], atol=1e-4).all(1).any()
        )
    except Exception:  # Each processor has arguments and results of its own.
        agrees = False
    if not agrees:
        return f"{type(processor).__name__} does not read its boxes and scores as DETR's does"
    keys = {"labels": _labels(config), "layout": "detr"}
    activation = "softmax" if has_no_object_class else "sigmoid"
    return Head({"type": "boxes", **keys, "activation": activation}, ["logits", "pred_boxes"])


def _mask(config: Any, outputs: Any) -> Head | str:
    if "logits" not in outputs or outputs["logits"].dim() != 4:
        return "it gives no map of logits"
    activation = {"activation": "sigmoid"} if config.num_labels == 1 else {}
    return Head({"type": "mask", "labels": _labels(config)} | activation, ["logits"])


def _embedding(model: Any, outputs: Any, has_pooler: bool, was_asked: bool) -> Head | str:
    """A classifier's checkpoint has no weights for the pooler, which is then random."""
    for name in ("image_embeds", "pooler_output") if has_pooler else ("image_embeds",):
        if name in outputs and outputs[name][0].squeeze().dim() == 1:
            return Head({"type": "embedding", "pool": "flatten"}, [name])
    if "last_hidden_state" not in outputs:
        return "it gives neither a pooled output nor last_hidden_state"
    has_class_token = outputs["last_hidden_state"].dim() == 3 and any(
        name.endswith(CLASS_TOKENS) for name, _ in model.named_parameters()
    )
    if not has_class_token and not was_asked:
        return "it has neither a pooler nor a class token"
    pool = "first" if has_class_token else "mean"
    return Head({"type": "embedding", "pool": pool}, ["last_hidden_state"])


def _raw(names: list[str]) -> Head:
    """Without the states inside it, unless they are all that it has."""
    results = [name for name in names if not name.endswith(INNER_OUTPUTS)]
    return Head({"type": "raw"}, results if set(results) - {"pooler_output"} else names)


def choose_head(
    name: str,
    task: str,
    was_asked: bool,
    model: Any,
    processor: Any,
    outputs: Any,
    has_pooler: bool,
) -> Head:
    """Raw outputs where the task's head would misread them, unless that head was asked for."""
    found: Head | str = ""
    if task == "classes":
        found = _classes(model.config)
    elif task == "boxes":
        found = _boxes(model.config, outputs, processor)
    elif task == "mask":
        found = _mask(model.config, outputs)
    elif task == "embedding":
        found = _embedding(model, outputs, has_pooler, was_asked)
    if isinstance(found, Head):
        return found
    if found and was_asked:
        raise SaccadeError(f"the {task} head does not suit {name}: {found}; give --head raw")
    return _raw([key for key in outputs if has_pooler or key != "pooler_output"])
