"""The heads against eager PyTorch, and their coordinates under each way of fitting an image."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from checks import assert_error, assert_refuses_to_start, save
from support import heads
from support.daemon import Daemon, npy
from support.heads import Constant, on_its_side
from support.keypoints import extract, gray_tensor
from support.pictures import encode, scene

pytestmark = pytest.mark.answers

NAMES = ["cat", "Ünïcode 猫", 'a "quoted" <name>', "", "dog"]
SEEN = 64  # the side of the made-up detectors' input
generator = torch.Generator().manual_seed(0)


def uniform(*shape):
    return torch.rand(shape, generator=generator)


def normal(*shape):
    return torch.randn(shape, generator=generator)


def crowd(count):
    """Boxes that overlap often, and reach past the edges."""
    return torch.cat([uniform(count, 2), 0.1 + 0.4 * uniform(count, 2)], 1)


V5 = torch.cat([crowd(600) * SEEN, uniform(600, 6)], 1)
V8 = torch.cat([crowd(600) * SEEN, uniform(600, 5) ** 3], 1).T.contiguous()
DETR = normal(50, 6) * 3, crowd(50)
LOGITS = normal(5, 16, 16)


class PixelsAsLogits(nn.Module):
    def forward(self, x):
        cells = F.pixel_unshuffle(x, 8)
        return torch.cat([cells * 8, cells[:, :1] * 0 + 6], 1), cells[:, :4] - 0.25


class Rows(nn.Module):
    """A gray float image is the output, so a request can bring any values."""

    def forward(self, x):
        return x[:, 0]


@dataclass
class Fit:
    """Where a manifest's input puts the 150x100 test picture, worked out by hand."""

    manifest: dict
    seen: tuple
    scaled: tuple
    corner: tuple = (0, 0)

    def to_image(self, edges):
        points = np.asarray(edges, float).reshape(-1, 2)
        return ((points - self.corner) * np.divide(SIZE, self.scaled)).reshape(np.shape(edges))


SIZE = 150, 100
SQUARE = {"width": SEEN, "height": SEEN}
FITS = {
    "stretch": Fit({"resize": "stretch"} | SQUARE, (64, 64), (64, 64)),
    "crop": Fit({"resize": "crop"} | SQUARE, (64, 64), (96, 64), (-16, 0)),
    "letterbox": Fit({"resize": "letterbox", "fill": 114} | SQUARE, (64, 64), (64, 43), (0, 10)),
    "padded": Fit({"max_side": 75, "multiple_of": 32, "fill": 114}, (96, 64), (75, 50)),
}
PICTURE = scene(*SIZE)


def models():
    identity = nn.Identity()
    classifier = nn.Sequential(nn.Conv2d(3, 5, 3), nn.AdaptiveMaxPool2d(1))
    yield "classifier", classifier, {"type": "classes", "labels": NAMES, "top_k": 3}
    for activation in "softmax", "sigmoid", "none":
        yield activation, identity, {"type": "classes", "activation": activation}
    for pool in "auto", "first", "mean", "max", "flatten":
        yield pool, identity, {"type": "embedding", "pool": pool}
    boxes = {"type": "boxes", "labels": NAMES}
    yield "yolov5", Constant(V5), boxes | {"layout": "yolov5"}
    named = {"layout": "yolov8", "predictions": "output1"}
    yield "yolov8", Constant(V5, V8.double()), boxes | named
    yield "detr", Constant(*DETR), boxes | {"layout": "detr"}
    sigmoid = {"layout": "detr", "activation": "sigmoid"}
    yield "sigmoid_detr", Constant(DETR[0][:, :5], DETR[1]), boxes | sigmoid
    yield (
        "any_boxes",
        Rows(),
        {"type": "boxes", "layout": "yolov8", "coordinates": "pixels"},
        {"color": "gray", "check_range": False},
    )
    yield "segmenter", nn.Conv2d(3, 5, 4, stride=4), {"type": "mask", "labels": NAMES}
    yield "any_mask", identity, {"type": "mask"}
    yield "many_classes", Constant(normal(300, 5, 7)), {"type": "mask"}
    yield "one_channel", Constant(LOGITS[:1]), {"type": "mask", "labels": ["road"]}
    yield "probability", Constant(LOGITS[0].sigmoid()), {"type": "mask", "activation": "none"}
    yield "class_map", Constant(LOGITS.argmax(0) - 1), {"type": "mask", "labels": NAMES}
    for name, fit in FITS.items():
        yield f"yolo_{name}", Constant(V8), {"type": "boxes", "layout": "yolov8"}, fit.manifest
        yield f"detr_{name}", Constant(*DETR), {"type": "boxes", "layout": "detr"}, fit.manifest
        yield f"mask_{name}", nn.Identity(), {"type": "mask"}, fit.manifest
        yield f"coarse_{name}", Constant(LOGITS), {"type": "mask"}, fit.manifest
        gray = fit.manifest | {"color": "gray"}
        yield f"points_{name}", PixelsAsLogits(), {"type": "keypoints"}, gray


