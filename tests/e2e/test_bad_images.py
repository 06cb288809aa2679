"""Files that are cut short, damaged, absurd or of a kind that is not read, in every format."""

import bz2
import lzma
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

from checks import assert_error, needs_data
from codecs_built import needs_codec
from support import image_files as files
from support.daemon import BINARY, Daemon
from support.image_files import bmp, png_chunk, tiff
from support.pictures import DATA, encode, scene
from support.streams import TAR_END, lines, member, tar
from support.videos import clip

pytestmark = pytest.mark.pixels

PICTURE = scene(40, 32)
PIXELS = np.asarray(PICTURE)
PALETTE = bytes(range(256)) * 4


def jxl(**options):
    return bytes(pytest.importorskip("imagecodecs").jpegxl_encode(PIXELS, **options))


KINDS = {
    "webp": lambda: encode(PICTURE, "WEBP"),
    "webp lossless": lambda: encode(PICTURE, "WEBP", lossless=True),
    "gif": lambda: encode(PICTURE, "GIF")[:-1],  # Nothing after the first frame is read.
    "tiff": lambda: tiff(PIXELS, files.RGB),
    "tiff tiled": lambda: tiff(PIXELS, files.RGB, tile=(16, 16), deflate=True),
    "tiff jpeg": lambda: encode(PICTURE.convert("YCbCr"), "TIFF", compression="jpeg"),
    "avif": lambda: encode(PICTURE, "AVIF", speed=10),
    "heif": lambda: encode(PICTURE, "HEIF"),
    "jpeg2000": lambda: encode(PICTURE, "JPEG2000"),
    "jpeg2000 tiled": lambda: encode(PICTURE, "JPEG2000", no_jp2=True, tile_size=(32, 16)),
    "jxl": lambda: jxl(usecontainer=True, distance=1),
    "jxl lossless": lambda: jxl(lossless=True),
    "bmp": lambda: encode(PICTURE, "BMP"),
    "bmp runs": lambda: bmp(5, 9, 8, b"\2\7\0\3\1\2\3\0\0\0" * 9, 1, PALETTE)[:-3],
    "ppm": lambda: encode(PICTURE, "PPM"),
    "pfm": lambda: encode(PICTURE.convert("F"), "PPM"),
}


def needs_codec_of(case):
    needs_codec(case.split()[0].upper())


@pytest.fixture(autouse=True)
def nothing_is_printed_and_the_next_request_is_served(echo, jpeg):
    log = echo.log()
    yield
    assert echo.post(jpeg, model="rgb").status == 200
    assert echo.log() == log


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_cut_anywhere_is_refused(echo, kind):
    needs_codec_of(kind)
    data = KINDS[kind]()
    assert echo.post(data, model="rgb", format="npz").status == 200
    for size in np.linspace(12, len(data) - 1, 30, dtype=int):
        assert_error(echo.post(data[:size], model="rgb"), 400, "bad_image", "cut short")


@pytest.mark.parametrize("kind", KINDS)
def test_random_damage_is_answered_or_refused(echo, kind):
    needs_codec_of(kind)
    rng = np.random.default_rng(0)
    data = np.frombuffer(KINDS[kind](), np.uint8)
    for attempt in range(60):
        damaged = data.copy()
        reach = len(data) if attempt % 2 else min(len(data), 400)  # The headers matter most.
        damaged[rng.integers(0, reach, 2)] = rng.integers(0, 256, 2)
        reply = echo.post(damaged.tobytes(), model="gray", max_side=8)
        assert reply.status in (200, 400, 413, 415), reply.body


def patched(data, marker, offset, layout, *values):
    data = bytearray(data)
    struct.pack_into(layout, data, data.index(marker) + offset, *values)
    return bytes(data)


def webp_on_canvas(side):
    data = encode(PICTURE, "WEBP", save_all=True, append_images=[PICTURE.rotate(9)])
    return patched(data, b"VP8X", 12, "<HxH", side - 1, side - 1)


