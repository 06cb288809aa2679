"""A large image's time and memory: refused by its header, scaled in strips, and stopped."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from torch import nn

from checks import assert_error, save
from support import process
from support.daemon import Daemon, wait_until
from support.image_files import png_chunk
from support.pictures import as_given, decode, encode, scene
from support.wire import Wire, head

pytestmark = [pytest.mark.cpu_only, pytest.mark.pixels]

FITS = {
    "rgb": {"color": "rgb"},
    "gray": {"color": "gray"},
    "crop": {"resize": "crop", "width": 40, "height": 24, "short_side": 50, "filter": "bicubic"},
    "stretch": {"resize": "stretch", "width": 30, "height": 50},
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    return {
        name: save(nn.Identity(), folder / f"{name}.pt", {"input": {"color": "rgb"} | fit})
        for name, fit in FITS.items()
    }


@pytest.fixture(scope="module")
def tight(models):
    """The pixels of `large` do not fit in its memory."""
    with Daemon(*models.values(), "--max-memory", "20M", "--workers", 1) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def large():
    return Image.fromarray(np.tile(scene(353, 241), (11, 11, 1)))


def blank_png(width, height, bits=1, color=0, filter_type=0):
    row = bytes([filter_type]) + bytes((width * bits * (4 if color else 1) + 7) // 8)
    header = png_chunk(b"IHDR", struct.pack(">IIBB3x", width, height, bits, color))
    return b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", zlib.compress(row * height, 1))


def test_what_a_header_shows_is_refused_before_memory_is_taken(tight, builtin):
    """Once decoded, each would be refused for its memory."""
    long = blank_png(30_000_000, 1)
    for model in FITS:
        assert_error(tight.post(long, model=model), 413, "too_many_pixels", "pixels a side")
    sliver = b"P4 8 3000000\n" + bytes(3_000_000)
    assert_error(tight.post(sliver, model="crop"), 413, "too_many_pixels", "once fitted", "crop it")
    # Its data is not even looked at.
    thin = blank_png(4, 3000)[:-20] + bytes(20)
    assert_error(builtin.post(thin), 400, "image_too_small", "send a larger one")


@pytest.mark.unsanitized
@pytest.mark.parametrize("orientation", range(1, 9))
def test_strips_give_the_pixels_of_the_whole(tight, large, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encode(large, "JPEG", exif=exif)
    upright = ImageOps.exif_transpose(decode(data))
    wide = upright.width > upright.height
    size = (300, 205) if wide else (205, 300)
    gray = upright.convert("L").resize(size, Image.Resampling.BILINEAR)
    found = tight.infer(data, model="gray", max_side=300)["output0"]
    np.testing.assert_array_equal(found, as_given(gray, "gray"))
    size, box = ((73, 50), (16, 13, 56, 37)) if wide else ((50, 73), (5, 24, 45, 48))
    cropped = upright.resize(size, Image.Resampling.BICUBIC).crop(box)
    found = tight.infer(data, model="crop")["output0"]
    np.testing.assert_array_equal(found, as_given(cropped, "rgb"))


@pytest.mark.unsanitized
@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_so_they_do_when_the_height_is_scaled_first(tight, large, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    shape = (241 * 121, 353) if orientation < 5 else (353, 241 * 121)
    data = encode(Image.fromarray(np.asarray(large).reshape(*shape, 3)), "JPEG", exif=exif)
    expected = ImageOps.exif_transpose(decode(data)).resize((30, 50), Image.Resampling.BILINEAR)
    found = tight.infer(data, model="stretch")["output0"]
    np.testing.assert_array_equal(found, as_given(expected, "rgb"))


@pytest.mark.unsanitized
def test_max_side_is_suggested_only_where_it_helps(tight):
    picture = Image.new("RGB", (3900, 2600), (90, 120, 30))
    for data in (encode(picture, "JPEG"), encode(picture, compress_level=1)):
        assert_error(tight.post(data, model="rgb"), 413, "item_too_large", "max_side")
        found = tight.infer(data, model="rgb", max_side=6)["output0"]
        np.testing.assert_array_equal(found, as_given(decode(data).resize((6, 4)), "rgb"))
    for data, query in (
        (encode(picture, "JPEG", progressive=True), {}),
        (encode(picture, "JPEG"), {"format": "png"}),
        (bytes(21 << 20), {}),
    ):
        reply = tight.post(data, model="rgb", **query)
        assert_error(reply, 413, "item_too_large", "raise --max-memory")
        assert "max_side" not in reply.json()["error"]
    reply = tight.post(b"P5 60000 60000 255\n", model="rgb")
    assert reply.status == 413 and "--max-pixels" not in reply.json()["error"]
    assert_error(tight.post(encode(picture, "JPEG")[:-99], model="crop"), 400, "bad_image")


@pytest.fixture(scope="module")
def slow():
    """Each byte goes through PNG's slowest filter."""
    return blank_png(6000, 6000, 8, color=6, filter_type=4)


@pytest.mark.unsanitized
def test_a_decode_stops_with_its_client_or_its_deadline(tight, slow):
    pid = tight.process.pid

    def ticks_for(ask):
        before = process.cpu_ticks(pid)
        ask(before)
        wait_until(lambda: process.is_idle(pid, "saccade-codec"), "the decode to end")
        return process.cpu_ticks(pid) - before

    def leave(before):
        with Wire(tight) as wire:
            wire.send(head(len(slow), "model=stretch") + slow)
            wait_until(lambda: process.cpu_ticks(pid) > before, "the decode to begin")

    def time_out(_):
        assert tight.post(slow, model="stretch", timeout_ms=30).status == 504

    whole = ticks_for(lambda _: tight.infer(slow, model="stretch"))
    assert ticks_for(leave) < whole / 2
    assert ticks_for(time_out) < whole / 2


@pytest.mark.unsanitized
def test_the_hang_check_sees_a_long_decode(models, slow):
    with Daemon(models["stretch"], "--hang-timeout-s", 0.1) as daemon:
        wait_until(lambda: daemon.post(encode(scene(8, 8))).status == 200, "a slow warm-up to end")
        assert_error(daemon.post(slow), 503, "model_hung", "decoding for more than 0.1 s")
        wait_until(lambda: daemon.post(encode(scene(8, 8))).status == 200, "the decode to end")
