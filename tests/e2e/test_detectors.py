"""The boxes head's masks, keypoints and oriented boxes, and Ultralytics' metadata, on made-up
outputs. tests/models has the real exports."""

import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFilter
from torch import nn
from torch.nn import functional as F

import saccade
from checks import assert_error, save
from support import heads
from support.daemon import Daemon, npy
from support.heads import DIAMOND, DIAMOND_HEAD, OBJECTS_HEAD, Constant, Objects
from support.pictures import decode, encode

pytestmark = pytest.mark.pixels

SIDE, CLASSES, BOXES, POINTS, PROTOTYPES = 64, 3, 40, 4, 8
LETTERBOX = {"resize": "letterbox", "width": SIDE, "height": SIDE}
# It becomes 64x43, with 10 rows above.
SIZE = 211, 143
SCALE, TOP = torch.tensor([SIZE[0] / 64, SIZE[1] / 43]), 10
PICTURE = encode(Image.new("RGB", SIZE))
RANDOM = torch.Generator().manual_seed(0)
CENTRED = torch.rand(BOXES, 4, generator=RANDOM) * torch.tensor([64, 64, 20, 20]) + 2
SCORES = torch.rand(BOXES, CLASSES, generator=RANDOM)
EXTRA = {
    "pose": torch.rand(BOXES, POINTS, 3, generator=RANDOM) * torch.tensor([SIDE, SIDE, 1]),
    "segment": torch.randn(BOXES, PROTOTYPES, generator=RANDOM),
    "obb": torch.rand(BOXES, 1, generator=RANDOM) * 1.5,
}
MAPS = torch.randn(PROTOTYPES, 16, 16, generator=RANDOM)
ORDER = SCORES.amax(1).argsort(descending=True)
ABOUT = {"task": "detect", "imgsz": [SIDE, SIDE], "names": {"1": "b", "0": "a", "2": "c"}}
ODD_METADATA = {
    "unnamed": {key: ABOUT[key] for key in ("task", "imgsz")},
    "badly_named": ABOUT | {"names": {"0": "a", "7": "b", "x": 3}},
    "new_task": ABOUT | {"task": "depth"},
    "sizeless": ABOUT | {"imgsz": [0, 1e99]},
    "no_json": "{'task': 'detect",
}


def table(layout, task):
    extra = EXTRA[task].flatten(1)
    if layout == "end_to_end":
        box = CENTRED if task == "obb" else heads.corners(CENTRED)
        return torch.column_stack([box, *SCORES.max(1), extra])
    if layout == "yolov5":
        return torch.column_stack([CENTRED, torch.ones(BOXES), SCORES, extra])
    return torch.column_stack([CENTRED, SCORES, extra]).T.contiguous()


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.column_stack([CENTRED, SCORES]).T.contiguous())

    def forward(self, x):
        return self.table + 0 * x.mean((1, 2, 3))[:, None, None]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detectors")
    for layout in ("yolov5", "yolov8", "end_to_end"):
        for task in EXTRA:
            head = {"type": "boxes", "layout": layout, "task": task, "iou": 1}
            head |= {"keypoints": POINTS} if task == "pose" else {}
            model = Constant(table(layout, task), MAPS if task == "segment" else None)
            save(model, folder / f"{layout}-{task}.pt", {"input": LETTERBOX, "head": head})
    save(Objects(), folder / "objects.pt", {"head": OBJECTS_HEAD})
    save(Constant(DIAMOND), folder / "diamond.pt", {"head": DIAMOND_HEAD})
    for name, about in ({"described": ABOUT, "overruled": ABOUT} | ODD_METADATA).items():
        extra = {"config.txt": about if isinstance(about, str) else json.dumps(about)}
        torch.jit.save(torch.jit.script(Plain()), folder / f"{name}.torchscript", extra)
    (folder / "overruled.json").write_text('{"format": 1}')
    with Daemon(folder, "--threads", 1, "--kernels", "off") as daemon:
        yield daemon


def as_sent(points):
    return (points - torch.tensor([0, TOP])) * SCALE


def clipped(points):
    return as_sent(points).clamp(torch.zeros(2), torch.tensor(SIZE).float())


def assert_near(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-3)


layouts = pytest.mark.parametrize("layout", ["yolov5", "yolov8", "end_to_end"])


@layouts
def test_keypoints_are_in_the_image_as_sent(daemon, layout):
    found = daemon.infer(PICTURE, model=f"{layout}-pose", threshold=0)
    assert_near(found["boxes"], clipped(heads.corners(CENTRED).view(-1, 2, 2)).flatten(1)[ORDER])
    assert_near(found["keypoints"], clipped(EXTRA["pose"][ORDER, :, :2]))
    assert_near(found["keypoint_scores"], EXTRA["pose"][ORDER, :, 2])


@layouts
def test_oriented_boxes_are_in_the_image_as_sent(daemon, layout):
    found = daemon.infer(PICTURE, model=f"{layout}-obb", threshold=0)
    expected = torch.column_stack([as_sent(CENTRED[:, :2]), CENTRED[:, 2:] * SCALE, EXTRA["obb"]])
    assert_near(found["oriented_boxes"], expected[ORDER])
    np.testing.assert_array_equal(found["indices"], SCORES.argmax(1)[ORDER])


