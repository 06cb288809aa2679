"""Each image format gives a model the pixels that Pillow reads, or deeper ones."""

import base64
import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from checks import assert_error, needs_data
from codecs_built import MODULES, needs_codec
from support import image_files as files
from support.image_files import bmp, pack_rows, png_chunk, pnm, tiff
from support.pictures import DATA, MODES, as_given, decode, encode, scene

pytestmark = pytest.mark.pixels

PICTURE = scene(67, 45)
# Levels of 255. These two leave the rounding of colours to each build of their libraries.
TOLERANCE = {"AVIF": 2, "HEIF": 2}


def given(echo, data, model="rgb", **query):
    return echo.infer(data, model=model, **query)["output0"]


def assert_near(found, expected, levels, what=None):
    assert found.shape == expected.shape, what
    assert np.abs(found - expected).max() * 255 <= levels + 1e-3, what


def assert_like_pillow(echo, data, levels=0, what=None):
    image = ImageOps.exif_transpose(decode(data))
    image.info.pop("transparency", None)
    for model in MODES:
        assert_near(given(echo, data, model), as_given(image, model), levels, what)


def random_samples(white, channels=1, dtype=np.uint32):
    samples = np.random.default_rng(0).integers(0, white, (21, 37, channels), endpoint=True)
    samples[0, 0], samples[0, 1] = 0, white
    return samples.astype(dtype)


def assert_scaled(echo, data, expected):
    """expected is HxWxC, in 0..1."""
    found = given(echo, data, "gray" if expected.shape[2] == 1 else "rgb")
    np.testing.assert_allclose(found, expected.transpose(2, 0, 1), atol=2e-7, rtol=2e-7)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *(("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")),
        ("JPEG", "RGB", {"progressive": True, "subsampling": 0}),
        *(("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        *(("WEBP", mode, {"lossless": exact}) for mode in ("RGB", "RGBA") for exact in (0, 1)),
        *(("TIFF", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "PA", "1", "CMYK")),
        *(
            ("TIFF", "RGB", {"compression": name})
            for name in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg", "lzma", "zstd")
        ),
        *(("TIFF", "1", {"compression": name}) for name in ("group3", "group4")),
        *(("TIFF", "YCbCr", {"compression": name}) for name in ("jpeg", "tiff_lzw")),
        ("TIFF", "RGB", {"big_tiff": True}),
        *(("BMP", mode, {}) for mode in ("RGB", "RGBA", "L", "P", "1")),
        *(("GIF", mode, {"interlace": on}) for mode in ("P", "L") for on in (False, True)),
        *(("PPM", mode, {}) for mode in ("RGB", "L", "1")),
        *(("AVIF", mode, {"speed": 10}) for mode in ("RGB", "RGBA", "L")),
        *(("AVIF", "RGB", {"speed": 10, "subsampling": s}) for s in ("4:2:2", "4:4:4")),
        ("AVIF", "RGB", {"speed": 10, "range": "limited"}),
        *(("HEIF", mode, {}) for mode in ("RGB", "RGBA", "L")),
        ("HEIF", "LA", {}),
        ("HEIF", "RGB", {"tile_size": 64}),
        ("HEIF", "RGB", {"chroma": 444}),
        ("HEIF", "RGB", {"matrix_coefficients": 1, "full_range_flag": 0}),
    ],
    ids=str,
)
def test_pixels_equal_pillows(echo, kind, mode, options):
    needs_codec(kind)
    image = PICTURE.convert(mode)
    if mode in ("RGBA", "LA"):
        image.putalpha(PICTURE.getchannel("G"))
    assert_like_pillow(echo, encode(image, kind, **options), TOLERANCE.get(kind, 0))


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG", "TIFF", "AVIF", "HEIF", "MPO"])
def test_several_frames_give_the_first(echo, kind):
    needs_codec(kind)
    data = encode(PICTURE, kind, save_all=True, append_images=[scene(67, 45, seed=1)])
    assert decode(data).n_frames == 2
    assert_like_pillow(echo, data, TOLERANCE.get(kind, 0))


