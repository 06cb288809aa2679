"""Ultralytics' exports, served with no manifest, against its own predict on the same weights."""

import math
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

import saccade
from models import ultralytics_exports as exports
from support.daemon import Daemon
from support.pictures import encode, scene
from support.videos import clip, rgb

SIZE = [128, 160]
FORMS = {"raw": {}, "nms": {"nms": True}, "end2end": {"nms": False}, "dynamic": {"dynamic": True}}
FORMS["batch"] = {"batch": 4}
TASKS = ["", "-seg", "-pose", "-obb"]
FORMATS = ["onnx", "torchscript"]
# Every task in every form, and each of those in both formats.
DETECTORS = [
    (f"yolo{26 if form == 'end2end' else 11}n{task}", form, FORMATS[(row + column) % 2])
    for row, task in enumerate(TASKS)
    for column, form in enumerate(["raw", "nms", "end2end"])
]
DETECTORS += [("yolo11n-seg", "dynamic", "onnx")]
# As it is, halved, shrunk by no whole number, and enlarged. Where the padding is no whole number
# of a mask's cells, as for the last, Ultralytics interpolates twice and so blurs the masks.
PICTURES = [scene(160, 128), scene(320, 192, 1), scene(375, 500, 2), scene(80, 56, 3)]
UNEVENLY_PADDED = scene(211, 143, 4)
# Ultralytics uses what PyTorch has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ultralytics")

    def export(name, file_format, form="raw", size=SIZE):
        checkpoint = folder / f"{name}.pt"
        if not checkpoint.exists():
            exports.seeded(f"{name}.yaml", size, folder)
        path = folder / f"{name}-{form}.{file_format}"
        if not path.exists():
            shutil.move(exports.export(checkpoint, file_format, size, **FORMS[form]), path)
        return path

    return export


def boxes_of(prediction):
    return prediction.boxes if prediction.obb is None else prediction.obb


def clear_cut(prediction):
    """A score just above the threshold, in a gap that no rounding can cross."""
    lowest = np.sort([exports.THRESHOLD, *boxes_of(prediction).conf])[:5]
    gap = np.diff(lowest).argmax()
    return lowest[gap : gap + 2].mean()


def in_order_of(found, boxes, cut):
    """Boxes whose scores differ by a rounding may come in either order."""
    assert (found["scores"] > cut).sum() == len(boxes) and (np.diff(found["scores"]) <= 0).all()
    ours = np.column_stack([found["boxes"], found["indices"], found["scores"]])
    theirs = np.column_stack([boxes.xyxy, boxes.cls, boxes.conf])
    order = [np.abs(ours - row).max(1).argmin() for row in theirs]
    assert len(set(order)) == len(order)
    return np.array(order, int)


def compare(result, expected, names):
    cut = clear_cut(expected)
    expected = expected[boxes_of(expected).conf > cut]
    boxes = boxes_of(expected)
    order = in_order_of(result, boxes, cut)
    found = {name: output[order] for name, output in result.items()}
    np.testing.assert_array_equal(found["indices"], boxes.cls)
    assert found["labels"].tolist() == [names[index] for index in found["indices"]]
    np.testing.assert_allclose(found["scores"], boxes.conf, atol=1e-3)
    np.testing.assert_allclose(found["boxes"], boxes.xyxy, atol=0.1)
    if expected.obb is not None:
        np.testing.assert_allclose(found["oriented_boxes"][:, :4], boxes.xywhr[:, :4], atol=0.1)
        np.testing.assert_allclose(found["oriented_boxes"][:, 4], boxes.xywhr[:, 4], atol=1e-3)
    if expected.keypoints is not None:
        np.testing.assert_allclose(found["keypoints"], expected.keypoints.data[..., :2], atol=0.1)
        np.testing.assert_allclose(found["keypoint_scores"], expected.keypoints.conf, atol=1e-3)
    if expected.masks is not None:
        masks, wanted = result.masks()[order], expected.masks.data.numpy() > 0
        encoded = coco.encode(np.asfortranarray(masks.transpose(1, 2, 0), np.uint8))
        assert found["masks"].tolist() == [each["counts"].decode() for each in encoded]
        # Within half a cell of the padding, only the daemon looks at the cells beyond.
        edge = math.ceil(2 * max(masks.shape[1] / SIZE[0], masks.shape[2] / SIZE[1]))
        assert (masks != wanted)[:, edge:-edge, edge:-edge].sum() <= 1e-3 * wanted.sum()


