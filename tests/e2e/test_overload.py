"""More connections, bytes and items than there is room for, and clients that are too slow."""

import contextlib
import json
import os
import resource
import select
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

from checks import assert_error, save
from codecs_built import needs_codec
from support import process
from support.daemon import Daemon, npy, wait_until
from support.gate import Gate, catch_up, number, numbered, verify
from support.pictures import encode
from support.streams import Duplex, lines, member, tar
from support.wire import Wire, head

pytestmark = pytest.mark.cpu_only
MIB = 1 << 20
MAX_CONNECTIONS, MAX_QUEUE, LIMIT_MIB = 24, 12, 64
EXPECT = "Expect: 100-continue\r\n"
LIVE = b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n\r\n"


class Greedy(torch.nn.Module):
    """Takes as many MiB as its input's first number says."""

    def forward(self, x):
        return torch.ones([int(x.flatten()[0]), 1 << 18]).sum().reshape(1, 1)


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


@pytest.fixture(scope="module")
def small(gate, identities):
    folder = gate.path.parent
    models = [save(gate.model(), folder / "gated.pt"), save(Greedy().eval(), folder / "greedy.pt")]
    flags = ["--max-connections", MAX_CONNECTIONS, "--max-queue", MAX_QUEUE]
    flags += ["--max-memory", f"{LIMIT_MIB}M", *gate.FLAGS]
    with Daemon(*models, *identities.values(), *flags) as daemon:
        verify(daemon, "gated")
        for name in ("greedy", "bare"):
            assert daemon.post(number(0), model=name).status == 200
        yield daemon


@pytest.fixture
def connect(small):
    """Opens connections that close with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(Wire(small))
    catch_up(small)


def has_news(wire):
    return bool(select.select([wire.socket], [], [], 0)[0])


def send_until_refused(small, connect, request):
    """The connections whose requests were taken, and the first refusal."""
    taken = []
    while True:
        wire = connect()
        wire.send(request)
        catch_up(small)
        if has_news(wire):
            return taken, wire
        taken.append(wire)


@contextlib.contextmanager
def full_queue(small, gate, connect):
    with gate.holding(small, "model=gated"):
        taken, refused = send_until_refused(small, connect, numbered(1, "model=gated"))
        assert_error(refused.reply(), 503, "queue_full")
        yield refused
    assert [wire.reply().status for wire in taken] == [200] * len(taken)


def test_a_full_queue_refuses_before_the_body_and_keeps_a_cheap_connection(small, gate, connect):
    with full_queue(small, gate, connect) as refused:
        refused.send(numbered(1, "model=gated", 100_000) + LIVE)
        assert [refused.reply().status, refused.reply().status] == [503, 200]
        begun, offered = connect(), connect()
        begun.send(numbered(1, "model=gated", MIB)[:5000])
        offered.send(head(4 * MIB, "model=gated", EXPECT))
        for wire in (begun, offered):
            assert_error(wire.reply(), 503, "queue_full")
        for route in ("/health/live", "/health/ready", "/models"):
            assert small.request("GET", route).status == 200


def test_a_stream_waits_for_a_full_queue(small, gate, connect):
    body, wire = member("one", number(7)) + bytes(1024), connect()
    with full_queue(small, gate, connect):
        wire.send(head(len(body), "model=gated", EXPECT + "Content-Type: application/x-tar\r\n"))
        assert wire.reply().status == 100
        wire.send(body)
        catch_up(small)
    assert json.loads(wire.reply().body.splitlines()[0])["outputs"] == {"output0": [7]}


def by_http_client(url, daemon, body):
    return daemon.request("POST", url, body).json()


def by_requests(url, daemon, body):
    session = pytest.importorskip("requests").Session()
    session.trust_env = False
    with session:
        return session.post(daemon.url + url, body).json()


def by_curl(url, daemon, body):
    command = ["curl", "-sS", "-H", "Expect:", "--data-binary", "@-", daemon.url + url]
    return json.loads(subprocess.run(command, input=body, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("client", [by_http_client, by_requests, by_curl])
def test_a_refusal_reaches_a_client_that_is_still_sending(small, gate, connect, client):
    """The bodies are far larger than the sockets' buffers."""
    with full_queue(small, gate, connect):
        assert client("/infer?model=gated", small, number(1, 6 * MIB))["code"] == "queue_full"
        assert client("/infer?model=gated", small, bytes(65 * MIB))["code"] == "item_too_large"