def test_a_first_frame_that_leaves_part_of_its_canvas(echo):
    needs_codec("GIF")
    for options in ({}, {"transparency": 7}):
        data = bytearray(encode(PICTURE, "GIF", **options))
        struct.pack_into("<HH", data, 6, 60, 70)
        struct.pack_into("<HH", data, data.index(struct.pack("<B4xHH", 0x2C, 67, 45)) + 1, 3, 5)
        assert decode(data).size == (70, 70)
        assert_like_pillow(echo, bytes(data))
    data = bytearray(encode(PICTURE, "WEBP", save_all=True, append_images=[PICTURE.rotate(9)]))
    canvas, corner = data.index(b"VP8X") + 12, data.index(b"ANMF") + 8
    data[canvas], data[canvas + 3], data[corner], data[corner + 3] = 79, 59, 2, 3
    assert decode(data).size == (80, 60)
    assert_like_pillow(echo, bytes(data))


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *((kind, "RGB") for kind in ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF")),
        ("HEIF", "RGBA"),
    ],
)
def test_each_orientation_is_applied_once_or_left_out(echo, kind, mode):
    needs_codec(kind)
    picture = PICTURE.convert(mode)
    options = {"speed": 10} if kind == "AVIF" else {}
    stored = decode(encode(picture, kind, **options)).convert("RGB")
    for orientation in range(1, 9):
        exif = stored.getexif()
        exif[0x0112] = orientation
        data = encode(picture, kind, exif=exif.tobytes(), **options)
        upright = ImageOps.exif_transpose(stored)
        assert (upright.size != stored.size) == (orientation > 4)
        for model, orient, image, applied in (
            ("rgb", "exif", upright, orientation),
            ("gray", "exif", upright, orientation),
            ("rgb", "stored", stored, 1),
        ):
            reply = echo.post(data, model=model, orient=orient).json()
            size = {"width": image.width, "height": image.height}
            unscaled = {"offset": [0, 0], "scale": [1, 1]}
            assert reply["image"] == size | {"orientation": applied, "input": size | unscaled}
            found = np.float32(reply["outputs"]["output0"])
            assert_near(found, as_given(image, model), TOLERANCE.get(kind, 0), orientation)


def raw_profile(orientation, padding=0):
    """EXIF as ImageMagick writes it into a PNG's text, with padding before its directory."""
    exif = struct.pack(">4sI", b"MM\0*", 8 + padding) + bytes(padding)
    exif = b"Exif\0\0" + exif + struct.pack(">HHHIH6x", 1, 0x0112, 3, 1, orientation)
    return f"\nexif\n{len(exif):8}\n{exif.hex(chr(10), -36)}\n".encode()


def png_with(chunks, at=33):
    data = encode(PICTURE)
    return data[:at] + chunks + data[at:]


def test_a_pngs_orientation_is_found_wherever_pillow_finds_it(echo):
    key, text = b"Raw profile type exif\0", raw_profile(6, padding=60000)
    exif = Image.Exif()
    exif[0x0112] = 8
    packed = png_chunk(b"zTXt", key + b"\0" + zlib.compress(text))
    for chunks, orientation in (
        (packed, 6),
        (png_chunk(b"tEXt", key + text.upper()), 6),
        (png_chunk(b"iTXt", key + b"\0\0\0\0" + text), 6),
        (png_chunk(b"iTXt", key + b"\1\0en\0Exif\0" + zlib.compress(text)), 6),
        (png_chunk(b"tEXt", b"exif\0" + exif.tobytes()), 8),
        (png_chunk(b"eXIf", exif.tobytes()[6:]) + packed, 8),
        (packed + png_chunk(b"tEXt", key + raw_profile(3)), 3),
        (png_chunk(b"zTXt", b"Comment\0\0" + zlib.compress(text)), 1),
    ):
        for data in (png_with(chunks), png_with(chunks, -12), png_with(chunks, -12)[:-12]):
            assert decode(data).getexif().get(0x0112, 1) == orientation
            assert_like_pillow(echo, data)


def test_a_pngs_exif_text_is_read_up_to_a_limit_and_its_damage_is_harmless(echo):
    for packed, orientation in (
        (zlib.compress(raw_profile(6, padding=500_000)), 6),
        (zlib.compress(raw_profile(6, padding=530_000)), 1),
        (zlib.compress(raw_profile(6) + b"0" * 3_000_000), 6),
        (zlib.compress(b"\nexif\n9\nnot hexadecimal"), 1),
        (b"not deflated", 1),
        (b"", 1),
    ):
        data = png_with(png_chunk(b"zTXt", b"Raw profile type exif\0\0" + packed))
        assert echo.post(data, model="gray").json()["image"]["orientation"] == orientation


def test_a_file_may_lack_the_last_bytes_that_hold_no_pixels(echo):
    for missing in (1, 4, 9, 12):
        assert_like_pillow(echo, encode(PICTURE)[:-missing])
    for mode, padding in (("RGB", 3), ("P", 1), ("1", 3)):
        data = encode(PICTURE.convert(mode), "BMP")
        assert_like_pillow(echo, data[:-padding])
        assert_error(echo.post(data[: -padding - 1], model="rgb"), 400, "bad_image", "cut short")
    assert_like_pillow(echo, bmp(3, 1, 8, b"\0\3\1\2\3", 1, bytes(range(256)) * 4))


