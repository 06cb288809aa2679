"""Checking a manifest's `input` against the library's own preprocessing, which it stands for."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from saccade.errors import SaccadeError

FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
# Width and height, as multiples of the model's size: reduced, enlarged, upright and very wide.
TRIAL_SHAPES = ((2.23, 1.67), (0.59, 0.71), (1.34, 2.86), (3.1, 0.93))
USUAL_SIDE = 224
# As a share of white. Two libraries' rounding stays under it, and a shift of one pixel does not.
LARGEST_MEAN_DIFFERENCE = 1 / 255


@dataclass(frozen=True)
class Preparation:
    """The daemon's part of a library's preprocessing, and any crop that is left to the file."""

    section: dict[str, Any]
    cuts: Sequence[tuple[int, int, int]] = ()
    """An axis, where it starts and its length."""

    def cropped_to(self, height: int, width: int, whole: Callable[[float], int]) -> "Preparation":
        lengths = {2: (self.section["height"], height), 3: (self.section["width"], width)}
        cuts = [(axis, whole((n - k) / 2), k) for axis, (n, k) in lengths.items() if n > k]
        return Preparation(self.section, cuts)

    def crop(self, batch: Tensor) -> Tensor:
        for axis, start, length in self.cuts:
            batch = batch.narrow(axis, start, length)
        return batch


class Cropping(nn.Module):
    """The model behind a centre crop, for where the daemon's resize leaves a rim."""

    def __init__(self, model: nn.Module, preparation: Preparation) -> None:
        super().__init__()
        self.model = model
        self.preparation = preparation

    def forward(self, image: Tensor) -> Tensor:
        result: Tensor = self.model(self.preparation.crop(image))
        return result


def _scaled_size(section: Mapping[str, Any], width: int, height: int) -> tuple[int, int]:
    """As model/preprocess/fit.c has it."""
    if section["resize"] == "stretch":
        return section["width"], section["height"]
    short, long = sorted((width, height))
    if "short_side" in section:
        side = min(section["short_side"], section.get("max_side", math.inf) * short / long)
        sides = round(side), long if round(side) == short else int(side * long / short)
        return sides if width <= height else (sides[1], sides[0])
    if section["resize"] == "none":
        return width, height
    choose = min if section["resize"] == "letterbox" else max
    scale = choose(section["width"] / width, section["height"] / height)
    return round(width * scale), round(height * scale)


def _resized(section: Mapping[str, Any], image: Image.Image) -> Image.Image:
    scaled = image.resize(_scaled_size(section, *image.size), FILTERS[section["filter"]])
    if section["resize"] == "none":
        return scaled
    size = section["width"], section["height"]
    whole: Callable[[float], int] = int if section.get("crop_rounding") == "down" else round
    left, top = (
        (seen - length) // 2 if length <= seen else -whole((length - seen) / 2)
        for seen, length in zip(size, scaled.size, strict=True)
    )
    canvas = Image.new(image.mode, size, (section.get("fill", 0),) * len(image.getbands()))
    canvas.paste(scaled, (left, top))
    return canvas


def _as_the_daemon(section: Mapping[str, Any], image: Image.Image) -> Tensor:
    pixels = torch.from_numpy(np.atleast_3d(np.array(_resized(section, image)))).movedim(2, 0)
    pixels = pixels.flip(0) if section["color"] == "bgr" else pixels
    mean, std = (torch.tensor(section[key]).view(-1, 1, 1) for key in ("mean", "std"))
    batch: Tensor = ((pixels / 255 * section.get("range", 1) - mean) / std)[None]
    return batch


def _trial(section: Mapping[str, Any], shape: tuple[float, float]) -> Image.Image:
    """Fine enough to show a shift or another filter, and too pale for a filter to overshoot."""
    side = section.get("short_side") or section.get("height", USUAL_SIDE)
    width, height = (round(side * multiple) for multiple in shape)
    grid = np.random.default_rng(0).integers(
        48, 208, (height // 3 + 1, width // 3 + 1, 3), np.uint8
    )
    image = Image.fromarray(grid).resize((width, height), Image.Resampling.NEAREST)
    return image.convert("L") if section["color"] == "gray" else image


def _difference(preparation: Preparation, found: Tensor, expected: Tensor) -> float:
    section = preparation.section
    scale = torch.tensor(section["std"]).view(-1, 1, 1) / section.get("range", 1)
    # The daemon's centring and then the file's may round otherwise than the library's one.
    rounds_twice = preparation.cuts and section["resize"] != "stretch"
    shifts = itertools.product((0, -1, 1) if rounds_twice else (0,), repeat=2)
    errors = ((found.roll(shift, (1, 2)) - expected) * scale for shift in shifts)
    return min(float(error[:, 1:-1, 1:-1].abs().mean()) for error in errors)


def cannot_reproduce(name: str, step: str) -> SaccadeError:
    return SaccadeError(
        f"{name} prepares images in a way that the daemon cannot reproduce ({step}); export it "
        "with saccade.export, and do that step in the module or write the manifest's input yourself"
    )


def checked_example(
    name: str, preparation: Preparation, theirs: Callable[[Image.Image], Tensor], suspects: str
) -> Tensor:
    """A batch as the daemon would make it, once that and the crop are seen to equal `theirs`.

    `suspects` names the library's steps that `preparation` does not stand for.
    """
    section = preparation.section
    if section["filter"] not in FILTERS:
        raise SaccadeError(
            f"{name} resizes with the {section['filter']} filter, which the daemon lacks; export "
            "it with saccade.export, and choose bilinear or bicubic"
        )
    for shape in TRIAL_SHAPES:
        image = _trial(section, shape)
        batch = _as_the_daemon(section, image)
        found, expected = preparation.crop(batch)[0], theirs(image)
        size = f"an image of {image.width}x{image.height}"
        if found.shape != expected.shape:
            sign = f"{size} becomes {list(expected.shape)}, not {list(found.shape)}"
            raise cannot_reproduce(name, f"{suspects}: {sign}")
        if not _difference(preparation, found, expected) <= LARGEST_MEAN_DIFFERENCE:
            raise cannot_reproduce(name, f"{suspects}: {size} gets other pixels")
    return batch
