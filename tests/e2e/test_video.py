"""A video as the body of /infer. The right pixels and times are those of ffmpeg and ffprobe."""

import io
import itertools
import socket

import numpy as np
import pytest
from PIL import Image

from codecs_built import needs_codec
from support.pictures import scene
from support.streams import Duplex, lines, tar
from support.videos import (
    H264,
    RATE,
    animation,
    assert_frames,
    clip,
    ffmpeg,
    probe,
    rgb,
    seen,
    with_matrix,
)

pytestmark = pytest.mark.pixels

HEVC = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none"
SOUND = "-f lavfi -i sine=d=0.5 -map 1 -map 0 -c:a aac "
BT709 = " -vf scale=out_color_matrix=bt709 -colorspace bt709"
CLIPS = {
    "MP4 with its index last": lambda: clip("mp4"),
    "MP4 with its index first": lambda: clip("mp4", SOUND + H264 + " -movflags faststart"),
    "fragmented MP4": lambda: clip("mp4", H264 + " -movflags frag_keyframe", is_piped=True),
    "MOV of ProRes": lambda: clip("mov", "-c:v prores"),
    "Matroska": lambda: clip("mkv", SOUND + H264),
    "piped Matroska": lambda: clip("matroska", is_piped=True),
    "WebM of VP8": lambda: clip("webm", "-c:v libvpx"),
    "WebM of VP9": lambda: clip("webm", "-c:v libvpx-vp9 -cpu-used 8"),
    "WebM of AV1": lambda: clip("webm", "-c:v libaom-av1 -cpu-used 8 -usage realtime"),
    "AVI of MPEG-4": lambda: clip("avi", "-c:v mpeg4"),
    "AVI of MJPEG": lambda: clip("avi", "-c:v mjpeg", is_piped=True),
    "MPEG-TS": lambda: clip("ts", SOUND + H264),
    "a camcorder's MPEG-TS": lambda: clip("m2ts"),
    "MPEG-2": lambda: clip("ts", "-c:v mpeg2video -bf 2"),
    "BT.709": lambda: clip("mp4", H264 + BT709),
    "full range": lambda: clip("webm", "-c:v libvpx-vp9 -vf scale=out_range=pc -color_range pc"),
    "HEVC of 10 bits": lambda: clip("mov", HEVC + " -pix_fmt yuv420p10le" + BT709),
    "BT.2020": lambda: clip("mkv", HEVC + " -pix_fmt yuv420p10le -colorspace bt2020nc"),
    "a cropped size": lambda: clip("mp4", size="70x50"),
    "an odd size": lambda: clip("mkv", "-c:v ffv1 -vf scale=67:45 -pix_fmt yuv420p"),
    "gray": lambda: clip("mkv", "-c:v ffv1 -pix_fmt gray"),
    "a varying rate": lambda: clip("mkv", H264 + " -vf setpts=N*N/25/TB -fps_mode passthrough"),
}


@pytest.fixture(autouse=True)
def _built():
    needs_codec("VIDEO")


@pytest.mark.parametrize("name", CLIPS)
def test_each_frame_has_ffmpegs_pixels_and_time(echo, name):
    data = CLIPS[name]()
    frames, last = seen(echo, data)
    assert last == {"done": True, "items": 12, "failed": 0}
    assert [frame["index"] for frame in frames] == list(range(12))
    assert_frames(frames, rgb(data))
    key = "best_effort_timestamp_time"
    times = np.array([float(frame[key]) for frame in probe(data, "frame", key)])
    assert [frame["time"] for frame in frames] == pytest.approx(times - times[0], abs=2e-6)


def test_a_clip_that_was_trimmed_begins_where_its_edit_list_says(echo, tmp_path):
    (tmp_path / "a.mp4").write_bytes(clip("mp4", frames=30))
    ffmpeg("-ss", 0.2, "-i", tmp_path / "a.mp4", "-c", "copy", tmp_path / "b.mp4")
    data = (tmp_path / "b.mp4").read_bytes()
    frames, last = seen(echo, data)
    assert last["done"] and len(frames) == 25
    assert_frames(frames, rgb(data))