def gif_on_screen(side):
    return patched(KINDS["gif"](), b"GIF", 6, "<HH", side, side)


def bmp_of_jumps(side):
    """One pixel, and then jumps to the last row's end."""
    jumps = b"\0\2\xff\xff" * (side // 255 + 1)
    return bmp(side, side, 8, b"\1\7" + jumps, 1, PALETTE)


def hollow_png(width):
    header = png_chunk(b"IHDR", struct.pack(">IIBB3x", width, 1, 16, 6))
    data = encode(PICTURE)
    return data[:8] + header + data[33:]


def first_scans(count):
    scans = encode(PICTURE, "JPEG", progressive=True).split(b"\xff\xda")
    return b"\xff\xda".join(scans[: count + 1]) + b"\xff\xd9"


def one_channel_of_three():
    """A sequential JPEG may give each channel a scan of its own."""
    data = encode(PICTURE.convert("L"), "JPEG")
    at = data.index(b"\xff\xc0")
    frame = b"\xff\xc0\0\x11" + data[at + 4 : at + 9] + b"\3\1\x11\0\2\x11\0\3\x11\0"
    return data[:at] + frame + data[at + 13 :]


def endless_scans():
    data = encode(PICTURE.convert("L"), "JPEG", progressive=True)
    first = data.index(b"\xff\xda")
    second = data.index(b"\xff\xc4", first)
    whole_dc = patched(data[first:second], b"\xff\xda", 9, "B", 0)
    return data[:first] + whole_dc * 501 + b"\xff\xd9"


def tiff_with(photometric=files.RGB, **options):
    return lambda: tiff(PIXELS, photometric, **options)


HUGE = (413, "too_many_pixels", "60000x60000")
DAMAGED = (400, "bad_image", "damaged")
CUT_SHORT = (400, "bad_image", "cut short")
BLANK = (413, "too_many_pixels", "12000x12000", "paints only")
UNSUPPORTED = (415, "unsupported_format")
HUGE_TILES = {files.TILE_WIDTH: 16384, files.TILE_HEIGHT: 16384}

CASES = {
    "jpeg of endless scans": (endless_scans, 400, "bad_image", "500 scans"),
    "jpeg of one scan": (lambda: first_scans(1), *CUT_SHORT),
    "jpeg of one flat channel": (lambda: first_scans(3), *CUT_SHORT),
    "jpeg of one channel in three": (one_channel_of_three, *CUT_SHORT),
    "jpeg too wide": (
        lambda: patched(encode(PICTURE, "JPEG"), b"\xff\xc0", 7, ">H", 65501),
        *(*UNSUPPORTED, "65500"),
    ),
    "png of one hollow row": (lambda: hollow_png(200_000_000), *DAMAGED, "too short"),
    "png wrong checksum": (lambda: encode(PICTURE)[:-16] + bytes(4), *DAMAGED, "CRC"),
    "png cut in its exif": (
        lambda: encode(PICTURE)[:-12] + png_chunk(b"eXIf", bytes(26))[:20],
        *CUT_SHORT,
    ),
    "bmp blank": (lambda: bmp_of_jumps(12000), *BLANK),
    "bmp blank rows": (lambda: bmp(12000, 12000, 8, bytes(24000), 1, PALETTE), *BLANK),
    "gif blank": (lambda: gif_on_screen(12000), *BLANK),
    "gif huge hollow frame": (
        lambda: patched(KINDS["gif"](), b",\0\0\0\0", 5, "<HH", 12000, 12000),
        *CUT_SHORT,
    ),
    "webp blank": (lambda: webp_on_canvas(12000), *BLANK),
    "pfm huge": (lambda: b"PF 60000 60000 -1\n", *HUGE),
    "pfm no scale": (lambda: b"Pf 1 1 0\nabcd", *DAMAGED, "scale"),
    "pfm wordy scale": (lambda: b"Pf 1 1 -1x\nabcd", *DAMAGED, "scale"),
    "xz": (lambda: lzma.compress(b"a", preset=0), *UNSUPPORTED, "the file looks like", "xz -d"),
    "bzip2": (lambda: bz2.compress(b"a"), *UNSUPPORTED, "bzip2 -d"),
    "zstd": (lambda: b"\x28\xb5\x2f\xfd\x20\1\x09\0\0a", *UNSUPPORTED, "zstd -d"),
    "bmp huge": (lambda: bmp(60000, -60000, 8, b"\0\1", 1, PALETTE), *HUGE),
    "bmp hollow": (lambda: bmp(15000, 15000, 24, bytes(9)), *CUT_SHORT),
    "bmp flat": (lambda: bmp(0, 4, 24, bytes(9)), 400, "bad_image", "no image"),
    "bmp few runs": (lambda: bmp(4, 4, 8, b"\4\1\0\0\0\1", 1, PALETTE), *DAMAGED, "runs"),
    "bmp of a png": (lambda: bmp(4, 4, 0, encode(PICTURE), 5), *UNSUPPORTED, "compression 5"),
    "ppm huge": (lambda: b"P6 60000 60000 255\n", *HUGE),
    "ppm endless": (lambda: b"P6 99999999999999999999 1 255\n", *DAMAGED, "too large"),
    "ppm negative": (lambda: b"P6 -1 1 255\nabc", *DAMAGED, "number"),
    "ppm no range": (lambda: b"P5 1 1 0\n\0", *DAMAGED, "maximum"),
    "ppm too bright": (lambda: b"P2 2 1 9 9 10", *DAMAGED, "maximum"),
    "ppm few numbers": (lambda: b"P2 2 2 255 100 100 100", *CUT_SHORT),
    "gif huge screen": (lambda: gif_on_screen(60000), *HUGE),
    "gif no frame": (lambda: b"GIF89a\1\0\1\0\0\0\0;", *DAMAGED, "no frame"),
    "gif hollow": (lambda: patched(KINDS["gif"](), b",\0\0\0\0", 7, "<H", 99), *DAMAGED),
    "webp huge canvas": (lambda: webp_on_canvas(60000), *HUGE),
    "webp hollow": (lambda: patched(KINDS["webp"](), b"\x9d\1\x2a", 3, "<HH", 900, 900), *DAMAGED),
    "tiff huge": (tiff_with(tags={files.WIDTH: 60000, files.HEIGHT: 60000}), *HUGE),
    "tiff huge tiles": (
        tiff_with(tile=(48, 32), deflate=True, tags=HUGE_TILES),
        *(413, "too_many_pixels", "tiles of 16384x16384"),
    ),
    "tiff hollow": (tiff_with(deflate=True, tags={files.WIDTH: 400}), *DAMAGED),
    "tiff few strips": (tiff_with(deflate=True, tags={files.HEIGHT: 400}), *DAMAGED),
    "tiff jpeg ends early": (
        lambda: patched(KINDS["tiff jpeg"](), b"\xff\xda", 60, "2s", b"\xff\xd9"),
        *DAMAGED,
    ),
    "tiff fax ends early": (
        lambda: patched(
            encode(PICTURE.convert("1"), "TIFF", compression="group4"), b"II", 40, "9x"
        ),
        *DAMAGED,
    ),
    "tiff of bands": (lambda: tiff(PIXELS.repeat(2, 2), files.GRAY), *UNSUPPORTED, "6 samples"),
    "tiff lab": (tiff_with(files.LAB), *UNSUPPORTED, "interpretation 8"),
    "tiff jpeg 2000": (tiff_with(tags={files.COMPRESSION: 34712}), *UNSUPPORTED, "34712"),
    "avif huge": (lambda: patched(KINDS["avif"](), b"ispe", 8, ">II", 60000, 60000), *HUGE),
    "heif huge": (lambda: patched(KINDS["heif"](), b"ispe", 8, ">II", 60000, 60000), *HUGE),
    "heif wide crop": (lambda: patched(KINDS["heif"](), b"clap", 4, ">I", 900), *DAMAGED),
}


@pytest.mark.parametrize("case", CASES)
def test_the_cause_is_named(echo, case):
    needs_codec_of(case)
    make, *error = CASES[case]
    assert_error(echo.post(make(), model="rgb"), *error)


@needs_data
def test_an_arithmetic_jpeg_that_is_cut_and_then_closed_is_refused(echo):
    data = (DATA / "formats" / "jpeg" / "testimgari.jpg").read_bytes()
    for size in (len(data) // 3, len(data) // 2, data.index(b"\xff\0", 2000) + 1):
        assert_error(echo.post(data[:size] + b"\xff\xd9", model="rgb"), *CUT_SHORT)


def test_a_tar_inside_a_stream_is_named_whatever_its_first_name(echo):
    inner = [member(name, b"a") + TAR_END for name in ("a.jpg", "GIF89a.gif")]
    *refusals, _ = lines(echo.post(tar(inner), model="rgb").body)
    assert len(refusals) == 2
    for line in refusals:
        assert line["code"] == "unsupported_format"
        assert "the file looks like a tar; send it as the whole body" in line["error"]


@pytest.mark.unsanitized
@pytest.mark.cpu_only
def test_the_limit_on_blank_pixels(echo):
    assert echo.post(bmp_of_jumps(4096), model="gray", max_side=8).status == 200
    assert_error(echo.post(bmp_of_jumps(4097), model="gray"), 413, "too_many_pixels", "only 1 ")
    row = b"\xfa\7" * 2 + b"\0\0"  # 500 pixels
    assert (
        echo.post(bmp(5000, 5000, 8, row * 5000, 1, PALETTE), model="gray", max_side=8).status
        == 200
    )


def test_a_grid_larger_than_its_declared_size_is_refused(echo):
    needs_codec("HEIF")
    data = encode(scene(150, 100), "HEIF", tile_size=64)
    assert echo.post(data, model="rgb", format="npz").status == 200
    bomb = patched(data, struct.pack(">BBHH", 1, 2, 150, 100), 2, ">HH", 30000, 30000)
    assert_error(echo.post(bomb, model="rgb"), 413, "too_many_pixels", "30000")


@pytest.mark.cpu_only
@pytest.mark.unsanitized
def test_a_decoder_is_loaded_at_first_use_and_its_absence_is_explained(identities, tmp_path):
    needs_codec("TIFF")
    video = BINARY.parent / "libsaccade_video.so"
    for name in ("saccade", "libsaccade_torch.so", "libsaccade_tiff.so"):
        shutil.copy(BINARY.parent / name, tmp_path)

    class Copy(Daemon):
        binary = tmp_path / "saccade"

    with Copy(identities["rgb"]) as daemon:
        maps = Path(f"/proc/{daemon.process.pid}/maps")
        assert "libtiff" not in maps.read_text()
        assert daemon.post(KINDS["tiff"]()).status == 200
        assert "libtiff" in maps.read_text()
        assert_error(daemon.post(KINDS["gif"]()), 415, "unsupported_format", "no GIF", "giflib")
        for kind, words in (("jxl", "no JPEG XL"), ("jpeg2000", "no JPEG 2000")):
            assert_error(daemon.post(KINDS[kind]()), 415, "unsupported_format", words)
        linked = re.findall(rb"(libavformat|libswscale)\.so\.(\d+)", video.read_bytes())
        packages = " ".join(b"".join(each).decode() for each in sorted(set(linked)))
        assert_error(daemon.post(clip("ts")), 415, "unsupported_format", f"install {packages},")
        shutil.copy(video, tmp_path)
        assert daemon.post(clip("ts")).status == 200
