"""torchvision's operator library in the daemon, and its suppression as a reference."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from torchvision.ops import batched_nms, box_convert
from torchvision.transforms.functional import to_tensor

import saccade
from models.tiny_detectors import detector
from support.daemon import Daemon
from support.pictures import encode, scene

OPERATORS = Path(torchvision.__file__).with_name("_C.so")


@pytest.mark.parametrize("flags", [(), ("--op-library", OPERATORS)], ids=["built-in", "library"])
def test_scripted_detector_runs_on_either_operators(tmp_path, flags, record_property):
    model = detector("FasterRCNN")
    example = [to_tensor(scene(128, 96))]
    exported = saccade.export(model, tmp_path / "rcnn.pt", example)
    assert exported.notes == () and exported.manifest["outputs"] == ["boxes", "labels", "scores"]

    images = [scene(128, 96, seed) for seed in range(6)] + [scene(75, 201), scene(333, 250)]
    with Daemon(exported.path, *flags) as daemon, ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(daemon.infer, map(encode, images)))
    assert len({len(reply["boxes"]) for reply in replies}) > 1
    largest = 0.0
    for image, found in zip(images, replies, strict=True):
        [expected] = model([to_tensor(image)])
        np.testing.assert_array_equal(found["labels"], expected["labels"])
        np.testing.assert_allclose(found["scores"], expected["scores"], atol=1e-4)
        largest = max(largest, float(np.abs(found["boxes"] - expected["boxes"].numpy()).max()))
    record_property("pixels", largest)
    assert largest < 0.01


class FirstBoxes(torch.nn.Module):
    """It cannot be scripted, since a scripted detector returns its losses too."""

    def __init__(self):
        super().__init__()
        self.detector = detector("FasterRCNN")

    def forward(self, image):
        return self.detector([image[0]])[0]["boxes"][None]


def test_wrapped_detector_is_traced_and_runs_on_the_built_in_operators(tmp_path):
    torch.manual_seed(0)
    model = FirstBoxes().eval()
    example = to_tensor(scene(128, 96))[None]
    path = saccade.export(model, tmp_path / "a.pt", example, fixed_size=True).path
    file, counts = torch.jit.load(path), set()
    with Daemon(path) as daemon:
        for picture in (scene(128, 96, seed) for seed in range(6)):
            image = to_tensor(picture)[None]
            expected = model(image)
            torch.testing.assert_close(file(image)["output0"], expected, atol=0.01, rtol=0)
            found = daemon.infer(encode(picture))["output0"]
            np.testing.assert_allclose(found, expected[0], atol=0.01, rtol=0)
            counts.add(expected.shape[1])
    assert len(counts) > 1


class MadeUp(torch.nn.Module):
    def __init__(self, predictions):
        super().__init__()
        self.register_buffer("predictions", predictions)

    def forward(self, image):
        return self.predictions.expand(image.shape[0], -1, -1)


@pytest.mark.parametrize("layout", ["yolov5", "yolov8"])
def test_boxes_head_suppresses_as_batched_nms(layout, tmp_path, record_property):
    count, side = 2000, 320
    # Crowded, and all within the rows that a 640x400 image fills once it is letterboxed.
    centres = torch.rand(count, 2) * torch.tensor([220, 100]) + torch.tensor([50, 110])
    boxes = torch.cat([centres, 20 + 70 * torch.rand(count, 2)], 1)
    objectness, classes = torch.rand(count, 1), torch.rand(count, 5) ** 3
    if layout == "yolov5":
        predictions, confidences = torch.cat([boxes, objectness, classes], 1), objectness * classes
    else:
        predictions, confidences = torch.cat([boxes, classes], 1).T.contiguous(), classes
    manifest = {
        "input": {"resize": "letterbox", "width": side, "height": side, "fill": 114},
        "head": {"type": "boxes", "layout": layout},
    }
    example = torch.rand(1, 3, side, side)
    saccade.export(MadeUp(predictions[None]), tmp_path / "yolo.pt", example, manifest=manifest)

    corners = box_convert(boxes, "cxcywh", "xyxy")
    as_sent = (corners - torch.tensor([0, 60, 0, 60])) * 2
    scores, indices = confidences.max(1)
    largest = 0.0
    with Daemon(tmp_path / "yolo.pt") as daemon:
        for threshold, iou, top_k in ((0.25, 0.45, 300), (0.6, 0.1, 300), (0.05, 0.8, 50)):
            passed = (scores > threshold).nonzero()[:, 0]
            kept = passed[batched_nms(corners[passed], scores[passed], indices[passed], iou)][
                :top_k
            ]
            found = daemon.infer(encode(scene(640, 400)), threshold=threshold, iou=iou, top_k=top_k)
            assert 10 < len(kept) < len(passed)
            np.testing.assert_array_equal(found["indices"], indices[kept])
            np.testing.assert_allclose(found["scores"], scores[kept], rtol=1e-6)
            largest = max(largest, float(np.abs(found["boxes"] - as_sent[kept].numpy()).max()))
    record_property("pixels", largest)
    assert largest < 1e-3
