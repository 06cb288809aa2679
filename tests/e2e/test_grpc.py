"""gRPC's framing, limits, back-pressure and drain. tests/clients has the real clients."""

import itertools
import signal

import numpy as np
import pytest

from checks import save
from support import grpc
from support.daemon import PATIENCE_S, Daemon, wait_until
from support.gate import Gate, catch_up, verify
from support.grpc import field, framed, inference, tensor
from support.metrics import Metrics

pytest.importorskip("h2")
from support.http2 import Connection

GZIP = {"grpc-encoding": "gzip", "grpc-accept-encoding": "identity,gzip"}
WATCH = "/grpc.health.v1.Health/Watch"
ONE = np.int32([[1]])


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


@pytest.fixture(scope="module")
def models(identities, gate):
    return identities["bare"], save(gate.model(), gate.path.parent / "gated.pt")


@pytest.fixture(scope="module")
def daemon(models):
    with Daemon(*models, *Gate.FLAGS, "--max-body", "8M") as daemon:
        verify(daemon, "gated")
        yield daemon


@pytest.fixture
def connection(daemon):
    with Connection(daemon) as connection:
        yield connection


def gated(value, size=1):
    return framed(inference("gated", np.full((1, size), value, np.int32), "x", str(value)))


def assert_echoes(outcome, array):
    assert outcome.status == grpc.OK, outcome.sentence
    np.testing.assert_array_equal(grpc.raw_output(*outcome.messages), array.flatten())


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("size", [1, 2030, 2050, 700_000])
def test_a_message_may_be_divided_anywhere(connection, size, compress):
    array = np.random.default_rng(0).integers(0, 1 << 31, (2, size), np.int32)
    body = framed(inference("bare", array), compress)
    assert_echoes(grpc.call(connection, "ModelInfer", body, GZIP), array)
    stream = grpc.begin(connection, "ModelInfer", GZIP)
    cuts = [0, 1, 4, 5, 6, 12, 8196, 8197, 8198, 100_000, len(body)]
    for start, end in itertools.pairwise(cuts):
        connection.send(stream, body[start:end], end=False)
        connection.sync()
    assert_echoes(grpc.finish(connection, stream), array)
    assert stream.body[0] == compress


def test_fields_may_come_in_any_order_and_unknown_ones_are_skipped(connection):
    raw, described = field(7, ONE.tobytes()), tensor("input", "INT32", [1, 1])
    message = raw + field(99, "later") + described + field(1, "bare") + field(100, 5)
    assert_echoes(grpc.call(connection, "ModelInfer", framed(message)), ONE)


BARE, GOOD = field(1, "bare"), inference("bare", ONE)
LARGE = inference("bare", np.zeros((1, 5000), np.int32))


def typed(datatype, number, *values):
    return BARE + tensor(
        "input", datatype, [1, 1], field(5, b"".join(field(number, v) for v in values))
    )


