"""A manifest's preprocessing, against the same steps in Pillow and NumPy."""

from unittest.mock import ANY

import numpy as np
import pytest
from PIL import Image, ImageOps
from torch import nn

from checks import assert_error, save
from support.daemon import Daemon, npy
from support.pictures import encode, scene

pytestmark = pytest.mark.answers

BICUBIC, BILINEAR = Image.Resampling.BICUBIC, Image.Resampling.BILINEAR
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
FRAME = {"width": 24, "height": 20}


def paste(image, size, corner, level):
    frame = Image.new("RGB", size, (level,) * 3)
    frame.paste(image, corner)
    return frame


def planes(image):
    return np.asarray(image).transpose(2, 0, 1) / 255


# What each manifest makes of a 101x60 image.
CASES = {
    "stretch": (
        {"resize": "stretch", **FRAME},
        lambda image: planes(image.resize((24, 20), BILINEAR)),
    ),
    "cover": (
        {"resize": "crop", **FRAME, "filter": "bicubic"},
        lambda image: planes(image.resize((34, 20), BICUBIC).crop((5, 0, 29, 20))),
    ),
    "crop": (
        {"resize": "crop", **FRAME, "short_side": 23},
        lambda image: planes(image.resize((38, 23), BILINEAR).crop((7, 2, 31, 22))),
    ),
    "crop_down": (
        {"resize": "crop", **FRAME, "short_side": 23, "crop_rounding": "down"},
        lambda image: planes(image.resize((38, 23), BILINEAR).crop((7, 1, 31, 21))),
    ),
    "letterbox": (
        {"resize": "letterbox", **FRAME, "fill": 114},
        lambda image: planes(paste(image.resize((24, 14), BILINEAR), (24, 20), (0, 3), 114)),
    ),
    "grow": ({"short_side": 80}, lambda image: planes(image.resize((134, 80), BILINEAR))),
    "capped": (
        {"short_side": 80, "max_side": 120},
        lambda image: planes(image.resize((120, 71), BILINEAR)),
    ),
    "padded": ({"multiple_of": 32}, lambda image: planes(ImageOps.expand(image, (0, 0, 27, 4)))),
    "normalised": (
        {"mean": MEAN, "std": STD},
        lambda image: ((np.asarray(image) / 255 - MEAN) / STD).transpose(2, 0, 1),
    ),
    "caffe": (
        {"color": "bgr", "range": 255, "mean": [104, 117, 123], "layout": "nhwc"},
        lambda image: np.asarray(image)[..., ::-1] - np.float64([104, 117, 123]),
    ),
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitting")
    for name, (picture, _) in CASES.items():
        save(nn.Identity(), folder / f"{name}.pt", {"input": picture})
    with Daemon(folder, "--max-batch", 1, "--max-pixels", 1_000_000) as daemon:
        yield daemon


@pytest.mark.parametrize("name", CASES)
def test_the_model_sees_what_pillow_would_give_it(daemon, name):
    image = scene(101, 60)
    reply = daemon.post(encode(image), model=name).json()
    assert reply["image"] == {"width": 101, "height": 60, "orientation": 1, "input": ANY}
    np.testing.assert_allclose(reply["outputs"]["output0"], CASES[name][1](image), atol=1e-5)


@pytest.mark.parametrize("name", ["letterbox", "caffe"])
def test_a_float_image_takes_the_same_steps(daemon, name):
    image = scene(101, 60)
    found = daemon.infer(npy(np.asarray(image) / 255), model=name)["output0"]
    np.testing.assert_allclose(found, CASES[name][1](image), atol=1.1 / 255)


def test_a_channels_first_array_skips_them(daemon):
    array = np.random.default_rng(0).random((3, 5, 4), np.float32)
    for name in ("crop", "normalised"):
        np.testing.assert_array_equal(daemon.infer(npy(array), model=name)["output0"], array)


def test_a_sliver_cannot_grow_without_bound(daemon):
    sliver = encode(Image.new("RGB", (9000, 1)))
    for name in ("grow", "crop"):
        assert_error(daemon.post(sliver, model=name), 413, "too_many_pixels", "once fitted")
    assert daemon.infer(sliver, model="letterbox")["output0"].shape == (3, 20, 24)
    assert_error(daemon.post(npy(np.zeros((0, 5))), model="crop"), 400, "image_too_small")


def test_max_side_is_refused_where_it_would_do_nothing(daemon):
    reply = daemon.post(encode(scene(30, 30)), model="crop", max_side=10)
    assert_error(reply, 400, "bad_parameter", "max_side", "24x20")
