"""Images sent one after another are a stream, and what is attached to a picture is not."""

import base64
import gzip
import json
import time

import numpy as np
import pytest

from checks import assert_error
from codecs_built import needs_codec
from support import oip
from support.daemon import Daemon
from support.jpeg_files import END, photo, samsung_trailer, video, with_index, with_xmp
from support.pictures import as_given, decode, encode, scene
from support.streams import Duplex, all_members, lines, tar

FRAMES = [photo(seed, (24 + seed, 16)) for seed in range(5)]
FIRST, OTHER, SMALL = photo(0), photo(1), photo(2, (24, 16))
NOTES = b"the maker's notes"


def assert_result(result, file):
    found = np.float32(result["outputs"]["output0"])
    np.testing.assert_allclose(found, as_given(decode(file), "rgb"), atol=1.01 / 255)
    assert "frames" not in result["image"]


def assert_stream(body, files):
    *results, last = lines(body)
    assert last == {"done": True, "items": len(files), "failed": 0}
    for index, (result, file) in enumerate(zip(results, files, strict=True)):
        assert (result["index"], result["name"]) == (index, "")
        assert_result(result, file)


def pieces(data, size):
    return (data[at : at + size] for at in range(0, len(data), size))


@pytest.mark.parametrize("send", [bytes, gzip.compress, lambda data: pieces(data, 37)])
def test_each_jpeg_gets_a_result(echo, send):
    files = [*FRAMES, photo(progressive=True), photo(restart_marker_blocks=1)]
    for gap in (b"", bytes(300), b"\r\n", b"ab"):
        assert_stream(echo.post(send(gap.join(files) + gap), model="rgb").body, files)


@pytest.mark.parametrize("kind", ["PNG", "BMP", "PPM", "WEBP"])
def test_so_does_each_image_of_the_other_formats_that_ffmpeg_pipes(echo, kind):
    needs_codec(kind)
    files = [encode(scene(21 + seed, 16, seed), kind) for seed in range(3)]
    assert_stream(echo.post(b"".join(files), model="rgb").body, files)
    mixed = [FIRST, files[0], OTHER]
    assert_stream(echo.post(pieces(b"".join(mixed), 101), model="rgb").body, mixed)


def test_binary_results_are_numbered(echo):
    found = all_members(echo.post(FIRST + OTHER, model="rgb", format="npz").body)
    assert list(found) == ["000000.json", "000000.npz", "000001.json", "000001.npz", "done.json"]


def test_a_live_frame_is_answered_before_the_next_begins(echo):
    with Duplex(echo, model="rgb") as camera:
        camera.send(FRAMES[0] + FRAMES[1])
        assert_result(camera.line(), FRAMES[0])
        assert_result(camera.line(), FRAMES[1])
        camera.send(FRAMES[2])
        assert_result(camera.line(), FRAMES[2])
        camera.finish(FRAMES[3])
        assert camera.rest()[-1] == {"done": True, "items": 4, "failed": 0}


@pytest.mark.unsanitized
def test_the_wait_for_the_second_frame_is_not_held_against_the_first(echo):
    with Duplex(echo, model="rgb", timeout_ms=400) as camera:
        camera.send(FRAMES[0])
        time.sleep(0.5)
        camera.finish(FRAMES[1])
        assert camera.rest()[-1] == {"done": True, "items": 2, "failed": 0}


def test_a_cut_frame_costs_one_line(echo):
    cut = OTHER[:-300]
    for files in ([cut, FIRST, OTHER], [FIRST, cut, OTHER], [FIRST, OTHER, cut]):
        *results, last = lines(echo.post(b"".join(files), model="rgb").body)
        assert last == {"done": True, "items": 3, "failed": 1}
        assert results[files.index(cut)]["code"] == "bad_image"


def ultra_hdr():
    gain_map = with_xmp(OTHER, '<d hdrgm:Version="1.0" hdrgm:GainMapMax="2"/>')
    listing = f'<d hdrgm:Version="1.0"/><i Item:Semantic="GainMap" Item:Length="{len(gain_map)}"/>'
    return with_xmp(FIRST, listing) + gain_map


def with_thumbnail():
    return photo(0, exif=b"Exif\0\0MM\0*\0\0\0\x08" + bytes(6) + OTHER)


