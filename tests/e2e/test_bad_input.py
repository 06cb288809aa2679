"""Each mistake gets its error, and the next request is served."""

import socket
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from checks import assert_error
from support import process
from support.daemon import Daemon, npy, wait_until
from support.pictures import encode, scene


@pytest.fixture(autouse=True)
def next_request_is_served(builtin, jpeg):
    before = builtin.post(jpeg)
    yield
    is_same = builtin.post(jpeg).body == before.body  # pytest takes minutes to show a difference.
    assert before.status == 200 and is_same


def claiming(kind, side):
    data = bytearray(encode(scene(16, 16), kind))
    if kind == "JPEG":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    else:
        struct.pack_into(">II", data, 16, side, side)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    return bytes(data)


CASES = {
    "empty": (b"", 400, "empty_body", "empty"),
    "text": (b"photo.jpg", 415, "unsupported_format", "text"),
    "noise": (bytes(range(256)), 415, "unsupported_format", "unknown format"),
    "pdf": (b"%PDF-1.7\n", 415, "unsupported_format", "a PDF", "WebP"),
    "video": (b"FLV\1" + bytes(16), 415, "unsupported_format", "video"),
    "text like a bmp": (b"BMW.jpg", 415, "unsupported_format", "text"),
    "tiny": (encode(scene(7, 100)), 400, "image_too_small", "7x100"),
    "thin once scaled": (encode(scene(4000, 9)), 400, "image_too_small", "max_side"),
    "huge jpeg": (claiming("JPEG", 60000), 413, "too_many_pixels", "60000x60000"),
    "huge png": (claiming("PNG", 60000), 413, "too_many_pixels", "60000x60000"),
    "hollow jpeg": (claiming("JPEG", 3000), 400, "bad_image", "damaged"),
    "hollow png": (claiming("PNG", 3000), 400, "bad_image", "damaged"),
    "flat jpeg": (claiming("JPEG", 0), 400, "bad_image", "no image"),
    "tables only": (b"\xff\xd8\xff\xd9", 400, "bad_image", "no image"),
    "batch axis": (npy(np.zeros((1, 1, 16, 16))), 400, "bad_array", "no batch axis"),
    "tiny array": (npy(np.zeros((1, 4, 4))), 400, "image_too_small", "4x4"),
    "strings": (npy(np.array(["a"])), 400, "bad_array", "not supported"),
}


@pytest.mark.parametrize("case", CASES)
def test_bad_bodies(builtin, case):
    body, *error = CASES[case]
    assert_error(builtin.post(body), *error)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "npy"])
def test_a_file_cut_anywhere_is_refused(builtin, kind):
    image = scene(40, 32)
    data = npy(np.asarray(image)) if kind == "npy" else encode(image, kind)
    if kind == "PNG":
        data = data[:-12]  # Its end chunk holds nothing, and is not needed.
    for size in [*range(8, len(data), 53), len(data) - 1]:
        assert_error(builtin.post(data[:size]), 400, "bad_array" if kind == "npy" else "bad_image")


@pytest.mark.parametrize(
    ("kind", "options"), [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {})], ids=str
)
def test_random_damage_is_answered_or_refused(builtin, kind, options):
    rng = np.random.default_rng(0)
    data = np.frombuffer(encode(scene(24, 24), kind, **options), np.uint8)
    for _ in range(150):
        damaged = data.copy()
        damaged[rng.integers(0, len(data), 2)] = rng.integers(0, 256, 2)
        assert builtin.post(damaged.tobytes(), max_side=64).status in (200, 400, 413, 415)


@pytest.mark.parametrize(
    "query",
    [
        *("colour=red", "top_k=5", "border=0", "format=xml", "orient=up", "outputs="),
        *("max_keypoints=0", "max_keypoints=-1", "max_keypoints=1.5", "max_keypoints=many"),
        *("threshold=2", "threshold=nan", "threshold=", "threshold", "threshold=0&threshold=1"),
        *("nms_radius=65", "max_side=0", "max_side=99999999999999999999", "max_side=%zz"),
    ],
)
def test_a_bad_parameter_is_named(builtin, jpeg, query):
    reply = builtin.request("POST", f"/infer?{query}", jpeg)
    assert_error(reply, 400, "bad_parameter", query.partition("=")[0])


def test_unknown_models_paths_and_methods(builtin, echo, jpeg):
    assert_error(builtin.post(jpeg, model="../x"), 404, "unknown_model", "../x")
    assert_error(builtin.post(jpeg, version=2), 404, "unknown_model", "version")
    assert_error(echo.post(jpeg), 400, "bad_parameter", "model")
    assert_error(builtin.request("GET", "/nothing"), 404, "not_found", "/nothing")
    reply = builtin.request("GET", "/infer")
    assert_error(reply, 405, "method_not_allowed", "POST")
    assert "POST" in reply.headers["Allow"]


def test_a_users_text_stays_text(builtin, jpeg):
    reply = builtin.request("POST", "/infer?model=%22%0D%0AX:%201%C3%A9%FF", jpeg)
    assert_error(reply, 404, "unknown_model", '"\r\nX: 1é\ufffd')
    assert reply.headers["X"] is None


@pytest.mark.parametrize("reset", [False, True])
@pytest.mark.parametrize("share_sent", [0.001, 0.5, 1])
def test_clients_that_vanish_leave_nothing_behind(builtin, share_sent, reset):
    body = encode(scene(320, 240), "JPEG")
    request = b"POST /infer HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (
        len(body),
        body,
    )
    before = process.descriptors(builtin.process.pid)
    for _ in range(6):
        with socket.create_connection(builtin.address) as client:
            client.sendall(request[: int(len(request) * share_sent)])
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
    assert builtin.post(body).status == 200
    wait_until(lambda: process.descriptors(builtin.process.pid) <= before, "sockets to close")


def test_size_limits_at_and_past_the_edge(identities):
    array = npy(np.zeros(1000, np.uint8))
    with Daemon(identities["bare"], "--max-body", len(array), "--max-pixels", 100) as daemon:
        assert daemon.post(array).status == 200
        assert_error(daemon.post(array + b"x"), 413, "body_too_large", "--max-body")
        assert_error(daemon.post(iter([array, b"x"])), 413, "body_too_large", "--max-body")
        # The refusal reaches a client that reads nothing until it has sent everything.
        assert_error(daemon.post(bytes(30 << 20)), 413, "body_too_large")
        assert daemon.post(encode(scene(10, 10))).status == 200
        assert_error(daemon.post(encode(scene(101, 1))), 413, "too_many_pixels", "--max-pixels")


@pytest.mark.cpu_only  # A GPU holds the activations in its own memory.
def test_an_item_too_large_for_memory_names_max_side():
    large = encode(scene(150, 150).resize((3000, 3000)), "JPEG")
    with Daemon("--max-memory", "128M") as daemon:
        assert_error(daemon.post(large, max_side="none"), 413, "item_too_large", "max_side")
        assert_error(daemon.post(bytes(130 << 20)), 413, "item_too_large", "--max-memory")
        assert daemon.post(large, max_side=320).status == 200


def test_a_full_queue_says_to_retry(identities):
    body = encode(scene(8, 8))
    flags = ["--max-queue", 2, "--max-batch", 3, "--max-wait-ms", 2000]
    with Daemon(identities["rgb"], *flags) as daemon, ThreadPoolExecutor(3) as clients:
        *served, refused = sorted(clients.map(daemon.post, [body] * 3), key=lambda r: r.status)
        assert [reply.status for reply in served] == [200, 200]
        assert_error(refused, 503, "queue_full", "--max-queue")
