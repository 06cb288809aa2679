"""The training set: scenes with their keypoint labels, which are worked out once."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from saccade.training.labels import blob_keypoints
from saccade.training.scenes import photo_scene, synthetic_scene
from saccade.training.streams import Stream, generator


class Scene(TypedDict):
    pixels: Tensor  # [H,W], uint8
    keypoints: Tensor  # [K,3]: x, y, score


def label_scenes(photos: Sequence[Image.Image], count: int, seed: int) -> list[Scene]:
    """`count` scenes, photographs and synthetic ones in turn."""
    scenes = []
    for index in range(count):
        rng = generator(seed, Stream.SCENE, index)
        if index % 2 == 0:
            image = photo_scene(rng, photos[index // 2 % len(photos)])
        else:
            image = synthetic_scene(rng, photos)
        pixels = torch.from_numpy(np.array(image))
        scenes.append(Scene(pixels=pixels, keypoints=blob_keypoints(pixels[None, None] / 255)))
    return scenes
