"""What runs, and in which order, while items wait. A gate holds the worker, so nothing is timed."""

import contextlib
import socket
import struct

import pytest

from checks import SANITIZED, assert_error, save
from support.daemon import Daemon, wait_until
from support.gate import Gate, catch_up, number, numbered, verify, wait_for_codecs
from support.streams import Duplex, member
from support.wire import Wire, head

pytestmark = pytest.mark.cpu_only
MAX_QUEUE = 40


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


@pytest.fixture(scope="module")
def daemon(gate):
    folder = gate.path.parent
    models = [save(gate.model(), folder / f"{name}.pt") for name in "ab"]
    flags = [*gate.FLAGS, "--max-queue", MAX_QUEUE, "--listen", f"unix:{folder}/socket"]
    with Daemon(*models, *flags) as daemon:
        verify(daemon, "a", "b")
        yield daemon


@pytest.fixture
def ask(daemon):
    """Sends a number, and gives its connection once the daemon has read the request."""
    with contextlib.ExitStack() as stack:

        def ask(value, query="model=a"):
            wire = stack.enter_context(Wire(daemon))
            wire.send(numbered(value, query))
            catch_up(daemon)
            return wire

        yield ask


def answer(wire):
    return wire.reply().json()["outputs"]["output0"][0]


def outcome(line):
    return line.get("code") or line["outputs"]["output0"][0]


@pytest.mark.parametrize("query", ["timeout_ms=0", "timeout_ms=x", "priority=101", "priority=-101"])
def test_the_parameters_have_ranges(daemon, query):
    reply = daemon.request("POST", f"/infer?model=a&{query}", number(1))
    assert_error(reply, 400, "bad_parameter", query.partition("=")[0])


def test_an_item_that_expires_in_the_queue_is_answered_then_and_never_runs(daemon, gate, ask):
    with gate.holding(daemon, "model=a"):
        patient = ask(1, "model=a&timeout_ms=600000")
        hasty = ask(2, "model=a&timeout_ms=30")
        assert_error(hasty.reply(), 504, "deadline_exceeded", "timeout_ms (30)")
        hasty.send(numbered(3, "model=a"))
    assert [answer(patient), answer(hasty)] == gate.ran() == [1, 3]


def test_the_deadline_holds_while_the_item_runs_or_is_still_sent(daemon, gate, ask):
    gate.close()
    try:
        assert_error(ask(1, "model=a&timeout_ms=100").reply(), 504, "deadline_exceeded")
    finally:
        gate.open()
    with Wire(daemon) as slow:
        slow.send(numbered(2, "model=a&timeout_ms=30")[:-1])
        assert_error(slow.reply(), 504, "deadline_exceeded")
    assert answer(ask(3)) == 3 and 2 not in gate.ran()


def test_a_camera_may_connect_long_before_its_first_frame(daemon, gate, ask):
    with (
        Duplex(daemon, model="a", timeout_ms=30) as camera,
        Duplex(daemon, model="a", timeout_ms=30) as single,
    ):
        with gate.holding(daemon, "model=a"):
            assert_error(ask(1, "model=a&timeout_ms=60").reply(), 504, "deadline_exceeded")
            camera.send(member("frame", number(2)))
            assert camera.line()["name"] == "frame"
        single.finish(number(3))
        single.response.begin()
        assert single.response.status == 504 and gate.ran() == []


def test_each_file_of_a_stream_has_its_own_deadline(daemon, gate):
    with Duplex(daemon, model="a", timeout_ms=500) as stream:
        with gate.holding(daemon, "model=a"):
            stream.send(member("one", number(1)) + member("two", number(2)))
            late = [stream.line(), stream.line()]
        stream.send(member("three", number(3)))
        assert outcome(stream.line()) == 3
        stream.finish()
        assert stream.rest() == [{"done": True, "items": 3, "failed": 2}]
    assert [(line["name"], line["code"]) for line in late] == [
        (name, "deadline_exceeded") for name in ("one", "two")
    ]
    assert gate.ran() == [3]


@pytest.mark.parametrize("way", ["close", "reset", "unix", "unread bytes", "unix, unread bytes"])
def test_work_whose_client_has_left_never_runs(daemon, gate, ask, way):
    """With bytes that wait behind its request, the daemon has stopped reading from it."""
    is_unix = "unix" in way
    with gate.holding(daemon, "model=a"):
        with socket.socket(socket.AF_UNIX if is_unix else socket.AF_INET) as client:
            client.connect(f"{gate.path.parent}/socket" if is_unix else daemon.address)
            behind = head(1 << 20) + bytes(70_000) if "unread" in way else b""
            client.sendall(numbered(1, "model=a") + behind)
            catch_up(daemon)
            if way == "reset":
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        catch_up(daemon)
        stays = ask(2)
    assert answer(stays) == 2 and gate.ran() == [2]


def test_a_client_that_only_shuts_its_side_is_served(daemon, gate, ask):
    with gate.holding(daemon, "model=a"):
        wire = ask(1)
        wire.socket.shutdown(socket.SHUT_WR)
        catch_up(daemon)
    assert wire.file.peek(1)[:1] == b"H" and answer(wire) == 1