MALFORMED = {
    "no message": (b"", "no message"),
    "half a prefix": (b"\0\0", "cut short"),
    "half a message": (framed(GOOD)[:-1], "cut short"),
    "half a large message": (framed(LARGE)[:-1], "cut short"),
    "not gRPC": (b'{"inputs": []}', "not gRPC"),
    "compressed unannounced": (framed(GOOD, True), "no grpc-encoding"),
    "empty": (framed(b""), "model_name"),
    "noise": (framed(b"\xff" * 20), "not a valid ModelInferRequest"),
    "a field past the end": (framed(GOOD[:-1]), "not a valid ModelInferRequest"),
    "a bad input": (framed(BARE + field(5, b"\x0a\x7f")), "not a valid ModelInferRequest"),
    "a late name": (framed(LARGE[len(BARE) :] + BARE), "first 4096 bytes"),
    "a late version": (framed(LARGE + field(2, "2")), "first 4096 bytes"),
    "a NUL in the name": (framed(field(1, "bare\0") + GOOD[len(BARE) :]), "escape"),
    "two raw contents": (framed(GOOD + field(7, b"")), "2 raw_input_contents for 1"),
    "short contents": (framed(BARE + tensor("input", "INT32", [1, 2]) + field(7, bytes(4))), "few"),
    "a negative length": (framed(BARE + tensor("input", "INT32", [-1])), "shape"),
    "nine axes": (framed(BARE + tensor("input", "INT32", [1] * 9)), "shape"),
    "an unknown datatype": (framed(BARE + tensor("input", "COMPLEX", [1])), "COMPLEX"),
    "another type's list": (framed(typed("INT32", 3, 1)), "int_contents"),
    "typed halves": (framed(typed("FP16", 2, 1)), "raw_input_contents"),
    "past its type": (framed(typed("INT8", 2, 128)), "128 does not fit INT8"),
    "typed and raw": (framed(typed("INT32", 2, 1) + field(7, bytes(4))), "both"),
    "an input twice": (framed(BARE + tensor("input", "INT32", [1]) * 2), "twice"),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_message_is_an_invalid_argument(connection, name):
    body, saying = MALFORMED[name]
    outcome = grpc.call(connection, "ModelInfer", body)
    assert outcome.status == grpc.INVALID_ARGUMENT and saying in outcome.sentence, outcome
    assert_echoes(grpc.call(connection, "ModelInfer", framed(GOOD)), ONE)


def test_other_refusals_have_their_own_status(connection):
    many_inputs = framed(BARE + field(5, b"") * 500_000)
    bomb = framed(inference("bare", np.zeros((1, 3 << 20), np.int32)), True)
    for method, body, headers, status, code in [
        ("ModelMetadata", framed(b"\x0a\x7f"), {}, grpc.INVALID_ARGUMENT, "bad_request"),
        ("ModelMetadata", framed(bytes(70_000)), {}, grpc.RESOURCE_EXHAUSTED, "body_too_large"),
        ("ModelInfer", gated(0) * 2, {}, grpc.INVALID_ARGUMENT, "bad_request"),
        ("ModelInfer", b"\1\0\0\0\3abc", GZIP, grpc.INVALID_ARGUMENT, "bad_stream"),
        (
            "ModelInfer",
            b"\0\xff\xff\xff\xff" + LARGE,
            {},
            grpc.RESOURCE_EXHAUSTED,
            "body_too_large",
        ),
        ("ModelInfer", bomb, GZIP, grpc.RESOURCE_EXHAUSTED, "body_too_large"),
        ("ModelInfer", many_inputs, {}, grpc.RESOURCE_EXHAUSTED, "body_too_large"),
        ("ModelInfer", b"", {"grpc-encoding": "snappy"}, grpc.UNIMPLEMENTED, "not_supported"),
        ("ModelInfer", b"", {"grpc-timeout": "soon"}, grpc.INVALID_ARGUMENT, "bad_request"),
        ("ModelInfer", b"", {"x-long": "a" * 66_000}, grpc.RESOURCE_EXHAUSTED, "headers_too_large"),
        ("ModelInfer", framed(field(1, "a/b é ")), {}, grpc.NOT_FOUND, "unknown_model"),
        ("/other.Service/Call", b"", {}, grpc.UNIMPLEMENTED, "not_supported"),
    ]:
        outcome = grpc.call(connection, method, body, headers)
        assert (outcome.status, outcome.code) == (status, code), outcome


def test_a_deadline_or_a_reset_drops_the_work(daemon, connection, gate):
    with gate.holding(daemon, "model=gated"):
        kept, reset = (grpc.start(connection, "ModelInfer", gated(n)) for n in (1, 2))
        streaming = grpc.begin(connection, "ModelStreamInfer")
        connection.send(streaming, gated(3) + gated(4), end=False)
        for method in "ModelInfer", "ModelStreamInfer":
            late = grpc.begin(connection, method, {"grpc-timeout": "50m"})
            connection.send(late, gated(5), end=False)
            assert grpc.finish(connection, late).status == grpc.DEADLINE_EXCEEDED
        connection.cancel(reset)
        connection.cancel(streaming)
        catch_up(daemon)
    assert_echoes(grpc.finish(connection, kept), ONE)
    assert gate.ran() == [1]


def test_a_message_counts_once_as_a_request_for_its_route(daemon, connection):
    def counts():
        series = Metrics.of(daemon).series
        return [sum(series("saccade_requests_total", route=r).values()) for r in routes]

    routes = "/v2/models/{model}/infer", "other"
    before = counts()
    grpc.call(connection, "ModelInfer", framed(GOOD))
    grpc.call(connection, "ModelStreamInfer", framed(GOOD) * 2)
    catch_up(daemon)
    assert counts() == [before[0] + 3, before[1]]


def test_a_stream_answers_in_order_and_goes_on_after_an_error(connection):
    large = np.arange(400_000, dtype=np.int32)[None]
    sent = [
        inference("bare", large, request_id="0"),
        inference("absent", large, request_id="1"),
        inference("bare", ONE, "other", "2"),
        inference("bare", ONE, request_id="3"),
    ]
    body = b"".join(framed(message, compress=n == 3) for n, message in enumerate(sent))
    outcome = grpc.call(connection, "ModelStreamInfer", body, GZIP)
    errors, responses = zip(*map(grpc.streamed, outcome.messages), strict=True)
    assert outcome.status == grpc.OK and [r[3] for r in responses] == [
        [b"0"],
        [b"1"],
        [b"2"],
        [b"3"],
    ]
    assert not errors[0] and "unknown model" in errors[1] and "no input" in errors[2]
    np.testing.assert_array_equal(grpc.raw_output(responses[0]), large[0])
    assert grpc.call(connection, "ModelStreamInfer", b"").status == grpc.OK
    for bad in framed(GOOD[:-1]), framed(b"\xff"), framed(LARGE)[:-1], b"\7" * 5:
        outcome = grpc.call(connection, "ModelStreamInfer", framed(GOOD) + bad)
        assert (outcome.status, len(outcome.messages)) == (grpc.INVALID_ARGUMENT, 1)


def test_a_stream_is_held_by_its_window_once_64_messages_wait(daemon, connection, gate):
    count, size = 200, 5000
    body = b"".join(gated(n + 1, size) for n in range(count))
    with gate.holding(daemon, "model=gated"):
        stream, rest = grpc.begin(connection, "ModelStreamInfer"), body
        while connection.room(stream):
            rest = connection.offer(stream, rest)
            connection.sync()
        assert len(body) - len(rest) <= 65 * size * 4 + (2 << 20) and rest
    connection.send(stream, rest)
    responses = [grpc.streamed(each)[1] for each in grpc.finish(connection, stream).messages]
    assert [grpc.raw_output(response)[0] for response in responses] == [*range(1, count + 1)]


def test_tokens_lazy_models_and_stalled_clients(models, tmp_path):
    (tmp_path / "tokens").write_text("the-first-token-of-this-test")
    bearer = {"authorization": "Bearer the-first-token-of-this-test"}
    flags = ("--token-file", tmp_path / "tokens", "--lazy", "--client-timeout-s", 2)
    large = np.arange(900_000, dtype=np.int32)[None]
    with Daemon(models[0], *flags) as daemon, Connection(daemon) as connection:
        unheard = grpc.begin(connection, "ModelStreamInfer")
        assert grpc.finish(connection, unheard).status == grpc.UNAUTHENTICATED
        assert grpc.call(connection, "ServerLive", framed(b"")).messages == [{1: [1]}]
        body = framed(inference("bare", large))
        assert_echoes(grpc.call(connection, "ModelInfer", body, bearer), large)

        watching = grpc.start(connection, WATCH, framed(b""))
        stalled = [grpc.begin(connection, m, bearer) for m in ("ModelInfer", "ModelStreamInfer")]
        connection.send(stalled[0], body[:20_000], end=False)
        assert [grpc.finish(connection, s).code for s in stalled] == ["request_timeout"] * 2
        assert grpc.finish(connection, watching) == grpc.Outcome(grpc.OK, "ok", "", [{1: [1]}])

        revoked = grpc.begin(connection, "ModelStreamInfer", bearer)
        connection.sync()
        (tmp_path / "tokens").write_text("the-second-token-of-this-test")
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "read 1 token" in daemon.log(), "the reload")
        connection.send(revoked, framed(GOOD), end=False)
        assert grpc.finish(connection, revoked).status == grpc.UNAUTHENTICATED


def test_a_drain_answers_every_message_and_then_ends_streams(models, gate):
    with Daemon(*models, *Gate.FLAGS) as daemon, Connection(daemon) as connection:
        watching = grpc.start(connection, WATCH, framed(b""))
        streaming = grpc.begin(connection, "ModelStreamInfer")
        gate.close()
        try:
            unary = grpc.start(connection, "ModelInfer", gated(1))
            connection.send(streaming, gated(2), end=False)
            gate.wait_for_arrival()
            daemon.process.send_signal(signal.SIGTERM)
            connection.wait(lambda: len(connection.goaways) == 2)
            connection.send(streaming, gated(3), end=False)
        finally:
            gate.open()
        assert_echoes(grpc.finish(connection, unary), ONE)
        assert grpc.finish(connection, watching).messages == [{1: [1]}, {1: [2]}]
        outcome = grpc.finish(connection, streaming)
        assert (outcome.status, outcome.code) == (grpc.UNAVAILABLE, "draining")
        assert [grpc.raw_output(grpc.streamed(m)[1])[0] for m in outcome.messages] == [2, 3]
        connection.wait_for_close()
        assert daemon.process.wait(PATIENCE_S) == 0
