"""torchvision's detectors under the boxes head, with no operator library, against themselves."""

import json
from itertools import product

import numpy as np
import pytest
import torch
from pycocotools import mask as coco
from torch import nn
from torchvision.ops import nms
from torchvision.transforms.functional import to_tensor

import saccade
from models.tiny_detectors import detector
from support.daemon import Daemon
from support.pictures import encode, scene

SIZE = 128, 96
HEAD = {"type": "boxes", "layout": "torchvision", "threshold": 0}
# Tracing warns, and TorchScript is deprecated.
pytestmark = pytest.mark.filterwarnings("ignore")


def save(model, form, folder):
    """torch.export cannot follow these models."""
    path = folder / f"detector.{form.split()[0]}"
    image = to_tensor(scene(*SIZE))
    if form == "pt":
        torch.jit.script(model).save(path)
    else:
        example, sides = (image[None], [2, 3]) if "batch" in form else ([image], [1, 2])
        names = {"input_names": ["image"], "dynamic_axes": {"image": sides}}
        torch.onnx.export(model, (example,), path, dynamo=False, opset_version=17, **names)
    path.with_suffix(".json").write_text(json.dumps({"format": 1, "head": HEAD}))
    return path


def compare(found, expected):
    np.testing.assert_array_equal(found["indices"], expected["labels"])
    np.testing.assert_allclose(found["scores"], expected["scores"], atol=1e-4)
    np.testing.assert_allclose(found["boxes"], expected["boxes"], atol=0.01)
    assert ("masks" in found, "keypoints" in found) == (
        "masks" in expected,
        "keypoints" in expected,
    )
    if "masks" in expected:
        wanted = expected["masks"][:, 0].numpy() > 0.5
        for text, mask in zip(found["masks"].tolist(), wanted, strict=True):
            decoded = coco.decode({"counts": text, "size": list(mask.shape)})
            assert (decoded != mask).sum() <= 1
        assert wanted.any() and found.masks().shape == wanted.shape
    if "keypoints" in expected:
        np.testing.assert_allclose(found["keypoints"], expected["keypoints"][..., :2], atol=0.01)
        np.testing.assert_allclose(
            found["keypoint_scores"], expected["keypoints_scores"], atol=1e-4
        )


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        *product(["FasterRCNN", "MaskRCNN", "KeypointRCNN", "RetinaNet"], ["pt", "onnx"]),
        ("MaskRCNN", "onnx of a batch"),
    ],
)
def test_detector_gives_its_own_answer(kind, form, tmp_path):
    model = detector(kind)
    pictures = [scene(*SIZE, 1), scene(*SIZE, 2), scene(75, 201), scene(333, 250)]
    expected = [model([to_tensor(picture)])[0] for picture in pictures]
    with Daemon(save(model, form, tmp_path)) as daemon, saccade.Client(daemon.url) as client:
        results = list(client.infer_many(map(encode, pictures)))
        none, one = (
            client.infer(encode(pictures[0]), **o) for o in ({"threshold": 1}, {"top_k": 1})
        )
    for found, wanted in zip(results, expected, strict=True):
        assert len(wanted["boxes"]) > 1
        compare(found, wanted)
    assert list(none) == list(one) == list(results[0])
    assert {len(output) for output in none.values()} == {0}
    assert {len(output) for output in one.values()} == {1}


class Brightest(nn.Module):
    """A box around each of the first row's pixels."""

    def forward(self, images):
        scores, left = images[0][0, 0], torch.arange(SIZE[0]).float()
        boxes = torch.stack([left, 0 * left, left + 9, 0 * left + 9], 1).clamp(max=SIZE[0])
        kept = nms(boxes, scores * 0.5 + left * 1e-5, 0.5)
        return [{"boxes": boxes[kept], "labels": kept, "scores": scores[kept]}]


def test_exported_detector_of_a_list_takes_an_image(tmp_path):
    path, picture = tmp_path / "brightest.pt2", scene(*SIZE)
    torch.export.save(torch.export.export(Brightest(), ([to_tensor(picture)],)), path)
    with Daemon(path) as daemon:
        found = daemon.infer(encode(picture))
    [expected] = Brightest()([to_tensor(picture)])
    np.testing.assert_array_equal(found["boxes"], expected["boxes"])