@pytest.fixture(scope="module")
def modules():
    torch.manual_seed(0)
    return {name: rest for name, *rest in models()}


@pytest.fixture(scope="module")
def daemon(modules, tmp_path_factory):
    folder = tmp_path_factory.mktemp("heads")
    paths = [
        save(
            module,
            folder / f"{name}.pt",
            {"head": head, "max_batch": 1} | dict(zip(["input"], fit, strict=False)),
        )
        for name, (module, head, *fit) in modules.items()
    ]
    with Daemon(*paths) as daemon:
        yield daemon


def as_input(image):
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 255


def assert_matches(found, expected, labels=None):
    assert list(found) == [*expected, *["labels"] * (labels is not None)]
    for name, value in expected.items():
        value = np.asarray(value)
        assert found[name].dtype == ("int64" if name == "indices" else "float32")
        assert found[name].shape == value.shape
        atol = 1e-4 if name == "boxes" else 1e-7
        np.testing.assert_allclose(found[name], value, rtol=1e-5, atol=atol)
    if labels is not None:
        assert found["labels"].tolist() == [labels[i] for i in found["indices"]]


def best(scores, count):
    scores, indices = scores.sort(descending=True, stable=True)
    return {"indices": indices[:count], "scores": scores[:count]}


def test_a_classifier_gives_its_best_classes_with_their_labels(daemon, modules):
    with torch.no_grad():
        scores = modules["classifier"][0](as_input(PICTURE)).flatten().softmax(0)
    assert_matches(daemon.infer(encode(PICTURE), model="classifier"), best(scores, 3), NAMES)
    outputs = daemon.post(encode(PICTURE), model="classifier", top_k="all").json()["outputs"]
    assert outputs["labels"] == [NAMES[i] for i in best(scores, 5)["indices"]]
    nothing = daemon.post(encode(PICTURE), model="classifier", threshold=1).json()["outputs"]
    assert nothing == {"indices": [], "scores": [], "labels": []}


@pytest.mark.parametrize("activation", ["softmax", "sigmoid", "none"])
def test_classes_follow_activation_top_k_and_threshold(daemon, activation):
    logits = (torch.randn(1000) * 8).round() / 4  # with many ties
    logits = logits.sigmoid() if activation == "none" else logits
    scores = {"softmax": logits.softmax(0), "sigmoid": logits.sigmoid(), "none": logits}[activation]
    for query, count in [
        ({}, 5),
        ({"top_k": 1}, 1),
        ({"top_k": 77}, 77),
        ({"top_k": 1001}, 1000),
        ({"top_k": "all", "threshold": 0.01}, (scores > 0.01).sum()),
    ]:
        found = daemon.infer(npy(logits.numpy()), model=activation, **query)
        assert_matches(found, best(scores, count))


