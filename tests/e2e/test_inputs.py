"""What a model is given for each kind of input, against Pillow and NumPy."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from checks import assert_error
from codecs_built import needs_codec
from support.daemon import npy
from support.pictures import MODES, as_given, encode, scene

pytestmark = pytest.mark.pixels

models = pytest.mark.parametrize("model", MODES)


def given(echo, data, model, **query):
    return echo.infer(data, model=model, **query)["output0"]


def test_sixteen_bits_keep_their_precision(echo):
    samples = np.random.default_rng(0).integers(0, 65536, (9, 11), np.uint16)
    for data in (encode(Image.fromarray(samples)), npy(samples)):
        np.testing.assert_array_equal(given(echo, data, "gray")[0], samples / np.float32(65535))


@models
@pytest.mark.parametrize(
    ("size", "max_side", "inside"),
    [
        ((301, 200), 300, (300, 199)),
        ((97, 403), 50, (12, 50)),
        ((200, 400), 200, (100, 200)),
        ((200, 401), 200, (100, 200)),
        ((900, 2), 9, (9, 1)),
        ((40, 30), 41, (40, 30)),
    ],
)
def test_max_side_resizes_as_pillow_does(echo, model, size, max_side, inside):
    image = scene(*size)
    expected = image.convert(MODES[model]).resize(inside, Image.Resampling.BILINEAR)
    found = given(echo, encode(image), model, max_side=max_side)
    np.testing.assert_array_equal(found, as_given(expected, model))


def test_a_float_image_is_resized_without_rounding(echo):
    array = np.random.default_rng(0).random((90, 120), np.float32)
    expected = Image.fromarray(array).resize((50, 38), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(given(echo, npy(array), "gray", max_side=50)[0], expected, atol=1e-6)


@pytest.mark.unsanitized
def test_a_fifty_megapixel_photograph_is_ordinary(builtin):
    reply = builtin.post(encode(scene(816, 612).resize((8160, 6120)), "JPEG"), outputs="keypoints")
    assert reply.json()["image"] == {"width": 8160, "height": 6120, "orientation": 1}
    assert np.max(reply.json()["outputs"]["keypoints"], axis=0).min() > 5000


@pytest.mark.unsanitized
@pytest.mark.cpu_only
def test_a_fifty_megapixel_tiff_is_turned_and_scaled_as_pillow_does(echo):
    needs_codec("TIFF")
    large = scene(204, 153).resize((8160, 6120), Image.Resampling.NEAREST)
    data = encode(large, "TIFF", compression="packbits", tiffinfo={0x0112: 6})
    upright = large.convert("L").transpose(Image.Transpose.ROTATE_270)
    expected = as_given(upright.resize((300, 400), Image.Resampling.BILINEAR), "gray")
    np.testing.assert_array_equal(given(echo, data, "gray", max_side=400), expected)


def test_a_jpeg_with_a_cameras_harmless_quirks_is_read(echo, jpeg):
    expected = given(echo, jpeg, "rgb")
    tables = jpeg.index(b"\xff\xdb")
    padded = jpeg[:tables] + b"\0\0\0" + jpeg[tables:]
    for data in (padded, jpeg + b"a motion photo's video"):
        np.testing.assert_array_equal(given(echo, data, "rgb"), expected)
    ends_early = padded[:-200] + b"\xff\xd9"  # The harmless warning must not hide this one.
    assert_error(echo.post(ends_early, model="rgb"), 400, "bad_image", "damaged")
    assert_error(echo.post(padded[:-200], model="rgb"), 400, "bad_image", "cut short")


def test_a_pngs_compressed_text_is_never_inflated(echo):
    data = encode(scene(8, 8))
    chunk = b"zTXt" + b"key\0\0" + zlib.compress(bytes(64 << 20))
    bomb = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    np.testing.assert_array_equal(
        given(echo, data[:33] + bomb + data[33:], "rgb"), given(echo, data, "rgb")
    )


@models
def test_an_array_of_pixels_is_an_image(echo, model):
    for image in (scene(21, 17), scene(21, 17).convert("L")):
        pixels, expected = np.asarray(image), as_given(image, model)
        np.testing.assert_array_equal(given(echo, npy(pixels), model), expected)
        np.testing.assert_allclose(given(echo, npy(pixels / 255), model), expected, atol=0.51 / 255)
    reply = echo.post(npy(pixels.astype(np.int32)), model=model)
    assert_error(reply, 400, "bad_array", "int32", "uint8")


def test_a_channels_first_array_is_passed_as_it_is(echo):
    array = np.random.default_rng(0).normal(0, 100, (3, 5, 3)).astype(np.float32)
    reply = echo.post(npy(array), model="rgb").json()
    assert "image" not in reply
    np.testing.assert_array_equal(np.float32(reply["outputs"]["output0"]), array)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "dtype",
    ["?", "u1", "i1", ">i2", "<u2", "<i4", ">u4", ">i8", "<u8", "<f2", ">f2", "<f4", ">f4", "<f8"],
)
def test_arrays_in_any_order_and_type(echo, dtype, order):
    array = np.random.default_rng(0).uniform(0, 100, (2, 3, 4, 5)).astype(dtype, order=order)
    native = np.float32 if array.dtype.kind == "f" else array.dtype.newbyteorder("=")
    np.testing.assert_array_equal(
        given(echo, npy(array), "bare"), array.astype(native), strict=True
    )
    text = echo.post(npy(array), model="bare").json()["outputs"]["output0"]
    np.testing.assert_array_equal(np.array(text, native), array.astype(native))


def test_every_half_precision_value_and_later_npy_versions(echo):
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    file = io.BytesIO()
    np.lib.format.write_array(file, halves, version=(3, 0))
    np.testing.assert_array_equal(given(echo, file.getvalue(), "bare"), halves)


def test_special_values_in_json(echo):
    def text(array):
        return echo.post(npy(array), model="bare").json()["outputs"]["output0"]

    assert text(np.float32([np.nan, np.inf, -np.inf, 0.1])) == [None, None, None, 0.1]
    assert text(np.int64([2**63 - 1, -(2**53) - 1])) == [2**63 - 1, -(2**53) - 1]
    assert text(np.float32(2.5)) == 2.5


def test_an_item_larger_than_the_staging_ring_crosses_whole(echo):
    array = np.random.default_rng(0).random(1_500_001, np.float32)
    np.testing.assert_array_equal(given(echo, npy(array), "bare"), array)
