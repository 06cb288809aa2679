"""What large files and large results cost, and that they cost their neighbours nothing."""

import gzip
import json

import numpy as np
import pytest
import torch
from PIL import Image

from checks import save
from support import process
from support.daemon import Daemon, npy, wait_until
from support.pictures import encode
from support.streams import Duplex, lines, members, tar

pytestmark = [pytest.mark.unsanitized, pytest.mark.cpu_only]
MIB = 1 << 20
LIMIT_MIB = 96  # so a stream's window is 6 MiB


class Peak(torch.nn.Module):
    def forward(self, x):
        return x.flatten(1).amax(1)


def white(side):
    return encode(Image.new("RGB", (side, side), "white"))


def outcomes(reply):
    return [line.get("code") or line["outputs"]["output0"] for line in lines(reply.body)[:-1]]


@pytest.fixture(scope="module")
def tight(identities, tmp_path_factory):
    peak = save(Peak().eval(), tmp_path_factory.mktemp("peak") / "peak.pt")
    flags = ["--max-memory", f"{LIMIT_MIB}M", "--cache-memory", 0, "--threads", 2]
    with Daemon(peak, identities["rgb"], *flags) as daemon:
        assert daemon.post(white(8), model="peak").status == 200  # a first run takes more memory
        yield daemon


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 1)], ids=["plain", "gz"])
def test_a_large_file_does_not_crowd_out_those_before_it(tight, pack):
    picture, movie = white(2000), pack(b"movie" * (12 * MIB))  # each needs 60 MiB
    reply = tight.post(tar([picture] * 3 + [movie, picture]), model="peak")
    assert outcomes(reply) == [1, 1, 1, "unsupported_format", 1]


def test_an_item_is_too_large_only_if_it_would_be_alone(tight):
    fits, too_large = 2200, 2400
    while too_large - fits > 50:
        side = (fits + too_large) // 2
        status = tight.post(white(side), model="peak").status
        fits, too_large = (side, too_large) if status == 200 else (fits, side)
    bodies = [white(fits), white(fits), b"movie" * MIB, white(3000)]
    *first, _, last = outcomes(tight.post(tar(bodies), model="peak"))
    assert set(first) <= {1, "out_of_memory"} and last == "item_too_large"


@pytest.mark.parametrize("way", ["length", "chunks", "form"])
def test_a_large_body_is_held_once(tight, way):
    """It is over half of the limit, so a copy of it could not be made."""
    array = npy(np.arange(100, dtype=np.float32))
    body = encode(Image.new("RGB", (8, 8), "white"), "BMP") + bytes(70 * MIB)
    if way == "form":
        parts = (b"--b\r\nContent-Type: x/y\r\n\r\n%b\r\n" % data for data in (array, body))
        assert outcomes(tight.post(b"".join(parts) + b"--b--", model="peak")) == [99, 1]
    else:
        reply = tight.post(body if way == "length" else iter([body]), model="peak")
        assert reply.json().get("outputs") == {"output0": 1}, reply.body


@pytest.mark.parametrize("misleading", [False, True], ids=["larger files", "files of one size"])
def test_large_results_after_small_ones_do_not_pile_up(tight, misleading):
    small, large = white(8), white(600)  # the large one's result is 4 MiB
    small = small.ljust(len(large), b"\0") if misleading else small
    pid = tight.process.pid
    before = process.memory_mb(pid)
    with Duplex(tight, 64 << 10, model="rgb", format="npz") as stream:
        stream.finish(tar([small] * 30 + [large] * 20))
        wait_until(lambda: all(process.is_idle(pid, "saccade-codec") for _ in range(2)), "rest")
        wait_until(lambda: process.memory_mb(pid) - before < 24, "results to leave memory")
        assert tight.post(white(2000), model="peak").status == 200
        last = [data for name, data in members(stream.reply()) if name == "done.json"]
    assert json.loads(last[0]) == {"done": True, "items": 50, "failed": 0}