def test_saturated_scores_keep_their_order_and_nan_is_never_a_class(daemon):
    logits = np.float32([30, np.nan, 50, -np.inf, np.inf, 40])
    found = daemon.infer(npy(logits), model="sigmoid", top_k="all")
    assert found["indices"].tolist() == [4, 2, 5, 0, 3]
    assert found["scores"].tolist() == [1, 1, 1, 1, 0]
    assert daemon.infer(npy(logits), model="softmax")["indices"].shape == (0,)
    masked = daemon.infer(npy(np.float32([-np.inf, 1000, 1000])), model="softmax")
    assert (masked["indices"].tolist(), masked["scores"].tolist()) == ([1, 2, 0], [0.5, 0.5, 0])
    votes = daemon.infer(npy(np.int32([[0, 1, 0]])), model="none")
    assert (votes["indices"].tolist(), votes["scores"].tolist()) == ([1, 0, 2], [1, 0, 0])
    assert_error(daemon.post(npy(np.int32([[3, 9, 5]])), model="none"), 500, "bad_model", "holds 3")


@pytest.mark.parametrize(
    "pool, shape, reference",
    [
        ("auto", (33,), lambda x: x),
        ("auto", (1, 33), lambda x: x[0]),
        ("auto", (33, 4, 5), lambda x: x.mean((1, 2))),
        ("first", (7, 33), lambda x: x[0]),
        ("mean", (7, 33), lambda x: x.mean(0)),
        ("mean", (33, 2, 4, 5), lambda x: x.mean((1, 2, 3))),
        ("max", (7, 33), lambda x: x.amax(0)),
        ("max", (33, 4, 5), lambda x: x.amax((1, 2))),
        ("flatten", (3, 4, 5), lambda x: x.flatten()),
    ],
)
def test_an_embedding_is_pooled_and_normalised(daemon, pool, shape, reference):
    features = torch.randn(shape) + 1
    body, pooled = npy(features.numpy()), reference(features)
    assert_matches(daemon.infer(body, model=pool), {"embedding": F.normalize(pooled, dim=0)})
    assert_matches(daemon.infer(body, model=pool, normalize="false"), {"embedding": pooled})


def test_an_embedding_of_zeros_stays_so_and_one_of_nan_shows_it(daemon):
    assert daemon.infer(npy(np.zeros(3)), model="auto")["embedding"].tolist() == [0, 0, 0]
    tokens = np.float32([[1, 2], [np.nan, 1], [3, 0]])
    found = daemon.infer(npy(tokens), model="max", normalize=0)["embedding"]
    np.testing.assert_array_equal(found, [np.nan, 2])


QUERIES = [
    {},
    {"threshold": 0.05, "iou": 0.7},
    {"threshold": 0.1, "iou": 0.3, "per_class": False},
    {"iou": 0, "top_k": 4},
    {"threshold": 0, "iou": 1},
    {"threshold": 0, "iou": 1, "top_k": 3000},
    {"threshold": 1},
]
DETECTORS = {
    "yolov5": lambda **query: heads.yolov5(V5, **query),
    "yolov8": lambda **query: heads.yolov8(V8, **query),
    "detr": lambda **query: heads.detr(*DETR, **query),
    "sigmoid_detr": lambda **query: heads.sigmoid_detr(DETR[0][:, :5], DETR[1], **query),
}


@pytest.mark.parametrize("layout", DETECTORS)
def test_boxes_match_the_reference_in_each_layout(daemon, layout):
    limits = torch.tensor([60.0, 50, 60, 50])
    for query in QUERIES:
        expected = DETECTORS[layout](**query)
        assert bool(len(expected["boxes"])) == (query != {"threshold": 1})
        boxes = expected["boxes"]
        expected["boxes"] = boxes * limits if "detr" in layout else boxes.clamp(0 * limits, limits)
        found = daemon.infer(encode(scene(60, 50)), model=layout, **query)
        assert_matches(found, expected, NAMES)


def test_boxes_that_are_tied_touching_or_not_finite(daemon):
    rows = [
        [1, 1, 2, 2, 0.5, 0.5],  # the first of equal classes, and of equal boxes
        [1, 1, 2, 2, 0.5, 0],
        [1, 0.5, 2, 1, 0.4, 0],  # an overlap of exactly iou
        [np.nan, 1, 2, 2, 0.9, 0],
        [1, 1, np.inf, 2, 0.9, 0],
        [1, 1, 2, 2, np.nan, 0.3],
        [1, 1, 0, 0, 0.25, 0],  # a score of exactly the threshold
    ]
    found = daemon.infer(npy(np.float32(rows).T), model="any_boxes", iou=0.5)
    assert found["boxes"].tolist() == [[0, 0, 2, 2], [0, 0, 2, 1], [0, 0, 2, 2]]
    assert found["indices"].tolist() == [0, 0, 1]


