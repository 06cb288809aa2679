"""`python -m saccade export transformers`."""

from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from saccade.errors import SaccadeError
from saccade.exporting import Device, Exported, export
from saccade.exporting.source import explain
from saccade.libraries.hub import loading
from saccade.libraries.image_processor import follow_processor
from saccade.libraries.preprocessing import Preparation, cannot_reproduce
from saccade.libraries.transformers_heads import TASKS, choose_head, task_of

# The checks run at up to twice this, and a detector at its real size would make them slow.
FREE_EXAMPLE_SIZE = (288, 352)


class Selecting(nn.Module):
    """Keeps the outputs that the head reads, so that the file need not compute the others."""

    def __init__(self, model: Any, preparation: Preparation, task: str) -> None:
        super().__init__()
        self.model = model
        self.preparation = preparation
        # CLIP and its kin also have a text tower, which their forward would run.
        self.has_towers = task == "embedding" and hasattr(model, "get_image_features")
        self.names: list[str] = []

    def everything(self, pixel_values: Tensor) -> Any:
        run = self.model.get_image_features if self.has_towers else self.model
        outputs = run(pixel_values=self.preparation.crop(pixel_values))
        return {"pooler_output": outputs} if isinstance(outputs, Tensor) else outputs

    def forward(self, pixel_values: Tensor) -> dict[str, Tensor]:
        outputs = self.everything(pixel_values)
        return {name: outputs[name] for name in self.names}


def _model_class(name: str, config: Any, head: str | None) -> tuple[Any, str]:
    """The class to load, and its task. The checkpoint's own, unless another head was asked for."""
    architecture = (config.architectures or [""])[0]
    own = getattr(transformers, architecture, None)
    task = task_of(architecture)
    if own and head in (None, "raw", task):
        return own, head or task
    if head in TASKS:
        return getattr(transformers, TASKS[head][1]), head
    if not architecture:
        return transformers.AutoModel, head or "embedding"
    raise SaccadeError(
        f"{name} is a {architecture}, which transformers does not have, so what it gives is "
        "unknown; load it yourself for saccade.export, or choose a --head"
    )


def _load(name: str, head: str | None) -> tuple[Any, Any, str, list[str]]:
    """The model, its image processor, its task, and the weights that the checkpoint lacks."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with loading(name, "transformers"):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    kind, task = _model_class(name, config, head)
    with loading(name, "transformers"):
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        model, report = kind.from_pretrained(
            name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    # A mask token serves only in training.
    untrained = sorted(key for key in report["missing_keys"] if not key.endswith("mask_token"))
    return model, processor, task, untrained


def export_transformers(
    name: str, output: Path, head: str | None, device: Device, aot: bool = False
) -> Exported:
    model, processor, task, untrained = _load(name, head)
    if needed := [key for key in untrained if task != "embedding" or "pooler." not in key]:
        raise SaccadeError(
            f"{name} has no weights for {needed[0]}, which the {task} head needs; choose another "
            "--head, or a checkpoint that was trained for this one"
        )
    is_gray = getattr(model.config, "num_channels", 3) == 1
    preparation, example = follow_processor(name, processor, is_gray)
    if preparation.section["resize"] == "none":
        side = getattr(model.config, "image_size", None)
        takes_its_own = isinstance(side, int) and "short_side" not in preparation.section
        example = nn.functional.interpolate(example, side if takes_its_own else FREE_EXAMPLE_SIZE)
    selecting = Selecting(model, preparation, task)
    try:
        with torch.no_grad():
            outputs = selecting.everything(example)
    except Exception as error:
        raise SaccadeError(
            f"{name} is a {type(model).__name__}, which fails on its processor's image alone "
            f"({explain(error)}); export it with saccade.export, and give all of its inputs"
        ) from error
    chosen = choose_head(name, task, bool(head), model, processor, outputs, not untrained)
    if preparation.cuts and chosen.keys["type"] in ("boxes", "mask"):
        raise cannot_reproduce(name, "do_center_crop after a stretch, which would move its results")
    selecting.names = chosen.outputs
    manifest = {
        "description": f"{name}, from transformers",
        "input": preparation.section,
        "head": chosen.keys,
    }
    return export(selecting, output, example, manifest=manifest, device=device, aot=aot)
