"""Matching under blur, dim light, slant and zoom, in photographs that are kept out of training."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor, nn

from saccade.features.matching import mutual_nearest
from saccade.superpoint.keypoints import detect, sample_descriptors
from saccade.training.scenes import photo_scene
from saccade.training.streams import Stream, generator
from saccade.training.views import blur, cameras_apart, capture, pyramid, render, transform

SCENE_SIDE = 640
VIEW_SIDE = 352
KEYPOINTS = 224  # About as dense as 1,024 in an image of 900x640.
TOLERANCE_PIXELS = 3
NOISE = 0.006


class Change(NamedTuple):
    """How a pair's second view differs from its first."""

    kind: str
    most_degrees: float = 5
    zoom: float = 1
    slant: float = 1
    blur_pixels: float = 0.1
    gain: float = 1


CHANGES = (
    *(Change("blur", blur_pixels=sigma) for sigma in (1.5, 2.5, 3.5)),
    *(Change("light", gain=gain) for gain in (0.5, 0.3, 0.15)),
    *(Change("slant", most_degrees=30, slant=slant) for slant in (1.3, 1.8, 2.5)),
    *(Change("turn and zoom", most_degrees=180, zoom=zoom) for zoom in (1.2, 1.7, 2.4)),
)


@dataclass(frozen=True)
class Pair:
    first: Tensor  # [1,1,H,W]
    second: Tensor
    homography: Tensor  # From the first image's pixels to the second's.
    kind: str = ""


class Matches(NamedTuple):
    """Mutual nearest neighbours, of which the correct ones land within 3 pixels."""

    found: int
    correct: int

    @property
    def accuracy(self) -> float:
        return self.correct / max(self.found, 1)


def validation_pairs(photos: Sequence[Image.Image], count: int) -> list[Pair]:
    """The same pairs whatever the run's seed, so that runs can be compared."""
    pairs = []
    for index, change in zip(range(count), itertools.cycle(CHANGES)):
        rng = generator(0, Stream.VALIDATION, index)
        photo = photos[(index + index // len(CHANGES)) % len(photos)]
        levels = pyramid(photo_scene(rng, photo, 2 * SCENE_SIDE))
        angle = rng.uniform(-1, 1) * math.radians(change.most_degrees)
        apart = angle, math.log(change.zoom), math.log(change.slant)
        cameras = cameras_apart(rng, SCENE_SIDE / 2, SCENE_SIDE / 2, VIEW_SIDE, *apart)
        first, second = (render(levels, camera, VIEW_SIDE) for camera in cameras)
        second = blur(second, change.blur_pixels, change.blur_pixels) * change.gain
        first, second = (capture(rng, view, NOISE) for view in (first, second))
        pairs.append(Pair(first, second, cameras[1].inverse() @ cameras[0], change.kind))
    return pairs


def _features(network: nn.Module, image: Tensor, keypoints: int) -> tuple[Tensor, Tensor]:
    outputs = network(image)
    points = detect(outputs["logits"], keypoints)
    return points, sample_descriptors(outputs["descriptors"], points[None])[0]


@torch.no_grad()
def match(network: nn.Module, pair: Pair, keypoints: int = KEYPOINTS) -> Matches:
    first_points, first_descriptors = _features(network, pair.first, keypoints)
    second_points, second_descriptors = _features(network, pair.second, keypoints)
    matches = mutual_nearest(first_descriptors.numpy(), second_descriptors.numpy(), None)
    first, second = torch.from_numpy(matches.astype("int64")).T
    errors = transform(pair.homography, first_points[first]) - second_points[second]
    return Matches(len(errors), int((errors.square().sum(1) <= TOLERANCE_PIXELS**2).sum()))


def summary(network: nn.Module, pairs: Sequence[Pair]) -> str:
    scored = [(pair.kind, match(network, pair)) for pair in pairs]
    kinds = ", ".join(
        f"{kind} {fmean(matches.accuracy for of, matches in scored if of == kind):.2f}"
        for kind in dict(scored)
    )
    return (
        f"validation accuracy {fmean(matches.accuracy for _, matches in scored):.3f} ({kinds}), "
        f"{fmean(matches.correct for _, matches in scored):.1f} correct matches"
    )
