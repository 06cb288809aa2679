"""JPEG on a GPU's hardware decoder: Pillow's pixels, and never another client's."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from checks import assert_error, save
from support import oip
from support.daemon import Daemon, send, wait_until
from support.metrics import Metrics
from support.pictures import as_given, decode, encode, scene
from support.simulation import GpuDaemon, SimulatedDaemon
from support.streams import lines, tar

END = b"\xff\xd9"
FITS = {
    "rgb": {"color": "rgb"},
    "gray": {"color": "gray"},
    "smaller": {"color": "gray", "max_side": 50, "multiple_of": 16},
    "stretch": {"resize": "stretch", "width": 40, "height": 150},
    "one_axis": {"resize": "stretch", "width": 99, "height": 30, "filter": "bicubic"},
    "crop": {"resize": "crop", "width": 32, "height": 32, "short_side": 36, "filter": "bicubic"},
    "only_crop": {"resize": "crop", "width": 40, "height": 40, "short_side": 61},
    "letterbox": {"resize": "letterbox", "width": 128, "height": 128, "fill": 114},
}


def jpeg(seed=0, size=(99, 61), orientation=1, mode="RGB", **options):
    exif = Image.Exif()
    exif[274] = orientation
    return encode(scene(*size, seed).convert(mode), "JPEG", exif=exif, **{"quality": 90} | options)


def save_identity(folder, name="rgb"):
    declared = {"color": "rgb", "warmup": [{"width": 40, "height": 40}]} | FITS[name]
    return save(nn.Identity(), folder / f"{name}.pt", {"input": declared})


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jpeg")
    paths = [save_identity(folder, name) for name in FITS]
    with (
        Daemon(*paths, "--device", "cpu", "--workers", 1) as on_cpu,
        GpuDaemon(*paths, "--max-batch", 4) as on_gpu,
    ):
        if not on_gpu.model()["hardware_jpeg"]:
            assert GpuDaemon is not SimulatedDaemon, on_gpu.log()
            pytest.skip("this card decodes no JPEG")
        yield on_cpu, on_gpu


def decoded_in_hardware(daemon):
    return len(daemon.trace("jpeg")) if isinstance(daemon, SimulatedDaemon) else None


def assert_same_reply(twins, body, in_hardware, **query):
    """The CPU's pixels are compared with Pillow's elsewhere. A card's may be a level or two out."""
    on_cpu, on_gpu = twins
    before = decoded_in_hardware(on_gpu)
    expected, found = (each.post(body, format="npz", **query) for each in (on_cpu, on_gpu))
    assert found.status == expected.status
    if expected.status != 200:
        assert found.json() == expected.json()
    else:
        levels = 2.01 if in_hardware and before is None else 0
        pixels = (reply.arrays()["output0"] * 255 for reply in (found, expected))
        np.testing.assert_allclose(*pixels, atol=levels, rtol=0, strict=True)
        assert found.headers["Saccade-Result"] == expected.headers["Saccade-Result"]
    assert before is None or decoded_in_hardware(on_gpu) - before == in_hardware
    return found


@pytest.mark.gpu
@pytest.mark.answers
@pytest.mark.parametrize("model", FITS)
def test_turning_and_fitting_give_the_cpus_pixels(twins, model):
    for orientation in range(1, 9):
        assert_same_reply(twins, jpeg(orientation=orientation), 1, model=model)
    assert_same_reply(twins, jpeg(orientation=6), 1, model=model, orient="stored")
    assert_same_reply(twins, jpeg(size=(40, 700)), 1, model=model)


def without_huffman_tables(file):
    """As a webcam sends it."""
    while (at := file.find(b"\xff\xc4")) >= 0:
        file = file[:at] + file[at + 2 + int.from_bytes(file[at + 2 : at + 4]) :]
    return file


# Each with whether the hardware gets it.
KINDS = {
    "4:4:4": (lambda: jpeg(subsampling="4:4:4"), 1),
    "4:2:2": (lambda: jpeg(subsampling="4:2:2"), 1),
    "gray": (lambda: jpeg(mode="L"), 1),
    "restarts": (lambda: jpeg(restart_marker_blocks=2), 1),
    "own tables": (lambda: jpeg(optimize=True, quality=30), 1),
    "best quality": (lambda: jpeg(quality=100, subsampling="4:4:4"), 1),
    "a trailer": (lambda: jpeg() + b"a maker's notes" + jpeg(1), 1),
    "turned by XMP": (lambda: encode(scene(99, 61), "JPEG", xmp=b'tiff:Orientation="6"'), 1),
    "a trailer for an end": (lambda: jpeg()[:-2] + b"a maker's notes", 0),
    "progressive": (lambda: jpeg(progressive=True), 0),
    "CMYK": (lambda: jpeg(mode="CMYK"), 0),
    "stored as RGB": (lambda: jpeg(keep_rgb=True), 0),
    "no tables": (lambda: without_huffman_tables(jpeg()), 0),
    "a stray marker": (lambda: jpeg().replace(b"\xff\xdb", b"\xff\xd0\xff\xdb", 1), 0),
    "an empty segment": (lambda: jpeg().replace(b"\xff\xdb", b"\xff\xe5\0\0\xff\xdb", 1), 0),
    "tiny": (lambda: jpeg(size=(8, 8)), 0),
    "very wide": (lambda: encode(Image.new("L", (17000, 32), 90), "JPEG"), 0),
    "no end": (lambda: jpeg()[:-2], 0),
    "PNG": (lambda: encode(scene(99, 61)), 0),
}


