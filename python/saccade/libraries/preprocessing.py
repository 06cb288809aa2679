"""Checking a manifest's `input` against the library's own preprocessing, which it stands for."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from saccade.errors import SaccadeError

FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
TRIAL_SIZES = ((500, 375), (301, 640))
# As a share of white. It lets an edge be rounded to another pixel, but not a scale be off by 5%.
LARGEST_MEAN_DIFFERENCE = 0.025


def _scaled_size(section: Mapping[str, Any], width: int, height: int) -> tuple[int, int]:
    short, long = sorted((width, height))
    if "short_side" not in section:
        scale = max(section["width"] / width, section["height"] / height)
        return round(width * scale), round(height * scale)
    side = min(section["short_side"], section.get("max_side", np.inf) * short / long)
    sides = round(side), int(side * long / short)
    return sides if width <= height else (sides[1], sides[0])


def _resized(section: Mapping[str, Any], image: Image.Image) -> Image.Image:
    resample = FILTERS[section["filter"]]
    if section["resize"] == "none":
        return image.resize(_scaled_size(section, *image.size), resample)
    width, height = section["width"], section["height"]
    if section["resize"] == "stretch":
        return image.resize((width, height), resample)
    if section["resize"] == "letterbox":
        fill = (section["fill"],) * len(image.getbands())
        return ImageOps.pad(image, (width, height), resample, fill)
    scaled = image.resize(_scaled_size(section, *image.size), resample)
    whole: Callable[[float], int] = int if section.get("crop_rounding") == "down" else round
    left, top = whole((scaled.width - width) / 2), whole((scaled.height - height) / 2)
    return scaled.crop((left, top, left + width, top + height))


def _blobs(size: tuple[int, int], color: str) -> Image.Image:
    grid = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)
    return (
        Image.fromarray(grid)
        .resize(size, FILTERS["bicubic"])
        .convert("L" if color == "gray" else "RGB")
    )


def checked_example(
    name: str,
    section: Mapping[str, Any],
    theirs: Callable[[Image.Image], Tensor],
    finish: Callable[[Tensor], Tensor] = lambda batch: batch,
) -> Tensor:
    """A batch as the daemon would make it, once that and `finish` are seen to equal `theirs`."""
    if section["filter"] not in FILTERS:
        raise SaccadeError(
            f"{name} resizes with the {section['filter']} filter, which the daemon lacks; export "
            "it with saccade.export, and choose bilinear or bicubic"
        )
    mean, std = (torch.tensor(section[key]).view(-1, 1, 1) for key in ("mean", "std"))
    white = section.get("range", 1)
    for size in TRIAL_SIZES:
        image = _blobs(size, section["color"])
        pixels = torch.from_numpy(np.atleast_3d(np.array(_resized(section, image)))).movedim(2, 0)
        batch: Tensor = ((pixels / 255 * white - mean) / std)[None]
        found, expected = finish(batch)[0], theirs(image)
        if found.shape != expected.shape or (
            ((found - expected) * std / white).abs().mean() > LARGEST_MEAN_DIFFERENCE
        ):
            raise SaccadeError(
                f"{name} prepares images in a way that its configuration does not tell; export it "
                "with saccade.export, and write the manifest's input yourself"
            )
    return batch