ONE_PICTURE = {
    "mpo": lambda: encode(
        scene(64, 48), "MPO", save_all=True, append_images=[scene(64, 48, n) for n in (1, 2)]
    ),
    "listed preview": lambda: with_index(FIRST, OTHER, kind=0x010001) + bytes(77) + OTHER,
    "ultra hdr": ultra_hdr,
    "unlisted gain map": lambda: with_xmp(FIRST, '<d hdrgm:Version="1.0"/>') + OTHER,
    "motion photo": lambda: FIRST + video(OTHER + OTHER),
    "samsung": lambda: FIRST + samsung_trailer(OTHER),
    "thumbnail": with_thumbnail,
}


@pytest.mark.parametrize("kind", ONE_PICTURE)
def test_what_is_attached_to_a_picture_is_part_of_it(echo, kind):
    file = ONE_PICTURE[kind]()
    for body in (file, pieces(file, 53)):
        assert_result(echo.post(body, model="rgb").json(), file)
    files = [file, SMALL, file, file]
    assert_stream(echo.post(b"".join(files), model="rgb").body, files)


def test_a_list_of_attachments_that_are_gone_hides_no_frame(echo):
    files = [with_index(FIRST, SMALL), OTHER, with_index(OTHER, SMALL), FIRST]
    assert_stream(echo.post(b"".join(files), model="rgb").body, files)


def test_after_an_unknown_trailer_only_a_small_jpeg_goes_unmentioned(echo):
    assert_result(echo.post(FIRST + NOTES + SMALL + NOTES, model="rgb").json(), FIRST)
    assert echo.post(FIRST + NOTES + OTHER, model="rgb").json()["image"]["frames"] == 2
    files = [FIRST + NOTES, OTHER + NOTES, FIRST + NOTES]
    assert_stream(echo.post(b"".join(files), model="rgb").body, files)


def test_a_small_photograph_with_exif_is_no_preview(echo):
    small = photo(2, (24, 16), exif=b"Exif\0\0MM\0*\0\0\0\x08" + bytes(6))
    assert echo.post(FIRST + NOTES + small, model="rgb").json()["image"]["frames"] == 2
    files = [FIRST + NOTES, small + NOTES, OTHER]
    assert_stream(echo.post(b"".join(files), model="rgb").body, files)


def test_a_stereo_pair_says_that_it_has_two_frames(echo):
    pair = with_index(FIRST, OTHER, kind=0x020002) + OTHER
    assert echo.post(pair, model="rgb").json()["image"]["frames"] == 2


def test_where_there_can_be_no_stream_the_rest_is_not_dropped_in_silence(echo):
    joined = b"".join(FRAMES)
    assert lines(echo.post(tar([joined]), model="rgb").body)[0]["image"]["frames"] == 5
    for reply in (
        oip.post(echo, "rgb", oip.files("input", joined)),
        echo.request("POST", "/predictions/rgb", joined),
    ):
        assert reply.status == 400 and b"5 images, one after another" in reply.body
    reply = echo.request("POST", "/predictions/rgb", FIRST + NOTES + OTHER)
    assert json.loads(reply.headers["Saccade-Result"])["image"]["frames"] == 2
    assert_error(echo.post(b"P2 1 1 9 5\nP2 1 1 9 6\n", model="gray"), 400, "bad_image", "follows")


def test_other_protocols_tell_of_a_files_other_frames(builtin):
    still = encode(scene(64, 48))
    moving = encode(scene(64, 48), save_all=True, append_images=[scene(64, 48, 1)])
    image = {"width": 64, "height": 48, "orientation": 1}
    for files, expected in (
        ([still, still], None),
        ([still, moving], [image, image | {"frames": 2}]),
    ):
        reply = oip.post(builtin, "superpoint-slim", oip.files("image", *files)).json()
        assert json.loads(reply["parameters"].get("images", "null")) == expected
        body = json.dumps([base64.b64encode(file).decode() for file in files]).encode()
        reply = builtin.request("POST", "/predictions/superpoint-slim", body).json()
        assert len(reply["predictions"]) == 2 and reply.get("images") == expected


@pytest.mark.cpu_only
def test_the_limits_are_each_frames_and_not_the_streams(identities):
    frame = FIRST[:-2] + bytes(200_000) + END
    huge = FIRST[:-2] + bytes(400_000) + END
    body = frame * 100 + huge + frame * 100
    with Daemon(identities["gray"], "--max-body", "256K", "--max-memory", "32M") as daemon:
        for sent in (body, pieces(body, 1 << 20)):
            *results, last = lines(daemon.post(sent, max_side=2).body)
            assert last == {"done": True, "items": 201, "failed": 1}
            assert results[100]["code"] == "body_too_large"
        assert_error(daemon.post(huge), 413, "body_too_large")
