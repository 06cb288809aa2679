"""Each filter, up and down, against Pillow or OpenCV."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from checks import save
from support.daemon import Daemon, npy
from support.pictures import MODES, as_given, decode, encode

pytestmark = pytest.mark.pixels

FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
TARGET = (70, 37)
# Smaller, larger and equal along each axis, and on each side of the rule for which axis goes first.
SIZES = [(1, 1), (3, 4), (18, 30), (30, 90), (70, 11), (70, 140), (150, 37), (80, 57), (80, 58)]
SIZES += [(500, 2), (333, 257)]


@pytest.fixture(scope="module")
def stretchers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stretchers")
    stretch = {"resize": "stretch", "width": TARGET[0], "height": TARGET[1]}
    for name in (*FILTERS, "opencv"):
        for color in MODES:
            manifest = {"input": stretch | {"color": color, "filter": name}}
            save(torch.nn.Identity(), folder / f"{name}-{color}.pt", manifest)
    with Daemon(*folder.iterdir()) as daemon:
        yield daemon


@pytest.fixture
def cv2():
    return pytest.importorskip("cv2")  # A machine that only checks its GPU may lack it.


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("color", MODES)
def test_bytes_equal_pillows(stretchers, name, color):
    rng = np.random.default_rng(0)
    for width, height in SIZES:  # Noise makes the cubic overshoot both ends of the range.
        image = Image.fromarray(rng.integers(0, 256, (height, width, 3), np.uint8))
        expected = image.convert(MODES[color]).resize(TARGET, FILTERS[name])
        found = stretchers.infer(encode(image), model=f"{name}-{color}")["output0"]
        np.testing.assert_array_equal(found, as_given(expected, color), f"{width}x{height}")


@pytest.mark.parametrize("color", MODES)
def test_bytes_equal_opencvs(stretchers, cv2, color):
    rng = np.random.default_rng(0)
    for width, height in [*SIZES, (140, 74), (210, 111)]:
        image = Image.fromarray(rng.integers(0, 256, (height, width, 3), np.uint8))
        expected = Image.fromarray(cv2.resize(np.array(image.convert(MODES[color])), TARGET))
        found = stretchers.infer(encode(image), model=f"opencv-{color}")["output0"]
        np.testing.assert_array_equal(found, as_given(expected, color), f"{width}x{height}")


@pytest.mark.unsanitized
def test_a_photograph_large_enough_for_strips_equals_opencvs_too(stretchers, cv2):
    pixels = np.tile(
        np.random.default_rng(0).integers(0, 256, (103, 101, 3), np.uint8), (25, 40, 1)
    )
    file = encode(Image.fromarray(pixels), compress_level=1)
    expected = as_given(Image.fromarray(cv2.resize(pixels, TARGET)), "rgb")
    np.testing.assert_array_equal(stretchers.infer(file, model="opencv-rgb")["output0"], expected)


def test_floats_follow_opencv(stretchers, cv2):
    rng = np.random.default_rng(0)
    for width, height in SIZES[1:]:
        pixels = rng.random((height, width, 3), np.float32)
        found = stretchers.infer(npy(pixels), model="opencv-rgb")["output0"]
        expected = cv2.resize(pixels, TARGET).transpose(2, 0, 1)
        np.testing.assert_allclose(found, expected, atol=5e-5)


@pytest.mark.unsanitized
@pytest.mark.cpu_only
@pytest.mark.parametrize(("size", "orientation"), [((2_000_000, 1), 6), ((1, 1_100_000), 8)])
def test_a_side_of_millions_is_turned_and_resized(stretchers, size, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    ramp = np.linspace(0, 255, max(size)).astype(np.uint8).reshape(size[::-1])
    data = encode(Image.fromarray(ramp), exif=exif, compress_level=1)
    expected = ImageOps.exif_transpose(decode(data)).resize(TARGET, FILTERS["bilinear"])
    found = stretchers.infer(data, model="bilinear-gray")["output0"]
    np.testing.assert_array_equal(found, as_given(expected, "gray"))


@pytest.mark.parametrize("name", FILTERS)
def test_floats_are_neither_rounded_nor_clamped(stretchers, name):
    rng = np.random.default_rng(0)
    for width, height in SIZES[1:]:
        planes = rng.random((3, height, width), np.float32)
        expected = [Image.fromarray(plane).resize(TARGET, FILTERS[name]) for plane in planes]
        found = stretchers.infer(npy(np.dstack(planes)), model=f"{name}-rgb")["output0"]
        np.testing.assert_allclose(found, np.stack(expected), atol=2e-6)