@pytest.mark.parametrize("leaves", [True, False], ids=["leaves", "shuts its side"])
def test_a_streams_client_after_its_first_result(daemon, gate, ask, leaves):
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(Duplex(daemon, model="a"))
        stream.send(member("first", number(1)))
        assert outcome(stream.line()) == 1
        with gate.holding(daemon, "model=a"):
            stream.finish(member("second", number(2)) + bytes(1024))
            catch_up(daemon)
            stack.close() if leaves else stream.socket.shutdown(socket.SHUT_WR)
            catch_up(daemon)
        if not leaves:
            assert outcome(stream.rest()[0]) == 2
    assert answer(ask(3)) == 3 and gate.ran() == [2, 3][leaves:]


def test_priority_orders_the_queue(daemon, gate, ask):
    with gate.holding(daemon, "model=a"):
        priorities = {1: 0, 2: -100, 3: 5, 4: 100, 5: 5, 6: 0}
        wires = [ask(n, f"model=a&priority={p}") for n, p in priorities.items()]
        wait_for_codecs(daemon)
    assert list(map(answer, wires)) == list(priorities)
    assert gate.ran() == [4, 3, 5, 1, 6, 2]


def test_a_low_priority_does_not_starve(daemon, gate, ask):
    with gate.holding(daemon, "model=a"):
        wires = [ask(1, "model=a&priority=-100")]
        wires += [ask(n, "model=a&priority=100") for n in range(2, 26)]
        wait_for_codecs(daemon)
    assert list(map(answer, wires)) == list(range(1, 26))
    assert 0 < gate.ran().index(1) < 8


def test_latest_replaces_the_waiting_item_of_its_key_and_model(daemon, gate, ask):
    with gate.holding(daemon, "model=a&latest=door"):
        others = [ask(11, "model=a&latest=yard"), ask(12, "model=b&latest=door"), ask(13)]
        *stale, newest = [ask(n, "model=a&latest=door") for n in range(1, 5)]
        for wire in stale:
            assert_error(wire.reply(), 409, "superseded", "latest=door")
    assert list(map(answer, [newest, *others])) == [4, 11, 12, 13]
    assert sorted(gate.ran()) == [4, 11, 12, 13]


def test_latest_keeps_a_stream_fresh_however_many_frames_pass(daemon, gate):
    with Duplex(daemon, model="a", latest="door") as stream:
        gate.close()
        try:
            stream.send(member("1", number(1)))
            gate.wait_for_arrival()
            for n in range(2, 41):
                stream.send(member(str(n), number(n)))
                catch_up(daemon)
            stream.finish()
            wait_until(stream.is_delivered, "the frames to arrive")
            catch_up(daemon)
            wait_for_codecs(daemon)
        finally:
            gate.open()
        *found, last = stream.rest()
    assert list(map(outcome, found)) == [1, *["superseded"] * 38, 40]
    assert last == {"done": True, "items": 40, "failed": 38} and gate.ran() == [1, 40]


def test_a_busy_model_leaves_another_both_room_and_turns(daemon, gate, ask):
    with gate.holding(daemon, "model=a"):
        busy = [ask(n, "model=a&priority=100") for n in range(1, MAX_QUEUE + 1)]
        assert_error(busy[-1].reply(), 503, "queue_full", "its share of --max-queue")
        quiet = ask(99, "model=b")
        wait_for_codecs(daemon)
    assert answer(quiet) == 99
    assert sum(wire.reply().status == 200 for wire in busy[:-1]) >= MAX_QUEUE / 2
    assert gate.ran().index(99) < 3


@pytest.fixture(scope="module")
def lazy(gate, identities):
    model = save(gate.model(), gate.path.parent / "late.pt")
    flags = ["--lazy", "--hang-timeout-s", 30 if SANITIZED else 1.5, *gate.FLAGS]
    with Daemon(model, identities["bare"], *flags) as daemon:
        yield daemon


def test_requests_wait_for_a_load_with_their_bodies_unread(lazy):
    large = numbered(2, "model=bare&format=npz", 1 << 20)
    with Wire(lazy) as hasty, Wire(lazy) as asking, Wire(lazy) as done, Wire(lazy) as sending:
        hasty.send(numbered(1, "model=bare&timeout_ms=1")[:-1])
        asking.send(head(9, "model=bare&unknown=1", "Expect: 100-continue\r\n"))
        done.send(numbered(3, "model=bare") + numbered(4, "model=bare"))
        done.socket.shutdown(socket.SHUT_WR)
        sending.send(large)
        assert_error(hasty.reply(), 504, "deadline_exceeded")
        assert_error(asking.reply(), 400, "bad_parameter")
        assert [answer(done), answer(done)] == [3, 4]
        assert sending.reply().arrays()["output0"].tolist() == [2] * (1 << 20)


@pytest.mark.unsanitized
def test_a_hang_ends_streams_at_the_first_index_not_served(lazy, gate):
    assert lazy.post(number(0), model="late").status == 200
    with Duplex(lazy, model="late") as busy, Duplex(lazy, model="late") as idle:
        for stream in (busy, idle):
            stream.send(member("first", number(1)))
            assert outcome(stream.line()) == 1
        gate.close()
        try:
            busy.send(member("second", number(2)))
            endings = [busy.line(), idle.line()]
        finally:
            gate.open()
    wait_until(lambda: lazy.request("GET", "/health/live").status == 200, "the run to end")
    assert [(last["done"], last["code"], last["index"]) for last in endings] == [
        (False, "model_hung", 1)
    ] * 2
