"""The manifest of an exported file: the user's keys, and what the checks found."""

import json
from collections.abc import Mapping
from typing import Any

import torch

from saccade.errors import SaccadeError
from saccade.exporting.checks import Reference, Verdict
from saccade.exporting.inputs import Inputs

COLORS = {1: "gray", 3: "rgb"}


def _plain(value: Any) -> object:
    if not hasattr(value, "tolist"):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.tolist()


def given(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """A copy in JSON's types. The daemon is the judge of its keys and values."""
    try:
        copy = json.loads(json.dumps(dict(manifest), default=_plain, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise SaccadeError(
            f"the manifest is not JSON ({error}); give dicts, lists, strings and finite numbers"
        ) from error
    if "inputs" in copy:
        raise SaccadeError(
            "the manifest's inputs are worked out from the example; leave them out, and pass "
            "fixed_size=True to serve only its size"
        )
    section = copy.get("input", {})
    counts = [section.get("multiple_of", 1)] if isinstance(section, dict) else [None]
    if not all(isinstance(n, int) and n > 0 for n in [*counts, copy.get("max_batch", 1)]):
        raise SaccadeError(
            "the manifest is malformed; give input as a dict, and max_batch and "
            "input.multiple_of as whole numbers from 1"
        )
    return {"format": 1, **copy}


def is_channels_last(manifest: Mapping[str, Any]) -> bool:
    return bool(manifest.get("input", {}).get("layout") == "nhwc")


def _image_shape(manifest: Mapping[str, Any], inputs: Inputs) -> tuple[int, int, int] | None:
    """The example's channels, height and width, if it is one image."""
    if len(inputs.item) != 1 or inputs.item[0].dim() != 4:
        return None
    image = inputs.item[0][0]
    channels, height, width = (image.movedim(2, 0) if is_channels_last(manifest) else image).shape
    return (channels, height, width) if channels in COLORS else None


def sets_size(manifest: Mapping[str, Any], inputs: Inputs) -> bool:
    """Whether every image is brought to one size, which must then be the example's."""
    section = manifest.get("input", {})
    if section.get("resize", "none") == "none":
        return False
    shape = _image_shape(manifest, inputs)
    if shape is None or shape[1:] != (section.get("height"), section.get("width")):
        raise SaccadeError(
            f"the manifest resizes images to a width of {section.get('width')} and a height of "
            f"{section.get('height')}, but the example is {list(inputs.item[0].shape)}; "
            "make them agree"
        )
    return True


def require_free_size(manifest: Mapping[str, Any], verdict: Verdict) -> None:
    """Scaling by the short side keeps an image's shape, so hardly any would fit one size."""
    section = manifest.get("input", {})
    if (
        "short_side" in section
        and section.get("resize", "none") == "none"
        and not verdict.free_axes
    ):
        cause = next((note for note in verdict.notes if "size" in note), "it takes only one size")
        raise SaccadeError(
            f"the manifest's short_side brings images of many sizes, but {cause}; give input a "
            "resize, a width and a height"
        )


def output_names(manifest: Mapping[str, Any], reference: Reference) -> list[str]:
    own = reference.output_names
    names = manifest.get("outputs", own)
    if not isinstance(names, list) or len(names) != len(own):
        raise SaccadeError(
            f"the module's outputs are {', '.join(own)}; give the manifest's outputs as a list "
            "with a name for each"
        )
    return names


def completed(manifest: dict[str, Any], inputs: Inputs, verdict: Verdict) -> dict[str, Any]:
    result = dict(manifest)
    if verdict.max_batch:
        result["max_batch"] = verdict.max_batch
    result["inputs"] = [
        {
            "name": name,
            "dtype": str(tensor.dtype).removeprefix("torch."),
            "shape": [
                -1 if (index, axis) in verdict.free_axes else tensor.shape[axis]
                for axis in range(1, tensor.dim())
            ],
        }
        for index, (name, tensor) in enumerate(zip(inputs.names, inputs.item, strict=True))
    ]
    shape = _image_shape(manifest, inputs)
    if shape and (inputs.item[0].is_floating_point() or inputs.item[0].dtype == torch.uint8):
        channels, height, width = shape
        section = result["input"] = {"color": COLORS[channels], **manifest.get("input", {})}
        if verdict.free_axes and not {"short_side", "max_side"} & set(section):
            section.setdefault("warmup", [{"width": width, "height": height}])
    return result