def test_only_the_best_30000_candidates_are_considered(daemon):
    predictions = np.ones((5, 30001), np.float32)
    predictions[0, 0], predictions[0, 1] = 10, 20  # the only two that stand apart
    predictions[4, :2] = 0.5, 0.6
    found = daemon.infer(npy(predictions), model="any_boxes", max_side="none")
    assert found["boxes"][:, 0].tolist() == [0.5, 19.5]


def assert_mask(found, logits, labels=None, seen=None):
    """Rounding may decide between logits that are all but equal."""
    mask, classes = found["mask"], len(logits)
    assert mask.shape == logits.shape[1:] and mask.dtype == ("uint8" if classes < 256 else "uint16")
    seen = np.ones(mask.shape, bool) if seen is None else seen
    assert (mask[~seen] == np.iinfo(mask.dtype).max).all()
    chosen = logits.gather(0, torch.from_numpy(np.where(seen, mask, 0)).long()[None])[0]
    assert (logits.amax(0) - chosen)[seen].max() < 1e-4
    indices, areas = np.unique(mask[seen], return_counts=True)
    assert len(indices) > 1
    assert (found["indices"].tolist(), found["areas"].tolist()) == (list(indices), list(areas))
    assert labels is None or found["labels"].tolist() == [labels[i] for i in indices]


@pytest.mark.parametrize("size", [(148, 100), (151, 99), (9, 64)])
def test_a_mask_is_the_argmax_of_interpolated_logits(daemon, modules, size):
    picture = scene(*size)
    with torch.no_grad():
        logits = modules["segmenter"][0](as_input(picture))[0]
    found = daemon.infer(encode(picture), model="segmenter")
    assert_mask(found, heads.enlarge(logits, *size), NAMES)
    many = modules["many_classes"][0].first
    assert_mask(daemon.infer(encode(picture), model="many_classes"), heads.enlarge(many, *size))


@pytest.mark.parametrize("threshold", [0.5, 0.2, 0.7])
def test_one_channel_is_cut_at_the_threshold(daemon, threshold):
    for model, scores, labels in [
        ("one_channel", heads.enlarge(LOGITS[:1], *SIZE).sigmoid(), ["background", "road"]),
        ("probability", heads.enlarge(LOGITS[:1].sigmoid(), *SIZE), None),
    ]:
        found = daemon.infer(encode(PICTURE), model=model, threshold=threshold)
        assert_mask(found, torch.cat([torch.full_like(scores, threshold), scores]), labels)
    assert not daemon.infer(encode(PICTURE), model="one_channel", threshold=1)["mask"].any()
    assert daemon.infer(encode(PICTURE), model="one_channel", threshold=0)["mask"].all()


@pytest.mark.parametrize("size", [SIZE, (7, 5)])
def test_a_map_of_classes_is_sampled_at_pixel_centres(daemon, size):
    classes = (LOGITS.argmax(0) - 1)[None, None].float()
    expected = F.interpolate(classes, size[::-1], mode="nearest-exact")[0, 0].long().numpy()
    found = daemon.infer(encode(scene(*size)), model="class_map")
    np.testing.assert_array_equal(found["mask"], expected.astype(np.uint8), strict=True)
    assert found["labels"].tolist() == NAMES[:4] and found["areas"].sum() == (expected >= 0).sum()


def test_a_mask_takes_the_first_of_equals_and_never_a_nan(daemon):
    nan, inf = np.nan, np.inf
    pixels = [[1, 2, 2], [nan, 0, 1], [nan, nan, nan], [-inf, -inf, 0], [0, inf, 1], [0, 0, 3]]
    logits = np.float32([pixels, pixels[::-1]]).transpose(2, 0, 1)
    mask = daemon.infer(npy(logits), model="any_mask")["mask"]
    assert mask.tolist() == [[1, 2, 0, 2, 1, 2], [2, 1, 2, 0, 2, 1]]


