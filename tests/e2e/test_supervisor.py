"""The protocols of sd_notify(3), sd_listen_fds(3) and the journal, with the test as systemd."""

import contextlib
import fcntl
import http.client
import json
import os
import re
import select
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import numpy as np
import pytest

from changing_models import ITEM, QUICK, Changing, Gate, put, value_of
from checks import SANITIZED, assert_error, save
from support.daemon import PATIENCE_S, Daemon, Reply, environment, npy, send, wait_until
from support.lease import Lease
from test_stopping import Spins

pytestmark = pytest.mark.cpu_only

BODY = npy(ITEM)
TOKEN = "0123456789abcdef0123456789abcdef"
EX_CONFIG = 78


class Manager:
    """The far end of NOTIFY_SOCKET."""

    def __init__(self, name=None):
        self.name = str(name or f"@saccade-{uuid.uuid4()}")
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(re.sub("^@", "\0", self.name))
        self.lines = []

    def receive(self, patience_s=PATIENCE_S):
        self.socket.settimeout(patience_s)
        lines = self.socket.recv(1 << 16).decode().splitlines()
        self.lines += lines
        return lines

    def expect(self, pattern):
        """Returns the lines up to the end of the first message that has a match."""
        start, deadline = len(self.lines), time.monotonic() + PATIENCE_S
        while not any(re.match(pattern, line) for line in self.receive()):
            assert time.monotonic() < deadline, f"no {pattern} in {self.lines[-20:]}"
        return self.lines[start:]

    def unread(self):
        start = len(self.lines)
        with contextlib.suppress(BlockingIOError):
            while True:
                self.receive(0)
        return self.lines[start:]

    def fill(self):
        """Until it is read, the socket then takes no message."""
        with contextlib.suppress(BlockingIOError):
            while True:
                with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                    sender.sendto(b"FILLER=1", socket.MSG_DONTWAIT, self.socket.getsockname())


@pytest.fixture
def manager():
    made = Manager()
    with made.socket:
        yield made


class Supervised(Changing, Daemon):
    """Gets descriptors from 3 on. In a variable, SELF stands for its process's id, and STDERR for
    the device and inode of its log."""

    def __init__(self, *arguments, sockets=(), wait=True, **variables):
        self.folder = tempfile.TemporaryDirectory()
        self.ready_file = Path(self.folder.name) / "ready"
        self.log_file = Path(self.folder.name) / "log"
        self.log_file.touch()
        about = self.log_file.stat()
        if sockets:
            variables = {"LISTEN_FDS": len(sockets), "LISTEN_PID": "SELF"} | variables
        else:
            arguments += ("--listen", "127.0.0.1:0")
        texts = {name: str(value) for name, value in variables.items()}
        if texts.get("JOURNAL_STREAM") == "STDERR":
            texts["JOURNAL_STREAM"] = f"{about.st_dev}:{about.st_ino}"
        copies = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, 100) for each in sockets]
        script = [f"{name}=$$" for name, text in texts.items() if text == "SELF"]
        script += ['exec "$@"', *(f"{3 + i}<&{copy}-" for i, copy in enumerate(copies))]
        command = ["bash", "-c", " ".join(script), "-", self.binary, "serve", *arguments, *QUICK]
        command += ["--ready-file", self.ready_file]
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment(**texts),
                pass_fds=copies,
            )
        for copy in copies:
            os.close(copy)
        if wait:
            self.wait_until_ready()


def refusal(*arguments, **options):
    """The exit status and the log of a daemon that must not start."""
    with Supervised(*arguments, wait=False, **options) as daemon:
        wait_until(daemon.has_started, "the refusal")
        assert daemon.process.poll(), daemon.log()
        daemon.expected_status = daemon.process.returncode
        return daemon.expected_status, daemon.log()


