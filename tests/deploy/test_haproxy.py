"""deploy/haproxy, unchanged, under Debian's HAProxy and in front of three daemons."""

import contextlib
import http.client
import json
import os
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from support import grpc, http2, streams
from support.daemon import PATIENCE_S, REPOSITORY, Daemon, Reply, npy, send, wait_until
from support.namespaces import run
from support.unpacked import add_user, installed, replace_file, running

SHIPPED = REPOSITORY / "deploy" / "haproxy"
RESTART = SHIPPED / "rolling-restart.sh"
PUBLIC = "vision.example"
SERVERS = {"vision-1": "127.0.0.11", "vision-2": "127.0.0.12", "vision-3": "127.0.0.13"}
TOKEN = {"Authorization": "Bearer 3f9c1d0a6b7e48c2a5d4f8e1907b3c66"}
METADATA = {"authorization": TOKEN["Authorization"]}

pytestmark = pytest.mark.usefixtures("inside")


class Doubles(torch.nn.Module):
    def forward(self, x):
        return 2 * x


def tell(command):
    with socket.socket(socket.AF_UNIX) as admin:
        admin.connect("/run/haproxy/admin.sock")
        admin.sendall(f"{command}\n".encode())
        with admin.makefile() as answer:
            return answer.read()


def column(name, backend="saccade"):
    head, *rows = (
        line.split(",") for line in tell(f"show stat {backend} 4 -1").strip().split("\n")
    )
    return {row[1]: row[head.index(name)] for row in rows}


def wait_until_all_serve():
    wait_until(lambda: set(column("status").values()) == {"UP"}, "every server to be up")


class Fleet:
    def __init__(self, folder):
        self.folder, self.daemons = folder, {}
        torch.jit.script(Doubles()).save(folder / "doubles.pt")
        (folder / "tokens").write_text(TOKEN["Authorization"].split()[1])

    def start(self, name):
        flags = ("--token-file", self.folder / "tokens", "--allow-host", PUBLIC, "--threads", 1)
        self.daemons[name] = Daemon(
            self.folder / "doubles.pt", *flags, listen=f"{SERVERS[name]}:8000", wait=False
        )

    def stop(self, name):
        self.daemons.pop(name).__exit__()

    def close(self):
        with contextlib.ExitStack() as stack:
            for daemon in self.daemons.values():
                stack.push(daemon)

    def connect(self):
        context = ssl.create_default_context(cafile=self.folder / "certificate")
        return http.client.HTTPSConnection(PUBLIC, context=context, timeout=PATIENCE_S)

    def connect_for_grpc(self):
        ca_file = self.folder / "certificate"
        return http2.Connection(SimpleNamespace(address=(PUBLIC, 443), tls=True, ca_file=ca_file))

    def request(self, method, path, body=None, headers=TOKEN):
        with contextlib.closing(self.connect()) as connection:
            return send(connection, method, path, body, headers)


