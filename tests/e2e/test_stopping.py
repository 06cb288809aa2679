"""SIGTERM at awkward moments, and models that hang."""

import contextlib
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from changing_models import ITEM, ChangingDaemon, Gate, put, value_of
from checks import SANITIZED, assert_error, save
from support.daemon import PATIENCE_S, npy, wait_until
from support.gate import Gate as RunGate
from support.wire import Wire, head

BODY = npy(ITEM)
# An exit within the tests' patience then shows that the grace time was not waited out.
PROBES = ("/health/ready", "/v2/health/ready", "/v2/models/net/ready")
LONG_GRACE = ("--drain-timeout-s", 10 * PATIENCE_S)


def test_sigterm_serves_the_backlog_unread_requests_and_those_who_wait_for_a_load(tmp_path):
    put(tmp_path / "net.pt", 1)
    gate = Gate(tmp_path / "late.pt")
    with ChangingDaemon(tmp_path, "--lazy", *LONG_GRACE) as daemon, contextlib.ExitStack() as stack:
        assert daemon.ask("net") == 1
        idle, unread, halting, waiting, *probers = (
            stack.enter_context(Wire(daemon)) for _ in range(4 + len(PROBES))
        )
        waiting.send(head(len(BODY), "model=late") + BODY)
        request = head(len(BODY), "model=net") + BODY
        halting.send(request[:20])
        gate.await_reader()

        daemon.process.send_signal(signal.SIGSTOP)
        backlog = [stack.enter_context(Wire(daemon)) for _ in range(40)]
        for wire in [unread, *backlog]:
            wire.send(request)
        for prober, path in zip(probers, PROBES, strict=True):
            prober.send(f"GET {path} HTTP/1.1\r\n".encode())
        daemon.process.send_signal(signal.SIGTERM)
        daemon.process.send_signal(signal.SIGCONT)
        assert [value_of(wire.reply().json()) for wire in [unread, *backlog]] == [1] * 41
        assert idle.is_closed() and not daemon.ready_file.exists()

        daemon.hang_up()
        for prober in probers:
            prober.send(b"Host: localhost\r\n\r\n")
            assert_error(prober.reply(), 503, "draining")
        halting.send(request[20:])
        assert value_of(halting.reply().json()) == 1
        gate.give(2)
        assert value_of(waiting.reply().json()) == 2
        stack.close()
        assert daemon.process.wait(PATIENCE_S) == 0


def test_signals_during_the_start_and_a_load_that_never_ends(tmp_path):
    gate = Gate(tmp_path / "net.pt")
    with ChangingDaemon(tmp_path, *LONG_GRACE, wait=False) as daemon:
        gate.await_reader()
        never = Gate(tmp_path / "never.pt")
        daemon.hang_up()
        gate.give(1)
        daemon.wait_until_ready()
        wait_until(lambda: daemon.states().get("never") == "loading", "the SIGHUP's scan")
        assert daemon.ask("net") == 1
    never.give()

    never = Gate(never.path)
    with ChangingDaemon(never.path, *LONG_GRACE, wait=False) as daemon:
        never.await_reader()
    never.give()


class Spins(nn.Module):
    """Given a 123, or `always`, it runs until the file's byte is 0."""

    def __init__(self, path, always):
        super().__init__()
        self.path, self.always = str(path), always
        self.layer = nn.Conv2d(1, 1, 1)

    def forward(self, x):
        byte = 0  # The result uses it, since the optimised graph would drop a loop with no effect.
        if self.always or bool(x.min() == 123):
            byte = 1
            while byte != 0:
                byte = int(torch.from_file(self.path, size=x.size(1), dtype=torch.uint8)[0])
        return self.layer(x) + byte


