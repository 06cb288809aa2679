"""HTTP/2: the routes, concurrency, flow control, the limits on a client, and the drain."""

import signal
import socket
import subprocess

import numpy as np
import pytest

from checks import assert_error, save
from support import streams
from support.daemon import PATIENCE_S, Daemon, npy, wait_until
from support.gate import Gate, catch_up, number, verify
from support.metrics import Metrics
from support.tls import SecureDaemon

pytest.importorskip("h2")
from support import http2
from support.http2 import Connection, frame

BARE, GATED = "/infer?model=bare&format=npz", "/infer?model=gated&format=npz"
WINDOW = 1 << 20


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


@pytest.fixture(scope="module")
def models(identities, gate):
    return identities["bare"], save(gate.model(), gate.path.parent / "gated.pt")


@pytest.fixture(scope="module")
def plain(models):
    with Daemon(*models, *Gate.FLAGS) as daemon:
        verify(daemon, "gated")
        yield daemon


@pytest.fixture(scope="module")
def secure(models, tmp_path_factory):
    flags = ("--threads", 1, "--max-batch", 8)  # If it is left to timing, batches may lose.
    with SecureDaemon(tmp_path_factory.mktemp("tls"), *models, *flags) as daemon:
        verify(daemon, "gated", "bare")
        yield daemon


@pytest.fixture(scope="module")
def strict(models):
    with Daemon(models[0], "--client-timeout-s", 1, "--max-connections", 4) as daemon:
        yield daemon


@pytest.fixture(params=["plain", "secure"])
def either(request):
    return request.getfixturevalue(request.param)


def only_array(reply):
    (array,) = reply.arrays().values()
    return array


def test_curl_gets_it_by_alpn_or_by_prior_knowledge(either):
    flags = ["--http2", "--cacert", either.ca_file] if either.tls else ["--http2-prior-knowledge"]
    body = npy(np.arange(700_000, dtype=np.int32))

    def curl(path, sent):
        command = [
            "curl",
            "-sS",
            "--noproxy",
            "*",
            *flags,
            "--data-binary",
            "@-",
            either.url + path,
        ]
        command += ["-w", "%{stderr}%{http_version} %{http_code}"]
        return subprocess.run(command, input=sent, capture_output=True, timeout=PATIENCE_S)

    result = curl(BARE, body)
    assert (result.stderr, result.stdout) == (b"2 200", either.request("POST", BARE, body).body)
    result = curl("/infer?model=absent", body)  # It is answered while curl still sends.
    assert result.stderr == b"2 404" and b"unknown_model" in result.stdout


ROUTES = [
    *[("GET", path, None) for path in ("/", "/page/main.js", "/openapi.json", "/health/ready")],
    *[("GET", path, None) for path in ("/v2", "/v2/models/bare/ready", "/ping", "/nothing")],
    ("HEAD", "/openapi.json", None),
    ("DELETE", "/infer", None),
    ("POST", "/infer?model=bare", b""),
    ("POST", "/infer?model=bare", None),
    ("POST", "/infer?model=bare", number(3)),
    ("POST", "/infer?model=bare", streams.tar([number(1), b"no image", number(2)])),
    ("POST", "/models/load?model=bare", b""),
    ("POST", "/v2/repository/index", b"{}"),
    ("POST", "/predictions/bare", number(4)),
    (
        "POST",
        "/v2/models/bare/infer",
        b'{"inputs":[{"name":"input","shape":[1,2],"datatype":"FP32","data":[1,2]}]}',
    ),
]


def test_every_kind_of_route_answers_as_over_http_1(either):
    def lasting(reply):
        varying = {":status", "connection", "transfer-encoding", "date", "server-timing"}
        headers = {k.lower(): v for k, v in reply.headers.items() if k.lower() not in varying}
        return reply.status, headers, reply.body

    named = {"x-request-id": "ours"}
    with Connection(either) as connection:
        started = [connection.start(*route, named) for route in ROUTES]
        for route, stream in zip(ROUTES, started, strict=True):
            expected = lasting(either.request(*route, named))
            assert lasting(connection.reply(stream)) == expected, route[:2]
        assert b"saccade_connections" in connection.request("GET", "/metrics").body


@pytest.mark.parametrize("states_length", [True, False])
def test_large_bodies_may_be_interleaved(either, states_length):
    arrays = [np.arange(n, 900_000 + n, dtype=np.int32) for n in range(3)]
    bodies = [npy(array) for array in arrays]
    length = {"content-length": str(len(bodies[0]))} if states_length else {}
    with Connection(either, window=50_000) as connection:
        opened = [connection.open("POST", BARE, length) for _ in bodies]
        for at in range(0, len(bodies[0]), 300_001):
            for stream, body in zip(opened, bodies, strict=True):
                connection.send(stream, body[at : at + 300_001], end=at + 300_001 >= len(body))
        for stream, array in zip(opened, arrays, strict=True):
            np.testing.assert_array_equal(only_array(connection.reply(stream)), array)


