"""From a LightGlue checkpoint to a matcher that the daemon serves."""

import re
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor
from torch.export import Dim

from saccade.checkpoint import fill_network, read_tensors
from saccade.errors import SaccadeError
from saccade.exporting import Device, program
from saccade.lightglue.network import LightGlue
from saccade.sources import read_weights

_EXTRACTORS = ("superpoint", "aliked", "disk", "xfeat")


def _renamed(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Layers are numbered in two ways. Only the last has its assignment used."""
    named = {
        re.sub(r"^transformers\.(\d+)\.(\w+)", r"\2.\1", name.removeprefix("matcher.")): tensor
        for name, tensor in tensors.items()
    }
    last = f"log_assignment.{_count_layers(named) - 1}."
    return {name.removeprefix(last): tensor for name, tensor in named.items()}


def _count_layers(tensors: Mapping[str, Tensor]) -> int:
    return sum(bool(re.fullmatch(r"self_attn\.\d+\.Wqkv\.weight", name)) for name in tensors)


def _network(tensors: Mapping[str, Tensor]) -> LightGlue:
    try:
        frequencies, coordinates = tensors["posenc.Wr.weight"].shape
        width = len(tensors["final_proj.weight"])
        projection = tensors.get("input_proj.weight", tensors["final_proj.weight"])
        heads = width // (2 * frequencies)
        network = LightGlue(projection.shape[1], width, heads, _count_layers(tensors))
    except (KeyError, ValueError, TypeError, IndexError, ZeroDivisionError) as error:
        raise SaccadeError(
            "the weights are not LightGlue's; give --weights a published state dict, or kornia's"
        ) from error
    if coordinates != 2:
        raise SaccadeError(
            "these weights need each keypoint's scale and orientation, as SIFT's have; give those "
            f"for one of {', '.join(_EXTRACTORS)}"
        )
    return fill_network(network, tensors, "LightGlue")


def _extractor_of(source: str) -> str:
    """The weights themselves do not say, but the published files' names do."""
    found = re.match(r"([a-z]+)[-_]light(?:er)?glue", source.rpartition("/")[2])
    if found and found[1] in _EXTRACTORS:
        return found[1]
    raise SaccadeError(
        "say which features the weights were trained for, with --extractor: "
        f"{', '.join(_EXTRACTORS)}, another manifest's \"extractor\", or a model's digest"
    )


def export_lightglue(
    source: str, output: Path, extractor: str | None, device: Device = "auto"
) -> str:
    """Export a checkpoint, and describe it."""
    tensors = _renamed(read_tensors(read_weights(source, output)))
    network = _network(tensors)
    extractor = extractor or _extractor_of(source)
    width = tensors.get("input_proj.weight", tensors["final_proj.weight"]).shape[1]
    description = f"LightGlue for {extractor}, with {len(network.self_attn)} layers"
    manifest = {
        "format": 1,
        "description": description,
        "head": {"type": "matches", "extractor": extractor},
    } | ({} if device == "auto" else {"device": device})
    example = tuple(
        torch.ones(2, *shape)
        for count in (250, 300)
        for shape in ((count, 2), (count, width), (2,))
    )
    free = tuple(dict.fromkeys(range(each.dim() - 1), Dim.DYNAMIC) for each in example)
    program.save_unchecked(network, example, free, manifest, output)
    return description