@pytest.mark.parametrize(
    ("matrix", "orientation"),
    [
        ((0, 1, -1, 0), 6),
        ((-1, 0, 0, -1), 3),
        ((0, -1, 1, 0), 8),
        ((-1, 0, 0, 1), 2),
        ((1, 0, 0, -1), 4),
        ((0, 1, 1, 0), 5),
        ((0, -1, -1, 0), 7),
    ],
)
def test_a_phones_rotation_is_applied(echo, matrix, orientation):
    data = with_matrix(clip("mp4", frames=2), *matrix)
    frames, _ = seen(echo, data)
    assert_frames(frames, rgb(data))
    assert frames[0]["image"]["orientation"] == orientation
    assert_frames(seen(echo, data, orient="stored")[0], rgb(data, "-noautorotate"))


def test_the_size_may_change_and_the_clock_may_jump(echo):
    sizes = ("96x64", "160x120", "48x32")
    # One muxer writes them all, as a camera's would.
    raw = b"".join(clip("h264", H264 + " -bf 0", size, is_piped=True) for size in sizes)
    joined = ffmpeg("-f", "h264", "-i", "-", "-c", "copy", "-f", "mpegts", "-", data=raw)
    expected = [
        f for size in sizes for f in rgb(clip("h264", H264 + " -bf 0", size, is_piped=True))
    ]
    assert_frames(seen(echo, joined)[0], expected)

    parts = [clip("ts", size=size) for size in sizes]
    frames, last = seen(echo, b"".join(parts))
    assert last["done"], last
    assert_frames(frames, [frame for part in parts for frame in rgb(part)])
    assert [frame["time"] for frame in frames] == pytest.approx(np.arange(36) / RATE)


def test_time_goes_on_when_the_senders_clock_wraps(echo):
    frames, _ = seen(echo, clip("ts", f"{H264} -output_ts_offset {2**33 / 90000 - 1.6}"))
    assert [frame["time"] for frame in frames] == pytest.approx(np.arange(12) / RATE)


def test_every_keeps_the_frames_own_numbers(echo):
    frames, last = seen(echo, clip("mp4"), every=5)
    assert [(frame["index"], frame["time"]) for frame in frames] == [(0, 0), (5, 0.2), (10, 0.4)]
    assert_frames(frames, rgb(clip("mp4"))[::5])
    assert last == {"done": True, "items": 3, "failed": 0}
    for wrong in (0, "x"):
        assert echo.post(clip("mp4"), model="rgb", every=wrong).json()["code"] == "bad_parameter"


def test_every_applies_to_any_stream(builtin, jpeg):
    *results, _ = lines(builtin.post(tar([jpeg] * 5), every=2, max_keypoints=1).body)
    assert [(line["index"], line["name"]) for line in results] == [(0, "0"), (2, "2"), (4, "4")]
    assert "time" not in results[0]


@pytest.mark.parametrize("name", ["MPEG-TS", "piped Matroska", "MP4 with its index first"])
def test_results_come_while_the_upload_runs_however_it_is_split(builtin, name):
    suffix = {"MPEG-TS": "ts", "piped Matroska": "mkv"}.get(name, "mp4")
    data = clip(suffix, H264 + (" -movflags faststart" if suffix == "mp4" else ""), frames=50)
    with Duplex(builtin, max_keypoints=1) as stream:
        for at in range(0, 900, 9):
            stream.send(data[at : at + 9])
        stream.send(data[900:-2000])
        assert [stream.line()["index"] for _ in range(10)] == list(range(10))
        stream.finish(data[-2000:])
        assert stream.rest()[-1] == {"done": True, "items": 50, "failed": 0}


def pillows(jpegs):
    return [np.asarray(Image.open(io.BytesIO(data)).convert("RGB")) for data in jpegs]