def test_padding_trailers_a_continue_and_a_preface_in_pieces_are_taken(plain):
    values = np.arange(40_000, dtype=np.int32)
    with Connection(plain) as connection:
        stream = connection.open("POST", BARE, {"expect": "100-continue"})
        connection.wait(lambda: stream.interim == 100)
        connection.h2.send_data(stream.id, npy(values), pad_length=200)
        connection.h2.send_headers(stream.id, [("x-late", "x" * 3000)], end_stream=True)
        np.testing.assert_array_equal(only_array(connection.reply(stream)), values)
    with socket.create_connection(plain.address, PATIENCE_S) as slow:
        for piece in b"P", b"RI", b" * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(http2.SETTINGS_FRAME):
            slow.sendall(piece)
            catch_up(plain)
        assert slow.recv(9)[3] == http2.SETTINGS_FRAME


def test_requests_on_one_connection_share_a_batch(secure, gate):
    with Connection(secure) as connection:
        with gate.holding(secure, "model=gated"):
            started = [connection.start("POST", BARE, npy(np.float32([n]))) for n in range(8)]
            assert connection.request("GET", "/health/live").status == 200
        replies = [connection.reply(stream) for stream in started]
    assert [only_array(reply)[0] for reply in replies] == [*range(8)]
    assert max(reply.timing()["batch"] for reply in replies) > 1


def test_a_reset_stream_has_its_work_dropped_and_no_other_does(plain, gate):
    with Connection(plain) as connection:
        with gate.holding(plain, "model=gated"):
            started = [connection.start("POST", GATED, number(n)) for n in (1, 2, 3)]
            with Connection(plain) as leaving:
                leaving.start("POST", GATED, number(4))
                leaving.sync()
            connection.cancel(started.pop(1))
            catch_up(plain)
        assert [connection.reply(stream).status for stream in started] == [200, 200]
    assert gate.ran() == [1, 3]
    assert Metrics.of(plain).total("saccade_requests_total", code="cancelled") >= 2


def test_a_stream_that_waits_for_the_queue_is_held_by_its_window_alone(plain, gate):
    count = 300
    tar = streams.tar(number(n + 1, 10_000) for n in range(count))
    with Connection(plain) as connection:
        with gate.holding(plain, "model=gated"):
            stream, rest = connection.open("POST", "/infer?model=gated&outputs=output0"), tar
            while connection.room(stream):
                rest = connection.offer(stream, rest)
                assert rest
                catch_up(plain)
                connection.sync()
            assert len(tar) - len(rest) < 4 * WINDOW
            assert connection.request("POST", "/v2/repository/index", b"{}").status == 200
        connection.send(stream, rest)
        assert len(streams.lines(connection.reply(stream).body)) == count + 1
    assert sorted(gate.ran()) == [*range(1, count + 1)]


def test_results_come_while_the_body_is_still_being_sent(either):
    with Connection(either) as connection:
        stream = connection.open("POST", "/infer?model=bare")
        for n in range(3):
            connection.send(stream, streams.member(str(n), number(n)), end=False)
            connection.wait(lambda n=n: stream.body.count(b"\n") > n)
        connection.send(stream, streams.TAR_END)
        assert len(streams.lines(connection.reply(stream).body)) == 4


def test_a_body_waits_for_a_model_that_is_not_loaded(models):
    values = np.arange(600_000, dtype=np.int32)
    with Daemon(models[0], "--lazy") as daemon, Connection(daemon) as connection:
        started = [connection.start("POST", BARE, npy(array)) for array in (values[:9], values)]
        assert len(only_array(connection.reply(started[0]))) == 9
        np.testing.assert_array_equal(only_array(connection.reply(started[1])), values)


def test_heads_have_the_limits_of_http_1(plain):
    with Connection(plain) as connection:
        many = {f"x-{n}": "1" for n in range(128)}
        assert_error(connection.request("GET", "/v2", None, many), 431, "headers_too_large")
        long = {"x-long": "a" * 66_000}
        assert_error(connection.request("GET", "/v2", None, long), 431, "headers_too_large")
        foreign = {"origin": "https://other.example"}
        assert_error(connection.request("GET", "/v2", None, foreign), 403, "origin_not_allowed")


# HPACK for :method GET, :scheme http, :path / and :authority a.
GET = b"\x82\x86\x84\x01\x01a"
END_HEADERS = 4
EXCESSES = {
    "pings": (frame(http2.PING, bytes(8), flags=1) * 1100, "pings"),
    "window updates": (frame(http2.WINDOW_UPDATE, (1).to_bytes(4)) * 1100, "control frames"),
    "unknown frames": (frame(99) * 1100, "control frames"),
    "empty data": (
        frame(http2.HEADERS, GET, 1, END_HEADERS) + frame(http2.DATA, stream=1) * 1100,
        "control frames",
    ),
    "resets": (
        b"".join(
            frame(http2.HEADERS, GET, n, END_HEADERS) + frame(http2.RST_STREAM, bytes(4), n)
            for n in range(1, 2200, 2)
        ),
        "reset",
    ),
    "continuations": (
        frame(http2.HEADERS, GET, 1) + frame(http2.CONTINUATION, stream=1) * 9,
        "CONTINUATION",
    ),
    "a field of 3,967 bytes, and 1,000 references to it": (
        frame(
            http2.HEADERS,
            GET + b"\x40\x01x\x7f\x80\x1e" + b"a" * 3967 + b"\xbe" * 1000,
            1,
            END_HEADERS,
        ),
        "headers",
    ),
}