BODIES = pytest.mark.parametrize(
    "body", [encode(PICTURE), on_its_side(PICTURE)], ids=["up", "exif"]
)


def as_seen(image, fit):
    """The model's input. Pillow's own resizing may differ from the daemon's by a level."""
    seen = Image.new(image.mode, fit.seen, (114,) * len(image.mode))
    seen.paste(image.resize(fit.scaled, Image.Resampling.BILINEAR), fit.corner)
    return seen


@BODIES
@pytest.mark.parametrize("name", FITS)
def test_boxes_are_in_the_image_as_sent(daemon, name, body):
    fit, yolo, detr = FITS[name], heads.yolov8(V8), heads.detr(*DETR)
    yolo["boxes"] = fit.to_image(yolo["boxes"]).clip(0, SIZE * 2)
    detr["boxes"] = fit.to_image(detr["boxes"].numpy() * (fit.seen * 2))
    assert detr["boxes"].min() < 0
    assert_matches(daemon.infer(body, model=f"yolo_{name}"), yolo)
    assert_matches(daemon.infer(body, model=f"detr_{name}"), detr)


def test_boxes_follow_a_requests_max_side(daemon):
    expected = heads.yolov5(V5)
    expected["boxes"] = (expected["boxes"].numpy() * 2).clip(0, SIZE * 2)
    assert_matches(daemon.infer(encode(PICTURE), model="yolov5", max_side=75), expected, NAMES)


def sample_at_pixels(logits, fit):
    """The logits at the centres of the picture's pixels, without the cells of padding."""
    coordinates, seen = [], []
    for axis in 0, 1:
        cells, side, start = logits.shape[2 - axis], fit.seen[axis], fit.corner[axis]
        centres = (torch.arange(SIZE[axis]) + 0.5) * fit.scaled[axis] / SIZE[axis] + start
        first, end = (
            np.floor(start * cells / side),
            np.ceil((start + fit.scaled[axis]) * cells / side),
        )
        coordinates.append((centres * cells / side).clamp(first + 0.5, end - 0.5) / cells * 2 - 1)
        seen.append((centres >= 0) & (centres < side))
    grid = torch.stack(torch.meshgrid(*coordinates, indexing="xy"), 2)[None]
    sampled = F.grid_sample(logits[None], grid, padding_mode="border", align_corners=False)[0]
    return sampled, (seen[1][:, None] & seen[0]).numpy()


@BODIES
@pytest.mark.parametrize("name", FITS)
def test_a_coarse_mask_is_in_the_image_as_sent(daemon, name, body):
    logits, seen = sample_at_pixels(LOGITS, FITS[name])
    assert seen.all() == (name != "crop")
    assert_mask(daemon.infer(body, model=f"coarse_{name}"), logits, seen=seen)


@pytest.mark.parametrize("name", ["stretch", "letterbox", "padded"])
def test_a_fine_mask_is_cut_from_its_padding_and_then_enlarged(daemon, name):
    fit = FITS[name]
    (left, top), (width, height) = fit.corner, fit.scaled
    logits = as_input(as_seen(PICTURE, fit))[0, :, top : top + height, left : left + width]
    best_two = heads.enlarge(logits, *SIZE).topk(2, dim=0)
    clear = (best_two.values[0] - best_two.values[1] > 4 / 255).numpy()
    mask = daemon.infer(encode(PICTURE), model=f"mask_{name}")["mask"]
    assert clear.mean() > 0.8 and (mask == best_two.indices[0].numpy())[clear].all()


