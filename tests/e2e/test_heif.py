"""HEIC and AVIF files of several items: those that phones write, and those that misstate a size."""

import functools
import struct
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

from checks import assert_error
from codecs_built import needs_codec
from support.heif_files import (
    ALPHA,
    AVIF,
    HEIC,
    Item,
    box,
    coded,
    full_box,
    grid,
    heif,
    overlay,
    role,
)
from support.pictures import as_given, decode, encode, scene

pytestmark = pytest.mark.pixels

KINDS = {HEIC: "HEIF", AVIF: "AVIF"}
LARGER = (400, "bad_image", "larger than its boxes declare")
TOO_MUCH = (413, "too_many_pixels", "far more than its picture")


@pytest.fixture(params=KINDS, ids=KINDS.get)
def brand(request):
    needs_codec(KINDS[request.param])
    return request.param


@functools.cache
def small(brand, seed=0):
    return encode(scene(64, 64, seed), KINDS[brand], speed=10)


@functools.cache
def large(brand):
    options = {"speed": 10} if brand == AVIF else {"enc_params": {"preset": "ultrafast"}}
    return encode(Image.new("RGB", (768, 768), "teal"), KINDS[brand], **options)


def assert_shows(echo, data, expected, frames=None):
    reply = echo.post(data, model="rgb").json()
    assert "outputs" in reply, reply
    assert np.abs(np.float32(reply["outputs"]["output0"]) - expected).max() * 255 < 2.001
    assert reply["image"].get("frames") == frames


def pixels_of(data):
    return as_given(ImageOps.exif_transpose(decode(data)), "rgb")


@pytest.mark.parametrize("tiled", [False, True], ids=["whole", "grid"])
def test_a_gain_map_and_a_tone_map_leave_one_picture(echo, brand, tiled):
    """As from iOS 18, the gain map and the EXIF block belong to the tone map too."""
    picture = grid((128, 64), 2, [5, 6]) if tiled else coded(small(brand))
    gains = coded(small(brand, 1), links={b"auxl": [1, 3]}, hidden=True)
    gains.properties.append(role(b"urn:com:apple:photo:2020:aux:hdrgainmap"))
    curve = bytes(5) + b"\x40" + struct.pack(">II", 1, 1) * 7
    tone = Item(b"tmap", curve, picture.size, links={b"dimg": [1, 2]})
    exif = Item(b"Exif", bytes(4) + Image.Exif().tobytes()[6:], links={b"cdsc": [1, 3]})
    tiles = [coded(small(brand))] * 2 * tiled
    either = full_box(b"altr", struct.pack(">4I", 99, 2, 3, 1))
    data = heif(brand, picture, gains, tone, exif, *tiles, groups=either)
    assert_shows(echo, data, pixels_of(data))
    assert_shows(
        echo,
        data,
        pixels_of(heif(brand, grid((128, 64), 2, [2, 3]), *tiles) if tiled else small(brand)),
    )


def test_a_grid_of_many_tiles(echo, brand):
    tiles = [coded(small(brand, i % 2), hidden=True) for i in range(12)]
    data = heif(brand, grid((250, 180), 4, list(range(2, 14))), *tiles)
    assert_shows(echo, data, pixels_of(data))


def test_a_grid_whose_alpha_is_a_grid(echo, brand):
    alpha = grid((128, 64), 2, [5, 6])
    alpha.links[b"auxl"], alpha.properties = [1], [role(ALPHA)]
    tiles = [coded(small(brand, i % 2), hidden=True) for i in range(4)]
    data = heif(brand, grid((128, 64), 2, [3, 4]), alpha, *tiles)
    assert decode(data).mode == "RGBA"
    assert_shows(echo, data, pixels_of(data))


@pytest.mark.parametrize("colors", [(12, 13, 6, 128), (9, 16, 9, 128), (1, 1, 1, 0)], ids=str)
def test_the_colour_box_may_differ_from_the_coded_picture(echo, brand, colors):
    picture = coded(small(brand))
    picture.properties = [each for each in picture.properties if each[4:8] != b"colr"]
    picture.properties.append(box(b"colr", b"nclx" + struct.pack(">3HB", *colors)))
    assert_shows(echo, heif(brand, picture), pixels_of(heif(brand, picture)))


