"""The optional decoders stay within --max-memory, and stop with their request."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from checks import assert_error
from codecs_built import needs_codec
from support import process
from support.daemon import Daemon, wait_until
from support.heif_files import AVIF, HEIC, coded, grid, heif
from support.pictures import encode

pytestmark = [pytest.mark.pixels, pytest.mark.unsanitized, pytest.mark.cpu_only]
imagecodecs = pytest.importorskip("imagecodecs")
tifffile = pytest.importorskip("tifffile")

TILE = np.random.default_rng(0).integers(0, 64, (256, 256), np.uint8)
SIDE = 256 * 20


def tiled_heif(brand, kind):
    tile = coded(encode(Image.fromarray(TILE), kind, speed=10, quality=60), hidden=True)
    return heif(brand, grid((SIDE, SIDE), 20, list(range(2, 402))), *[tile] * 400)


def tiled_tiff():
    file, tile = io.BytesIO(), imagecodecs.lzma_encode(TILE // 16)
    layout = {"shape": (SIDE, SIDE), "dtype": "u1", "tile": TILE.shape, "compression": "lzma"}
    tifffile.imwrite(file, iter([bytes(tile)] * 400), **layout)
    return file.getvalue()


def tiled_jpeg_2000():
    data = bytearray(encode(Image.fromarray(TILE // 32), "JPEG2000", no_jp2=True))
    struct.pack_into(">II", data, 8, SIDE, SIDE)
    start = data.index(b"\xff\x90")
    tiles = (b"\xff\x90\0\x0a" + struct.pack(">H", i) + data[start + 6 : -2] for i in range(400))
    return bytes(data[:start]) + b"".join(tiles) + b"\xff\xd9"


LARGE = {
    "HEIF": lambda: tiled_heif(HEIC, "HEIF"),
    "AVIF": lambda: tiled_heif(AVIF, "AVIF"),
    "TIFF": tiled_tiff,
    "JPEG2000": tiled_jpeg_2000,
    "JXL": lambda: imagecodecs.jpegxl_encode(
        np.tile(TILE // 16, (20, 20)), lossless=True, effort=1
    ),
}


@pytest.fixture(scope="module", params=LARGE)
def large(request):
    needs_codec(request.param)
    return bytes(LARGE[request.param]())


@pytest.fixture(scope="module")
def tight(identities):
    with Daemon(identities["gray"], "--max-memory", "32M", "--workers", 1) as daemon:
        yield daemon


def test_a_decode_stops_at_its_deadline(echo, large):
    pid = echo.process.pid

    def ticks_for(status, **query):
        before = process.cpu_ticks(pid)
        assert echo.post(large, model="gray", max_side=8, **query).status == status
        wait_until(lambda: process.is_idle(pid, "saccade-codec"), "the decode to end")
        return process.cpu_ticks(pid) - before

    whole = ticks_for(200)
    assert ticks_for(504, timeout_ms=20) < whole / 2 + 3


def test_a_picture_that_does_not_fit_is_refused_within_the_limit(tight, large):
    before = process.memory_mb(tight.process.pid, "VmHWM")
    assert_error(tight.post(large), 413, "item_too_large")
    assert process.memory_mb(tight.process.pid, "VmHWM") - before < 40