def test_waiting_bodies_leave_room_to_run_and_for_other_models(small, gate, connect):
    with gate.holding(small, "model=gated"):
        request = numbered(1, "model=gated&format=npz", 3 * MIB // 4)
        taken, refused = send_until_refused(small, connect, request)
        assert_error(refused.reply(), 503, "out_of_memory", "waiting bodies", "16 MiB")
        other = connect()
        other.send(numbered(1, "model=greedy", MIB // 2))
    assert len(taken) == 5 and {wire.reply().status for wire in [*taken, other]} == {200}


def test_an_item_that_fits_alone_never_gets_a_413(small, connect):
    assert small.post(number(48), model="greedy").status == 200
    assert_error(small.post(number(80), model="greedy"), 413, "item_too_large")
    wire, request = connect(), numbered(0, "model=bare&format=npz", 7 * MIB // 2)
    wire.send(request[:-1])
    catch_up(small)
    assert_error(small.post(number(48), model="greedy"), 503, "out_of_memory", "other work")
    assert_error(small.post(number(80), model="greedy"), 413, "item_too_large")
    wire.send(request[-1:])
    assert wire.reply().status == 200


def test_an_item_that_fits_alone_fits_in_a_stream_too(small):
    """There is room for the model's 44 MiB only once the file has been freed."""
    body = number(44, 7 * MIB // 4)
    assert small.post(body, model="greedy").status == 200
    reply = small.post(tar([body, number(80), number(1)]), model="greedy")
    assert [line.get("code") for line in lines(reply.body)] == [None, "item_too_large", None, None]


def test_clients_that_sit_on_memory_are_cut_off_once_others_need_it(small, connect):
    stalled, not_reading = connect(), connect()
    not_reading.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    not_reading.send(numbered(0, "model=bare&format=npz", 3 * MIB))
    wait_until(lambda: has_news(not_reading), "its reply")
    stalled.send(numbered(0, "model=bare", 2 * MIB)[:-1])
    catch_up(small)
    assert_error(small.post(number(56), model="greedy"), 503, "out_of_memory")
    wait_until(lambda: small.post(number(56), model="greedy").status == 200, "memory")
    assert_error(stalled.reply(), 408, "request_timeout", "too slowly")


@pytest.mark.parametrize(
    ("kind", "side", "options", "lighter"),
    [
        ("JPEG", 3000, {"progressive": True, "subsampling": 0}, {"subsampling": 0}),
        ("WEBP", 3300, {"lossless": True, "method": 0, "quality": 0}, {"method": 0}),
    ],
    ids=["JPEG", "WEBP"],
)
@pytest.mark.unsanitized
def test_a_decoders_own_memory_counts(small, kind, side, options, lighter):
    needs_codec(kind)
    image = Image.new("RGB", (side, side), "red")
    heavy, light = (encode(image, kind, **chosen) for chosen in (options, lighter))
    assert_error(small.post(heavy, model="rgb", max_side=8), 413, "item_too_large")
    assert small.post(light, model="rgb", max_side=8).status == 200


def test_probes_pass_when_all_connections_are_taken_and_idle_ones_yield(small, connect):
    request = numbered(1, "model=bare")
    busy = [connect() for _ in range(MAX_CONNECTIONS)]
    for wire in busy:
        wire.send(request[:-1])
    for route in ("/health/live", "/health/ready"):
        reply = small.request("GET", route)
        assert (reply.status, reply.headers["Connection"]) == (200, "close")
    refusal = small.post(number(1, 6 * MIB), model="bare")
    assert_error(refusal, 503, "too_many_connections", "--max-connections")

    idle = busy.pop()
    idle.send(request[-1:])
    assert idle.reply().status == 200
    wait_until(lambda: small.post(number(1), model="bare").status == 200, "the idle one to yield")
    assert idle.is_closed()
    for wire in busy:
        wire.send(request[-1:])
        assert wire.reply().status == 200


@contextlib.contextmanager
def descriptor_limit(daemon, limit):
    pid = daemon.process.pid
    before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, before)


@pytest.mark.unsanitized
def test_a_decoder_that_finds_no_descriptor_loads_later(small, connect):
    needs_codec("GIF")
    body, wire = encode(Image.new("RGB", (8, 8)), "GIF"), connect()
    catch_up(small)
    wire.send(LIVE)
    assert wire.reply().status == 200
    with descriptor_limit(small, 3):
        wire.send(head(len(body), "model=rgb") + body)
        assert_error(wire.reply(), 503, "too_many_connections", "descriptor", "GIF")
    assert small.post(body, model="rgb").status == 200


@pytest.mark.unsanitized
def test_without_descriptors_newcomers_are_told_or_wait(small, connect):
    pid, old = small.process.pid, connect()
    catch_up(small)
    wait_until(lambda: process.is_idle(pid, "saccade"), "its loop to close the others")
    used = set(map(int, os.listdir(f"/proc/{pid}/fd")))
    with descriptor_limit(small, min(set(range(len(used) + 1)) - used)):
        for _ in range(3):
            assert_error(small.post(number(1), model="bare"), 503, "too_many_connections", "descr")
            assert small.request("GET", "/health/live").status == 200
    with descriptor_limit(small, 3):
        waiting = connect()
        waiting.send(numbered(1, "model=bare"))
        old.send(numbered(2, "model=bare"))
        assert old.reply().status == 200
        before = process.cpu_ticks(pid)
        time.sleep(0.3)
        assert process.cpu_ticks(pid) - before < 10 and not has_news(waiting)
    assert waiting.reply().status == 200


def test_a_probe_is_answered_behind_more_silent_clients_than_can_be_taken(small, connect):
    for _ in range(MAX_CONNECTIONS + 100):
        connect()
    assert small.request("GET", "/health/live").status == 200


def drip(wire, data, pause_s):
    """Until it is all sent, or the daemon has something to say."""
    for byte in data:
        if select.select([wire.socket], [], [], pause_s)[0]:
            break
        wire.send(bytes([byte]))
    return wire.reply()


def test_a_drip_times_out_and_a_camera_does_not(identities):
    request = numbered(1, "model=bare", 100)

    def slow_head():
        with Wire(daemon) as wire:
            return drip(wire, request, 0.1)

    def slow_body():
        with Wire(daemon) as wire:
            wire.send(request[:-50])
            return drip(wire, request[-50:], 0.1)

    def steady_body():
        with Wire(daemon) as wire:
            whole = numbered(1, "model=bare", 100_000)
            for at in range(0, len(whole), 25_000):
                wire.send(whole[at : at + 25_000])
                time.sleep(0.1)
            return wire.reply()

    def camera():
        with Duplex(daemon) as stream:
            for n in range(5):
                stream.send(member("frame", number(n)))
                assert stream.line()["index"] == n
                time.sleep(0.3)
            stream.finish()
            return stream.rest()

    def slow_reader():
        with Wire(daemon) as wire:
            wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
            body = npy(np.zeros(4 * MIB, np.float32))
            wire.send(head(len(body), "format=npz") + body)
            while process.descriptors(daemon.process.pid) > at_rest:
                wire.socket.recv(1000)
                time.sleep(0.1)

    flags = ["--client-timeout-s", 1, "--min-client-rate", 50_000]
    with Daemon(identities["bare"], *flags) as daemon, ThreadPoolExecutor(5) as pool:
        at_rest = process.descriptors(daemon.process.pid)
        clients = [slow_head, slow_body, steady_body, camera, slow_reader]
        in_head, in_body, steady, last, _ = [f.result() for f in list(map(pool.submit, clients))]
    assert_error(in_head, 408, "request_timeout", "headers")
    assert_error(in_body, 408, "request_timeout", "--min-client-rate")
    assert steady.status == 200 and last == [{"done": True, "items": 5, "failed": 0}]