@pytest.mark.parametrize("name", EXCESSES)
def test_a_client_past_a_limit_is_told_which_and_closed(plain, name):
    frames, saying = EXCESSES[name]
    with Connection(plain) as connection, Connection(plain) as other:
        connection.h2.receive_data = lambda data: []  # It knows nothing of those streams.
        connection.socket.sendall(frames)
        connection.wait_for_close()
        _, code, reason = connection.goaways[-1]
        assert code == http2.ENHANCE_YOUR_CALM and saying in reason
        assert other.request("GET", "/health/live").status == 200


def test_a_client_past_the_settings_is_closed(plain):
    heads = b"".join(frame(http2.HEADERS, GET, n, END_HEADERS) for n in range(1, 2 * 257, 2))
    too_long = (WINDOW + 1).to_bytes(3) + frame(http2.HEADERS, stream=1)[3:]
    table_of_8192 = frame(http2.HEADERS, b"\x3f\xe1\x3f" + GET, 1, END_HEADERS)
    for frames, code in (heads, 1), (too_long, 6), (table_of_8192, 9):
        with Connection(plain) as connection:
            connection.sync()
            assert connection.h2.remote_settings.max_concurrent_streams == 256
            connection.h2.receive_data = lambda data: []
            connection.socket.sendall(frames)
            connection.wait_for_close()
            assert connection.goaways[-1][1] == code


def test_pings_that_follow_replies_are_never_too_many(plain):
    with Connection(plain) as connection:
        for _ in range(700):
            connection.h2.ping(bytes(8))
            connection.h2.ping(bytes(8))
            assert connection.request("GET", "/health/live").status == 200


def test_streams_on_all_connections_together_are_limited(strict):
    with Connection(strict) as connection, Connection(strict) as other:
        opened = [connection.open("POST", BARE) for _ in range(6)]
        connection.wait(lambda: opened[-1].reset is not None)
        assert [stream.reset for stream in opened] == [None] * 5 + [http2.REFUSED_STREAM]
        assert other.request("GET", "/health/live").status == 200


def test_every_wait_for_the_client_ends(strict):
    with (
        Connection(strict) as idle,
        Connection(strict) as in_head,
        Connection(strict, window=10, returns_window=False) as stalled,
    ):
        in_head.socket.sendall(frame(http2.HEADERS, GET, 1))
        unread = stalled.start("GET", "/openapi.json")
        unsent = stalled.open("POST", BARE)
        stalled.h2.increment_flow_control_window(1000, unsent.id)
        assert_error(stalled.reply(unsent), 408, "request_timeout")
        stalled.wait(lambda: unread.reset == http2.CANCEL)
        in_head.wait_for_close()
        idle.wait_for_close()
        assert [code for _, code, _ in idle.goaways] == [http2.NO_ERROR] * 2


def test_a_client_that_does_not_read_its_socket_is_closed(strict):
    with Connection(strict, window=(1 << 31) - 1) as connection:
        connection.start("POST", BARE, npy(np.zeros(6_000_000, np.int32)))
        wait_until(lambda: Metrics.of(strict).total("saccade_connections") == 1, "it to be closed")


def test_plain_http_2_on_a_tls_port_is_told_so(secure):
    unaware = type("Plain", (), {"address": secure.address, "tls": None})
    with Connection(unaware) as connection:
        assert_error(connection.request("GET", "/v2"), 400, "bad_request", "TLS")
        connection.wait_for_close()


def test_a_drain_sends_goaway_and_answers_what_was_on_its_way(models, gate):
    with (
        Daemon(*models, *Gate.FLAGS) as daemon,
        Connection(daemon) as connection,
        Connection(daemon) as idle,
    ):
        gate.close()
        try:
            running = connection.start("POST", GATED, number(1))
            gate.wait_for_arrival()
            daemon.process.send_signal(signal.SIGTERM)
            connection.wait(lambda: connection.goaways)
            crossing = connection.open("POST", GATED)
            connection.wait(lambda: len(connection.goaways) == 2)
            assert [last for last, _, _ in connection.goaways] == [(1 << 31) - 1, crossing.id]
            connection.send(crossing, number(2))
        finally:
            gate.open()
        assert [only_array(connection.reply(s))[0] for s in (running, crossing)] == [1, 2]
        connection.wait_for_close()
        idle.wait_for_close()
        assert daemon.process.wait(PATIENCE_S) == 0
