"""decode=reduced, against Pillow's draft."""

from unittest.mock import ANY

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from torch import nn

from checks import assert_error, assert_same_arrays, save
from support import oip
from support.daemon import Daemon
from support.pictures import MODES, as_given, decode, encode, scene
from support.streams import lines, tar

pytestmark = pytest.mark.pixels

BICUBIC, BILINEAR = Image.Resampling.BICUBIC, Image.Resampling.BILINEAR
# No divisor divides either side.
PICTURE = scene(331, 205)
JPEG = encode(PICTURE, "JPEG", quality=90)
REDUCED = {"decode": "reduced", "width": 24, "height": 20}
MANIFESTS = {
    "crop": {"input": REDUCED | {"resize": "crop", "short_side": 23, "filter": "bicubic"}},
    "letterbox": {"input": REDUCED | {"resize": "letterbox"}},
    "stretch": {"input": REDUCED | {"resize": "stretch", "width": 80}},
    "mask": {"input": REDUCED | {"resize": "letterbox"}, "head": {"type": "mask"}},
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reduced")
    for name, manifest in MANIFESTS.items():
        save(nn.Identity(), folder / f"{name}.pt", manifest)
    with Daemon(folder, "--max-batch", 1, "--workers", 1, "--max-pixels", 331 * 205) as daemon:
        yield daemon


def drafted(data, size, divisor, model="rgb", resample=BILINEAR):
    image = decode(data)
    width = image.width
    _, box = image.draft(MODES[model], size)
    assert box[2] == width / divisor
    return image.convert(MODES[model]).resize(size, resample, box)


def turned(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return encode(PICTURE, "JPEG", quality=90, exif=exif)


@pytest.mark.parametrize("model", MODES)
@pytest.mark.parametrize(
    ("size", "divisor"), [((165, 102), 2), ((83, 51), 2), ((82, 51), 4), ((40, 25), 8), ((9, 6), 8)]
)
def test_the_model_sees_pillows_draft(echo, model, size, divisor):
    files = [encode(PICTURE, "JPEG", subsampling=n, progressive=n == 1) for n in range(3)]
    files += [encode(PICTURE.convert(mode), "JPEG") for mode in ("L", "CMYK")]
    for data in files:
        found = echo.infer(data, model=model, max_side=size[0], decode="reduced")["output0"]
        np.testing.assert_array_equal(found, as_given(drafted(data, size, divisor, model), model))


@pytest.mark.parametrize(("data", "max_side"), [(JPEG, 166), (JPEG, "none"), (encode(PICTURE), 40)])
def test_it_leaves_alone_what_is_not_halved_or_no_jpeg(echo, data, max_side):
    query = {"model": "gray", "max_side": max_side}
    assert_same_arrays(echo.infer(data, decode="reduced", **query), echo.infer(data, **query))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_the_part_pixels_turn_with_the_image(echo, orientation):
    data = turned(orientation)
    query = {"model": "rgb", "max_side": 40, "decode": "reduced"}
    stored = drafted(data, (40, 25), 8)
    found = echo.infer(data, orient="stored", **query)["output0"]
    np.testing.assert_array_equal(found, as_given(stored, "rgb"))
    reply = echo.post(data, **query).json()
    width, height = ImageOps.exif_transpose(decode(data)).size
    assert reply["image"] == {
        "width": width,
        "height": height,
        "orientation": orientation,
        "input": ANY,
    }
    # Turned before it is resized, the image is rounded in another order.
    expected = as_given(ImageOps.exif_transpose(stored), "rgb")
    np.testing.assert_allclose(reply["outputs"]["output0"], expected, atol=1.1 / 255)


def test_a_manifest_makes_it_the_default(daemon):
    assert daemon.model("crop")["input"]["decode"] == "reduced"
    letterbox = Image.new("RGB", (24, 20))
    letterbox.paste(drafted(JPEG, (24, 15), 8), (0, 2))
    for name, expected in {
        "crop": drafted(JPEG, (37, 23), 8, resample=BICUBIC).crop((6, 2, 30, 22)),
        "letterbox": letterbox,
        "stretch": drafted(JPEG, (80, 20), 4),
    }.items():
        found = daemon.infer(JPEG, model=name)["output0"]
        np.testing.assert_array_equal(found, as_given(expected, "rgb"))
    found = daemon.infer(JPEG, model="stretch", decode="full")["output0"]
    np.testing.assert_array_equal(found, as_given(decode(JPEG).resize((80, 20), BILINEAR), "rgb"))


def test_the_upright_sides_choose_the_divisor(daemon):
    expected = ImageOps.exif_transpose(drafted(turned(6), (20, 80), 2))
    found = daemon.infer(turned(6), model="stretch")["output0"]
    np.testing.assert_allclose(found, as_given(expected, "rgb"), atol=1.1 / 255)


def test_keypoints_are_in_the_image_as_sent(builtin):
    found = builtin.infer(JPEG, max_side=150, decode="reduced")
    seen = builtin.infer(encode(drafted(JPEG, (150, 93), 2, "gray")))
    assert len(seen["keypoints"]) > 10
    expected = (seen["keypoints"] + 0.5) * (331 / 150, 205 / 93) - 0.5
    np.testing.assert_allclose(found["keypoints"], expected, atol=1e-3)
    np.testing.assert_array_equal(found["descriptors"], seen["descriptors"])


def test_a_mask_covers_the_image_as_sent(daemon):
    halves = Image.new("RGB", PICTURE.size, "red")
    halves.paste("blue", (221, 0, 331, 205))
    mask = daemon.infer(encode(halves, "JPEG"), model="mask")["mask"]
    assert mask.shape == (205, 331) and (mask[:, :218] == 0).all() and (mask[:, 224:] == 2).all()


def test_a_drawing_has_the_same_keypoints_on_the_whole_image(builtin):
    data = turned(6)
    query = {"max_side": 150, "max_keypoints": 3, "decode": "reduced"}
    drawn = np.asarray(decode(builtin.post(data, format="png", **query).body))
    changed = (drawn != np.asarray(ImageOps.exif_transpose(decode(data)))).any(2)
    marks = np.argwhere(changed)[:, None, ::-1]
    distances = np.linalg.norm(marks - builtin.infer(data, **query)["keypoints"], axis=2)
    assert distances.min(0).max() < 3 and distances.min(1).max() < 8


def test_every_route_takes_it(echo):
    expected = as_given(drafted(JPEG, (40, 25), 8), "rgb")
    query = {"max_side": 40, "decode": "reduced"}
    streamed = lines(echo.post(tar([JPEG]), model="rgb", **query).body)[0]["outputs"]
    image = oip.files(echo.model("rgb")["inputs"][0]["name"], JPEG)
    wrapped = oip.outputs_of(oip.post(echo, "rgb", image, parameters=query))
    predicted = echo.request("POST", "/predictions/rgb?max_side=40&decode=reduced", JPEG).json()
    for found in (streamed["output0"], wrapped["output0"][0], predicted):
        np.testing.assert_array_equal(np.float32(found), expected)


def test_limits_and_damage_are_judged_as_at_full_size(daemon):
    wider = encode(Image.new("RGB", (332, 205)), "JPEG")
    assert_error(daemon.post(wider, model="crop"), 413, "too_many_pixels", "332x205")
    assert_error(daemon.post(JPEG[:-2000] + JPEG[-2:], model="crop"), 400, "bad_image")
    assert_error(daemon.post(JPEG, model="crop", decode="half"), 400, "bad_parameter", "reduced")
