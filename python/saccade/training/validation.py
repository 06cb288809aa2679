"""Mean matching accuracy on warped and degraded views of photographs kept out of training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from saccade.superpoint.keypoints import detect, sample_descriptors
from saccade.training.scenes import photo_scene
from saccade.training.streams import Stream, generator
from saccade.training.views import degrade, random_cameras, render, transform

SCENE_SIDE = 512
VIEW_SIDE = 352
KEYPOINTS = 256  # About as dense as 1,024 in an image of 800x640.
TOLERANCE_PIXELS = 3


@dataclass(frozen=True)
class Pair:
    first: Tensor  # [1,1,H,W]
    second: Tensor
    homography: Tensor  # From the first image's pixels to the second's.


def validation_pairs(photos: Sequence[Image.Image], count: int) -> list[Pair]:
    """The same pairs whatever the run's seed, so that runs can be compared."""
    pairs = []
    for index in range(count):
        rng = generator(0, Stream.VALIDATION, index)
        image = photo_scene(rng, photos[index % len(photos)], SCENE_SIDE)
        scene = torch.from_numpy(np.array(image)) / 255
        cameras = random_cameras(rng, SCENE_SIDE / 2, SCENE_SIDE / 2, VIEW_SIDE)
        first, second = (degrade(rng, render(scene, camera, VIEW_SIDE)) for camera in cameras)
        pairs.append(Pair(first, second, cameras[1].inverse() @ cameras[0]))
    return pairs


def _features(network: nn.Module, image: Tensor, keypoints: int) -> tuple[Tensor, Tensor]:
    outputs = network(image)
    points = detect(outputs["logits"], keypoints)
    return points, sample_descriptors(outputs["descriptors"], points[None])[0]


@torch.no_grad()
def matching_accuracy(network: nn.Module, pair: Pair, keypoints: int = KEYPOINTS) -> float:
    """The share of mutual nearest neighbours that land within 3 pixels of the true place."""
    first_points, first_descriptors = _features(network, pair.first, keypoints)
    second_points, second_descriptors = _features(network, pair.second, keypoints)
    if len(first_points) == 0 or len(second_points) == 0:
        return 0.0
    similarity = first_descriptors @ second_descriptors.T
    nearest = similarity.argmax(1)
    mutual = similarity.argmax(0)[nearest] == torch.arange(len(nearest))
    errors = transform(pair.homography, first_points[mutual]) - second_points[nearest[mutual]]
    return float((errors.square().sum(1) <= TOLERANCE_PIXELS**2).float().mean())
