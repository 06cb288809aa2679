"""format=png: each head's result on the image as sent, and an output that is itself an image."""

import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch import nn

from checks import assert_error, save
from support.daemon import Daemon, npy
from support.heads import Constant, on_its_side
from support.pictures import decode, encode, scene

pytestmark = pytest.mark.pixels

SIZE = 240, 160
PICTURE = scene(*SIZE)
LINE = 12  # the height of a line of text, at this size
ASCII = [chr(code) for code in range(33, 127)]
STRETCH = {"resize": "stretch", "width": 60, "height": 80}
# In the 60x80 input, and so [40, 40, 120, 100] and [160, 100, 240, 160] in the picture.
PREDICTIONS = torch.tensor([[20, 35, 20, 30, 0.9, 0], [55, 70, 30, 40, 0, 0.8]]).T.contiguous()
CLASS_MAP = torch.tensor([[0, 0], [1, 2]])


class Views(nn.Module):
    def forward(self, x):
        last = x.permute(0, 2, 3, 1)
        return {
            "stretched": x * 2 - 0.5,
            "bytes": (last * 255).round().to(torch.uint8),
            "bright": x[:, 0] > 0.5,
            "means": x.mean((2, 3)),
        }


class WithTable(nn.Module):
    def forward(self, x):
        return x.mean(3), x[:, 1:2]


class Means(nn.Module):
    def forward(self, x):
        return x.flatten(2).mean(2)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawing")
    glyphs = [*ASCII, "é", "猫", "x" * 1000]
    boxes = {"type": "boxes", "layout": "yolov8", "labels": ["cat", "dog"]}
    crop = {"resize": "crop", "width": 8, "height": 8}
    models = {
        "boxes": (Constant(PREDICTIONS), boxes, STRETCH),
        "mask": (Constant(CLASS_MAP), {"type": "mask"}, crop),
        "glyphs": (Constant(-torch.arange(97.0) / 99), {"type": "classes", "labels": glyphs}, {}),
        "embedding": (Constant(torch.tensor([2, 0, -1, -2.0])), {"type": "embedding"}, {}),
        "views": (Views(), {"type": "raw"}, {}),
        "with_table": (WithTable(), {"type": "raw"}, {}),
        "means": (Means(), {"type": "raw"}, {}),
        "caffe": (nn.Identity(), {"type": "raw"}, {"color": "bgr", "range": 255}),
    }
    paths = [
        save(module, folder / f"{name}.pt", {"head": head, "input": {"color": "rgb"} | fit})
        for name, (module, head, fit) in models.items()
    ]
    with Daemon(*paths, "--max-batch", 1) as daemon:
        yield daemon


def draw(daemon, body=None, **query):
    reply = daemon.post(body or encode(PICTURE), format="png", **query)
    assert (reply.status, reply.headers["Content-Type"]) == (200, "image/png"), reply.body
    return np.array(decode(reply.body))


def changed(drawn, picture=PICTURE):
    return (drawn != np.array(picture.convert("RGB"))).any(2)


def test_keypoints_are_dots_on_the_upright_picture_in_its_own_colours(builtin):
    query = {"max_keypoints": 30, "max_side": 120}
    drawn = draw(builtin, on_its_side(PICTURE), **query)
    points = np.floor(builtin.infer(encode(PICTURE), **query)["keypoints"] + 0.5).astype(int)
    assert len(points) == 30 and (drawn[points[:, 1], points[:, 0]] == (0, 255, 0)).all()
    y, x = changed(drawn).nonzero()
    assert np.abs(np.stack([x, y], 1)[:, None] - points).max(2).min(1).max() == 2


@pytest.mark.parametrize("kind", ["gray", "deep", "floats"])
def test_any_kind_of_picture_is_drawn_on_in_rgb(builtin, kind):
    gray = np.array(PICTURE.convert("L"))
    body, picture = {
        "gray": (encode(Image.fromarray(gray)), Image.fromarray(gray)),
        "deep": (encode(Image.fromarray(gray.astype(np.uint16) * 257)), Image.fromarray(gray)),
        "floats": (npy(np.array(PICTURE) / 255), PICTURE),
    }[kind]
    assert changed(draw(builtin, body, max_keypoints=1), picture).sum() == 21  # one dot


def test_accept_chooses_png_and_the_header_has_the_other_fields(builtin, jpeg):
    reply = builtin.request("POST", "/infer", jpeg, {"Accept": "image/png"})
    image = json.loads(reply.headers["Saccade-Result"])["image"]
    assert decode(reply.body).size == (image["width"], image["height"]) == (96, 72)


@pytest.mark.parametrize("scale, line", [(1, 1), (5, 3)])
def test_boxes_are_outlined_with_a_line_that_grows_with_the_picture(daemon, scale, line):
    picture = Image.new("RGB", (SIZE[0] * scale, SIZE[1] * scale), (1, 2, 3))
    expected = Image.new("1", picture.size)
    for edges in np.array([[40, 40, 120, 100], [160, 100, 240, 160]]) * scale:
        ImageDraw.Draw(expected).rectangle(list(edges - (0, 0, 1, 1)), outline=1, width=line)
    drawn = draw(daemon, encode(picture), model="boxes", outputs="boxes")
    np.testing.assert_array_equal(changed(drawn, picture), np.array(expected))