@layouts
def test_masks_are_interpolated_at_each_pixels_centre_and_cut_to_their_boxes(daemon, layout):
    y, x = torch.meshgrid(torch.arange(SIZE[1]), torch.arange(SIZE[0]), indexing="ij")
    grid = ((torch.stack([x, y], -1) + 0.5) / SCALE + torch.tensor([0, TOP])) / SIDE * 2 - 1
    maps = torch.einsum("bp,phw->bhw", EXTRA["segment"], MAPS)[None]
    logits = F.grid_sample(maps, grid[None], padding_mode="border", align_corners=False)[0]
    x0, y0, x1, y1 = clipped(heads.corners(CENTRED).view(-1, 2, 2)).flatten(1).T[..., None, None]
    masks = ((logits > 0) & (x >= x0) & (x < x1) & (y >= y0) & (y < y1))[ORDER].numpy()
    masks = masks[masks.any((1, 2))]
    with saccade.Client(daemon.url) as client:
        found = client.infer(PICTURE, model=f"{layout}-segment", threshold=0)
    assert 20 < len(masks) < BOXES and found.masks().shape == masks.shape
    assert (found.masks() != masks).sum() <= 2
    in_json = daemon.post(PICTURE, model=f"{layout}-segment", threshold=0).json()["outputs"]
    assert in_json["masks"] == found["masks"].tolist()


def test_no_box_leaves_every_output_empty(daemon):
    for task, output in {"pose": "keypoints", "segment": "masks", "obb": "oriented_boxes"}.items():
        outputs = daemon.post(PICTURE, model=f"yolov8-{task}", threshold=1).json()["outputs"]
        assert outputs[output] == outputs["boxes"] == []


def drawn_on_black(daemon, **query):
    reply = daemon.post(encode(Image.new("RGB", (240, 160))), format="png", **query)
    return np.array(decode(reply.body)).any(2)


def test_masks_and_keypoints_are_drawn(daemon):
    outlines = drawn_on_black(daemon, model="objects", outputs="boxes")
    masks = Objects().masks.any(0)[0].numpy()
    drawn = drawn_on_black(daemon, model="objects", outputs="boxes,masks")
    np.testing.assert_array_equal(drawn, outlines | masks)
    dots = drawn_on_black(daemon, model="objects", outputs="boxes,keypoints") & ~outlines
    assert dots[112, 28] and dots[80, 180] and dots.sum() < 100


def test_an_oriented_box_is_drawn_at_its_angle(daemon):
    drawn = drawn_on_black(daemon, model="diamond", outputs="boxes,oriented_boxes")
    outline = Image.new("L", (240, 160))
    ImageDraw.Draw(outline).polygon([(70, 90), (120, 40), (170, 90), (120, 140)], outline=255)
    assert drawn.sum() >= 190 and np.array(outline.filter(ImageFilter.MaxFilter(5)))[drawn].all()


def test_metadata_stands_in_for_a_manifest(daemon):
    found = daemon.post(PICTURE, model="described").json()["outputs"]
    expected = heads.yolov8(Plain().table, iou=0.7)
    assert found["labels"] == ["abc"[index] for index in expected["indices"]]
    assert_near(found["boxes"], clipped(expected["boxes"].view(-1, 2, 2)).flatten(1))
    assert list(daemon.infer(PICTURE, model="overruled")) == ["output0"]
    array = npy(np.zeros((3, SIDE, SIDE), np.float32))
    assert len(daemon.infer(array, model="described")["boxes"]) == len(expected["boxes"])


def test_v2_gives_a_tensor_the_raw_output_and_a_file_the_boxes(daemon):
    def outputs(tensor, data):
        header = json.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": len(data)}}]})
        sizes = {"Inference-Header-Content-Length": str(len(header))}
        reply = daemon.request("POST", "/v2/models/described/infer", header.encode() + data, sizes)
        return {output["name"]: output["data"] for output in reply.json()["outputs"]}

    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 3, SIDE, SIDE]}
    raw = outputs(tensor, bytes(12 * SIDE * SIDE))
    assert list(raw) == ["output0"]
    assert_near(raw["output0"], Plain().table.flatten())
    file = {"name": "x", "datatype": "BYTES", "shape": [1]}
    boxes = outputs(file, len(PICTURE).to_bytes(4, "little") + PICTURE)["boxes"]
    assert_near(boxes, daemon.infer(PICTURE, model="described")["boxes"].flatten())


@pytest.mark.parametrize("name", ODD_METADATA)
def test_metadata_that_is_odd_is_used_as_far_as_it_goes(daemon, name):
    expected = ["boxes", "scores", "indices"] if "named" in name else ["output0"]
    assert list(daemon.infer(PICTURE, model=name)) == expected


def test_a_task_that_the_model_lacks_is_refused(tmp_path):
    head = {"type": "boxes", "layout": "yolov8", "task": "segment"}
    path = save(Plain(), tmp_path / "plain.pt", {"input": LETTERBOX, "head": head})
    with pytest.raises(AssertionError, match="prototypes"):
        Daemon(path)


@pytest.mark.unsanitized
def test_masks_that_would_hold_the_worker_are_refused(tmp_path):
    everywhere = torch.tensor([[0, 0, SIDE, SIDE, 0.9, 0, 1]])
    head = {"type": "boxes", "layout": "end_to_end", "task": "segment"}
    manifest = {"input": LETTERBOX | {"resize": "stretch"}, "head": head}
    model = Constant(everywhere, torch.ones(1, 4096, 1))
    with Daemon(save(model, tmp_path / "a.pt", manifest)) as daemon:
        wide = encode(Image.new("L", (3_000_000, 2)))
        assert_error(daemon.post(wide), 413, "item_too_large", "top_k")
