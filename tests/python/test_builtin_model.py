"""The committed superpoint-slim.pt. test_evaluate.py scores it on real scenes."""

import pytest

pytest.importorskip("PIL")

from command_helpers import load_model, manifest, members
from saccade.superpoint.manifest import keypoints_manifest
from saccade.training.run import DESCRIPTION
from saccade.training.student import Student
from support.daemon import BUILTIN_FILE


def test_file_is_small_and_is_what_the_trainer_writes():
    def shapes(network):
        return {name: tensor.shape for name, tensor in network.state_dict().items()}

    assert BUILTIN_FILE.stat().st_size < 4_000_000
    assert shapes(load_model(BUILTIN_FILE)) == shapes(Student().folded())
    assert manifest(BUILTIN_FILE) == keypoints_manifest(DESCRIPTION, "half_pixel")
    assert not [name for name in members(BUILTIN_FILE) if name.endswith(".debug_pkl")]
