"""Files of several pages, raw files, other formats, and files that ask for too much work."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from checks import assert_error
from codecs_built import needs_codec
from support import image_files as files
from support.image_files import tiff
from support.pictures import as_given, decode, encode, scene
from support.streams import lines, tar

pytestmark = pytest.mark.pixels
tifffile = pytest.importorskip("tifffile")

PICTURE = scene(64, 48)
PIXELS = np.asarray(PICTURE)
PREVIEW = PIXELS[::4, ::4]
UNSUPPORTED = (415, "unsupported_format")


@pytest.fixture(autouse=True)
def has_the_modules():
    needs_codec("TIFF")
    needs_codec("HEIF")


def written(*pages, **options):
    """Each page is its samples and tifffile's options for it."""
    file = io.BytesIO()
    with tifffile.TiffWriter(file, **options) as writer:
        for samples, page_options in pages:
            writer.write(samples, **{"metadata": None} | page_options)
    return file.getvalue()


def frames_of(echo, data):
    reply = echo.post(data, model="gray")
    assert reply.status == 200, reply.body
    return reply.json()["image"].get("frames")


def assert_is_the_picture(echo, data, frames=None):
    np.testing.assert_array_equal(
        echo.infer(data, model="rgb")["output0"], as_given(PICTURE, "rgb")
    )
    assert frames_of(echo, data) == frames


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_frames_are_counted(echo, kind):
    more = [scene(64, 48, seed) for seed in (1, 2)]
    data = encode(PICTURE, kind, save_all=True, append_images=more, speed=10)
    assert frames_of(echo, data) == decode(data).n_frames == 3
    assert frames_of(echo, encode(PICTURE, kind, speed=10)) is None


@pytest.mark.parametrize("options", [{}, {"bigtiff": True, "byteorder": ">"}], ids=str)
def test_previews_masks_and_pyramids_are_not_pages(echo, options):
    full, reduced, tiled = (PIXELS, {}), (PREVIEW, {"subfiletype": 1}), {"tile": (16, 16)}
    mask = (PIXELS[..., 0] > 99, {"subfiletype": 4, "photometric": "mask"})
    for pages, frames in (
        ([full, reduced, mask], None),
        ([reduced, full], None),
        ([reduced, full, reduced, full], 2),
        ([(PREVIEW, {"subfiletype": 1, "subifds": 1}), full], None),
        ([(PIXELS, {"subifds": 1}), reduced, full], 2),
        ([(PIXELS, tiled), (PIXELS[::2, ::2], tiled), (PREVIEW, {})], None),
        ([full, (PREVIEW, {})], 2),
        ([(PIXELS, {"subfiletype": 1})] * 2, 2),
    ):
        assert_is_the_picture(echo, written(*pages, **options), frames)


def test_a_volume_in_one_directory_has_its_slices_counted(echo):
    stack = np.stack([PIXELS[..., 0]] * 5)
    assert frames_of(echo, written((stack, {"metadata": {}, "truncate": True}), imagej=True)) == 5
    assert frames_of(echo, written((stack, {"volumetric": True, "tile": (1, 16, 16)}))) == 5


def test_a_loop_of_directories_is_counted_once(echo):
    data = bytearray(written(*[(PIXELS, {})] * 4))
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        struct.pack_into("<I", data, file.pages.next_page_offset, file.pages[1].offset)
    assert_is_the_picture(echo, bytes(data), 4)


XMP = b'<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="6"/>'