@pytest.mark.parametrize(("name", "form", "file_format"), DETECTORS)
def test_detector_gives_what_predict_does(exported, name, form, file_format):
    path = exported(name, file_format, form)
    reference = exports.YOLO(path)
    pictures = PICTURES if "seg" in name else [*PICTURES, UNEVENLY_PADDED]
    with Daemon(path) as daemon, saccade.Client(daemon.url) as client:
        results = [client.infer(encode(picture)) for picture in pictures]
    assert sum(len(found["boxes"]) for found in results) > 20
    for picture, found in zip(pictures, results, strict=True):
        compare(found, exports.predict(reference, picture, imgsz=SIZE), reference.names)


@pytest.mark.parametrize("file_format", FORMATS)
def test_classifier_gives_what_predict_does(exported, file_format):
    path = exported("yolo11n-cls", file_format, size=[64, 64])
    reference = exports.YOLO(path)
    with Daemon(path) as daemon:
        for picture in PICTURES:
            found, expected = daemon.infer(encode(picture)), exports.predict(reference, picture)
            assert found["indices"].tolist() == expected.probs.top5
            np.testing.assert_allclose(found["scores"], expected.probs.top5conf, rtol=1e-3)


def test_export_for_a_batch_of_four_takes_one_image(exported):
    reference = exports.YOLO(exported("yolo11n", "onnx"))
    with Daemon(exported("yolo11n", "onnx", "batch")) as daemon:
        found = saccade.Client(daemon.url).infer(encode(PICTURES[1]))
    compare(found, exports.predict(reference, PICTURES[1]), reference.names)


@pytest.mark.parametrize(
    ("name", "form", "protocol"), [("yolo11n-seg", "nms", "http"), ("yolo11n-pose", "raw", "grpc")]
)
def test_its_own_triton_client_gets_the_raw_outputs(exported, name, form, protocol):
    path = exported(name, "onnx", form)
    reference = exports.YOLO(path)
    with Daemon(path) as daemon, saccade.Client(daemon.url) as client:
        remote = exports.YOLO(f"{daemon.url.replace('http', protocol)}/{path.stem}", reference.task)
        for picture in PICTURES:
            expected = exports.predict(remote, picture)
            assert expected.names == reference.names
            compare(client.infer(encode(picture)), expected, reference.names)


def test_clip_gets_each_frames_boxes(exported):
    path, video = exported("yolo11n", "onnx"), clip(".mp4", size="320x180", frames=4)
    reference = exports.YOLO(path)
    with Daemon(path) as daemon, saccade.Client(daemon.url) as client:
        results = list(client.infer_video(video))
    assert sum(len(found["boxes"]) for found in results) > 4
    for frame, found in zip(rgb(video), results, strict=True):
        expected = exports.predict(reference, Image.fromarray(frame))
        compare(found, expected, reference.names)


def test_checkpoint_is_refused_with_the_way_to_export_it(exported):
    checkpoint = exported("yolo11n", "onnx").with_name("yolo11n.pt")
    with pytest.raises(AssertionError, match="yolo export"):
        Daemon(checkpoint)


def test_semantic_segmentation_gives_what_predict_does(exported):
    path = exported("yolo26n-sem", "onnx")
    with Daemon(path) as daemon:
        found = daemon.infer(encode(PICTURES[0]))["mask"]
    expected = exports.predict(exports.YOLO(path), PICTURES[0]).semantic_mask.data.numpy()
    assert len(np.unique(expected)) > 1 and (found != expected).mean() < 1e-3
