"""Loading works out what a model gives to its head, or refuses and names the manifest's key."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from checks import as_input, assert_error
from support import heads
from support.daemon import Daemon, npy
from support.heads import Constant
from support.pictures import encode, scene

pytestmark = [pytest.mark.answers, pytest.mark.pixels]

SIDE = 64
PICTURE = scene(SIDE, SIDE)
FIXED = {"resize": "stretch", "width": SIDE, "height": SIDE}
NAMES = ["cat", "dog", "fox"]
torch.manual_seed(0)

SERVED, REFUSED = {}, {}


def serve(name, module, head, expected, config=None):
    """expected gets the picture as a batch of one, and gives the outputs."""
    SERVED[name] = (module, head, config, FIXED), expected


def refuse(name, module, head, key, config=None):
    REFUSED[name] = (module, head, config, FIXED), key


class Then(nn.Module):
    """For a step that TorchScript has no module for."""

    def __init__(self, step: str):
        super().__init__()
        self.step = step

    def forward(self, x):
        if self.step == "half":
            return x.to(torch.bfloat16)
        if self.step == "last":
            return x.permute(0, 2, 3, 1)
        if self.step == "argmax":
            return x.argmax(1).float()
        if self.step == "sigmoid_":
            x.sigmoid_()
            return x
        return x[:, 1:]


# Classes.

CLASSES = {"type": "classes", "top_k": "all"}


def classifier(count, *ending):
    last = nn.Linear(8, count)
    last.weight.data *= 8
    pool = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), *pool, last, *ending).eval()


def serve_classes(name, module, to_scores=lambda x: x, **keys):
    def expected(x):
        scores, indices = to_scores(module(x)[0].float()).sort(descending=True, stable=True)
        return {"indices": indices, "scores": scores}

    serve(name, module, CLASSES | keys, expected)


MEANS = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
GATED = nn.Sequential(nn.Conv2d(3, 3, 1), nn.Sigmoid(), *classifier(10)).eval()
serve_classes("logits", classifier(10), lambda x: x.softmax(0))
serve_classes("logits_within_0_and_1", MEANS, lambda x: x.softmax(0))
serve_classes("logits_after_a_gate", GATED, lambda x: x.softmax(0))
serve_classes("softmax", classifier(10, nn.Softmax(1)))
serve_classes("softmax_of_two", classifier(2, nn.Softmax(1)))
serve_classes("softmax_in_half", classifier(10, nn.Softmax(1), Then("half")))
serve_classes("softmax_less_its_background", classifier(10, nn.Softmax(1), Then("rest")))
serve_classes("log_softmax", classifier(10, nn.LogSoftmax(1)), torch.exp)
serve_classes("sigmoids", classifier(10, nn.Sigmoid()))
serve_classes("one_sigmoid", classifier(1, nn.Sigmoid()))
serve_classes("declared_scores", MEANS, activation="none")
UNTRAINED = nn.Sequential(nn.Conv2d(3, 3, 1), nn.Sigmoid(), MEANS, nn.Linear(3, 3)).eval()
UNTRAINED[-1].weight.data *= 0.01
UNTRAINED[-1].bias.data = torch.tensor([0.02, 0.08, 0.05])
RECTIFIED = nn.Sequential(UNTRAINED, nn.ReLU())
serve_classes("small_logits_after_a_gate", UNTRAINED, lambda x: x.softmax(0))
serve_classes("declared_small_logits", RECTIFIED, lambda x: x.softmax(0), activation="softmax")
serve_classes("three_sigmoids", nn.Sequential(UNTRAINED, nn.Sigmoid()))
serve_classes("sigmoids_in_place", nn.Sequential(UNTRAINED, Then("sigmoid_")))
refuse("small_logits_or_sigmoids", RECTIFIED, CLASSES, "activation")
refuse("one_logit", classifier(1), CLASSES, "activation")
refuse("clamped", classifier(10, nn.Hardtanh(0.0, 1.0)), CLASSES, "activation")
for name, module, activation in [
    ("softmax_twice", classifier(10, nn.Softmax(1)), "softmax"),
    ("sigmoid_twice", classifier(10, nn.Sigmoid()), "sigmoid"),
    ("logits_as_scores", classifier(10), "none"),
]:
    refuse(name, module, CLASSES | {"activation": activation}, "activation")


# Embeddings.

EMBEDDING = {"type": "embedding", "normalize": False}


class Tokens(nn.Module):
    def __init__(self, patch, leading):
        super().__init__()
        self.patches = nn.Conv2d(3, 6, patch, stride=patch)
        self.leading = nn.Parameter(torch.randn(1, leading, 6))

    def forward(self, x):
        tokens = self.patches(x).flatten(2).transpose(1, 2)
        return torch.cat([self.leading + tokens.amax(1, keepdim=True), tokens], 1)


def serve_embedding(name, module, reduce, **keys):
    serve(name, module, EMBEDDING | keys, lambda x: {"embedding": reduce(module(x)[0])})


for leading in 1, 2, 5:
    serve_embedding(f"class_token_of_{leading}", Tokens(8, leading), lambda x: x[0])
serve_embedding("class_token_and_a_remainder", Tokens(12, 1), lambda x: x[0])
serve_embedding("declared_mean", Tokens(8, 0), lambda x: x.mean(0), pool="mean")
serve_embedding("declared_first", Tokens(8, 0), lambda x: x[0], pool="first")
LAST = nn.Sequential(nn.Conv2d(3, 9, 8, stride=8), Then("last"))
serve_embedding("channels_first", LAST[0], lambda x: x.mean((1, 2)))
serve_embedding("channels_last", LAST, lambda x: x.mean((0, 1)))
serve_embedding("channels_last_max", LAST, lambda x: x.amax((0, 1)), pool="max")
serve_embedding("column", nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(2)), torch.flatten)
refuse("no_class_token", Tokens(8, 0), EMBEDDING, "pool")
refuse("no_class_token_and_a_remainder", Tokens(12, 0), EMBEDDING, "pool")
refuse("registers_alone", Tokens(8, 4), EMBEDDING, "pool")


# Boxes.

COUNT = 200
BOXES = torch.cat([16 + 32 * torch.rand(COUNT, 2), 4 + 28 * torch.rand(COUNT, 2)], 1)
CORNERS = heads.corners(BOXES)
SCORES, OBJECTNESS = torch.rand(COUNT, 3) ** 4, torch.rand(COUNT, 1)
COEFFICIENTS, PROTOTYPES = torch.randn(COUNT, 32), torch.randn(32, 4, 4)
POINTS = torch.cat([SIDE * torch.rand(COUNT, 2), torch.rand(COUNT, 1)], 1).repeat(1, 2)
ANGLES = torch.rand(COUNT, 1) * torch.pi - torch.pi / 4
V5, V8 = ({"type": "boxes", "layout": layout} for layout in ("yolov5", "yolov8"))
LABELS = {"labels": NAMES}


def config(task, **more):
    return {"task": task, "names": dict(enumerate(NAMES))} | more


def rows(*parts):
    return torch.cat(parts, 1)


def columns(*parts):
    return rows(*parts).T.contiguous()


def found_by_v8(_):
    return heads.yolov8(columns(BOXES, SCORES))


def found_by_v5(_):
    return heads.yolov5(rows(BOXES, OBJECTNESS, SCORES))


POSE = Constant(columns(BOXES, SCORES, POINTS))
ORIENTED = Constant(columns(BOXES, SCORES, ANGLES))
MILD = Constant(columns(BOXES, SCORES, COEFFICIENTS.sigmoid()), PROTOTYPES)
serve("pose_with_config", POSE, V8, found_by_v8, config("pose", kpt_shape=[2, 3]))
serve("pose_with_labels", POSE, V8 | LABELS, found_by_v8)
serve("segment", Constant(columns(BOXES, SCORES, COEFFICIENTS), PROTOTYPES), V8, found_by_v8)
serve("mild_segment_with_config", MILD, V8 | {"task": "detect"}, found_by_v8, config("segment"))
serve("mild_segment_with_labels", MILD, V8 | LABELS, found_by_v8)
SEGMENT_V5 = Constant(rows(BOXES, OBJECTNESS, SCORES, COEFFICIENTS), PROTOTYPES)
serve("segment_v5", SEGMENT_V5, V5, found_by_v5, {"names": NAMES})
serve("transposed", Constant(rows(BOXES, SCORES)), V8 | LABELS, found_by_v8)
serve("fractions", Constant(columns(BOXES / SIDE, SCORES)), V8, found_by_v8)
serve("foreign_config", Constant(columns(BOXES, SCORES)), V8, found_by_v8, "lr = 0.1")
LOGITS = Constant(columns(BOXES, SCORES.logit()))
serve("declared_logits", LOGITS, V8 | {"activation": "sigmoid"}, found_by_v8)
refuse("yolo_logits", LOGITS, V8, "activation")
refuse("yolo_twice", Constant(columns(BOXES, SCORES)), V8 | {"activation": "sigmoid"}, "activation")
refuse("pose", POSE, V8, "labels")
refuse("pose_as_v5", POSE, V5, "layout", config("pose", kpt_shape=[2, 3]))
refuse("mild_segment", MILD, V8, "labels")
refuse("oriented", ORIENTED, V8, "labels")
refuse("oriented_with_labels", ORIENTED, V8 | LABELS, "labels")
refuse("v5_as_v8", Constant(rows(BOXES, OBJECTNESS, SCORES)), V8, "layout")
refuse("v8_as_v5", Constant(columns(BOXES, SCORES)), V5, "layout")
ONE_BOX = rows(BOXES, SCORES) * (torch.arange(COUNT) == 0)[:, None]
refuse("one_box_transposed", Constant(ONE_BOX), V8, "layout")
refuse("one_box_of_v8_as_v5", Constant(columns(ONE_BOX)), V5, "layout")
refuse("transposed_fractions", Constant(rows(BOXES / SIDE, SCORES)), V8, "layout")
refuse("corners", Constant(columns(CORNERS, SCORES)), V8, "coordinates")
LARGE = BOXES + torch.tensor([0, 0, 44, 44])
serve(
    "sizes_above_all_centres",
    Constant(columns(LARGE, SCORES)),
    V8,
    lambda _: (
        (found := heads.yolov8(columns(LARGE, SCORES))) | {"boxes": found["boxes"].clamp(0, SIDE)}
    ),
)
refuse("undecoded", Constant(columns(torch.randn(COUNT, 4), SCORES)), V8, "coordinates")


def serve_end_to_end(name, head, classes, *extra, config=None, corners=CORNERS, given=None):
    table = rows(corners, OBJECTNESS, classes[:, None].float(), *extra)
    kept = table[table[:, 4].argsort(descending=True)][: (OBJECTNESS > 0.25).sum()]
    expected = {"boxes": kept[:, :4], "scores": kept[:, 4], "indices": kept[:, 5].long()}
    if given is not None:
        table[:, :4] = given
    serve(name, Constant(table, PROTOTYPES), head, lambda _: expected, config)


INDICES = torch.arange(COUNT) % 3
serve_end_to_end("end_to_end_as_v5", V5, INDICES)
serve_end_to_end("end_to_end_as_v8", V8 | LABELS, INDICES)
serve_end_to_end("end_to_end_of_one_class", V5, INDICES * 0)
serve_end_to_end("end_to_end_of_two_classes", V5, INDICES % 2)
serve_end_to_end("end_to_end_pose", V5, INDICES * 0, POINTS)
serve_end_to_end("end_to_end_segment", V8, INDICES % 2, COEFFICIENTS, config={"end2end": True})
serve_end_to_end("end_to_end_segment_of_two_classes", V5, INDICES % 2, COEFFICIENTS)
SOME_INVERTED = torch.cat([CORNERS[:20].roll(2, 1), CORNERS[20:]])
serve_end_to_end("end_to_end_with_some_inverted", V5, INDICES % 2, corners=SOME_INVERTED)
serve_end_to_end("end_to_end_centres", V5, INDICES, given=BOXES)
serve_end_to_end("rt_detr_of_two_classes", V5, INDICES % 2, given=BOXES / SIDE)
RT_DETR = config("detect", head="RTDETRDecoder", end2end=True)
serve_end_to_end("rt_detr_with_config", V8, INDICES, config=RT_DETR, given=BOXES / SIDE)
refuse(
    "end_to_end_oriented", Constant(rows(BOXES, OBJECTNESS, INDICES[:, None], ANGLES)), V5, "layout"
)
SURE = rows(BOXES, OBJECTNESS, torch.ones(COUNT, 1))
serve("v5_of_one_class", Constant(SURE), V5, lambda _: heads.yolov5(SURE))

DETR = {"type": "boxes", "layout": "detr"}
QUERIES = 3 * torch.randn(COUNT, 4)
FOCAL = 2 * torch.randn(COUNT, 4) - 4


def found_by_detr(_):
    return heads.detr(QUERIES, BOXES)


SOFTMAX = Constant(QUERIES.softmax(1), BOXES / SIDE)
serve("detr_softmax", SOFTMAX, DETR, found_by_detr)
serve("detr_declared_scores", SOFTMAX, DETR | {"activation": "none"}, found_by_detr)
SIGMOIDS = Constant(FOCAL.sigmoid(), BOXES / SIDE)
serve("detr_sigmoids", SIGMOIDS, DETR, lambda _: heads.sigmoid_detr(FOCAL, BOXES))
serve("detr_in_pixels", Constant(QUERIES, BOXES), DETR | {"coordinates": "pixels"}, found_by_detr)
refuse("detr_twice", SOFTMAX, DETR | {"activation": "softmax"}, "activation")
refuse("detr_focal", Constant(FOCAL, BOXES / SIDE), DETR, "activation")
refuse("detr_pixels", Constant(QUERIES, BOXES), DETR, "coordinates")


# Masks and keypoints.

MASK = {"type": "mask"}
BRIGHT = nn.Conv2d(3, 1, 1)
BRIGHT.weight.data.fill_(4.001)
BRIGHT.bias.data.fill_(-6)
EITHER = nn.Conv2d(3, 2, 1)
EITHER.weight.data = torch.cat([0 * BRIGHT.weight, BRIGHT.weight]).detach()
EITHER.bias.data = torch.tensor([0.0, -6])
for name, module in {
    "mask_logits": BRIGHT,
    "mask_sigmoid": nn.Sequential(BRIGHT, nn.Sigmoid()),
    "mask_half_of_a_softmax": nn.Sequential(EITHER, nn.Softmax(1), Then("rest")),
}.items():
    serve(name, module, MASK, lambda x: {"mask": (BRIGHT(x)[0, 0] > 0).byte()})
refuse(
    "mask_twice",
    nn.Sequential(BRIGHT, nn.Sigmoid()),
    MASK | {"activation": "sigmoid"},
    "activation",
)
CUBIC = nn.Sequential(nn.Conv2d(3, 1, 4, stride=4), nn.Sigmoid(), nn.Upsample(SIDE, mode="bicubic"))
CUBIC[0].weight.data = 30 * (torch.eye(4) - 0.25).expand(1, 3, 4, 4).clone()
serve("mask_with_overshoot", CUBIC, MASK, lambda x: {"mask": (CUBIC(x)[0, 0] > 0.5).byte()})
FAINT = nn.Sequential(BRIGHT, nn.Sigmoid(), nn.Conv2d(1, 1, 1))
FAINT[-1].weight.data.fill_(0.1)
FAINT[-1].bias.data.fill_(0.1)
for name, keys in {"mask_small_logits": {}, "mask_declared": {"activation": "sigmoid"}}.items():
    serve(name, FAINT, MASK | keys, lambda x: {"mask": (FAINT(x)[0, 0] > 0).byte()})
refuse("mask_logits_as_scores", BRIGHT, MASK | {"activation": "none"}, "activation")
refuse("mask_of_float_classes", Then("argmax"), MASK, "activation")
refuse("mask_channels_last", LAST, MASK, "logits")
CELLS = Constant(torch.randn(65, 8, 8).softmax(0), torch.randn(4, 8, 8))
refuse("keypoints_softmax", CELLS, {"type": "keypoints"}, "logits")


class Dark(nn.Module):
    """Gives its table only for a picture that is like none of loading's, and else zeros."""

    def __init__(self, table):
        super().__init__()
        self.register_buffer("table", table)

    def forward(self, x):
        level = x.mean((1, 2, 3))
        return torch.where(((level > 0.1) & (level < 0.3))[:, None, None], self.table, 0.0)