def jpegs_of(data):
    return [
        b"\xff\xd8" + part.rpartition(b"\xff\xd9")[0] + b"\xff\xd9"
        for part in data.split(b"\xff\xd8")[1:]
    ]


def test_ffmpegs_mjpeg(echo):
    data = clip("mpjpeg", "-q:v 2 -pix_fmt yuvj444p", is_piped=True)
    frames, last = seen(echo, data, every=2)
    assert last == {"done": True, "items": 6, "failed": 0}
    assert [(f["index"], f["time"]) for f in frames] == [(n, n / RATE) for n in range(0, 12, 2)]
    assert_frames(frames, pillows(jpegs_of(data))[::2])
    for frame, theirs in zip(frames, rgb(data, "-f", "mpjpeg")[::2], strict=True):
        assert (
            np.abs(frame["pixels"].astype(int) - theirs).max() <= 3
        )  # two JPEG decoders' rounding
    frames, last = seen(echo, data[:-100])
    assert len(frames) == 11 and "cut short" in last["error"]


@pytest.mark.parametrize(
    ("head", "tail"),
    [
        ("--cam\r\nContent-Type: image/jpeg\r\nContent-Length: {size}\r\n{stamp}\r\n", "\r\n"),
        ("\r\n--cam\r\nContent-Type: image/jpeg\r\nContent-Length: {size}\r\n{stamp}\r\n", ""),
        ("--cam\r\nContent-Type: image/jpeg\r\nContent-Length: {size}\r\n{stamp}\r\n", ""),
        ("--cam\nContent-type: image/jpeg\n{stamp}\n", "\n"),
    ],
)
def test_a_cameras_mjpeg(builtin, jpeg, head, tail):
    def part(stamp):
        text = head.format(size=len(jpeg), stamp=f"X-Timestamp: {stamp}\n")
        return text.encode() + jpeg + tail.encode()

    with Duplex(builtin, max_keypoints=1) as stream:
        stream.send(part(1700000000.5))
        first = [stream.line()] if "size" in head else []  # It need not wait for the next.
        stream.finish(part(1700000000.75))
        *frames, last = first + stream.rest()
    assert [(frame["time"], len(frame["outputs"]["keypoints"])) for frame in frames] == [
        (0, 1),
        (0.25, 1),
    ]
    assert last["done"]


def pictures(count):
    return [np.roll(np.asarray(scene(40 + 8 * (n % 2), 32)), 5 * n, 1) for n in range(count)]


def test_all_the_pages_of_a_tiff(echo):
    pages = pictures(7)
    data = animation(pages, "TIFF", compression="tiff_lzw")
    frames, last = seen(echo, data, frames="all")
    assert_frames(frames, pages)
    assert last["done"] and "time" not in frames[0]
    frames, _ = seen(echo, data, frames="all", every=3)
    assert [frame["index"] for frame in frames] == [0, 3, 6]
    assert_frames(frames, pages[::3])
    assert echo.post(data, model="rgb").json()["image"]["frames"] == 7


def test_a_damaged_page_has_its_own_error(echo):
    pages = pictures(3)
    data = animation(pages, "TIFF", compression="tiff_adobe_deflate")
    with Image.open(io.BytesIO(data)) as image:
        image.seek(1)
        at = image.tag_v2[273][0]
    frames, last = seen(echo, data[:at] + bytes(20) + data[at + 20 :], frames="all")
    assert_frames(frames[::2], pages[::2])
    assert frames[1]["code"] == "bad_image" and last["failed"] == 1


def test_all_the_frames_of_a_gif(echo):
    data = animation(pictures(8)[::2], "GIF", duration=[100, 30, 250, 40])
    frames, last = seen(echo, data, frames="all")
    assert_frames(frames, rgb(data))
    assert last["done"] and [frame["time"] for frame in frames] == [0, 0.1, 0.13, 0.38]
    frames, last = seen(echo, data[:-200], frames="all")
    assert len(frames) == 3 and not last["done"]
    assert echo.post(data, model="rgb").json()["image"]["frames"] == 4