def test_a_progressive_jpeg_need_not_have_its_finer_scans(echo):
    data = encode(PICTURE, "JPEG", progressive=True, subsampling=0)
    assert_like_pillow(echo, data[: data.rindex(b"\xff\xda")] + b"\xff\xd9")


def test_a_blank_arithmetic_jpeg_is_not_taken_for_a_cut_one(echo):
    """libjpeg coded these 256x256 pixels in three bytes."""
    data = base64.b64decode(
        "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAgGBgcGBQgHBwcJCQgKDBQNDAsLDBkSEw8UHRofHh0aHBwgJC4nICIs"
        "IxwcKDcpLDAxNDQ0Hyc5PTgyPC4zNDL/yQALCAEAAQABAREA/8wABgAQEAX/2gAIAQEAAD8AHreA/9k="
    )
    assert_like_pillow(echo, data)


@pytest.mark.parametrize(("kind", "side"), [("PNG", 1_000_001), ("AVIF", 32_800)])
def test_a_side_may_be_longer_than_its_librarys_default_limit(echo, kind, side):
    needs_codec(kind)
    data = encode(Image.new("L", (side, 1), 77), kind, speed=10)
    assert_near(given(echo, data, "gray"), np.full((1, 1, side), 77 / 255), TOLERANCE.get(kind, 0))


def translucent(least_alpha):
    image = PICTURE.copy()
    image.putalpha(PICTURE.getchannel("G").point(lambda level: max(level, least_alpha)))
    return image


def test_a_premultiplied_avif_is_divided_by_its_alpha(echo):
    needs_codec("AVIF")
    data = encode(translucent(0), "AVIF", alpha_premultiplied=True, speed=10)
    assert_like_pillow(echo, data, TOLERANCE["AVIF"])


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_premultiplied_heic_is_divided_by_its_alpha(echo, orientation):
    needs_codec("HEIF")
    image = translucent(128).crop((0, 0, 66, 44)).convert("RGBa")
    image.paste((9, 9, 9, 0), (0, 0, 16, 16))
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = io.BytesIO()
    heif = pytest.importorskip("pillow_heif").from_bytes(image.mode, image.size, image.tobytes())
    heif.save(file, quality=-1, exif=exif.tobytes())
    assert decode(file.getvalue()).mode == "RGBa"
    assert_like_pillow(echo, file.getvalue(), TOLERANCE["HEIF"])


@pytest.mark.parametrize("planar", [False, True])
def test_a_premultiplied_tiff_is_divided_by_its_alpha(echo, planar):
    needs_codec("TIFF")
    layout = {"planar": planar, "tags": {files.EXTRA_SAMPLES: 1}}
    four = random_samples(255, 4, np.uint8)
    four[1, :, 3] = 0
    expected = as_given(decode(tiff(four, files.RGB, tags=layout["tags"])), "rgb")
    assert_near(given(echo, tiff(four, files.RGB, **layout)), expected, 0)
    assert_near(given(echo, tiff(four[..., 2:], files.GRAY, **layout), "gray"), expected[2:], 0)
    deep = np.sort(random_samples(65535, 4, np.uint16)).clip(1)
    assert_scaled(echo, tiff(deep, files.RGB, **layout), deep[..., :3] / deep[..., 3:])


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("tile", [None, (16, 32)], ids=["strips", "tiles"])
def test_tiff_samples_of_every_depth_are_scaled_by_their_range(echo, tile, planar):
    needs_codec("TIFF")
    layout = {"tile": tile, "planar": planar, "deflate": planar}
    for bits in range(1, 16):
        white = 2**bits - 1
        samples = random_samples(white, 3)
        expected = samples / white if bits > 8 else np.round(samples / white * 255) / 255
        assert_scaled(echo, tiff(samples, files.RGB, bits, **layout), expected)
        negative = tiff(samples[..., 0], files.MIN_IS_WHITE, bits, **layout)
        assert_scaled(echo, negative, 1 - expected[..., :1])
    for dtype in ("<u2", ">u2", ">u4", "i1", ">i2", "<i4"):
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        samples = random_samples(most - least, 3, np.int64)
        data = tiff((samples + least).astype(dtype), files.RGB, **layout)
        assert_scaled(echo, data, samples / (most - least))
    for dtype in ("<f2", ">f2", "<f4", ">f4", ">f8"):
        unclipped = (random_samples(1000, 3) / 100 - 3).astype(dtype)
        assert_scaled(echo, tiff(unclipped, files.RGB, **layout), unclipped.astype(np.float32))