@pytest.mark.gpu
@pytest.mark.answers
@pytest.mark.parametrize("kind", KINDS)
def test_only_plain_files_reach_the_hardware_and_all_get_the_cpus_answer(twins, kind):
    make, in_hardware = KINDS[kind]
    for model in ("rgb", "gray"):
        assert_same_reply(twins, make(), in_hardware, model=model)


@pytest.mark.gpu
@pytest.mark.answers
def test_what_needs_libjpeg_stays_there(twins):
    assert_same_reply(twins, jpeg(size=(200, 120)), 0, model="smaller", decode="reduced")
    drawn = (each.post(jpeg(), model="rgb", format="png").body for each in twins)
    assert np.array_equal(*(np.asarray(decode(file)) for file in drawn))


def damaged_files(count):
    """Cut and closed again, zeroed in the scan, and with random bytes changed or put in."""
    rng = np.random.default_rng(0)
    for n in range(count):
        file = jpeg(7, restart_marker_blocks=n % 2 * 3)
        at = rng.integers(file.index(b"\xff\xda") + 14, len(file) - 40)
        yield (
            file[:at] + END,
            file[:at] + bytes(16) + file[at + 16 :],
            file[:at] + rng.bytes(2) + file[at + 2 :],
            file[:at] + b"\xff\x00" * 3 + file[at + 6 :],
            file[:-2] + rng.bytes(n % 7 + 1).replace(b"\xff", b"\x00") + END,
        )[n % 5]


@pytest.mark.gpu
def test_a_damaged_file_never_shows_the_picture_before_it(twins):
    _, on_gpu = twins
    statuses = set()
    for file in damaged_files(60):
        assert on_gpu.post(jpeg(1), model="rgb").status == 200
        expected, found = (each.post(file, model="rgb", format="npz") for each in twins)
        statuses.add(expected.status)
        assert found.status == expected.status
        if found.status == 200:
            pixels = (reply.arrays()["output0"] for reply in (found, expected))
            np.testing.assert_allclose(*pixels, atol=2.01 / 255, rtol=0)
        else:
            assert found.json() == expected.json()
    assert statuses == {200, 400}


@pytest.mark.simulated
def test_damage_that_libjpeg_passes_in_silence_is_not_answered_from_the_hardware(twins):
    file = jpeg(restart_marker_blocks=2)
    at = file.index(b"\xff\xd0", file.index(b"\xff\xda"))
    _, daemon = twins
    connection, before = daemon.connect(), decoded_in_hardware(daemon)
    for _ in range(2):
        reply = send(
            connection, "POST", "/infer?model=rgb&format=npz", file[:at] + b"\0" + file[at:]
        )
        np.testing.assert_array_equal(reply.arrays()["output0"], as_given(decode(file), "rgb"))
    connection.close()
    # The first was thrown away, and so the second was checked first.
    assert decoded_in_hardware(daemon) - before == 1


@pytest.mark.gpu
def test_a_batch_may_mix_whole_damaged_and_other_files(tmp_path):
    files = [jpeg(0), jpeg(1)[:900] + END, jpeg(2, progressive=True), jpeg(3)]
    flags = ("--max-batch", 4, "--max-wait-ms", 10000)
    with GpuDaemon(save_identity(tmp_path), *flags) as daemon, ThreadPoolExecutor(4) as clients:
        if not daemon.model()["hardware_jpeg"]:
            pytest.skip("this card decodes no JPEG")
        replies = list(clients.map(lambda file: daemon.post(file, format="npz"), files))
    assert_error(replies.pop(1), 400, "bad_image")
    for reply, file in zip(replies, [files[0], *files[2:]], strict=True):
        assert reply.timing()["batch"] == 4
        expected = as_given(decode(file), "rgb")
        np.testing.assert_allclose(reply.arrays()["output0"], expected, atol=1.01 / 255, rtol=0)