@pytest.mark.parametrize("name", FITS)
def test_keypoints_are_in_the_image_as_sent_and_never_in_padding(daemon, name):
    """Dots on a dark ground, so that no rounding moves a peak. The padding is all peaks."""
    fit = FITS[name]
    dots = np.zeros(SIZE[::-1], np.uint8)
    for i, (x, y) in enumerate(np.ndindex(6, 4)):
        dots[12 + 24 * y : 14 + 24 * y, 14 + 24 * x : 16 + 24 * x] = 255 - 4 * i
    picture = Image.fromarray(dots)
    logits, descriptors = PixelsAsLogits()(gray_tensor(as_seen(picture, fit)))
    dense = {"logits": logits, "descriptors": descriptors}
    expected = extract(dense, "half_pixel", max_keypoints="all", threshold=0.003)
    points = fit.to_image(expected["keypoints"] + 0.5) - 0.5
    inside = ((points > -0.5) & (points < np.subtract(SIZE, 0.5))).all(1)
    assert inside.sum() >= 8 and inside.all() == (name in ("stretch", "crop"))

    query = {"model": f"points_{name}", "threshold": 0.003}
    found = daemon.infer(encode(picture), max_keypoints=4096, **query)
    assert len(found["keypoints"]) == inside.sum()
    distances = np.abs(found["keypoints"][:, None] - points[inside]).sum(2)
    nearest = distances.argmin(1)
    assert distances.min(1).max() < 1e-3
    np.testing.assert_allclose(found["scores"], expected["scores"][inside][nearest], rtol=0.1)
    wanted = expected["descriptors"][inside][nearest]
    np.testing.assert_allclose(found["descriptors"], wanted, atol=0.05)
    if daemon.model(query["model"])["device"] == "cpu":
        assert len(daemon.infer(encode(picture), max_keypoints=8, **query)["keypoints"]) == 8


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(3, 9, 8, stride=8)

    def forward(self, x):
        values = (self.convolution(x).flatten(2) * 6).sigmoid()
        return torch.cat([values[:, :4] * 40, values[:, 4:]], 1)


def test_each_request_in_a_batch_has_its_own_parameters_and_coordinates(tmp_path):
    head = {"type": "boxes", "layout": "yolov8", "labels": NAMES}
    path = save(Detector(), tmp_path / "m.pt", {"head": head, "input": FITS["letterbox"].manifest})
    requests = [(encode(scene(90 + 20 * i, 120, i)), query) for i, query in enumerate(QUERIES[:4])]
    with Daemon(path, "--max-batch", 1) as daemon:
        alone = [daemon.infer(body, **query) for body, query in requests]
    with (
        Daemon(path, "--max-batch", 4, "--max-wait-ms", 5000) as daemon,
        ThreadPoolExecutor(4) as pool,
    ):
        together = list(pool.map(lambda r: daemon.post(r[0], format="npz", **r[1]), requests))
    assert max(reply.timing()["batch"] for reply in together) > 1
    assert len({len(result["boxes"]) for result in alone}) > 2
    for reply, expected in zip(together, alone, strict=True):
        expected.pop("labels")
        assert_matches(reply.arrays(), expected, NAMES)


@pytest.mark.parametrize(
    "model, query",
    [
        ("classifier", {"top_k": 0}),
        ("classifier", {"iou": 0.5}),
        ("yolov5", {"iou": 1.5}),
        ("yolov5", {"layout": "detr"}),
        ("yolov5", {"top_k": 3001}),
        ("auto", {"normalize": "maybe"}),
        ("segmenter", {"threshold": "nan"}),
    ],
)
def test_a_wrong_parameter_is_named(daemon, jpeg, model, query):
    assert_error(daemon.post(jpeg, model=model, **query), 400, "bad_parameter", *query)


def test_an_output_that_goes_wrong_only_on_a_request_is_explained(daemon):
    reply = daemon.post(npy(np.zeros((2, 3), np.float32)), model="softmax")
    assert_error(reply, 500, "bad_model", "float32[2, 3]", '"logits"')


@pytest.mark.parametrize(
    "head, saying",
    [
        (
            {"type": "boxes"},
            '"layout" is missing; it must be yolov5, yolov8, end_to_end, detr or torchvision',
        ),
        ({"type": "mask", "labels": NAMES[:3]}, "5 classes, but there are 3 labels"),
    ],
)
def test_a_head_that_does_not_fit_its_model_stops_the_load(tmp_path, head, saying):
    """tests/unit/model/heads/test_heads.c has the other ways not to fit."""
    assert_refuses_to_start(
        save(Constant(LOGITS), tmp_path / "m.pt", {"head": head}), saying=saying
    )
