"""Images whose comments or pixels happen to hold another format's signature, against Pillow."""

import struct

import numpy as np
import pytest
from PIL import Image

from checks import assert_error
from codecs_built import needs_codec
from support.pictures import as_given, decode, encode, scene

pytestmark = pytest.mark.pixels
PICTURE = scene(64, 48)
PHASE_ONE = [b"IIIICwaR", b"IIIITwaR", b"MMMMRawC"]


def assert_is_read(echo, data):
    found = echo.infer(data, model="rgb")["output0"]
    np.testing.assert_allclose(found, as_given(decode(data), "rgb"), atol=1e-6)


def at(offset, signature, start):
    return start.ljust(offset) + signature


SIGNATURES = [
    *[(8, signature) for signature in [*PHASE_ONE, b"WEBP"]],
    *[(16, signature) for signature in [b"ftypmjp2", b"ftypjpm "]],
]
BOXES = [b"JXL ", b"jP  ", b"ftypcrx ", b"ftypheic", b"ftypisom", b"moov", b"mdat", b"wide"]


@pytest.mark.parametrize(("offset", "signature"), SIGNATURES)
def test_a_jpegs_comment(echo, offset, signature):
    comment = at(offset, signature, b"\xff\xd8\xff\xfe\0\x1c").ljust(32)
    assert_is_read(echo, comment + encode(PICTURE, "JPEG")[2:])


@pytest.mark.parametrize(("offset", "signature"), SIGNATURES + [(4, box) for box in BOXES])
def test_a_ppms_comment(echo, offset, signature):
    assert_is_read(echo, at(offset, signature, b"P6\n#") + encode(PICTURE, "PPM")[2:])


@pytest.mark.parametrize("pixels", [b"{}", b'{"', b"{ ", b"ftypmjp2".rjust(16), b"MMMMRaw"])
def test_a_tiffs_first_pixels(echo, pixels):
    """They follow the header at once, as libtiff writes them, and the directory comes last."""
    needs_codec("TIFF")
    pixels = pixels.ljust(64 * 48, b"\x80")
    fields = {256: 64, 257: 48, 258: 8, 262: 1, 273: 8, 279: len(pixels)}
    directory = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in fields.items())
    header = struct.pack("<4sI", b"II*", 8 + len(pixels))
    assert_is_read(echo, header + pixels + struct.pack("<H", len(fields)) + directory + bytes(4))


@pytest.mark.parametrize(
    ("kind", "mode", "size"), [("BMP", "RGBA", (1080, 1080)), ("PPM", "L", (64, 48))]
)
def test_pixels_in_the_rhythm_of_a_camcorders_packets(echo, kind, mode, size):
    data = bytearray(encode(Image.new(mode, size, "#101010"), kind))
    if kind == "PPM":
        data[2:2] = b"\n#GIMP's"
    data[196:1000:192] = b"G" * 5
    data[7] |= 0x30  # which a BMP leaves to its writer
    assert data[4:900:192] == b"G" * 5
    assert_is_read(echo, bytes(data))


@pytest.mark.parametrize("signature", PHASE_ONE)
def test_a_phase_one_file_is_still_named(echo, signature):
    start = b"II*\0" if signature.startswith(b"II") else b"MM\0*"
    reply = echo.post(start + b"\0\1\1\0" + signature + bytes(99), model="rgb")
    assert_error(reply, 415, "unsupported_format", "camera's raw file")