@pytest.mark.simulated
@pytest.mark.parametrize("route", ["single", "stream", "v2"])
def test_after_a_damaged_file_a_connections_files_are_checked_first(twins, route):
    _, daemon = twins
    cut = jpeg()[:900] + END

    def is_refused(connection, file):
        if route == "v2":
            body, headers = oip.encode(oip.files("input", file))
            reply = send(connection, "POST", "/v2/models/rgb/infer", body, headers)
            return reply.status == 400 and b"damaged" in reply.body
        body = tar([file]) if route == "stream" else file
        reply = send(connection, "POST", "/infer?model=rgb", body)
        return lines(reply.body)[0].get("code") == "bad_image"

    first, second = daemon.connect(), daemon.connect()
    # The connection, its file, and whether the hardware gets that.
    for connection, file, reaches in (
        (first, cut, 1),
        (first, cut, 0),
        (first, jpeg(), 1),
        (first, cut, 0),
        (second, cut, 1),
    ):
        before = decoded_in_hardware(daemon)
        assert is_refused(connection, file) == (file is cut)
        assert decoded_in_hardware(daemon) - before == reaches
    first.close()
    second.close()


@pytest.mark.simulated
def test_that_holds_for_files_which_a_stream_has_already_queued(tmp_path):
    files = [jpeg(0)] * 20 + [jpeg(1)[:900] + END] * 200
    with SimulatedDaemon(save_identity(tmp_path, "crop"), "--threads", 2) as daemon:
        results = lines(daemon.post(tar(files)).body)
        assert sum(result.get("code") == "bad_image" for result in results) == 200
        # Each codec thread may have passed one on before the first check failed.
        assert 21 <= decoded_in_hardware(daemon) <= 22


class KeepsItsInput(nn.Module):
    def __init__(self):
        super().__init__()
        self.last = torch.zeros(1)

    def forward(self, x):
        self.last = x
        return x


@pytest.mark.simulated
def test_a_live_cameras_frame_and_a_model_with_state_are_checked_first(tmp_path):
    manifest = {"input": {"color": "rgb", "warmup": [{"width": 40, "height": 40}]}}
    keeps = save(KeepsItsInput(), tmp_path / "keeps.pt", manifest)
    with SimulatedDaemon(save_identity(tmp_path), keeps, "--max-batch", 1) as daemon:
        for count, query in enumerate([{"model": "rgb", "latest": "door"}, {"model": "keeps"}]):
            assert_error(daemon.post(jpeg()[:900] + END, **query), 400, "bad_image")
            assert decoded_in_hardware(daemon) == count
            assert daemon.post(jpeg(), **query).status == 200
            assert decoded_in_hardware(daemon) == count + 1


@pytest.mark.simulated
def test_a_file_that_the_card_refuses_is_decoded_on_the_cpu(twins):
    assert_same_reply(twins, jpeg(size=(111, 61)), 0, model="stretch")
    _, daemon = twins
    files = [jpeg(n, size=((99, 111)[n % 3 == 1], 61)) for n in range(12)]
    results = lines(daemon.post(tar(files), model="stretch", outputs="output0").body)
    for result, file in zip(results, files, strict=False):
        expected = twins[0].infer(file, model="stretch")["output0"]
        np.testing.assert_array_equal(np.float32(result["outputs"]["output0"]), expected)


@pytest.mark.simulated
def test_clients_may_leave_at_any_point_between_the_two_halves(twins):
    _, daemon = twins
    files = [jpeg(size=(400, 300)), jpeg(size=(400, 300))[:5000] + END, jpeg(size=(111, 61))]

    def ask(n):
        connection = daemon.connect()
        query = {"model": "smaller", "format": "npz"} | ({"timeout_ms": 1 + n % 5} if n % 2 else {})
        connection.request("POST", f"/infer?{urlencode(query)}", files[n % 3])
        status = None if n % 5 == 0 else connection.getresponse().status
        connection.close()
        assert status in (None, 400 if n % 3 == 1 else 200, 504 if n % 2 else None)

    with ThreadPoolExecutor(8) as clients:
        list(clients.map(ask, range(150)))
    wait_until(
        lambda: Metrics.of(daemon).total("saccade_items_in_flight") == 0, "every item to end"
    )


@pytest.mark.simulated
@pytest.mark.answers
@pytest.mark.parametrize(
    ("flags", "settings", "saying"),
    [
        ((), {"SIM_JPEG": "absent"}, "since the card has no JPEG decoder"),
        ((), {"SIM_JPEG": "wrong"}, "since its pixels are up to 5 levels from libjpeg's"),
        ((), {"SIM_WRONG_KERNEL": "image"}, "levels from libjpeg's"),
        ((), {"SIM_GPUS": "90,75"}, "decoded on the CPU and not on cuda:1"),
        (("--hardware-jpeg=false",), {}, ""),
    ],
    ids=["absent", "wrong", "wrong kernel", "one old card", "switched off"],
)
def test_a_decoder_that_is_absent_or_wrong_is_not_used(tmp_path, flags, settings, saying):
    with SimulatedDaemon(save_identity(tmp_path), "--max-batch", 1, *flags, **settings) as daemon:
        assert not daemon.model()["hardware_jpeg"] and saying in daemon.log()
        found = daemon.infer(jpeg())["output0"]
        np.testing.assert_array_equal(found, as_given(decode(jpeg()), "rgb"))
        assert not daemon.trace("jpeg")
