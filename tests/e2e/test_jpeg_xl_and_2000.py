"""JPEG XL and JPEG 2000. A lossless file must give the samples that went into it."""

import base64
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from checks import assert_error
from codecs_built import needs_codec
from support.heif_files import box, box_in
from support.pictures import as_given, decode, encode, scene

pytestmark = pytest.mark.pixels
imagecodecs = pytest.importorskip("imagecodecs")

PICTURE = scene(67, 45)
PIXELS = np.asarray(PICTURE)
WITH_ALPHA = np.dstack([PIXELS, PIXELS[::-1, :, 0]])


@pytest.fixture(autouse=True)
def has_both():
    needs_codec("JXL")


def assert_gives(echo, data, expected, levels=0.001):
    """expected is HxW or HxWxC, in 0..1."""
    expected = np.atleast_3d(expected).transpose(2, 0, 1)
    found = echo.infer(bytes(data), model="gray" if len(expected) == 1 else "rgb")["output0"]
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() * 255 <= levels + 1e-4


def assert_like_pillow(echo, data, levels=0):
    assert_gives(echo, data, as_given(decode(data), "rgb").transpose(1, 2, 0), levels)


def random_samples(dtype, channels, bits=None):
    least, most = (0, 2**bits - 1) if bits else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.random.default_rng(0).integers(least, most, (33, 41, channels), dtype, True)


@pytest.mark.parametrize("container", [False, True], ids=["bare", "container"])
def test_a_lossless_jpeg_xl(echo, container):
    def coded(samples, **options):
        return imagecodecs.jpegxl_encode(samples, lossless=True, usecontainer=container, **options)

    assert (coded(PIXELS)[4:8] == b"JXL ") == container
    for channels, colors in ((1, 1), (2, 1), (3, 3), (4, 3)):
        for dtype, bits in ((np.uint8, 8), (np.uint16, 12), (np.uint16, 16)):
            samples = random_samples(dtype, channels, bits)
            data = coded(samples, bitspersample=bits)
            assert_gives(echo, data, samples[..., :colors] / (2**bits - 1))
    for dtype in (np.float16, np.float32):
        unclipped = (PIXELS / 50 - 2).astype(dtype)
        assert_gives(echo, coded(unclipped), unclipped)


def test_a_lossy_jpeg_xl(echo):
    for samples in (
        PIXELS,
        PIXELS[..., 0].copy(),
        PIXELS * np.uint16(257),
        np.asarray(scene(300, 270)),
    ):
        data = imagecodecs.jpegxl_encode(samples, distance=1.5)
        assert_gives(echo, data, imagecodecs.jpegxl_decode(data) / np.iinfo(samples.dtype).max, 1)


def test_a_jpeg_xl_made_from_a_jpeg_keeps_its_orientation_and_its_colours(echo):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        jpeg = encode(PICTURE, "JPEG", exif=exif, subsampling=0, icc_profile=profile)
        data = bytes(imagecodecs.jpegxl_encode_jpeg(jpeg))
        upright = imagecodecs.jpegxl_decode(data)
        assert np.abs(upright - np.float32(ImageOps.exif_transpose(decode(jpeg)))).mean() < 2
        assert_gives(echo, data, upright / 255, 1)
        stored = echo.post(data, model="gray", orient="stored").json()["image"]
        assert (stored["width"], stored["height"], stored["orientation"]) == (67, 45, 1)


def test_an_animated_jpeg_xl_gives_its_first_frame_and_their_count(echo):
    data = imagecodecs.jpegxl_encode(np.stack([PIXELS, PIXELS[::-1], ~PIXELS]), lossless=True)
    assert_gives(echo, data, PIXELS / 255)
    assert echo.post(bytes(data), model="gray").json()["image"]["frames"] == 3


def test_inks_and_premultiplied_alpha_in_a_jpeg_xl(echo):
    """libjxl coded these two pixels without loss. The second has 4/5 of black, or is opaque."""
    cmyk = base64.b64decode(
        "AAAADEpYTCANCocKAAAAFGZ0eXBqeGwgAAAAAGp4bCAAAAAJanhsbAoAAAAtanhsY/8KAHAwCkACCAAQAFwASxiL"
        "FcIJ7FgucAERAEznW2WfokG4HgQ="
    )
    assert_gives(echo, cmyk, np.array([[[200, 100, 50], [2, 4, 6]]]) / 255)
    fifth_of_alpha = base64.b64decode("/woAcDAASggAEABYAEsYixXCCeyYxHIBEQAGsTmlFDLlmDI=")
    assert_gives(echo, fifth_of_alpha, np.array([[[200, 100, 50], [10, 20, 30]]]) / 255)