def test_tiff_colour_models(echo):
    needs_codec("TIFF")
    colors = {files.COLOR_MAP: random_samples(65535).flat[:48]}
    assert_like_pillow(echo, tiff(random_samples(15), files.PALETTE, 4, tags=colors))
    four = random_samples(255, 4, np.uint8)
    assert_like_pillow(echo, tiff(four, files.CMYK, tile=(16, 16)))
    inks = random_samples(65535, 4, np.uint16)
    paper = 1 - inks / 65535
    assert_scaled(echo, tiff(inks, files.CMYK, planar=True), paper[..., :3] * paper[..., 3:])

    tags = {files.SUBSAMPLING: [1, 1]}
    stored = given(echo, tiff(four[..., :3], files.YCBCR, tags=tags))
    assert_near(stored, as_given(Image.fromarray(four[..., :3], "YCbCr"), "rgb"), 2)
    turned = tiff(four[..., :3], files.YCBCR, tags=tags | {files.ORIENTATION: 6})
    np.testing.assert_array_equal(given(echo, turned), np.rot90(stored, -1, (1, 2)))


def test_subsampled_ycbcr_in_a_tiff(echo):
    needs_codec("TIFF")
    units = random_samples(255, 4, np.uint8)[:, :12]  # two of luma, then their Cb and Cr
    tags = {files.WIDTH: 24, files.SUBSAMPLING: [2, 1]}
    data = tiff(units.reshape(21, 16, 3), files.YCBCR, tags=tags)
    full = np.dstack([units[..., :2].reshape(21, 24), units[..., 2:].repeat(2, 1)])
    assert_near(given(echo, data), as_given(Image.fromarray(full, "YCbCr"), "rgb"), 2)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_an_image_of_many_tiles_is_turned_whole(echo, dtype):
    needs_codec("TIFF")
    pixels = np.asarray(scene(131, 70))
    turns = {3: np.rot90(pixels, 2), 6: np.rot90(pixels, -1), 5: pixels.swapaxes(0, 1)}
    white = 255 if dtype == np.float32 else 1
    for orientation, upright in turns.items():
        stored, tags = (pixels / white).astype(dtype), {files.ORIENTATION: orientation}
        assert_scaled(echo, tiff(stored, files.RGB, tags=tags), upright / 255)
        assert_scaled(echo, tiff(stored[..., 0], files.GRAY, tags=tags), upright[..., :1] / 255)


def test_bmp_kinds(echo):
    palette = random_samples(255, 4, np.uint8).tobytes()
    nibbles = pack_rows(random_samples(15)[..., 0], 4)
    words = random_samples(2**32 - 1)
    masks = struct.Struct("<III").pack
    for data in (
        bmp(37, -21, 4, nibbles, table=palette[:64]),
        bmp(37, 21, 4, nibbles, table=palette[:48], core=True),
        bmp(37, 21, 32, words, 3, masks(0xFF000000, 0xFF0000, 0xFF00)),
        bmp(6, 3, 8, b"\2\7\0\3\1\2\3\0\0\0\0\2\2\1\4\11\0\1", 1, palette[:1024]),
        bmp(7, 2, 4, b"\3\x12\0\4\x34\x56\0\0\7\x9a\0\1", 2, palette[:64]),
    ):
        assert_like_pillow(echo, data)
    halves = words.astype(np.uint16)
    assert_like_pillow(echo, bmp(37, 21, 16, halves), 1)
    assert_like_pillow(echo, bmp(37, 21, 16, halves, 3, masks(0xF800, 0x7E0, 0x1F)), 1)
    deep = bmp(37, -21, 32, words, 3, masks(0x3FF00000, 0xFFC00, 0x3FF))
    assert_scaled(echo, deep, (words >> np.uint32([20, 10, 0]) & 1023) / 1023)


def test_pnm_kinds(echo):
    assert_like_pillow(echo, pnm(1, random_samples(1)))
    for kind, channels in ((2, 1), (3, 3), (5, 1), (6, 3)):
        for white in (1, 101, 255):
            assert_like_pillow(echo, pnm(kind, random_samples(white, channels), white))
        for white in (256, 1023, 65535):
            samples = random_samples(white, channels)
            assert_scaled(echo, pnm(kind, samples, white), samples / white)