def test_outputs_chooses_what_a_boxs_tag_says(daemon):
    def tag_width(**query):
        return changed(draw(daemon, model="boxes", **query))[40 - LINE].sum()

    widths = [
        tag_width(),
        *(tag_width(outputs=f"boxes,{o}") for o in ("scores", "labels", "indices")),
    ]
    assert widths == [3 + 6 * len(text) for text in ("cat 0.90", "0.90", "cat", "#0")]
    drawn = draw(daemon, model="boxes")
    assert (drawn[70, 40] != drawn[130, 160]).any(), "each class has its own colour"
    reply = daemon.post(encode(PICTURE), model="boxes", format="png", outputs="scores")
    assert_error(reply, 400, "bad_parameter", "outputs", "boxes")


def test_a_mask_tints_each_class_but_the_first_and_shades_what_was_not_seen(daemon):
    picture = Image.new("RGB", SIZE, (100, 100, 100))
    drawn = draw(daemon, encode(picture), model="mask", outputs="mask")
    mask = daemon.infer(encode(picture), model="mask")["mask"]
    colours = {value: np.unique(drawn[mask == value], axis=0) for value in (0, 1, 2, 255)}
    assert all(len(colour) == 1 for colour in colours.values())
    assert (colours[0] == 100).all() and (colours[255] < 50).all()
    assert np.abs(colours[1].astype(int) - colours[2]).max() > 50
    legend = (draw(daemon, encode(picture), model="mask") != drawn).any(2)
    assert legend.any(1).nonzero()[0].tolist() == list(range(3 * LINE))


def test_every_printable_character_has_a_glyph_of_its_own(daemon):
    picture = Image.new("RGB", (80, 2 * 97 * LINE))
    drawn = draw(daemon, encode(picture), model="glyphs", top_k="all", outputs="labels")
    lines = (drawn[: 97 * LINE, :, 0] == 255).reshape(97, LINE, -1)
    assert all(line.any() and not line[:, 7:].any() for line in lines[:96])
    assert len({line.tobytes() for line in lines[:95]}) == 95
    assert (lines[94] == lines[95]).all(), "one box stands for any other character"
    assert lines[ASCII.index("L")].sum(0)[2:7].tolist() == [7, 1, 1, 1, 1]
    assert lines[96][:, 74:].any(), "a long label runs to the edge"


def test_a_caption_covers_half_of_the_height_at_most(daemon):
    rows = changed(draw(daemon, model="glyphs", top_k="all")).any(1).nonzero()[0]
    assert rows.tolist() == list(range(SIZE[1] // 2 // LINE * LINE))
    assert changed(draw(daemon, model="glyphs", threshold=1)).any(1).sum() == LINE


def test_an_embedding_is_a_strip_from_red_to_blue(daemon):
    drawn = draw(daemon, model="embedding")
    colours = [(255, 0, 0), (255, 255, 255), (128, 128, 255), (0, 0, 255)]
    assert (drawn[-20:] == np.repeat(colours, 60, axis=0)).all()
    assert not changed(drawn)[: -20 - LINE].any()


@pytest.mark.parametrize("model", ["boxes", "mask", "glyphs", "embedding"])
def test_one_pixel_is_enough_to_draw_on(daemon, model):
    assert draw(daemon, encode(scene(1, 1)), model=model).shape == (1, 1, 3)


def test_an_output_that_is_an_image_is_returned_as_one(daemon):
    pixels = np.array(PICTURE)
    stretched = draw(daemon, model="views", outputs="stretched")
    assert np.abs(stretched - np.clip(pixels * 2.0 - 127.5, 0, 255)).max() <= 0.5
    for expected, query in [
        (pixels, {"model": "views", "outputs": "bytes"}),
        ((pixels[..., 0] > 127) * 255, {"model": "views", "outputs": "bright"}),
        (pixels[..., 1], {"model": "with_table"}),
        (pixels, {"model": "caffe"}),
    ]:
        np.testing.assert_array_equal(draw(daemon, **query), expected)
    array = np.float32([[[np.nan, 0.2]], [[np.inf, -1]], [[1, 0]]]) * 255
    assert draw(daemon, npy(array), model="caffe").tolist() == [[[255, 255, 0], [0, 0, 51]]]


def test_what_cannot_be_drawn_is_refused_with_the_reason(daemon, jpeg):
    reply = daemon.post(jpeg, model="views", format="png")
    assert_error(reply, 400, "bad_parameter", "stretched is float32[3, 72, 96]", "choose one")
    reply = daemon.post(jpeg, model="means", format="png")
    assert_error(reply, 400, "bad_parameter", "output0 is float32[3]", "json")
    reply = daemon.post(npy(np.zeros((3, 8, 8), np.float32)), model="embedding", format="png")
    assert_error(reply, 400, "bad_parameter", "no image")