@pytest.mark.parametrize("kind", ["WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("tag", [None, 1, 3])
def test_xmps_orientation_applies_as_in_pillow(echo, kind, tag):
    exif = Image.Exif()
    exif[0x010F] = "a maker"
    if tag:
        exif[0x0112] = tag
    if kind == "TIFF":
        data = encode(PICTURE, kind, tiffinfo={**exif, 700: XMP})
    else:  # The writer of HEICs would move it into the boxes.
        hidden = XMP.replace(b"Orientation", b"Orientatiom")
        data = encode(PICTURE, kind, exif=exif.tobytes(), xmp=hidden, speed=10).replace(hidden, XMP)
    expected = as_given(ImageOps.exif_transpose(decode(data)), "rgb")
    assert tag or (expected.shape[1] == 64) == (kind != "HEIF")
    found = echo.infer(data, model="rgb")["output0"]
    assert found.shape == expected.shape and np.abs(found - expected).max() * 255 < 2.001


DNG_VERSION = (50706, "B", 4, (1, 4, 0, 0))
CAMERA = [(271, "s", 0, "NIKON CORPORATION"), (272, "s", 0, "NIKON Z 6")]


def raw_tiff(*first_tags, subfiletype=1, **mosaic):
    preview = {"subfiletype": subfiletype, "subifds": 1, "extratags": first_tags}
    return written((PREVIEW, preview), (PIXELS[..., 0], mosaic))


RAW_FILES = {
    "dng": lambda: raw_tiff(DNG_VERSION, photometric="cfa"),
    "linear dng": lambda: raw_tiff(DNG_VERSION, photometric="linear_raw"),
    "dng of one directory": lambda: tiff(PIXELS[..., 0], 32803),
    "nef": lambda: raw_tiff(*CAMERA, photometric="cfa"),
    "unmarked preview": lambda: raw_tiff(subfiletype=0, photometric="cfa"),
    "srw": lambda: raw_tiff(extratags=[(33422, "B", 4, (0, 1, 1, 2))]),
    "arw": lambda: tiff(PIXELS[..., 0], files.GRAY, tags={files.COMPRESSION: 32767}),
    "pef": lambda: tiff(PIXELS[..., 0], files.GRAY, tags={files.COMPRESSION: 65535}),
    "cr2": lambda: b"II*\0\x10\0\0\0CR\2\0" + bytes(99),
    "cr3": lambda: b"\0\0\0\x18ftypcrx \0\0\0\1crx isom" + bytes(99),
    "orf": lambda: b"IIRO" + tiff(PIXELS, files.RGB)[4:],
    "rw2": lambda: b"IIU\0" + tiff(PIXELS, files.RGB)[4:],
    "raf": lambda: b"FUJIFILMCCD-RAW 0201" + bytes(99) + encode(PICTURE, "JPEG"),
}


@pytest.mark.parametrize("kind", RAW_FILES)
def test_a_raw_file_is_refused_by_name(echo, kind):
    assert_error(echo.post(RAW_FILES[kind](), model="rgb"), *UNSUPPORTED, "camera's raw file")


def test_a_tiff_with_the_tags_of_the_raw_file_that_it_came_from_is_read(echo):
    tags = {"extratags": [*CAMERA, DNG_VERSION]}
    assert_is_the_picture(echo, written((PIXELS, tags), (PREVIEW, {"subfiletype": 1})))


def saved(kind, mode="RGB"):
    return lambda: encode(PICTURE.convert(mode), kind)


def tiff_with(tag, value):
    return lambda: tiff(PIXELS, files.RGB, tags={tag: value})


OTHERS = {
    **{kind: saved(kind) for kind in ("ICO", "QOI", "TGA", "DDS", "PCX", "SGI", "EPS", "PDF")},
    "PSD": lambda: b"8BPS\0\1" + bytes(40),
    "HDR": lambda: b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 1 +X 1\nabcd",
    "FITS": lambda: b"SIMPLE  =                    T".ljust(2880),
    "JPEG XR": lambda: b"II\xbc\1\x20\0\0\0" + bytes(40),
    "NIfTI": lambda: struct.pack("<I340x4s8x", 348, b"n+1"),
    "SVG": lambda: b'<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>',
    "Lab": lambda: tiff(PIXELS, files.LAB),
    "JPEG XL": tiff_with(files.COMPRESSION, 50002),
    "complex": lambda: written((PIXELS[..., 0].astype(np.complex64), {})),
    "64-bit signed": lambda: tiff(PIXELS.astype("<i8"), files.RGB),
    "Predictor": lambda: tiff(PIXELS, files.RGB, deflate=True, tags={317: 34892}),
    "12-bit": lambda: tiff(PIXELS, files.RGB, 12, tags={files.COMPRESSION: 7}),
    "sparse": lambda: tiff(
        PIXELS, files.RGB, tile=(32, 48), deflate=True, tags={324: [0, 4096], 325: [0, 99]}
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_a_kind_that_is_not_read_is_named(echo, name):
    reply = echo.post(OTHERS[name](), model="rgb")
    assert_error(reply, *UNSUPPORTED)
    assert name in reply.json()["error"].split(";")[0]


VIDEOS = {
    "MP4": lambda: b"\0\0\0\x18ftypisom\0\0\2\0isomavc1" + bytes(40),
    "MOV": lambda: b"\0\0\0\x14ftypqt  \0\0\0\0qt  " + bytes(40),
    "WebM": lambda: b"\x1a\x45\xdf\xa3" + bytes(40),
    "AVI": lambda: b"RIFF\0\1\0\0AVI LIST" + bytes(40),
    "MPEG-TS": lambda: b"\x47\x40\x11\x10".ljust(188, b"\xff")[:5].ljust(188, b"\0") * 5,
}


@pytest.mark.parametrize("name", VIDEOS)
def test_a_video_inside_a_tar_is_named(echo, name):
    line = lines(echo.post(tar([VIDEOS[name]()]), model="rgb").body)[0]
    assert line["code"] == "unsupported_format" and name in line["error"].split(";")[0]


def shared_strips(stream, rows=400):
    """Each row is a strip, and all are the same bytes."""
    tags = {files.HEIGHT: rows, 278: 1, 273: [4096] * rows, 279: [len(stream)] * rows}
    return tiff(PIXELS[:1, :, 0], files.GRAY, deflate=True, tags=tags)[:4096] + stream


def test_strips_may_share_bytes_but_not_multiply_them(echo):
    row = PIXELS[0, :, 0].tobytes()
    found = echo.infer(shared_strips(zlib.compress(row)), model="gray")["output0"]
    np.testing.assert_array_equal(found[0], np.tile(PIXELS[0, :, 0] / np.float32(255), (400, 1)))
    empty_blocks = b"\x78\1" + b"\0\0\0\xff\xff" * 9000 + zlib.compress(row)[2:]
    assert_error(echo.post(shared_strips(empty_blocks), model="gray"), 400, "bad_image", "share")


def test_tags_may_not_multiply_the_file(echo):
    data = bytearray(tiff(PIXELS, files.RGB, tags={60000 + i: 0 for i in range(9)}))
    for i in range(9):
        struct.pack_into("<HII", data, data.index(struct.pack("<HH", 60000 + i, 3)) + 2, 1, 9000, 8)
    assert_error(echo.post(bytes(data), model="rgb"), 400, "bad_image", "tags hold more")


def test_the_scans_of_a_jpeg_in_a_tiff_are_limited(echo):
    def holding(jpeg):
        tags = {files.COMPRESSION: 7, 278: 48, 273: 4096, 279: len(jpeg)}
        return tiff(PIXELS[..., 0], files.GRAY, tags=tags)[:4096] + jpeg

    jpeg = encode(PICTURE.convert("L"), "JPEG", progressive=True)
    found = echo.infer(holding(jpeg), model="gray")["output0"]
    np.testing.assert_array_equal(found, as_given(decode(jpeg), "gray"))
    endless = jpeg[:-2] + jpeg[jpeg.rindex(b"\xff\xda") : -2] * 30 + jpeg[-2:]
    assert_error(echo.post(holding(endless), model="gray"), 400, "bad_image", "24 scans")


def test_a_gif_may_have_many_blocks_but_not_endless_codes(echo):
    start, frame = b"GIF89a\1\0\1\0\0\0\0", b",\0\0\0\0\1\0\1\0\0\7"
    clear, pixel, comment = b"\x80", b"\2\x09\x81\0", b"!\xfe\1a\0"
    assert frames_of(echo, start + comment * 50_000 + (frame + pixel) * 50_000 + b";") == 50_000
    endless = start + frame + (b"\xff" + clear * 255) * 400 + pixel + b";"
    assert_error(echo.post(endless, model="gray"), 400, "bad_image", "more codes than pixels")


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("TIFF", {"compression": "tiff_lzw", "strip_size": 1 << 30}),
        ("TIFF", {"compression": "jpeg", "strip_size": 1 << 30}),
        ("WEBP", {"method": 0}),
        ("WEBP", {"method": 0, "lossless": True, "quality": 0}),
    ],
    ids=str,
)
def test_a_large_picture_is_whole_after_it_is_decoded_in_pieces(echo, kind, options):
    data = encode(PICTURE.resize((2400, 2400), Image.Resampling.NEAREST), kind, **options)
    theirs = echo.infer(encode(decode(data), "PPM"), model="rgb", max_side=300)["output0"]
    np.testing.assert_array_equal(echo.infer(data, model="rgb", max_side=300)["output0"], theirs)
