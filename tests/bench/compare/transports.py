"""Servers and turns for TLS, HTTP/2 and gRPC."""

import json
import re
import ssl
import subprocess
from types import SimpleNamespace

import numpy as np

from bench.compare import servers, wire
from support import grpc, http2
from support.daemon import REPOSITORY
from support.tls import certify

ANALYZER = REPOSITORY / ".deps" / "clients" / "bin" / "perf_analyzer"
WINDOW_MS = 300  # It takes three.


def output_of(*command):
    words = list(map(str, command))
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def connect_for_http2(port):
    return http2.Connection(SimpleNamespace(address=("127.0.0.1", port), tls=None))


class SecureSaccade(servers.Saccade):
    def command(self):
        flags = certify(self.folder)
        self.tls = ssl.create_default_context(cafile=flags[1])
        return [*super().command(), *flags]

    def connect(self):
        connection = wire.Connection(self.port)
        connection.socket = self.tls.wrap_socket(connection.socket, server_hostname="127.0.0.1")
        return connection


class GrpcSaccade(servers.Saccade):
    """It takes the workload's tensor."""

    def start(self):
        super().start()
        self.grpc_port, self.model = self.port, self.workload.path.stem
        with self.connect() as connection:
            metadata = connection.exchange(wire.request(f"/v2/models/{self.model}")).kept()
        self.input_name = json.loads(metadata.body)["inputs"][0]["name"]
        self.input = self.workload.input.numpy()

    def check_raw(self, raw):
        ((name, answer),) = self.workload.answer.items()
        self.workload.check({name: np.frombuffer(raw, np.float32).reshape(answer.shape)})


class GrpcTriton(servers.Triton):
    """It takes the workload's body as bytes, and gives its reply likewise."""

    model, input_name = "model", "body"

    def command(self):
        self.grpc_port = self.spare_ports[0]
        self.input = np.frombuffer(self.workload.body, np.uint8)[None]
        others = [word for word in super().command() if word != "--allow-grpc=false"]
        return [*others, "--grpc-address", "127.0.0.1", "--grpc-port", self.grpc_port]

    def check_raw(self, raw):
        self.workload.check(servers.parse(raw, self.reply_format))


def analyzer(server, protocol, concurrency, is_async):
    """Results a second. perf_analyzer checks only the status, so we ask once more afterwards."""
    (server.folder / "data").mkdir(exist_ok=True)
    (server.folder / "data" / server.input_name).write_bytes(server.input.tobytes())
    port = server.grpc_port if protocol == "grpc" else server.port
    printed = output_of(
        *(ANALYZER, "-i", protocol, "-u", f"127.0.0.1:{port}", "-m", server.model),
        *("--shape", f"{server.input_name}:{','.join(map(str, server.input.shape[1:]))}"),
        *("--input-data", server.folder / "data", "--concurrency-range", concurrency),
        *("--measurement-interval", WINDOW_MS, "--stability-percentage", 10**9),
        *["--async"] * is_async,
    )
    with connect_for_http2(server.grpc_port) as connection:
        message = grpc.framed(grpc.inference(server.model, server.input, server.input_name))
        outcome = grpc.call(connection, "ModelInfer", message)
    assert outcome.status == grpc.OK, outcome
    server.check_raw(grpc.raw_output(*outcome.messages, np.uint8).tobytes())
    return [float(re.search(r"Throughput: (\S+) infer/sec", printed)[1])]


def h2load(server, *options):
    """Results a second. It too checks only the status."""
    (server.folder / "body").write_bytes(server.workload.body)
    path = f"/infer?format={server.reply_format}"
    url = f"http://127.0.0.1:{server.port}{path}"
    printed = output_of("h2load", "--duration", 1, "--data", server.folder / "body", *options, url)
    assert " 0 failed, 0 errored, 0 timeout" in printed, printed
    with connect_for_http2(server.port) as connection:
        reply = connection.request("POST", path, server.workload.body)
    server.workload.check(servers.parse(reply.body, server.reply_format))
    return [float(re.search(r"finished in \S+ (\S+) req/s", printed)[1])]