def test_a_lossy_jpeg_xl_with_a_colour_profile_is_not_left_in_linear_light(echo):
    data = base64.b64decode(
        "/wpBQAqHDQNyYh6Asim5YDwPRtbp6rKzk8/EzIhcGCqk32bCQE921hP8mU1KCKgoiGs9vPVrPcn0cguaTqdXx7nR"
        "ggDENNQ0ScBXfLzSOOismAJk4P9CJStf01jI5WSLTc2UeVIESKgqiYlGK8nxW/xf0n7cegOb6fQCNPQElSWVdIRE"
        "gwNUNVUCZCRVVMSUwbYt2hvqKZq2SAGnPf/+PUc9rmsC9wX59++9Qv/+3ZcIhzkw8KjqFQg3uoajIAiqD9ZFQNke"
        "QKIuqLsO2HD2JJuPl3MMpmadiMmJPV1NTENIUo2XA6BGX5BUG5K5gcpKgzCZJ1dyABMIAMwAdxSpAQBQoTLKuMHL"
        "uZ4vP3RYTNu4ztBW2xaWMDbbC4OEhEPYuPjZbk774el0QMSMShIA"
    )
    linear = imagecodecs.jpegxl_decode(data) / 255
    assert_gives(echo, data, 1.055 * linear ** (1 / 2.4) - 0.055, 2)


def test_the_layers_of_a_jpeg_xl_are_limited(echo):
    """Each paints two pixels of a canvas of 1024x1024, all of which libjxl then blends."""

    def layered(count):
        layer = "082000002040000{}0054004b188b15c209ec58147681100042e7a3c267689109"
        return bytes.fromhex("ff0afa1f0191" + layer.format(9) * (count - 1) + layer.format(5))

    reply = echo.post(layered(3), model="gray", max_side=8)
    assert reply.status == 200 and "frames" not in reply.json()["image"]
    assert_error(echo.post(layered(3000), model="gray"), 413, "too_many_pixels", "layers")


def jxl_header(side):
    """The signature, a size with 30 bits for its height and a ratio of 1, and all defaults."""
    return b"\xff\x0a" + (3 << 1 | (side - 1) << 3 | 1 << 33 | 3 << 36).to_bytes(5, "little")


def test_a_jpeg_xl_is_refused_by_its_header(echo):
    reply = echo.post(jxl_header(60000) + bytes(40), model="rgb")
    assert_error(reply, 413, "too_many_pixels", "60000x60000")


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *((mode, {"no_jp2": bare}) for mode in ("L", "LA", "RGB", "RGBA") for bare in (0, 1)),
        ("CMYK", {}),
        ("RGB", {"irreversible": True, "mct": 1, "quality_layers": [30, 10]}),
        ("RGB", {"tile_size": (32, 32), "offset": (5, 7), "tile_offset": (2, 3)}),
        ("RGB", {"precinct_size": (32, 32), "codeblock_size": (8, 8), "progression": "PCRL"}),
        ("RGB", {"signed": True, "plt": True}),
        ("YCbCr", {}),
    ],
    ids=str,
)
def test_a_jpeg_2000_has_pillows_pixels(echo, mode, options):
    image = PICTURE.convert(mode)
    if mode.endswith("A"):
        image.putalpha(PICTURE.getchannel("G"))
    assert_like_pillow(echo, encode(image, "JPEG2000", **options), mode == "YCbCr")


def test_the_samples_of_a_jpeg_2000_are_scaled_by_their_range(echo):
    for channels in (1, 3):
        for dtype, bits in ((np.uint8, 1), (np.uint8, 4), (np.uint16, 12), (np.uint16, 16)):
            samples = random_samples(dtype, channels, bits)
            data = imagecodecs.jpeg2k_encode(samples, reversible=True, bitspersample=bits)
            assert_gives(echo, data, samples / (2**bits - 1))
        signed = random_samples(np.int16, channels)
        data = imagecodecs.jpeg2k_encode(signed, reversible=True)
        assert_gives(echo, data, (signed + 32768.0) / 65535)