def test_pfm_kinds(echo):
    floats = (random_samples(1000, 3) / 100 - 3).astype(np.float32)
    written = encode(Image.fromarray(floats[..., 0]), "PPM")
    swapped = b"Pf 37 21 2.5e0\n" + floats[::-1, :, 0].astype(">f4").tobytes()
    for data in (written, swapped):
        assert_scaled(echo, data, np.atleast_3d(decode(data)))
    assert_scaled(echo, b"PF\n37 21\n-1\n" + floats[::-1].tobytes(), floats)  # Pillow has no PF.


@pytest.mark.parametrize("channels", [1, 3])
def test_a_ten_bit_heic_keeps_its_precision(echo, channels):
    needs_codec("HEIF")

    pillow_heif = pytest.importorskip("pillow_heif")
    ramp = np.arange(1024, dtype=np.uint16).reshape(16, 64, 1).repeat(channels, 2)
    file = io.BytesIO()
    image = pillow_heif.from_bytes(
        "RGB;16" if channels == 3 else "I;16", (64, 16), (ramp << 6).tobytes()
    )
    image.save(file, quality=-1, chroma=444)
    assert_near(given(echo, file.getvalue())[1], ramp[..., 0] / 1023, 0.26)


def test_a_ten_bit_avif_keeps_its_precision(echo):
    """Pillow writes only 8 bits. libavif coded this one without loss, from 1000, 1001... 1023."""
    needs_codec("AVIF")
    data = base64.b64decode(
        "AAAAIGZ0eXBhdmlmAAAAAGF2aWZtaWYxbWlhZk1BMUEAAADybWV0YQAAAAAAAAAoaGRscgAAAAAAAAAAcGljdAAA"
        "AAAAAAAAAAAAAGxpYmF2aWYAAAAADnBpdG0AAAAAAAEAAAAeaWxvYwAAAABEAAABAAEAAAABAAABGgAAACwAAAAo"
        "aWluZgAAAAAAAQAAABppbmZlAgAAAAABAABhdjAxQ29sb3IAAAAAamlwcnAAAABLaXBjbwAAABRpc3BlAAAAAAAA"
        "AAQAAAACAAAAEHBpeGkAAAAAAwoKCgAAAAxhdjFDgSBAAAAAABNjb2xybmNseAACAAIAAIAAAAAXaXBtYQAAAAAA"
        "AAABAAEEAQKDBAAAADRtZGF0EgAKCDgEPzgQEASAMh4QAAD9Y9096NEDujzlNYn4CT8v8/Emur6iYpjZrkA="
    )
    expected = np.arange(1000, 1024).reshape(2, 4, 3).transpose(2, 0, 1) / 1023
    assert_near(given(echo, data), expected, 0.01)


def expected_of_sample(path, model):
    """What Pillow reads, and within how many levels, allowing for its clipping of deep images."""
    data = path.read_bytes()
    if path.name == "gradient-3c-32b-float.tiff":  # Pillow cannot. It is one raw row, at byte 8.
        rgb = np.frombuffer(data, "<f4", 768, 8).reshape(1, 256, 3).transpose(2, 0, 1)
        return (rgb if model == "rgb" else np.tensordot([[0.299, 0.587, 0.114]], rgb, 1)), 0
    image = ImageOps.exif_transpose(decode(data))
    image.info.pop("transparency", None)
    if image.mode in ("F", "I", "I;16"):
        gray = np.asarray(image)[None] / (1 if image.mode == "F" else 65535)
        return gray.repeat(3 if model == "rgb" else 1, 0), 0
    exact = "16" not in path.name and path.parent.name not in ("avif", "heic")
    return as_given(image, model), 0 if exact else 2


@needs_data
@pytest.mark.parametrize(
    "folder",
    [
        *("avif", "bmp", "gif", "jpeg", "png", "pnm", "tiff", "webp"),
        pytest.param("heic", marks=[pytest.mark.unsanitized, pytest.mark.cpu_only]),
    ],
)
def test_every_sample_file_decodes_right_or_is_refused(echo, folder):
    needs_codec({module: kind for kind, module in MODULES.items()}.get(folder))
    assert len(list((DATA / "formats").iterdir())) == 9
    paths = list((DATA / "formats" / folder).iterdir())
    assert paths
    for path in paths:
        if path.name == "monkey12.jpg":
            reply = echo.post(path.read_bytes(), model="rgb")
            assert_error(reply, 415, "unsupported_format", "12-bit")
        elif path.name.startswith("x"):
            reply = echo.post(path.read_bytes(), model="rgb")
            assert reply.json()["code"] in ("bad_image", "unsupported_format"), path
        else:
            for model in ["rgb"] if folder == "heic" else MODES:  # That one has 12 megapixels.
                found = given(echo, path.read_bytes(), model)
                assert_near(found, *expected_of_sample(path, model), path)