@pytest.fixture(scope="module")
def fleet(network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("haproxy")
    key, certificate = folder / "key", folder / "certificate"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    names = ("-subj", f"/CN={PUBLIC}", "-addext", f"subjectAltName=DNS:{PUBLIC}")
    run(*request.split(), *names, "-keyout", key, "-out", certificate)
    with installed(), contextlib.closing(Fleet(folder)) as made, contextlib.ExitStack() as stack:
        hosts = SERVERS | {PUBLIC: network.address}
        replace_file("/etc/hosts", "".join(f"{at} {name}\n" for name, at in hosts.items()))
        replace_file("/etc/haproxy/saccade.pem", certificate.read_text() + key.read_text())
        add_user("haproxy", 64001)
        Path("/run/haproxy").mkdir()
        with network.entered():
            for name in SERVERS:
                made.start(name)
            for daemon in made.daemons.values():
                daemon.wait_until_ready()
            command = ("/usr/sbin/haproxy", "-db", "-dW", "-f", SHIPPED / "haproxy.cfg")
            proxy = stack.enter_context(running(*command, log=folder / "log"))
        wait_until(
            lambda: proxy.poll() is not None or Path("/run/haproxy/admin.sock").exists(), "HAProxy"
        )
        assert proxy.poll() is None, (folder / "log").read_text()
        yield made


@pytest.fixture(autouse=True)
def at_rest(fleet):
    wait_until_all_serve()
    wait_until(lambda: set(column("scur").values()) == {"0"}, "earlier requests to end")
    tell("clear counters all")


class Stream:
    """Sends an item only once it has the answer to the last, which no buffering proxy allows."""

    def __init__(self, fleet):
        self.connection = fleet.connect()
        self.connection.request("POST", "/infer", headers=TOKEN | {"Transfer-Encoding": "chunked"})
        self.response = http.client.HTTPResponse(self.connection.sock)
        self.items = 0

    def send(self, data):
        self.connection.send(b"%x\r\n%b\r\n" % (len(data), data))

    def read(self):
        self.response.begin()
        assert self.response.status == 200, self.response.read()
        return json.loads(self.response.readline())

    def exchange(self):
        self.send(streams.member("item", npy(np.float32([self.items]))))
        assert self.read().get("outputs") == {"output0": [2 * self.items]}
        self.items += 1

    def __enter__(self):
        self.exchange()
        return self

    def __exit__(self, failure, *_):
        with contextlib.closing(self.connection), self.response:
            if not failure:
                self.send(streams.TAR_END)
                self.send(b"")
                assert self.read() == {"done": True, "items": self.items, "failed": 0}


class Load:
    """Clients that never retry, each on one connection, with bodies of up to 4 MB."""

    def __init__(self, fleet, with_grpc=False):
        self.fleet, self.stop, self.answers = fleet, threading.Event(), 0
        self.pool = ThreadPoolExecutor(5)
        self.clients = [self.pool.submit(self.post, size) for size in (4, 4, 50_000, 1_000_000)]
        self.clients += [self.pool.submit(self.call)] if with_grpc else []

    def call(self):
        array = np.zeros((1, 50_000), np.float32)
        with self.fleet.connect_for_grpc() as connection:
            while not self.stop.wait(0.02):
                array += 1
                body = grpc.framed(grpc.inference("doubles", array, "x"))
                outcome = grpc.call(connection, "ModelInfer", body, METADATA)
                assert outcome.status == grpc.OK, outcome
                assert np.array_equal(grpc.raw_output(*outcome.messages, np.float32), 2 * array[0])

    def post(self, size):
        array = np.random.default_rng(size).random(size, np.float32)
        with contextlib.closing(self.fleet.connect()) as connection:
            connection.connect()
            connection.auto_open = False
            # The pause only saves the processor's time.
            while not self.stop.wait(0.02 + size / 4e6):
                array[0] += 1
                reply = send(connection, "POST", "/infer?format=npz", npy(array), TOKEN)
                assert np.array_equal(reply.arrays()["output0"], 2 * array)
                self.answers += 1

    def goes_on(self, until=lambda: True):
        """For a dozen answers at least. It raises a client's failure."""
        goal = self.answers + 12

        def is_enough():
            for client in self.clients:
                assert not client.done(), client.result()
            return self.answers >= goal and until()

        wait_until(is_enough, "answers")

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.stop.set()
        self.pool.shutdown()
        for client in self.clients:
            client.result()


def test_a_rolling_restart_under_load_loses_no_request(fleet):
    # The script's command hands each name to the test, and waits for it to be restarted.
    command = [RESTART, "sh", "-c", "echo restart {}; read -r _"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    restarted, open_streams = [], {}
    with contextlib.ExitStack() as stack:
        for _ in SERVERS:  # Each goes to the server with the fewest.
            stack.enter_context(last := contextlib.ExitStack())
            stream = last.enter_context(Stream(fleet))
            (name,) = {n for n, count in column("scur").items() if count == "1"} - set(open_streams)
            open_streams[name] = stream, last
        load = stack.enter_context(Load(fleet, with_grpc=True))
        script = stack.enter_context(subprocess.Popen(command, **pipes))
        stack.callback(script.kill)
        for line in script.stdout:
            if "waiting" in line:
                name = line.split(":")[0]
                wait_until(lambda name=name: "DRAIN" in column("status")[name], "the drain")
                load.goes_on()
                for stream, _ in open_streams.values():
                    stream.exchange()
                open_streams.pop(name)[1].close()
            elif line.startswith("restart "):
                assert line.split()[1] == name and column("scur")[name] == "0"
                fleet.stop(name)
                fleet.start(name)  # As a bare supervisor does, it returns before the model is warm.
                restarted.append(name)
                script.stdin.write("\n")
            elif "serving" in line:
                assert fleet.daemons[name].ready_file.exists()
        assert script.wait() == 0 and restarted == list(SERVERS)
        before = column("hrsp_2xx")
        load.goes_on(until=lambda: not before.items() & column("hrsp_2xx").items())
    print(load.answers, "answers")
    assert set(column("wretr").values()) == set(column("econ").values()) == {"0"}


def test_requests_for_a_daemon_that_has_gone_unnoticed_go_to_another(fleet):
    tell("disable health saccade/vision-2")
    fleet.stop("vision-2")
    try:
        with Load(fleet) as load:
            load.goes_on(until=lambda: column("wredis")["vision-2"] != "0")
    finally:
        fleet.start("vision-2")
        fleet.daemons["vision-2"].wait_until_ready()
        tell("enable health saccade/vision-2")


def test_a_grpc_stream_passes_and_a_restart_waits_for_it(fleet):
    with fleet.connect_for_grpc() as connection:
        assert (
            grpc.call(connection, "ServerMetadata", grpc.framed(b"")).status == grpc.UNAUTHENTICATED
        )
        stream = grpc.begin(connection, "ModelStreamInfer", METADATA)
        connection.send(stream, grpc.framed(grpc.inference("doubles", np.int32([[4]]), "x")), False)
        connection.wait(lambda: grpc.messages(stream.body))
        (busy,) = (name for name, count in column("scur", "saccade-grpc").items() if count == "1")
        tell(f"set server saccade/{busy} state drain")
        result = run(RESTART, "false", "{}", check=False, env=os.environ | {"WAIT_S": "0"})
        assert result.returncode == 1 and f"{busy} still has requests" in result.stderr
        connection.send(stream, b"")
        (message,) = grpc.finish(connection, stream).messages
        assert grpc.raw_output(grpc.streamed(message)[1]).tolist() == [8]


def test_the_script_stops_before_it_does_harm(fleet):
    with Stream(fleet):
        (busy,) = (name for name, count in column("scur").items() if count == "1")
        # A server that drains already goes first.
        tell(f"set server saccade/{busy} state drain")
        result = run(RESTART, "false", "{}", check=False, env=os.environ | {"WAIT_S": "0"})
        assert result.returncode == 1 and f"{busy} still has requests" in result.stderr
        assert column("status")[busy].startswith("UP")
    wait_until_all_serve()
    try:
        result = run(RESTART, "false", "{}", check=False)
        assert result.returncode == 1 and "failed for vision-1" in result.stderr
        assert [status.split()[0] for status in column("status").values()] == ["DRAIN", "UP", "UP"]
        tell("set server saccade/vision-1 state maint; set server saccade/vision-2 state maint")
        result = run(RESTART, "false", "{}", check=False)
        assert result.returncode == 1 and "vision-3 cannot be spared" in result.stderr

        tell("set server saccade/vision-3 state maint")
        reply = fleet.request("GET", "/models")
        assert (reply.status, reply.json()["code"]) == (503, "not_ready")
        assert reply.headers["Retry-After"] == "1" and reply.headers["X-Request-Id"]
    finally:
        for name in SERVERS:
            tell(f"set server saccade/{name} state ready")


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_the_page_and_its_posts_pass_and_another_sites_do_not(fleet, tmp_path, version):
    def curl(path, *options):
        secure = ("--noproxy", "*", "--cacert", fleet.folder / "certificate", f"--http{version}")
        shown = ("-o", tmp_path / "reply", "-w", "%{http_version} %{http_code}")
        token = ("-H", f"Authorization: {TOKEN['Authorization']}")
        said = run("curl", "-sS", *secure, *shown, *token, *options, f"https://{PUBLIC}{path}")
        assert said.stdout.split()[0] == version
        return Reply(int(said.stdout.split()[1]), None, (tmp_path / "reply").read_bytes())

    page = curl("/", "-H", "Accept: text/html")
    assert page.status == 200 and b"<title>" in page.body
    array = np.arange(2_000_000, dtype=np.float32)
    np.save(tmp_path / "item.npy", array)
    post = ("/infer?format=npz", "--data-binary", f"@{tmp_path}/item.npy", "-H")
    own = curl(*post, f"Origin: https://{PUBLIC}", "-H", "Sec-Fetch-Site: same-origin")
    assert np.array_equal(own.arrays()["output0"], 2 * array)
    other = curl("/models", "-H", "Origin: https://other.example")
    assert (other.status, other.json()["code"]) == (403, "origin_not_allowed")
    assert curl("/models", "-H", "Host: other.example").json()["code"] == "host_not_allowed"


@pytest.mark.parametrize(("sent", "is_kept"), [("order-17", True), ("a b", False), (None, False)])
def test_a_request_has_one_id_in_the_reply_and_in_both_logs(fleet, sent, is_kept):
    reply = fleet.request("GET", "/models", headers={"X-Request-Id": sent} if sent else {})
    (given,) = reply.headers.get_all("X-Request-Id")
    assert reply.status == 401 and (given == sent if is_kept else len(given) == 36)
    wait_until(lambda: given in (fleet.folder / "log").read_text(), "HAProxy's line")
    wait_until(lambda: any(given in d.log() for d in fleet.daemons.values()), "the daemon's line")