@pytest.mark.cpu_only
def test_a_hang_turns_the_daemon_unhealthy_until_the_run_ends(tmp_path):
    switch = put(tmp_path / ".switch", b"\1")
    save(Spins(switch, always=False), tmp_path / "spins.pt")
    put(tmp_path / "net.pt", 1)
    flags = ("--hang-timeout-s", 5 if SANITIZED else 0.5, *LONG_GRACE)

    def health(route):
        return daemon.request("GET", f"/health/{route}")

    with ChangingDaemon(tmp_path, *flags) as daemon:
        hanging = daemon.post(npy(np.full_like(ITEM, 123)), model="spins")
        for reply in (hanging, health("live"), health("ready"), daemon.post(BODY, model="net")):
            assert_error(reply, 503, "model_hung", "spins", "--hang-timeout-s")
        assert daemon.log().count("saccade: the model spins has been in one run") == 1
        put(switch, b"\0")
        wait_until(lambda: health("live").status == 200, "the recovery")
        assert health("ready").status == 200 and daemon.ask("net") == 1

        put(switch, b"\1")
        save(Spins(switch, always=True), tmp_path / "net.pt")
        daemon.hang_up()
        wait_until(lambda: health("live").status == 503, "the hang")
        assert_error(health("live"), 503, "model_hung", "net", "warm-up", "replace its file")
        daemon.expected_status = 1


@pytest.mark.cpu_only
@pytest.mark.unsanitized
def test_a_pause_is_held_against_neither_a_model_nor_a_client(tmp_path):
    gate = RunGate(tmp_path)
    model = save(gate.model(), tmp_path / "gated.pt")
    put(tmp_path / "net.pt", 1)
    flags = ("--hang-timeout-s", 1.5, "--client-timeout-s", 1.5)
    request = head(len(BODY), "model=net") + BODY
    with ChangingDaemon(model, tmp_path / "net.pt", *flags) as daemon:
        with Wire(daemon) as halting, Wire(daemon) as idle:
            with gate.holding(daemon, "model=gated"):
                halting.send(request[:-5])
                assert daemon.request("GET", "/health/live").status == 200
                daemon.process.send_signal(signal.SIGSTOP)
                halting.send(request[-5:])
                idle.send(request)
                time.sleep(2)
                daemon.process.send_signal(signal.SIGCONT)
                assert daemon.request("GET", "/health/live").status == 200
            assert [value_of(wire.reply().json()) for wire in (halting, idle)] == [1, 1]
        assert "has been in one run" not in daemon.log()


@pytest.mark.cpu_only
@pytest.mark.unsanitized
def test_a_pause_is_not_held_against_a_request_that_waits_for_a_load(tmp_path):
    gate = Gate(tmp_path / "net.pt")
    with ChangingDaemon(tmp_path, "--lazy", "--hang-timeout-s", 2) as daemon, Wire(daemon) as wire:
        wire.send(head(len(BODY), "model=net") + BODY)
        gate.await_reader()
        daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(2.1)
        gate.give(1)
        daemon.process.send_signal(signal.SIGCONT)
        assert value_of(wire.reply().json()) == 1
        assert "has been loading" not in daemon.log()


def test_a_request_waits_for_a_load_only_so_long(tmp_path):
    Gate(tmp_path / "net.pt")
    with ChangingDaemon(
        tmp_path, "--lazy", "--hang-timeout-s", 0.1, "--drain-timeout-s", 0.2
    ) as daemon:
        assert "net: loads at its first use" in daemon.log()
        assert_error(daemon.post(BODY), 503, "not_ready", "still loading", "--hang-timeout-s")
        wait_until(lambda: "net has been loading for more than 0.1 s" in daemon.log(), "a warning")
        assert daemon.request("GET", "/health/live").status == 200


def test_no_worker_can_be_picked_for_a_signal(builtin):
    """One that is held up in a read or a driver would hold up the signal."""
    orders = sum(1 << (number - 1) for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM))
    masks = {}
    for task in Path(f"/proc/{builtin.process.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = dict(line.split(":", 1) for line in (task / "status").read_text().splitlines())
            if status["Name"].strip().startswith("saccade-"):
                masks[task.name] = int(status["SigBlk"], 16) & orders
    assert len(masks) >= 3 and set(masks.values()) == {orders}