def test_frames_all_makes_a_stream_of_any_one_file(echo, jpeg):
    assert_frames(seen(echo, jpeg, frames="all")[0], pillows([jpeg]))
    assert "whole body" in echo.post(tar([jpeg]), model="rgb", frames="all").json()["error"]


CUT = {
    "mp4": H264 + " -movflags faststart",
    "mkv": H264,
    "ts": HEVC,
    "avi": "-c:v mpeg4",
}


@pytest.mark.parametrize(("suffix", "into"), list(itertools.product(CUT, (0, 0.5))))
def test_a_cut_gives_the_frames_before_it_and_an_error(echo, suffix, into):
    data = clip(suffix, CUT[suffix], "160x120", 30)
    packet = probe(data, "packet", "pos,size")[20]
    end = int(packet["pos"]) + int(into * int(packet["size"])) + (suffix == "ts")
    frames, last = seen(echo, data[:end])
    assert 15 <= len(frames) <= 20
    assert_frames(frames, rgb(data)[: len(frames)])
    assert (last["done"], last["code"], last["index"]) == (False, "bad_stream", len(frames))
    assert "cut short" in last["error"]


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("mp4", H264), ("mkv", H264), ("ts", H264), ("avi", "-c:v mpeg4"), ("avi", "-c:v mjpeg")],
)
@pytest.mark.parametrize(
    "fill", [bytes(400), np.random.default_rng(0).bytes(400)], ids=["zeros", "noise"]
)
def test_damage_gives_the_frames_before_it_and_an_error(echo, suffix, options, fill):
    data = clip(suffix, options, "160x120", 30)
    packet = max(probe(data, "packet", "pos,size")[14:22], key=lambda each: int(each["size"]))
    at = int(packet["pos"]) + int(packet["size"]) // 3
    frames, last = seen(echo, data[:at] + fill + data[at + 400 :])
    assert 10 <= len(frames) <= 22
    assert_frames(frames, rgb(data)[: len(frames)])
    assert (last["code"], last["index"]) == ("bad_stream", len(frames))


@pytest.mark.parametrize("name", ["MP4 with its index last", "Matroska", "MPEG-TS", "WebM of AV1"])
def test_noise_anywhere_gets_an_answer(echo, name):
    random = np.random.default_rng(0)
    for _ in range(25):
        data = np.frombuffer(CLIPS[name](), "u1").copy()
        data[random.integers(16, len(data), 8)] = random.integers(0, 256, 8)
        reply = echo.post(data.tobytes(), model="rgb", format="npz", every=6)
        assert reply.status in (200, 400, 413, 415), reply.body


def test_what_cannot_be_read_gets_a_plain_error(echo):
    def refusal(body):
        answer = echo.post(body, model="rgb").json()
        return f"{answer['code']}: {answer['error']}"

    assert "bad_stream: the video is cut short" in refusal(clip("mp4")[:2000])
    assert "no video track" in refusal(
        ffmpeg(*["-f", "lavfi", "-i", "sine=d=0.2", "-f", "matroska", "-"])
    )
    assert "codec is flv1" in refusal(clip("avi", "-c:v flv"))
    assert "-f matroska" in refusal(clip("flv"))
    assert "whole body" in lines(echo.post(tar([clip("mp4")]), model="rgb").body)[0]["error"]


def test_nothing_that_a_video_names_is_opened(echo, tmp_path):
    (tmp_path / "other.ts").write_bytes(clip("ts"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for place in (f"http://127.0.0.1:{server.getsockname()[1]}/a.ts", tmp_path / "other.ts"):
            playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{place}\n#EXT-X-ENDLIST\n"
            for text in (playlist, f"ffconcat version 1.0\nfile {place}\n"):
                for lead in (b"", clip("avi", "-c:v mpeg4")[:12], clip("mp4")[:32]):
                    assert echo.post(lead + text.encode(), model="rgb").status in (400, 415)
        with pytest.raises(BlockingIOError):
            server.accept()
