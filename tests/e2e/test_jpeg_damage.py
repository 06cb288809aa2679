"""Which JPEGs are whole, which are damaged, and which are of a kind that is not read."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from checks import assert_error, needs_data
from support.image_files import bmp, png_chunk
from support.jpeg_files import (
    BLANK_ARITHMETIC,
    END,
    SCAN,
    SMALL_ARITHMETIC,
    hollow,
    photo,
    samsung_trailer,
    segment,
)
from support.pictures import DATA, as_given, decode, encode, scene

pytestmark = pytest.mark.pixels

SIZE = (160, 120)
KINDS = {
    "baseline": {},
    "own tables": {"optimize": True},
    "restarts": {"restart_marker_rows": 1},
    "progressive": {"progressive": True},
}
NOTES = b"the camera's notes on this panorama, which go on for a while"


def assert_read_as(echo, data, whole):
    found = echo.infer(data, model="rgb")["output0"]
    np.testing.assert_array_equal(found, as_given(decode(whole), "rgb"))


def assert_refused(echo, data, *words):
    assert_error(echo.post(data, model="rgb"), 400, "bad_image", *words)


def noise(size, seed=0):
    return np.random.default_rng(seed).integers(1, 255, size, np.uint8).tobytes()


@pytest.mark.parametrize("kind", KINDS)
def test_a_trailer_may_take_the_place_of_the_end_marker(echo, kind):
    whole = photo(size=SIZE, **KINDS[kind])
    for trailer in (
        NOTES,
        bytes(500),
        np.random.default_rng(0).bytes(5000),
        samsung_trailer(photo(1)),
        NOTES + photo(1, (32, 24)),
        segment(0xFE, b"a comment") + END,
    ):
        assert_read_as(echo, whole[:-2] + trailer, whole)
    assert_refused(echo, whole[:-2], "cut short")


@pytest.mark.parametrize("kind", KINDS)
def test_a_trailer_does_not_stand_in_for_pixels(echo, kind):
    whole = photo(size=SIZE, **KINDS[kind])
    for size in (len(whole) // 3, len(whole) // 2):
        for trailer in (NOTES, bytes(len(whole) * 9), bytes(len(whole) * 9) + END, noise(50000)):
            assert_refused(echo, whole[:size] + trailer)


@pytest.mark.parametrize("kind", KINDS)
def test_padding_and_a_few_stray_bytes_pass_and_many_do_not(echo, kind):
    whole = photo(size=SIZE, **KINDS[kind])
    for extra in (noise(1), noise(7), noise(16), bytes(3000), b"\xff" * 99, noise(4) + bytes(200)):
        assert_read_as(echo, whole[:-2] + extra + END, whole)
    assert_refused(echo, whole[:-2] + noise(40) + END, "extraneous")
    assert_read_as(echo, whole.replace(b"\xff\xdb", noise(300) + b"\xff\xdb", 1), whole)


def test_stray_bytes_between_progressive_scans_are_damage(echo):
    whole = photo(size=SIZE, progressive=True)
    at = whole.index(b"\xff\xc4", whole.index(SCAN))
    assert_refused(echo, whole[:at] + noise(14) + whole[at:], "extraneous")
    assert_read_as(echo, whole[:at] + bytes(14) + whole[at:], whole)


def test_a_blank_picture_may_end_in_zeros_before_its_padding(echo):
    whole = encode(Image.new("L", (256, 256), 128), "JPEG", optimize=True)
    assert whole.endswith(bytes(200) + END)
    assert_read_as(echo, whole[:-2] + bytes(100) + END, whole)


def test_a_webcam_may_leave_bytes_before_every_restart(echo):
    whole = photo(size=SIZE, restart_marker_blocks=1)
    head, scan = whole.split(SCAN)
    for stray in (noise(1), noise(2), noise(3), noise(6), noise(12), bytes(2), bytes(40)):
        littered = scan
        for restart in (bytes([0xFF, 0xD0 + n]) for n in range(8)):
            littered = littered.replace(restart, stray + restart)
        assert_read_as(echo, head + SCAN + littered, whole)
    assert_refused(echo, head + SCAN + scan.replace(b"\xff\xd3", noise(60) + b"\xff\xd3", 1))
    assert_refused(echo, head + SCAN + scan.replace(b"\xff\xd3", b"\xff\xd5", 1), "RST")


def test_a_scan_that_has_lost_its_place_is_refused(echo):
    whole = photo(size=(320, 240), quality=95)
    for at in range(len(whole) // 5, len(whole) - 2000, len(whole) // 7):
        assert_refused(echo, whole[:at] + whole[at - 700 :], "damaged")
        assert_refused(echo, whole[:at] + whole[at + 700 :], "damaged")
        at += whole[at - 1] == 0xFF
        assert_refused(echo, whole[:at] + b"\xff\0" * 4 + whole[at:], "bad Huffman code")


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_so_is_one_that_has_found_it_again_a_block_early(echo, mode):
    """The scan of a picture that is a block wider leaves what such damage does."""
    picture = scene(168, 8).convert(mode)
    picture.paste(Image.frombytes("L", (8, 8), bytes([120, 128, 140] * 22)), (160, 0))
    wider = encode(picture, "JPEG", subsampling=0, quality=85)
    size, narrower = (struct.pack(">BHH", 8, 8, width) for width in (168, 160))
    whole = encode(picture.crop((0, 0, 160, 8)), "JPEG", subsampling=0, quality=85)
    assert 8 < len(wider) - len(whole) <= 16
    assert_refused(echo, wider.replace(size, narrower), "extraneous")
    assert_read_as(echo, whole[:-2] + noise(len(wider) - len(whole)) + END, whole)


def test_arithmetic_coding_may_leave_out_its_zeros_but_not_its_pixels(echo):
    assert_read_as(echo, SMALL_ARITHMETIC, SMALL_ARITHMETIC)
    assert_read_as(echo, SMALL_ARITHMETIC[:-2] + bytes(999) + END, SMALL_ARITHMETIC)
    blank = echo.infer(BLANK_ARITHMETIC, model="gray", max_side=8)["output0"]
    np.testing.assert_array_equal(blank, np.full((1, 8, 8), np.float32(128) / 255))
    for file in (hollow(4096, (0, 0, 0), (1, 63, 0)), hollow(4096, (0, 63, 0), process=0xC9)):
        reply = echo.post(file[:-2] + b"\x5e\x81\xc1\xd8\xce\xea" + END, model="gray", max_side=8)
        assert_error(reply, 400, "bad_image", "cut short")


def test_a_small_file_cannot_ask_for_many_passes(echo):
    assert_refused(echo, hollow(15000, (0, 0, 0), *[(1, 63, 0)] * 400), "repeats a scan")
    bit_planes = [(n, n, bits) for bits in (3, 0x32, 0x21, 0x10) for n in range(64)]
    for process in (0xC2, 0xCA):
        assert_refused(echo, hollow(15000, *bit_planes, process=process), "256 scans")
    assert_refused(echo, hollow(15000, (0, 63, 0), process=0xC0), "too short")
    blank = encode(Image.new("L", (4096, 4096), 77), "JPEG", progressive=True)
    assert echo.post(blank, model="gray", max_side=8).status == 200


def test_a_png_may_not_go_on_inflating_after_its_last_row(echo):
    def with_surplus(size):
        header = png_chunk(b"IHDR", struct.pack(">IIBB3x", 8, 8, 8, 0))
        pixels = png_chunk(b"IDAT", zlib.compress(bytes(72) + noise(size)))
        return b"\x89PNG\r\n\x1a\n" + header + pixels + png_chunk(b"IEND", b"")

    assert echo.post(with_surplus(999), model="gray").status == 200
    assert_refused(echo, with_surplus(300_000), "far more data")


def as_process(marker, precision=8):
    return photo().replace(b"\xff\xc0\0\x11\x08", bytes([0xFF, marker, 0, 0x11, precision]))


def with_line_count():
    file = photo().replace(struct.pack(">BHH", 8, 48, 64), struct.pack(">BHH", 8, 0, 64))
    return file[:-2] + segment(0xDC, b"\0\x30") + END


UNREAD = {
    "12-bit": lambda: as_process(0xC1, 12),
    "lossless JPEG": lambda: as_process(0xC3),
    "lossless": lambda: as_process(0xCB, 16),
    "hierarchical JPEG": lambda: as_process(0xC5),
    "hierarchical": lambda: as_process(0xDE),
    "JPEG-LS": lambda: as_process(0xF7)[:-40] + b"\xff\x12\xff\x7f" + END,
    "DNL": with_line_count,
    "ratios": lambda: photo().replace(b"\1\x22\0\2\x11", b"\1\x31\0\2\x21"),
    "CgBI": lambda: b"\x89PNG\r\n\x1a\n" + png_chunk(b"CgBI", b"P\0 \2") + encode(scene(8, 8))[8:],
    "holds a JPEG": lambda: bmp(64, 48, 0, photo(), 4),
    "PAM": lambda: b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 1\nMAXVAL 255\nENDHDR\na",
}


@pytest.mark.parametrize("name", UNREAD)
def test_a_kind_that_is_not_read_is_named(echo, name):
    reply = echo.post(UNREAD[name](), model="rgb")
    assert_error(reply, 415, "unsupported_format", name)
    assert "damaged" not in reply.json()["error"]


@needs_data
def test_real_files_are_one_picture_each_with_pillows_size(echo):
    for path in DATA.rglob("*.jpg"):
        reply = echo.post(path.read_bytes(), model="gray", max_side=8, orient="stored")
        if reply.status != 415:
            found = reply.json()["image"]
            with Image.open(path) as image:
                assert (found["width"], found["height"]) == image.size, path
            assert "frames" not in found, path


def saved_with_xmp(kind, xmp, **options):
    if kind == "JPEG":
        return encode(scene(24, 16), kind, xmp=xmp.encode(), **options)
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp, zip=kind == "zipped PNG")
    return encode(scene(24, 16), pnginfo=text, **options)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "zipped PNG"])
def test_xmp_turns_a_picture_as_in_pillow(echo, kind):
    def exif(tag, value):
        block = Image.Exif()
        block[tag] = value
        return {"exif": block}

    for xmp, options, orientation in (
        *((f'<d tiff:Orientation="{n}"/>', {}, n) for n in range(1, 9)),
        ("<tiff:Orientation>8</tiff:Orientation>", {}, 8),
        ('<tiff:Orientation/><d tiff:Orientation="3"/><d tiff:Orientation="6"/>', {}, 3),
        ('<d tiff:Orientation="9"/>', {}, 1),
        ('<d tiff:Orientation="6"/>', exif(0x0112, 1), 1),
        ('<d tiff:Orientation="6"/>', exif(0x0112, 3), 3),
        ('<d tiff:Orientation="6"/>', exif(0x010F, "a maker"), 6),
    ):
        data = saved_with_xmp(kind, xmp, **options)
        reply = echo.post(data, model="rgb").json()
        assert reply["image"]["orientation"] == orientation
        expected = as_given(ImageOps.exif_transpose(decode(data)), "rgb")
        np.testing.assert_array_equal(np.float32(reply["outputs"]["output0"]), expected)


@pytest.mark.parametrize("default_image", [False, True])
def test_an_animated_png_says_how_many_frames_it_has(echo, default_image):
    later = [scene(16, 16, seed) for seed in (1, 2)]
    data = encode(scene(16, 16), save_all=True, append_images=later, default_image=default_image)
    assert echo.post(data, model="rgb").json()["image"]["frames"] == decode(data).n_frames == 3
    assert "frames" not in echo.post(encode(scene(16, 16)), model="rgb").json()["image"]