DARK = encode(Image.new("RGB", (SIDE, SIDE), (50, 50, 50)))
LATE = {
    "late_end_to_end": (Dark(torch.tensor([[8, 9, 30, 40, 0.7, 5]] * 2)), V5, None, FIXED),
    "late_with_labels": (Dark(torch.tensor([[8, 9, 30, 40, 0.7, 2]])), V8 | LABELS, None, FIXED),
    "late_score": (Dark(torch.tensor([[8, 9, 4, 4, 0.5, 1.5, 0]] * 2)), V5, None, FIXED),
    "late_class": (
        Dark(torch.tensor([[0.2, 1.5, 0]])),
        CLASSES | {"activation": "none"},
        None,
        FIXED,
    ),
    "late_nan_class": (Dark(torch.tensor([[3, np.nan, 0]])), CLASSES, None, FIXED),
    "late_nan_boxes": (Dark(torch.full((2, 7), np.nan)), V5, None, FIXED),
    "no_example": (nn.Identity(), CLASSES, None, {}),
    "no_example_sigmoid": (nn.Sigmoid(), CLASSES, None, {}),
    "no_example_tokens": (nn.Identity(), EMBEDDING, None, {}),
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settling")
    models = {name: model for name, (model, _) in (SERVED | REFUSED).items()} | LATE
    for name, (module, head, about, picture) in models.items():
        extra = {"saccade.json": json.dumps({"format": 1, "head": head, "input": picture})}
        if about:
            extra["config.txt"] = about if isinstance(about, str) else json.dumps(about)
        torch.jit.save(torch.jit.script(module), folder / f"{name}.pt", extra)
    with Daemon(folder, "--max-batch", 1, "--threads", 1, "--kernels", "off") as daemon:
        yield daemon


@pytest.mark.parametrize("name", SERVED)
def test_the_answer_is_the_models_own(daemon, name):
    with torch.no_grad():
        expected = SERVED[name][1](as_input(PICTURE))
    found = daemon.infer(encode(PICTURE), model=name)
    for output, values in expected.items():
        assert values.numel() and found[output].shape == values.shape
        tolerance = 1e-2 if "in_half" in name else 1e-4
        np.testing.assert_allclose(found[output], values, rtol=tolerance, atol=1e-5)


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_told_is_refused_at_load_with_its_key(daemon, name):
    reply = daemon.post(encode(PICTURE), model=name)
    assert_error(reply, 404, "unknown_model", f'"{REFUSED[name][1]}"', "the manifest's head")


def test_a_model_that_finds_nothing_at_load_is_read_from_each_reply(daemon):
    found = daemon.infer(DARK, model="late_end_to_end")
    assert found["boxes"].tolist() == [[8, 9, 30, 40]] * 2 and found["indices"].tolist() == [5, 5]
    assert daemon.infer(DARK, model="late_with_labels")["labels"].tolist() == ["fox"]
    empty = daemon.infer(encode(Image.new("RGB", (8, 8))), model="late_with_labels")
    assert empty["boxes"].shape == (0, 4)


@pytest.mark.parametrize("name", ["late_score", "late_class", "late_nan_class", "late_nan_boxes"])
def test_a_score_outside_0_and_1_is_an_error_of_that_request_alone(daemon, name):
    cause = "NaN" if "nan" in name else '"activation"'
    assert_error(daemon.post(DARK, model=name), 500, "bad_model", "output0", cause)
    assert daemon.post(encode(Image.new("RGB", (8, 8))), model=name).status == 200


def test_with_no_example_each_request_is_judged_alone(daemon):
    logits = torch.tensor([0.25, 0.75, 0.5])
    for _ in range(2):
        for sent in logits, logits.softmax(0):
            found = daemon.infer(npy(sent.numpy()), model="no_example")
            np.testing.assert_allclose(found["scores"], F.softmax(logits, 0)[[1, 2, 0]], rtol=1e-6)
    reply = daemon.post(npy(logits.numpy()), model="no_example_sigmoid")
    assert_error(reply, 500, "bad_model", '"activation"')
    reply = daemon.post(npy(np.ones((7, 5), np.float32)), model="no_example_tokens")
    assert_error(reply, 500, "bad_model", '"pool"')
