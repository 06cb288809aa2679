"""The committed superpoint-slim.pt. `pytest -s` prints its accuracy on each sequence."""

import numpy as np
import pytest
import torch

pytest.importorskip("PIL")

from PIL import Image

from command_helpers import REPOSITORY, load_model, manifest, members
from saccade.superpoint.manifest import keypoints_manifest
from saccade.training.run import DESCRIPTION
from saccade.training.student import Student
from saccade.training.validation import Pair, matching_accuracy

MODEL = REPOSITORY / "model/builtin/superpoint-slim.pt"
PAIRS = REPOSITORY / "../shared/data/pairs"


def test_file_is_small_and_is_what_the_trainer_writes():
    def shapes(network):
        return {name: tensor.shape for name, tensor in network.state_dict().items()}

    assert MODEL.stat().st_size < 2_000_000
    assert shapes(load_model(MODEL)) == shapes(Student().folded())
    assert manifest(MODEL) == keypoints_manifest(DESCRIPTION, "half_pixel")
    assert not [name for name in members(MODEL) if name.endswith(".debug_pkl")]


def gray(path):
    with Image.open(path) as image:
        return torch.from_numpy(np.array(image.convert("L")))[None, None] / 255


@pytest.mark.skipif(not PAIRS.is_dir(), reason="../shared/data/pairs is absent")
def test_matching_accuracy_on_the_oxford_sequences():
    network = load_model(MODEL)
    accuracies = []
    for name in ("bikes", "boat", "graf", "leuven"):
        first = gray(PAIRS / name / "img1.png")
        for n in range(2, 7):
            homography = torch.from_numpy(np.loadtxt(PAIRS / name / f"H1to{n}")).float()
            pair = Pair(first, gray(PAIRS / name / f"img{n}.png"), homography)
            accuracies.append(matching_accuracy(network, pair, keypoints=1024))
        print(name, np.round(accuracies[-5:], 2), f"{np.mean(accuracies[-5:]):.3f}")
    print(f"mean {np.mean(accuracies):.3f}")
    assert np.mean(accuracies) >= 0.40
