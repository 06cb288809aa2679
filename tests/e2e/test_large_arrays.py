"""Arrays large enough to be read into place, and to be written from where they lie."""

import gzip
import socket
import zipfile
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import pytest
import torch

from checks import assert_error, assert_same_arrays, save
from support import oip, streams
from support.daemon import Daemon, Reply, npy, npz
from support.wire import Wire, head

pytestmark = pytest.mark.answers

SMALL_PART_BYTES = 64 << 10


class Prefixes(torch.nn.Module):
    """Large and small outputs by turns, and so more parts than the daemon lists on its stack."""

    def forward(self, x):
        return {f"first {n}": x[:, : 3 if n % 3 == 1 else x.size(1) - n] + n for n in range(24)}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, identities):
    folder = tmp_path_factory.mktemp("large")
    save(Prefixes(), folder / "prefixes.pt")
    save(torch.nn.Identity(), folder / "embed.pt", {"head": {"type": "embedding"}})
    with Daemon(folder, identities["bare"], "--max-body", "80M") as daemon:
        yield daemon


def counting(count):
    return np.arange(count, dtype=np.int32)


def prefixes(values):
    return {name: part.numpy() for name, part in Prefixes()(torch.from_numpy(values)).items()}


def prefixes_of_one(values):
    return {name: part[0] for name, part in prefixes(values[None]).items()}


VALUES = counting(SMALL_PART_BYTES // 4 + 12)  # Some prefixes are just over a part, and some under.


def test_a_reply_of_many_parts_is_whole_in_each_format(daemon):
    safetensors = pytest.importorskip("safetensors.numpy")
    expected = prefixes_of_one(VALUES)
    reply = daemon.post(npy(VALUES), model="prefixes", format="npz")
    assert zipfile.ZipFile(BytesIO(reply.body)).testzip() is None
    assert_same_arrays(reply.arrays(), expected)
    found = safetensors.load(daemon.post(npy(VALUES), model="prefixes", format="safetensors").body)
    assert_same_arrays({name: found[name] for name in expected}, expected)


@pytest.mark.parametrize("format", ["npz", "safetensors"])
@pytest.mark.parametrize("model", ["prefixes", "embed"])
def test_a_stream_gives_the_same_bytes(daemon, model, format):
    bodies = [npy(np.float32(VALUES + n)) for n in range(5)]
    found = streams.all_members(daemon.post(streams.tar(bodies), model=model, format=format).body)
    for n, body in enumerate(bodies):
        assert found[f"{n:06}-{n}.{format}"] == daemon.post(body, model=model, format=format).body


def test_the_parts_outlast_a_client_that_reads_late(daemon):
    values = counting(1 << 18)  # The reply is far more than the socket holds.
    with Wire(daemon) as late:
        late.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        late.send(head(len(npy(values)), "model=prefixes&format=npz") + npy(values))
        late.file.peek(1)
        daemon.infer(npy(-values), model="prefixes")  # It would be given any block that was freed.
        assert_same_arrays(late.reply().arrays(), prefixes_of_one(values))


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_binary_outputs_of_a_batch_are_stacked(daemon, coding):
    values = np.stack([VALUES, -VALUES, 2 * VALUES])
    body, headers = oip.encode(oip.in_binary("x", values), parameters={"binary_data_output": True})
    headers["Accept-Encoding"] = coding
    reply = daemon.request("POST", "/v2/models/prefixes/infer", body, headers)
    if coding == "gzip":
        reply = Reply(reply.status, reply.headers, gzip.decompress(reply.body))
    assert_same_arrays(oip.outputs_of(reply), prefixes(values))


@pytest.mark.parametrize("megabytes", [1, 4, 64])
def test_a_body_is_read_to_its_end_and_no_further(daemon, megabytes):
    """A body moves to a larger block past 4 MiB, and is gathered off the loop past 64."""
    bodies = [npy(counting(megabytes << 18)), npz(counting(50_000)), npy(counting(3))]
    with Wire(daemon) as wire:
        query = "model=bare&format=npz"
        requests = b"".join(head(len(body), query) + body for body in bodies)
        with ThreadPoolExecutor(1) as sender:
            sender.submit(wire.send, requests)
            for count in (megabytes << 18, 50_000, 3):
                assert_same_arrays(wire.reply().arrays(), {"output0": counting(count)})


def test_a_body_that_stops_short_is_refused(daemon):
    body = npy(counting(1 << 18))
    with Wire(daemon) as wire:
        wire.send(head(len(body)) + body[:-1])
        wire.socket.shutdown(socket.SHUT_WR)
        assert_error(wire.reply(), 400, "bad_request", "cut short")


@pytest.mark.parametrize("megabytes", [1, 17], ids=["at_once", "in_pieces"])
def test_a_compressed_array_is_inflated_and_checked(daemon, megabytes):
    values, file = counting(megabytes << 18) % 1000, BytesIO()
    np.savez_compressed(file, values)
    body = bytearray(file.getvalue())
    assert_same_arrays(daemon.infer(bytes(body), model="bare"), {"output0": values})
    body[len(body) // 2] ^= 1
    assert b"damaged" in daemon.post(bytes(body), model="bare").body