@pytest.fixture
def opened():
    """Closes what it is given at the test's end."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


def listening(address, family=socket.AF_INET):
    return socket.create_server(address, family=family, backlog=64)


def dial(listener):
    connection = http.client.HTTPConnection("localhost")
    connection.sock = socket.socket(listener.family)
    connection.sock.settimeout(PATIENCE_S)
    connection.sock.connect(listener.getsockname())
    return connection


def post_early(listener):
    connection = dial(listener)
    connection.request("POST", "/infer", BODY)
    return connection


def has_extension(lines):
    return any(line.startswith("EXTEND_TIMEOUT_USEC=") for line in lines)


def test_a_life_is_told_from_loading_to_stopping(tmp_path, manager):
    gate = Gate(tmp_path / "a\nREADY=1\udcff.pt")
    flags = ("--drain-timeout-s", 1000)
    with Supervised(tmp_path, *flags, wait=False, NOTIFY_SOCKET=manager.name) as daemon:
        manager.expect(r"STATUS=Loading a\\x0aREADY=1\\xff: 0 loaded")
        gate.await_reader()
        manager.expect("EXTEND_TIMEOUT_USEC=30000000$")
        assert "READY=1" not in manager.lines
        gate.give(1)
        assert "STATUS=Serving: 1 loaded, 0 failing" in manager.expect("READY=1$")
        assert "  try  " in daemon.log()
        daemon.wait_until_ready()
        assert value_of(daemon.post(BODY).json()) == 1

        put(gate.path, 1)
        late = Gate(tmp_path / "late.pt")
        before_us = time.monotonic_ns() // 1000
        daemon.hang_up()
        lines = manager.expect("RELOADING=1$")
        name, _, stamp = lines[lines.index("RELOADING=1") + 1].partition("=")
        assert name == "MONOTONIC_USEC" and before_us <= int(stamp) <= time.monotonic_ns() // 1000
        late.await_reader()
        assert daemon.request("GET", "/health/ready").status == 200
        assert "READY=1" not in lines + manager.unread()
        late.give(b"no model")
        assert "STATUS=Serving: 1 loaded, 1 failing" in manager.expect("READY=1$")

        daemon.process.terminate()
        assert "EXTEND_TIMEOUT_USEC=1030000000" in manager.expect("STOPPING=1$")
        assert daemon.process.wait(PATIENCE_S) == 0
    assert "WATCHDOG=1" not in manager.lines


def test_a_hung_load_earns_no_more_time(tmp_path, manager):
    gate = Gate(tmp_path / "net.pt")
    variables = {"NOTIFY_SOCKET": manager.name, "WATCHDOG_USEC": 1_200_000}
    with Supervised(tmp_path, "--hang-timeout-s", 0.1, wait=False, **variables) as daemon:
        gate.await_reader()
        wait_until(lambda: "has been loading for more" in daemon.log(), "the warning")
        manager.unread()
        # Four pings span more than the second between two extensions.
        assert not any(has_extension(manager.expect("WATCHDOG=1$")) for _ in range(4))
    gate.give()


def test_the_watchdog_is_not_fed_while_a_model_hangs(tmp_path, manager):
    switch = put(tmp_path / ".switch", b"\1")
    save(Spins(switch, always=False), tmp_path / "spins.pt")
    flags = ("--hang-timeout-s", 5 if SANITIZED else 0.5)
    variables = {"NOTIFY_SOCKET": manager.name, "WATCHDOG_USEC": 30_000, "WATCHDOG_PID": "SELF"}
    with Supervised(tmp_path, *flags, **variables) as daemon:
        manager.expect("READY=1$")
        manager.expect("WATCHDOG=1$")
        assert_error(daemon.post(npy(np.full_like(ITEM, 123))), 503, "model_hung")
        manager.expect("STATUS=the model spins has been in one run")
        time.sleep(0.25)  # A slow machine can only hide a ping, not make one.
        assert manager.unread() == []
        put(switch, b"\0")
        assert "STATUS=Serving: 1 loaded, 0 failing" in manager.expect("WATCHDOG=1$")


def test_an_absent_or_full_manager_holds_up_nothing_and_misses_nothing(tmp_path, opened):
    model = put(tmp_path / "net.pt", 1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "notify"
        variables = {"NOTIFY_SOCKET": path, "WATCHDOG_USEC": 3000, "WATCHDOG_PID": 1}
        with Supervised(model, **variables) as daemon:
            assert daemon.ask("net") == 1
            manager = Manager(path)
            opened(manager.socket)
            manager.expect("READY=1$")
            manager.fill()
            put(model, 2)
            daemon.reload()
            assert daemon.ask("net") == 2
            assert "RELOADING=1" in manager.expect("READY=1$")
            assert "WATCHDOG=1" not in manager.lines
            assert daemon.log().count("cannot reach the service manager") == 1


def test_every_kind_of_inherited_socket_serves_and_outlives_the_daemon(tmp_path, opened):
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name) / "socket"
    abstract = f"saccade-{uuid.uuid4()}"
    sockets = [opened(listening(("127.0.0.1", 0)))]
    sockets += [opened(listening(name, socket.AF_UNIX)) for name in (str(path), f"\0{abstract}")]
    with contextlib.suppress(OSError):  # The machine may have no IPv6.
        sockets.append(opened(listening(("::1", 0), socket.AF_INET6)))
    first = "{}:{}".format(*sockets[0].getsockname())
    flags = ("--listen", first, "--listen", "127.0.0.1:0")
    with folder:
        with Supervised(put(tmp_path / "net.pt", 1), *flags, sockets=sockets) as daemon:
            assert daemon.url == f"http://{first}"
            assert f"listen   unix:@{abstract} (inherited)" in daemon.log()
            for i, listener in enumerate(sockets):
                client = opened(dial(listener))
                assert value_of(send(client, "POST", "/infer", BODY).json()) == 1
                strange = send(client, "GET", "/models", headers={"Host": "other.example"})
                assert strange.status == (200 if listener.family == socket.AF_UNIX else 403)
                client.close()
                about = Path(f"/proc/{daemon.process.pid}/fdinfo/{3 + i}").read_text()
                assert int(re.search(r"flags:\s*(\d+)", about)[1], 8) & os.O_CLOEXEC
            (port,) = re.findall(r"listen   127.0.0.1:(\d+)$", daemon.log(), re.MULTILINE)
            daemon.address = ("127.0.0.1", int(port))
            assert daemon.ask("net") == 1
        for listener in sockets:
            opened(dial(listener))


def test_clients_wait_in_the_socket_from_one_daemon_to_the_next(tmp_path, opened, manager):
    listener = opened(listening(("127.0.0.1", 0)))
    old_model = put(tmp_path / "old" / "net.pt", 1)
    gate = Gate(tmp_path / "net.pt")
    with Supervised(old_model, sockets=[listener], NOTIFY_SOCKET=manager.name) as old:
        assert old.log().count("  listen  ") == 1
        begun = opened(dial(listener))
        assert send(begun, "GET", "/health/ready").status == 200
        begun.putrequest("POST", "/infer")
        begun.putheader("Content-Length", len(BODY))
        begun.endheaders(BODY[:10])
        old.process.terminate()
        descriptor = Path(f"/proc/{old.process.pid}/fd/3")
        wait_until(lambda: not descriptor.is_symlink(), "it to let go of the socket")
        waiting = [opened(post_early(listener))]
        begun.send(BODY[10:])
        reply = Reply.read(begun.getresponse())
        assert (value_of(reply.json()), reply.headers["Connection"]) == (1, "close")
        assert old.process.wait(PATIENCE_S) == 0

    with Supervised(gate.path, sockets=[listener], wait=False):
        gate.await_reader()
        waiting.append(opened(post_early(listener)))
    gate.give()
    with Supervised(put(gate.path, 2), sockets=[listener]):
        for client in waiting:
            assert value_of(Reply.read(client.getresponse()).json()) == 2
            client.close()


def test_a_start_that_fails_answers_its_clients_and_asks_for_no_restart(tmp_path, opened, manager):
    listener = opened(listening(("127.0.0.1", 0)))
    client = opened(post_early(listener))
    model = put(tmp_path / "net.pt", b"no model")
    with Supervised(model, sockets=[listener], wait=False, NOTIFY_SOCKET=manager.name) as daemon:
        daemon.expected_status = EX_CONFIG
        assert any(re.match("STATUS=.*net.pt", line) for line in manager.expect("STOPPING=1$"))
        assert_error(Reply.read(client.getresponse()), 503, "draining")
    assert "READY=1" not in manager.lines


@pytest.mark.starting
def test_wrong_sockets_are_refused_with_a_sentence(opened, manager):
    good = opened(listening(("127.0.0.1", 0)))
    packets = opened(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
    packets.bind("")
    packets.listen()
    faults = {
        "4 is not a socket": [good, opened(select.epoll())],
        "3 is not a TCP or Unix stream": [opened(socket.socket(type=socket.SOCK_DGRAM))],
        "4 is not a TCP or Unix stream": [good, packets],
        "Accept=no": [opened(socket.create_connection(good.getsockname()))],
        "add --token-file": [opened(listening(("0.0.0.0", 0)))],
        "at most 16": [good] * 17,
    }
    for words, sockets in faults.items():
        status, log = refusal(sockets=sockets)
        assert (status, log.count("\n")) == (1, 1) and words in log, log
    status, log = refusal(
        "--listen", "127.0.0.1:0", sockets=[good] * 16, NOTIFY_SOCKET=manager.name
    )
    assert status == EX_CONFIG and "more than 16" in log


@pytest.mark.starting
def test_the_credential_holds_the_tokens(tmp_path, opened):
    model = put(tmp_path / "net.pt", 1)
    options = {"sockets": [opened(listening(("0.0.0.0", 0)))], "CREDENTIALS_DIRECTORY": tmp_path}
    assert "other machines" in refusal(model, **options)[1]
    for text, words in ((b"#none", "other machines"), (b"", "it has no token")):
        put(tmp_path / "saccade.tokens", text)
        assert words in refusal(model, **options)[1]
    put(tmp_path / "saccade.tokens", f"#none\n{TOKEN}\n".encode())
    with Supervised(model, **options) as daemon:
        assert_error(daemon.post(BODY), 401, "unauthorized")
        reply = daemon.request("POST", "/infer", BODY, {"Authorization": f"Bearer {TOKEN}"})
        assert value_of(reply.json()) == 1
        assert "restart the service" in daemon.reload()


def test_a_reload_is_not_over_until_a_revoked_token_is_refused(tmp_path, manager):
    tokens = put(tmp_path / "tokens", TOKEN.encode())
    arguments = (put(tmp_path / "net.pt", 1), "--lazy", "--token-file", tokens)
    with Supervised(*arguments, NOTIFY_SOCKET=manager.name) as daemon:
        manager.expect("READY=1$")
        lease = Lease(tokens)
        daemon.reload()
        assert daemon.request("GET", "/health/live").status == 200
        lines = manager.unread()
        assert "RELOADING=1" in lines and "READY=1" not in lines
        lease.give(TOKEN[::-1].encode())
        manager.expect("READY=1$")
        reply = daemon.request("GET", "/models", headers={"Authorization": f"Bearer {TOKEN}"})
        assert_error(reply, 401, "unauthorized")


@pytest.mark.starting
def test_what_was_meant_for_another_process_is_ignored(tmp_path, opened):
    sockets = [opened(listening(("127.0.0.1", 0)))]
    variables = {"LISTEN_PID": 1, "JOURNAL_STREAM": "1:1", "NOTIFY_SOCKET": "vsock:2:1"}
    flags = ("--listen", "127.0.0.1:0", "--lazy")
    with Supervised(put(tmp_path / "net.pt", 1), *flags, sockets=sockets, **variables) as daemon:
        assert daemon.address != sockets[0].getsockname()
        assert daemon.log().startswith("saccade: NOTIFY_SOCKET is ignored")


@pytest.mark.starting
def test_lines_for_the_journal_have_a_priority_and_no_time(tmp_path):
    with Supervised(put(tmp_path / "net.pt", 1), "--lazy", JOURNAL_STREAM="STDERR") as daemon:
        assert daemon.request("GET", "/absent").status == 404
        wait_until(lambda: "/absent" in daemon.log(), "the request's line")
        lines = daemon.log().splitlines()
    assert all(re.match("<[346]>", line) for line in lines)
    assert any(re.match("<6>saccade .* is ready", line) for line in lines)
    assert lines[-1].startswith("<4>request ") and not re.search(r"\d\d:\d\d:\d\d", lines[-1])
    _, log = refusal("--log-format", "json", "--device", "toaster", JOURNAL_STREAM="STDERR")
    assert log.startswith("<3>") and json.loads(log[3:])["time"] > "2000"


@pytest.mark.starting
def test_the_builtin_model_stands_in_only_for_empty_folders(tmp_path):
    flags = (tmp_path, "--builtin-if-empty", "--lazy")
    put(tmp_path / "weights.pth", b"")
    with Supervised(*flags, tmp_path / "missing") as daemon:
        assert list(daemon.states()) == ["superpoint-slim"]
        assert "weights.pth is left out" in daemon.log()
        daemon.reload()
        assert daemon.log().count("so the built-in one is served") == 1
        put(tmp_path / "net.pt", 1)
        daemon.reload()
        assert list(daemon.states()) == ["net"]
        (tmp_path / "net.pt").unlink()
        daemon.reload()
        assert not daemon.states()
    put(tmp_path / "net.pt", 1)
    with Supervised(*flags) as daemon:
        assert list(daemon.states()) == ["net"]
