"""Models that take other channels than gray or RGB, and the files that hold them."""

import io

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from checks import assert_error, save
from codecs_built import needs_codec
from support import image_files as files
from support.daemon import Daemon, npy
from support.image_files import tiff
from support.pictures import decode, encode, scene

pytestmark = pytest.mark.pixels
tifffile = pytest.importorskip("tifffile")
imagecodecs = pytest.importorskip("imagecodecs")

MEAN, STD = [0.1, 0.2, 0.3, 0.4, 0.5], [0.5, 0.4, 0.3, 0.2, 0.1]


def identity(channels):
    layer = nn.Conv2d(channels, channels, 1, bias=False)
    layer.weight.data = torch.eye(channels)[..., None, None]
    return layer


class SpaceToDepth(nn.Module):
    """It takes RGB, though its first convolution takes 12 channels."""

    def __init__(self):
        super().__init__()
        self.layer = identity(12)

    def forward(self, x):
        return torch.pixel_shuffle(self.layer(torch.pixel_unshuffle(x, 2)), 2)


class ChannelsLast(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = identity(4)

    def forward(self, x):
        return self.layer(x.permute(0, 3, 1, 2))


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    needs_codec("TIFF")
    folder = tmp_path_factory.mktemp("bands")
    for channels in (2, 3, 13):
        save(identity(channels), folder / f"takes{channels}.pt")
    torch.jit.trace(identity(4).eval(), torch.rand(1, 4, 8, 8)).save(folder / "takes4.pt")
    torch.jit.trace(ChannelsLast().eval(), torch.rand(1, 8, 8, 4)).save(folder / "last.pt")
    fitted = {"resize": "stretch", "width": 12, "height": 10, "mean": MEAN, "std": STD}
    save(identity(5), folder / "fitted.pt", {"input": fitted})
    save(SpaceToDepth(), folder / "regroups.pt")
    with Daemon(folder, "--workers", 1, "--max-batch", 1) as started:
        yield started


def samples_of(channels, dtype=np.uint8):
    values = np.random.default_rng(0).random((18, 22, channels))
    return (values * (9000 if dtype == np.float32 else np.iinfo(dtype).max)).astype(dtype)


def written(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **{"photometric": "minisblack"} | options)
    return file.getvalue()


def assert_given(daemon, data, expected, model=None, levels=0.01):
    """expected is HxWxC."""
    found = daemon.infer(bytes(data), model=model or f"takes{expected.shape[2]}")["output0"]
    np.testing.assert_allclose(found, expected.transpose(2, 0, 1), rtol=1e-3, atol=levels / 255)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("channels", [2, 4, 13])
def test_a_tiff_and_an_array_of_the_same_bands_agree(daemon, channels, dtype):
    samples = samples_of(channels, dtype)
    planes = samples.transpose(2, 0, 1).copy()
    expected = samples / (1 if dtype == np.float32 else np.iinfo(dtype).max)
    for data in (
        npy(samples),
        npy(planes),
        written(samples, planarconfig="contig", compression="lzw"),
        written(planes, planarconfig="separate", tile=(16, 16)),
    ):
        assert_given(daemon, data, expected)


def test_a_fourth_band_is_kept_whatever_the_file_calls_it(daemon):
    samples = samples_of(4)
    for tags in ({}, *({files.EXTRA_SAMPLES: kind} for kind in range(3))):
        assert_given(daemon, tiff(samples, files.RGB, tags=tags), samples / 255)
    assert_given(daemon, tiff(samples, files.CMYK), samples / 255)
    turned = tiff(samples_of(13), files.GRAY, tags={files.ORIENTATION: 6})
    assert_given(daemon, turned, np.rot90(samples_of(13), -1) / 255)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *((kind, "RGBA") for kind in ("PNG", "WEBP", "AVIF", "HEIF", "JPEG2000")),
        *((kind, "LA") for kind in ("PNG", "TIFF", "JPEG2000")),
    ],
)
def test_alpha_is_the_last_channel_of_a_model_that_takes_one_more(daemon, kind, mode):
    needs_codec(kind)
    picture = scene(64, 48).convert(mode)
    picture.putalpha(scene(64, 48, 1).getchannel("G"))
    data = encode(picture, kind, speed=10)
    levels = 2 if kind in ("AVIF", "HEIF") else 0.01
    assert_given(daemon, data, np.asarray(decode(data)) / 255, levels=levels)


@pytest.mark.parametrize("channels", [2, 4, 13])
def test_bands_in_jpeg_xl_and_jpeg_2000(daemon, channels):
    samples = samples_of(channels, np.uint16)
    planes = samples.transpose(2, 0, 1).copy()
    data = imagecodecs.jpegxl_encode(planes, lossless=True, photometric="gray", planar=True)
    assert_given(daemon, data, samples / 65535)
    assert_given(daemon, imagecodecs.jpeg2k_encode(samples, reversible=True), samples / 65535)


def test_a_manifest_resizes_and_normalises_bands(daemon):
    samples = samples_of(5)
    bands = [Image.fromarray(band) for band in samples.transpose(2, 0, 1)]
    resized = np.dstack([band.resize((12, 10), Image.Resampling.BILINEAR) for band in bands])
    for data in (written(samples, planarconfig="contig"), npy(samples)):
        assert_given(daemon, data, (resized / 255 - MEAN) / STD, "fitted", levels=0.1)


def test_three_bands_are_a_picture_whatever_the_file_calls_them(daemon):
    samples = samples_of(3, np.uint16)
    assert_given(daemon, written(samples, planarconfig="contig"), samples / 65535)


def test_a_model_that_takes_its_bands_last(daemon):
    samples = samples_of(4)
    for data in (tiff(samples, files.RGB), npy(samples), npy(samples / np.float32(255))):
        assert_given(daemon, data, samples / 255, "last")


def test_a_model_that_regroups_its_pixels_takes_rgb(daemon):
    assert_given(daemon, encode(Image.fromarray(samples_of(3))), samples_of(3) / 255, "regroups")


def test_other_bands_are_refused_with_their_count(daemon):
    for channels in (2, 4, 13):
        reply = daemon.post(written(samples_of(channels), planarconfig="contig"), model="takes3")
        assert_error(reply, 415, "unsupported_format", f"{channels} samples", "bands")
    reply = daemon.post(tiff(samples_of(4), files.RGB), model="takes13")
    assert_error(reply, 400, "wrong_size", "4 bands", "13 channels")
    for mode, name in (("RGB", "is RGB"), ("L", "is gray")):
        reply = daemon.post(encode(scene(32, 32).convert(mode), "JPEG"), model="takes4")
        assert_error(reply, 400, "wrong_size", name, "4 channels")
