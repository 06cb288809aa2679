"""The same pixels mean the same in any layout, and a reply says where the model saw them."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from checks import assert_error, save
from support import oip
from support.daemon import Daemon, npy
from support.heads import on_its_side
from support.pictures import encode, scene
from support.triton import tensor, write_model

pytestmark = pytest.mark.answers

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
NORMALISED = {"resize": "stretch", "width": 12, "height": 8, "mean": MEAN, "std": STD}
PICTURE = scene(21, 17)
PIXELS = np.asarray(PICTURE)
PLANES = PIXELS.transpose(2, 0, 1)
SEEN = np.asarray(PICTURE.resize((12, 8), Image.Resampling.BILINEAR))
PREPARED = np.float32((SEEN / 255 - MEAN) / STD)
SQUARE = {"width": 64, "height": 64}
FITS = {
    "plain": {"color": "rgb"},
    "stretch": {"resize": "stretch"} | SQUARE,
    "letterbox": {"resize": "letterbox"} | SQUARE,
    "crop": {"resize": "crop", "short_side": 73} | SQUARE,
    "max_side": {"max_side": 100, "color": "rgb"},
    "multiple": {"short_side": 70, "multiple_of": 32},
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pixels")
    pictures = FITS | {
        "first": NORMALISED,
        "last": NORMALISED | {"layout": "nhwc"},
        "gray_last": {"color": "gray", "layout": "nhwc", "mean": 0.5, "std": 0.25},
        "data": {"color": "gray", "check_range": False},
    }
    for name, picture in pictures.items():
        save(nn.Identity(), folder / f"{name}.pt", {"input": picture})
    fit = {"resize": "crop", "short_side": 10, "width": 12, "height": 8, "color": "bgr"}
    save(nn.Identity(), folder / "bytes.pt", {"input": fit, "inputs": [{"dtype": "uint8"}]})
    same = nn.Conv2d(3, 3, 1, bias=False)
    same.weight.data = torch.eye(3)[:, :, None, None]
    save(same, folder / "bare.pt")
    save(nn.Identity(), folder / "tensors.pt")
    save(nn.Identity(), folder / "headed.pt", {"input": NORMALISED, "head": {"type": "embedding"}})
    for name, dims in {"triton": [3, -1, -1], "triton_last": [-1, -1, 3]}.items():
        config = "max_batch_size: 2 " + tensor("input", "input", dims)
        write_model(folder / name, nn.Identity(), config + tensor("output", "output0", dims))
    with Daemon(folder, "--max-batch", 1, "--threads", 1, "--kernels", "off") as daemon:
        yield daemon


def given(daemon, model, array):
    return daemon.infer(npy(array), model=model)["output0"]


def given_on_v2(daemon, model, batch):
    return oip.outputs_of(oip.post(daemon, model, oip.in_binary("input", batch)))["output0"]


def assert_near(found, expected, tolerance=1e-5):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, atol=tolerance)


@pytest.mark.parametrize(
    "model, expected",
    [
        ("bare", PLANES / 255),
        ("first", PREPARED.transpose(2, 0, 1)),
        ("last", PREPARED),
        ("triton", PLANES / 255),
        ("triton_last", PIXELS / 255),
    ],
)
def test_whole_pixels_are_an_image_in_any_layout(daemon, model, expected):
    for array in PIXELS, PLANES, PLANES[None], PIXELS[None], np.asfortranarray(PLANES):
        assert_near(given(daemon, model, array), expected)
        # Deep pixels are resized with no rounding.
        assert_near(given(daemon, model, array * np.uint16(257)), expected, 1.1 / 255 / min(STD))
    for array in PIXELS, PLANES:
        assert_near(given_on_v2(daemon, model, np.stack([array] * 2)), np.stack([expected] * 2))


def test_a_gray_plane_is_a_gray_image(daemon):
    assert_near(given(daemon, "bare", PLANES[:1]), PLANES[[0, 0, 0]] / 255)
    gray = np.asarray(PICTURE.convert("L"))[..., None]
    assert_near(given(daemon, "gray_last", PLANES), (gray / 255 - 0.5) / 0.25)


def test_a_model_of_bytes_or_of_other_tensors_gets_no_scaling(daemon):
    np.testing.assert_array_equal(given(daemon, "tensors", PLANES), PLANES, strict=True)
    expected = np.asarray(PICTURE.resize((12, 10), Image.Resampling.BILINEAR))[1:9, :, ::-1]
    found = given(daemon, "bytes", PLANES)
    np.testing.assert_array_equal(found, expected.transpose(2, 0, 1), strict=True)
    np.testing.assert_array_equal(given_on_v2(daemon, "bytes", found[None])[0], found, strict=True)


@pytest.mark.parametrize(
    "model, array, words",
    [
        ("bare", PLANES[:, :, :3], "first axis or its last"),
        ("bare", np.stack([PLANES] * 2), "one image"),
        ("bare", np.zeros((4, 8, 8), np.uint8), "one image"),
        ("bare", PLANES.astype(np.int64), "int64 has no known range"),
        ("bare", PIXELS.astype(np.int16), "int16 has no known range"),
        ("bare", PIXELS.astype(np.float32), "white is 1"),
        ("bare", PIXELS[..., 0].astype(np.float64), "white is 1"),
        ("bare", np.where(PIXELS > 200, np.nan, PIXELS), "white is 1"),
        ("last", PREPARED, "white is 1"),
        ("first", PLANES.astype(np.float32), "unscaled"),
        ("letterbox", PLANES.astype(np.float64), "unscaled"),
    ],
)
def test_pixels_of_unknown_meaning_are_refused(daemon, model, array, words):
    assert_error(daemon.post(npy(array), model=model), 400, "bad_array", words)


def test_a_file_of_floats_is_from_0_to_1_unless_the_model_takes_data(daemon):
    heights = PLANES[0] * np.float32(10) - 50
    file = b"Pf\n21 17\n-1\n" + heights[::-1].astype("<f4").tobytes()
    assert_error(daemon.post(file, model="bare"), 400, "bad_image", "white is 1", "check_range")
    for body in file, npy(heights), npy(heights[None]), npy(heights[None].astype(np.int16)):
        assert_near(daemon.infer(body, model="data")["output0"], heights[None])
    assert_near(given(daemon, "bare", heights[None].repeat(3, 0)), heights[None].repeat(3, 0), 1e-3)


def test_the_overshoot_of_a_resampling_passes(daemon):
    edges = Image.fromarray(np.float32(np.indices((4, 4)).sum(0) // 3 % 2))
    ringing = np.asarray(edges.resize((40, 40), Image.Resampling.LANCZOS))
    assert ringing.max() > 1.1 and ringing.min() < -0.1
    assert_near(given(daemon, "bare", ringing)[0], ringing)


@pytest.mark.parametrize("model", ["first", "last", "gray_last", "triton", "triton_last"])
def test_on_v2_a_tensor_that_follows_the_metadata_is_not_preprocessed(daemon, model):
    (declared,) = daemon.request("GET", f"/v2/models/{model}").json()["inputs"]
    assert declared["datatype"] == "FP32"
    shape = [2, *(3 if length < 0 else length for length in declared["shape"][1:])]
    for scale in 1, 255:
        batch = np.random.default_rng(0).random(shape, np.float32) * scale
        np.testing.assert_array_equal(given_on_v2(daemon, model, batch), batch, strict=True)


def test_on_v2_floats_in_another_layout_are_an_image(daemon):
    found = given_on_v2(daemon, "first", np.float32(SEEN[None] / 255))
    assert_near(found[0], PREPARED.transpose(2, 0, 1))


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("name", FITS)
def test_a_point_of_a_raw_output_maps_back_to_the_image(daemon, name, turned):
    centre = np.array([88.0, 41.0])
    x, y = np.meshgrid(np.arange(150) + 0.5 - centre[0], np.arange(101) + 0.5 - centre[1])
    spot = Image.fromarray(np.uint8(255 * np.exp(-(x**2 + y**2) / 50) + 0.5))
    reply = daemon.post(on_its_side(spot) if turned else encode(spot), model=name).json()
    seen, placed = np.array(reply["outputs"]["output0"])[0], reply["image"]["input"]
    assert seen.shape == (placed["height"], placed["width"])
    found = (np.indices(seen.shape)[::-1] * seen).sum((1, 2)) / seen.sum() + 0.5
    np.testing.assert_allclose((found - placed["offset"]) / placed["scale"], centre, atol=0.05)


def test_every_form_of_reply_places_the_image(daemon):
    body = encode(scene(128, 64))
    placed = {"width": 64, "height": 64, "offset": [0, 16], "scale": [0.5, 0.5]}
    image = {"width": 128, "height": 64, "orientation": 1, "input": placed}
    replies = [
        daemon.post(body, model="letterbox", format=f) for f in ("npz", "safetensors", "png")
    ]
    for reply in *replies, daemon.request("POST", "/predictions/letterbox", body):
        assert json.loads(reply.headers["Saccade-Result"])["image"] == image
    form = b'--b\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n' + body + b"\r\n"
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    lines = daemon.request("POST", "/infer?model=letterbox", form * 2 + b"--b--\r\n", headers)
    assert json.loads(lines.body.splitlines()[0])["image"] == image
    reply = oip.post(daemon, "letterbox", oip.files("input", body, body)).json()
    assert json.loads(reply["parameters"]["images"]) == [image, image]
    assert "input" not in daemon.post(body, model="headed").json()["image"]
