"""A real daemon on a free loopback port, and a small client for it."""

import http.client
import io
import json
import os
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np

REPOSITORY = Path(__file__).resolve().parents[2]
BUILTIN_FILE = REPOSITORY / "model" / "builtin" / "superpoint-slim.pt"
BINARY = Path(os.environ.get("TEST_DAEMON", REPOSITORY / "build" / "saccade"))
BUILD = BINARY.parent
# Where the tests' daemons run their models: cpu, cuda, or sim for the simulated runtime.
DEVICE = os.environ.get("TEST_DEVICE", "cpu")
PRESET = os.environ.get("TEST_PRESET", "release")
PATIENCE_S = int(
    os.environ.get("TEST_PATIENCE_S", 180)
)  # Only a failure waits this long; sanitizers are slow.


def environment(**variables):
    """The caller's own saccade, Slurm and spinning settings must not reach a test."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("SACCADE_", "SLURM_", "KMP_"))}
    return kept | {"SACCADE_DEVICE": Daemon.device} | variables


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return value


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npz(*unnamed, **named):
    file = io.BytesIO()
    np.savez(file, *unnamed, **named)
    return file.getvalue()


def read_timing(header):
    """Milliseconds for each stage, and the size of the batch."""
    entries = (entry.split(";") for entry in header.split(", "))
    return {name: float(value.partition("=")[2]) for name, value in entries}


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @classmethod
    def read(cls, response):
        return cls(response.status, response.headers, response.read())

    def json(self):
        return json.loads(self.body)

    def arrays(self):
        assert self.status == 200, self.body
        with np.load(io.BytesIO(self.body)) as archive:
            return dict(archive)

    def timing(self):
        return read_timing(self.headers["Server-Timing"])


def send(connection, method, path, body=None, headers=None):
    connection.request(method, path, body, headers or {})
    return Reply.read(connection.getresponse())


class Daemon:
    """On leaving a `with` block it must drain and exit 0, which a sanitizer's report prevents."""

    binary = BUILD / "sim" / "saccade" if DEVICE == "sim" else BINARY
    device = "cpu" if DEVICE == "cpu" else "cuda"
    expected_status = 0
    tls = None  # a context that trusts it, if it has a certificate

    def __init__(self, *arguments, listen="127.0.0.1:0", prefix=(), wait=True, **variables):
        self.folder = tempfile.TemporaryDirectory()
        self.ready_file = Path(self.folder.name) / "ready"
        self.log_file = Path(self.folder.name) / "log"
        command = [*prefix, self.binary, "serve", *arguments]
        command += ["--listen", listen, "--ready-file", self.ready_file]
        variables = {"SACCADE_DEVICE": self.device, "SIM_FOLDER": self.folder.name} | variables
        if DEVICE == "sim":  # Its graphs for batches of large images take long to make.
            variables.setdefault("SACCADE_MAX_BATCH_PIXELS", "250000")
        # Timing layers is slow on a simulated GPU, and noisy on a real one that tests share.
        if self.device == "cuda":
            variables.setdefault("SACCADE_KERNELS", "portable")
        if PRESET == "tsan":  # The kernels would be timed for seconds, and found slower.
            variables.setdefault("SACCADE_KERNELS", "off")
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, env=environment(**variables)
            )
        if wait:
            self.wait_until_ready()

    def has_started(self):
        """True too if it has failed to."""
        return "  try  " in self.log() or self.process.poll() is not None

    def wait_until_ready(self):
        wait_until(self.has_started, "start-up")
        if self.process.poll() is not None:
            with self.folder:
                raise AssertionError(f"it exited with {self.process.returncode}: {self.log()}")
        self.url = self.ready_file.read_text().strip()
        self.address = (urlsplit(self.url).hostname, urlsplit(self.url).port)

    def log(self):
        return self.log_file.read_text()

    def connect(self):
        return http.client.HTTPConnection(*self.address, timeout=PATIENCE_S)

    def request(self, method, path, body=None, headers=None):
        connection = self.connect()
        try:
            return send(connection, method, path, body, headers)
        finally:
            connection.close()

    def post(self, body, **query):
        return self.request("POST", f"/infer?{urlencode(query)}", body)

    def infer(self, body, **query):
        return self.post(body, format="npz", **query).arrays()

    def model(self, name=None):
        models = self.request("GET", "/models").json()["models"]
        return next(model for model in models if name in (None, model["name"]))

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        with self.folder:
            self.process.send_signal(signal.SIGTERM)
            try:
                status = self.process.wait(PATIENCE_S)
            finally:
                self.process.kill()
            assert status == self.expected_status, self.log()