def jp2(samples, *boxes, space=16):
    height, width, count = np.atleast_3d(samples).shape
    stream = bytes(
        imagecodecs.jpeg2k_encode(samples, reversible=True, codecformat="j2k", mct=False)
    )
    header = box(b"ihdr", struct.pack(">IIHBB2x", height, width, count, 7, 7))
    header += box(b"colr", struct.pack(">B2xI", 1, space)) + b"".join(boxes)
    start = box(b"jP  ", b"\r\n\x87\n") + box(b"ftyp", b"jp2 \0\0\0\0jp2 ")
    return start + box(b"jp2h", header) + box(b"jp2c", stream)


def test_the_palette_and_the_order_of_channels_in_a_jp2(echo):
    colors = random_samples(np.uint8, 3).reshape(-1, 3)[:256]
    palette = box(b"pclr", struct.pack(">H4B", 256, 3, 7, 7, 7) + colors.tobytes())
    palette += box(b"cmap", b"".join(struct.pack(">HBB", 0, 1, column) for column in range(3)))
    indices = PIXELS[..., 0].copy()
    data = jp2(indices, palette)
    np.testing.assert_array_equal(imagecodecs.jpeg2k_decode(data), colors[indices])
    assert_gives(echo, data, colors[indices] / 255)
    alpha_blue_green_red = box(b"cdef", struct.pack(">13H", 4, 0, 1, 0, 1, 0, 3, 2, 0, 2, 3, 0, 1))
    assert_gives(echo, jp2(WITH_ALPHA[..., ::-1].copy(), alpha_blue_green_red), PIXELS / 255)
    assert_error(echo.post(jp2(PIXELS, space=14), model="rgb"), 415, "unsupported_format", "Lab")


def subsampled(planes):
    """Joins one codestream for each plane. In this order, their packets just follow one another."""
    options = {"no_jp2": True, "progression": "CPRL", "num_resolutions": 2}
    streams = [encode(Image.fromarray(plane), "JPEG2000", **options) for plane in planes]
    first = streams[0]
    size = b"\xff\x4f\xff\x51\0\x2f" + first[6:40] + b"\0\3\7\1\1\7\2\2\7\2\2"
    packets = b"".join(each[each.index(b"\xff\x93") + 2 : -2] for each in streams)
    tile = struct.pack(">HHHIBBH", 0xFF90, 10, 0, 14 + len(packets), 0, 1, 0xFF93)
    return size + first[45 : first.index(b"\xff\x90")] + tile + packets + b"\xff\xd9"


def test_subsampled_colour_in_a_jpeg_2000(echo):
    ycc = np.asarray(PICTURE.convert("YCbCr"))[:44, :66]
    data = subsampled([ycc[..., 0], ycc[::2, ::2, 1], ycc[::2, ::2, 2]])
    repeated = np.dstack([ycc[..., 0], ycc[::2, ::2, 1:].repeat(2, 0).repeat(2, 1)])
    expected = Image.frombytes("YCbCr", (66, 44), repeated.tobytes()).convert("RGB")
    assert_gives(echo, data, np.asarray(expected) / 255, 1)
    assert_like_pillow(echo, data, 1)


@pytest.mark.unsanitized
def test_a_large_jpeg_2000_is_whole_after_it_is_decoded_in_strips(echo):
    image = Image.linear_gradient("L").rotate(30).resize((4100, 2100))
    data = encode(image, "JPEG2000", irreversible=True)
    theirs = echo.infer(encode(decode(data), "PPM"), model="gray", max_side=1025)["output0"]
    np.testing.assert_array_equal(echo.infer(data, model="gray", max_side=1025)["output0"], theirs)


def test_a_jpeg_2000_is_refused_by_its_header(echo):
    data = encode(PICTURE.convert("L"), "JPEG2000", no_jp2=True)
    style = data.index(b"\xff\x52")

    def changed(side, tile=None, layers=1, block=4):
        file = bytearray(data)
        struct.pack_into(">II8xII", file, 8, side, side, tile or side, tile or side)
        struct.pack_into(">H", file, style + 6, layers)
        struct.pack_into("BB", file, style + 10, block, block)
        return bytes(file)

    assert_error(echo.post(changed(60000), model="gray"), 413, "too_many_pixels", "60000x60000")
    assert_error(echo.post(changed(4000, tile=16), model="gray"), 400, "bad_image", "cut short")
    for costly in (changed(8000, layers=65535), changed(8000, layers=200, block=0)):
        assert_error(
            echo.post(costly, model="gray"), 413, "too_many_pixels", "precincts and layers"
        )
    two = jp2(PIXELS) + box_in(jp2(~PIXELS), b"jp2c")
    assert echo.post(two, model="gray").json()["image"]["frames"] == 2