def test_only_pictures_of_their_own_are_frames(echo, brand):
    first, other = coded(small(brand)), coded(small(brand, 1))
    depth = coded(small(brand, 1), links={b"auxl": [1]})
    depth.properties.append(role(b"urn:mpeg:mpegB:cicp:systems:auxiliary:depth"))
    parts = [replace(other, links={b"thmb": [1]}), depth, replace(other, hidden=True)]
    assert_shows(echo, heif(brand, first, *parts), pixels_of(small(brand)))
    assert_shows(echo, heif(brand, first, *parts, other, other), pixels_of(small(brand)), 3)
    either = full_box(b"altr", struct.pack(">4I", 99, 2, 2, 1))
    assert_shows(echo, heif(brand, first, other, groups=either), pixels_of(small(brand)))


def test_no_image_may_be_larger_than_it_declares(echo, brand):
    honest, liar = coded(small(brand)), coded(large(brand), size=(64, 64))
    alpha = replace(liar, links={b"auxl": [1]}, properties=[*liar.properties, role(ALPHA)])
    copy = Item(b"iden", b"", (64, 64), links={b"dimg": [2]})
    for items in (
        [liar],
        [grid((128, 64), 2, [2, 3]), honest, liar],
        [overlay((64, 64), [2]), liar],
        [copy, liar],
        [honest, alpha],
        [grid((768, 768), 1, [2], stated=(64, 64)), coded(large(brand))],
        [overlay((9000, 9000), [2], stated=(64, 64)), honest],
    ):
        assert_error(echo.post(heif(brand, *items), model="rgb"), *LARGER)


def test_a_track_may_not_be_larger_than_it_declares(echo):
    needs_codec("AVIF")
    frames = [Image.new("RGB", (512, 512), color) for color in ("red", "blue")]
    data = bytearray(encode(frames[0], "AVIF", save_all=True, append_images=frames[1:], speed=10))
    at = data.index(struct.pack(">II", 512 << 16, 512 << 16), data.index(b"tkhd"))
    struct.pack_into(">II", data, at, 64 << 16, 64 << 16)
    assert_error(echo.post(bytes(data), model="rgb"), *LARGER)


def test_work_is_bounded_by_the_picture_and_the_file(echo, brand):
    tile, big = coded(small(brand)), coded(large(brand))
    padded = replace(tile, data=tile.data + bytes(200_000))
    for items in (
        [grid((64, 64), 10, [2] * 100), big],
        [overlay((64, 64), [2] * 100), big],
        [overlay((64, 64), [2] * 99), overlay((64, 64), [3] * 99), tile],
        [grid((1280, 1280), 20, [2] * 400), padded],
    ):
        assert_error(echo.post(heif(brand, *items), model="rgb"), *TOO_MUCH)
    chain = [Item(b"iden", b"", (64, 64), links={b"dimg": [i + 2]}) for i in range(9)]
    for items in ([*chain, tile], [replace(chain[0], links={b"dimg": [1]})]):
        assert_error(echo.post(heif(brand, *items), model="rgb"), 400, "bad_image", "chain")
    film = replace(tile, data=tile.data * 50)
    assert_error(echo.post(heif(brand, film), model="rgb"), 400, "bad_image", "many pictures")


def test_an_overlay_and_a_copy_are_read(echo):
    needs_codec("HEIF")
    for derived in (overlay((64, 64), [2]), Item(b"iden", b"", (64, 64), links={b"dimg": [2]})):
        data = heif(HEIC, derived, coded(small(HEIC)))
        assert_shows(echo, data, pixels_of(data))


@pytest.mark.parametrize(
    ("kind", "name"), [(b"jpeg", "JPEG"), (b"avc1", "H.264"), (b"vvc1", "VVC"), (b"unci", "raw")]
)
def test_another_codec_is_named(echo, kind, name):
    needs_codec("HEIF")
    data = heif(b"mif1", Item(kind, bytes(99), (64, 64)))
    assert_error(echo.post(data, model="rgb"), 415, "unsupported_format", name)
