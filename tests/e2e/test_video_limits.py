"""Live feeds, and the limits that hold for each frame of a video."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
import torch

from checks import save
from codecs_built import needs_codec
from support.daemon import Daemon, wait_until
from support.pictures import encode, scene
from support.process import memory_mb, thread_names
from support.streams import Duplex, lines
from support.videos import H264, RATE, assert_frames, clip, ffmpeg, probe, rgb, seen

LIVE = H264 + " -bf 0 -tune zerolatency"


class Slow(torch.nn.Module):
    def forward(self, image):
        work = torch.ones(200, 200, device=image.device) * image.mean()
        for _ in range(300):
            work = torch.tanh(work @ work)
        return image.mean((1, 2, 3)) + 0 * work.mean()


class Mean(torch.nn.Module):
    def forward(self, image):
        return image.mean((1, 2, 3))


@pytest.fixture(scope="module")
def daemon(identities, tmp_path_factory):
    needs_codec("VIDEO")
    folder = tmp_path_factory.mktemp("video")
    manifest = {"input": {"color": "rgb"}}
    models = [
        save(kind(), folder / f"{kind.__name__.lower()}.pt", manifest) for kind in (Slow, Mean)
    ]
    limits = [
        "--max-pixels",
        "2100000",
        "--max-body",
        "1M",
        "--max-spill",
        "200K",
        "--max-memory",
        "96M",
    ]
    with Daemon(identities["rgb"], *models, *limits, "--log-requests", "none") as started:
        yield started


def test_a_live_feed_stays_fresh_with_a_slow_model(daemon):
    data = clip("ts", LIVE, frames=300)
    with Duplex(daemon, model="slow", latest="door") as stream:
        stream.finish(data)
        *frames, last = stream.rest()
    served = [frame for frame in frames if "error" not in frame]
    assert {frame.get("code") for frame in frames} == {None, "superseded"}
    assert last["done"] and len(served) < 150
    assert (served[-1]["index"], served[-1]["time"]) == (299, 299 / RATE)
    assert served[-1]["outputs"]["output0"] == pytest.approx(rgb(data)[-1].mean() / 255, abs=1e-4)


def test_a_live_feed_waits_for_at_most_two_later_frames(daemon):
    data = clip("ts", LIVE, "320x240", 30)
    starts = [int(packet["pos"]) for packet in probe(data, "packet", "pos")]
    with Duplex(daemon, model="mean", latest="door") as stream:
        stream.send(data[: starts[5]])
        for n in range(5, 29):
            while (index := stream.line()["index"]) < n - 3:
                pass
            assert index == n - 3
            stream.send(data[starts[n] : starts[n + 1]])


def test_a_live_feed_is_joined_anywhere_and_outlasts_lost_packets(daemon):
    data = clip("ts", LIVE, "160x120", 48)
    starts = [int(packet["pos"]) for packet in probe(data, "packet", "pos")]
    feed = data[starts[5] : starts[18] + 188] + data[starts[18] + 2 * 188 :]
    with Duplex(daemon, model="mean", latest="door") as stream:
        stream.finish(feed)
        *frames, last = stream.rest()
    assert last["done"] and [frame.get("code") for frame in frames].count("bad_stream") == 1
    timed = [frame for frame in frames if "time" in frame]
    numbers = [12 + round(frame["time"] * RATE) for frame in timed]
    assert numbers[-24:] == list(range(24, 48)) and numbers[0] == 12 and numbers[-25] < 18
    for number, frame in zip(numbers, timed, strict=True):
        if "error" not in frame:
            expected = rgb(data)[number].mean() / 255
            assert frame["outputs"]["output0"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.unsanitized
def test_memory_is_flat_over_an_hour_of_frames(daemon, tmp_path):
    (tmp_path / "a.mp4").write_bytes(clip("mp4", LIVE + " -crf 45", "32x32", 100))
    hour = ffmpeg(
        "-stream_loop", 899, "-i", tmp_path / "a.mp4", *["-c", "copy", "-f", "mpegts", "-"]
    )
    step = len(hour) // 188 // 100 * 188
    used = []
    with Duplex(daemon, model="mean", latest="door", every=10) as stream:
        for n in range(100):
            stream.send(hour[n * step : (n + 1) * step])
            while stream.line()["index"] < 900 * n + 800:
                pass
            used.append(memory_mb(daemon.process.pid))
        stream.finish(hour[100 * step :])
        assert stream.rest()[-2]["time"] == pytest.approx(3600 - 10 / RATE)
    assert used[-1] - used[20] < 3


@pytest.mark.parametrize("suffix", ["ts", "mp4"])
def test_a_client_that_leaves_frees_everything(daemon, suffix):
    def holds_video():
        pid = daemon.process.pid
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # One has just closed.
            files = [str(path.readlink()) for path in Path(f"/proc/{pid}/fd").iterdir()]
            return "video" in thread_names(pid) or any(
                "(deleted)" in file and "/#" in file for file in files
            )

    wait_until(lambda: holds_video() is False, "earlier videos' end")
    with Duplex(daemon, model="slow") as stream:
        stream.send(clip(suffix, frames=300)[:40000])
        wait_until(holds_video, "a thread or a spill file")
    wait_until(lambda: holds_video() is False, "their end")


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("ts", LIVE), ("webm", "-c:v libvpx-vp9 -deadline realtime -cpu-used 8")],
)
def test_the_limit_on_pixels(daemon, suffix, options):
    answer = daemon.post(clip(suffix, options, "2000x1200", 1), model="mean").json()
    assert answer["code"] == "too_many_pixels" and "2000x1200" in answer["error"]


def test_the_limit_on_pixels_holds_in_mid_stream(daemon):
    small = clip("ts", LIVE)
    frames, last = seen(daemon, small + clip("ts", LIVE, "2000x1200", 1))
    assert_frames(frames, rgb(small))
    assert last["code"] == "too_many_pixels"


@pytest.mark.parametrize("model", ["mean", "slow"])
def test_the_decoders_pictures_count_as_memory(daemon, model):
    """Under the slow model, the decoder first has to wait for the memory of its own frame."""
    options = "-c:v libx264 -preset ultrafast -qp 50 -refs 16 -pix_fmt yuv444p10le"
    *frames, last = lines(
        daemon.post(clip("mkv", options, "1280x720", 20), model=model, every=19).body
    )
    assert len(frames) == 1 and last["code"] == "item_too_large"
    assert seen(daemon, clip("mp4"))[1]["done"]


def test_max_body_bounds_a_frame_and_not_the_video(daemon):
    data = clip("avi", "-c:v rawvideo -pix_fmt bgr24", "160x120", 30)
    assert len(data) > 1 << 20
    assert lines(daemon.post(data, model="mean").body)[-1] == {
        "done": True,
        "items": 30,
        "failed": 0,
    }
    stuffing = (b"\x47\x1f\xff\x10" + b"\xff" * 184) * 7000
    last = lines(daemon.post(clip("ts", LIVE) + stuffing, model="mean").body)[-1]
    assert last["code"] == "body_too_large"


def test_only_an_mp4_with_its_index_last_needs_the_spill_folder(daemon):
    options = "-c:v libx264 -preset ultrafast -qp 0"
    answer = daemon.post(clip("mp4", options, "320x240", 30), model="mean").json()
    assert answer["code"] == "spill_full" and "faststart" in answer["error"]
    early = clip("mp4", options + " -movflags faststart", "320x240", 30)
    assert lines(daemon.post(early, model="mean").body)[-1]["done"]


def test_each_frame_has_its_own_deadline(daemon):
    *frames, last = lines(daemon.post(clip("mp4"), model="slow", timeout_ms=1).body)
    assert last["done"] and {frame["code"] for frame in frames} == {"deadline_exceeded"}


def test_other_formats_work_after_ffmpeg_has_brought_its_libraries(daemon):
    """It links other versions of some that libjxl and libheif need."""
    seen(daemon, clip("mp4"))
    needs_codec("HEIF")
    jxl = pytest.importorskip("imagecodecs").jpegxl_encode(np.asarray(scene(64, 48)), distance=1)
    for data in (bytes(jxl), encode(scene(64, 48), "HEIF"), encode(scene(64, 48), "AVIF")):
        reply = daemon.post(data, model="mean")
        assert reply.status == 200, reply.body


def test_a_drain_ends_a_live_feed_with_its_last_line(identities):
    needs_codec("VIDEO")
    with Daemon(identities["rgb"], "--drain-timeout-s", 2) as daemon:
        with Duplex(daemon, latest="door") as stream:
            stream.send(clip("ts", LIVE, "16x16", 100))
            assert np.isfinite(stream.line()["time"])
            daemon.process.terminate()
            assert stream.rest()[-1]["code"] == "draining"
        daemon.process.wait()


@pytest.mark.unsanitized
def test_a_frame_that_takes_too_long_to_decode_ends_only_its_video(identities):
    needs_codec("VIDEO")
    data = clip("mkv", "-c:v ffv1 -coder 1 -vf scale=6000:6000:flags=neighbor", frames=1)
    with Daemon(identities["rgb"], "--hang-timeout-s", 0.1, "--kernels", "off") as daemon:
        answer = daemon.post(data, max_side=16).json()
        assert answer["code"] == "model_hung" and "a frame of the video" in answer["error"]
        assert daemon.request("GET", "/health/ready").status == 200
