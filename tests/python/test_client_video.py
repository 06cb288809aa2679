"""Client.infer_video, and extract on a video. The right pixels are ffmpeg's."""

import os

import h5py
import numpy as np
import pytest
from PIL import Image

import saccade
from support.daemon import BUILD, wait_until
from support.features import run
from support.process import thread_names
from support.tls import SecureDaemon
from support.videos import H264, RATE, animation, clip, rgb, with_matrix

pytestmark = pytest.mark.skipif(
    not (BUILD / "libsaccade_video.so").exists(), reason="this build has no video module"
)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """Under TLS, where sending and reading at once is hardest."""
    flags = ["--threads", "1", "--max-batch", "1", "--kernels", "off", "--max-spill", "1M"]
    with SecureDaemon(tmp_path_factory.mktemp("tls"), *flags) as started:
        yield started


@pytest.fixture
def client(daemon):
    with saccade.Client(daemon.url, ca_file=daemon.ca_file) as opened:
        yield opened


@pytest.mark.parametrize("form", ["path", "bytes", "file", "pieces"])
def test_each_frame_has_the_result_of_its_pixels(client, tmp_path, form):
    data, path = clip("mp4"), tmp_path / "clip.mp4"
    path.write_bytes(data)
    with path.open("rb") as file:
        video = {"path": path, "bytes": data, "file": file, "pieces": [data[:9], b"", data[9:]]}
        frames = list(client.infer_video(video[form], every=4, max_keypoints=20))
    assert [(frame.index, frame.time) for frame in frames] == [(0, 0), (4, 0.16), (8, 0.32)]
    for frame, pixels in zip(frames, rgb(data)[::4], strict=True):
        alone = client.infer(pixels, max_keypoints=20)
        assert (frame.image, frame.digest) == (alone.image, alone.digest)
        np.testing.assert_equal(frame.outputs, alone.outputs)


def test_it_reads_while_it_sends(client):
    """Neither the upload nor the results fit in the sockets and the spill folder."""
    data = clip("avi", "-c:v rawvideo -pix_fmt bgr24", "320x240", 100)
    frames = client.infer_video(data, max_side=160, threshold=0, nms_radius=1, every=2)
    sizes = [frame["descriptors"].nbytes for frame in frames]
    assert len(sizes) == 50 and min(sum(sizes), len(data)) > 16 << 20


def test_a_pipe_gives_results_while_it_is_open_and_closing_cancels(client, daemon):
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe, open(writing, "wb", buffering=0) as camera:
        camera.write(clip("ts", H264 + " -bf 0", frames=25))
        frames = client.infer_video(pipe, latest="door")
        assert next(frame for frame in frames if frame.index == 22).time == 22 / RATE
        frames.close()
        wait_until(lambda: "video" not in thread_names(daemon.process.pid), "the decoder's end")


def test_damage_raises_after_the_frames_before_it(client):
    data, frames = clip("mkv", frames=30), []
    with pytest.raises(saccade.ServerError, match="cut short") as raised:
        frames.extend(client.infer_video(data[: len(data) * 3 // 4]))
    assert raised.value.code == "bad_stream" and f"frame {len(frames)}:" in str(raised.value)
    assert len(frames) > 12


def test_a_page_may_fail_alone(client):
    pages = [np.zeros((side, side), "u1") for side in (32, 2, 32)]
    stack = animation(pages, "TIFF")
    first, error, last = client.infer_video(stack, frames="all", return_errors=True)
    assert (first.time, error.code, last.index) == (None, "image_too_small", 2)
    with pytest.raises(saccade.ServerError, match="frame 1"):
        list(client.infer_video(stack, frames="all"))


def test_mistakes_are_named(client, tmp_path):
    for video, words in [
        (tmp_path / "absent.mp4", "cannot read"),
        (rgb(clip("mp4")), "infer_many"),
        (b"P5 16 16 255\n" + bytes(256), "one image"),
        (b"some text", "looks like text"),
    ]:
        with pytest.raises(saccade.SaccadeError, match=words):
            list(client.infer_video(video))
    with pytest.raises(saccade.InputError, match="infer_video"):
        client.infer(clip("mp4"))


def test_extract_stores_upright_frames_by_their_numbers(client, daemon, tmp_path, capsys):
    data, video, output = (
        with_matrix(clip("mp4"), 0, 1, -1, 0),
        tmp_path / "a walk.mp4",
        tmp_path / "f.h5",
    )
    video.write_bytes(data)
    flags = ["--url", daemon.url, "--ca-file", daemon.ca_file, "-o", output, "--dtype", "float32"]
    assert "2 images, 2 from" in run(capsys, "extract", video, "--every", 6, *flags).out
    assert "4 images, 2 from" in run(capsys, "extract", video, "--every", 3, *flags).out
    with h5py.File(output) as file:
        assert list(file["a_walk"]) == [f"{n:06d}.png" for n in (0, 3, 6, 9)]
        group, alone = file["a_walk/000009.png"], client.infer(rgb(data)[9])
        assert group["image_size"][()].tolist() == [64, 96] and group["time"][()] == [9 / RATE]
        np.testing.assert_array_equal(group["keypoints"], alone["keypoints"])
        np.testing.assert_array_equal(group["descriptors"], alone["descriptors"].T)

    Image.fromarray(rgb(data)[9]).save(tmp_path / "one.png")
    assert "5 images, 1 from" in run(capsys, "extract", tmp_path / "one.png", *flags).out
    with h5py.File(output) as file:
        np.testing.assert_array_equal(file["one.png/keypoints"], alone["keypoints"])

    run(capsys, "extract", video, "--shard", "0/2", *flags).assert_refused("one daemon")
    video.write_bytes(clip("mp4"))
    run(capsys, "extract", video, *flags).assert_refused("other contents")
    (tmp_path / "cut.mkv").write_bytes(clip("mkv")[:-1000])
    ran = run(capsys, "extract", tmp_path / "cut.mkv", *flags)
    assert ran.status != 0 and "cut short" in ran.err
    with h5py.File(output) as file:
        assert len(file["cut"]) > 3
