"""Each way to get SuperPoint's answer. `call` is what is timed, and `check` judges its result."""

import contextlib
import http.client
import io
import os
import socket
import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import onnxruntime
import torch

from bench.machine import THREADS
from bench.subject import Network
from support.daemon import PATIENCE_S, Daemon, send
from support.keypoints import extract, gray_tensor
from support.pictures import decode


@dataclass
class Contender:
    name: str
    call: Callable
    check: Callable
    pid: int | None = None  # of a server
    times_ms: list = field(default_factory=list)
    stages_ms: list = field(default_factory=list)
    page_faults: int = 0


def read_reply(reply):
    if reply.headers["Content-Type"] != "application/json":
        return reply.arrays()
    assert reply.status == 200, reply.body
    return {name: np.float32(value) for name, value in reply.json()["outputs"].items()}


@contextlib.contextmanager
def saccade(name, subject, reply_format, flags):
    with Daemon(subject.path, *flags) as daemon, contextlib.closing(daemon.connect()) as client:
        print(f"{name}: kernels {daemon.model()['kernels']}, {daemon.model()['threads']} threads")
        yield Contender(
            name,
            lambda: send(client, "POST", f"/infer?format={reply_format}", subject.jpeg),
            subject.checker(read_reply),
            daemon.process.pid,
        )


def onnx_runtime(name, subject):
    """The bare network at a fixed size, with every graph optimisation on."""
    pixels = gray_tensor(decode(subject.jpeg))
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Network(subject.weights), (pixels,), file, input_names=["image"], dynamo=False
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])
    feed, expected = {"image": pixels.numpy()}, subject.dense().values()

    def check(outputs):
        for found, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-4 * float(wanted.abs().max()))

    return Contender(name, lambda: session.run(None, feed), check)


def eager_pytorch(name, subject):
    network = Network(subject.weights)

    @torch.inference_mode()
    def call():
        logits, descriptors = network(gray_tensor(decode(subject.jpeg)))
        return extract({"logits": logits, "descriptors": descriptors}, "magic_leap")

    return Contender(name, call, subject.checker(lambda result: result))


@contextlib.contextmanager
def fastapi(name, subject):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = [sys.executable, "-W", "ignore", "-m", "uvicorn", "bench.fastapi_app:app"]
        command += ["--fd", str(listener.fileno()), "--log-level", "warning"]
        command += ["--timeout-keep-alive", str(PATIENCE_S)]
        variables = os.environ | {"MODEL": str(subject.path)}
        server = subprocess.Popen(command, pass_fds=[listener.fileno()], env=variables)
        client = http.client.HTTPConnection(*listener.getsockname(), timeout=PATIENCE_S)
    try:
        yield Contender(
            name,
            lambda: send(client, "POST", "/infer", subject.jpeg),
            subject.checker(read_reply),
            server.pid,
        )
    finally:
        client.close()
        server.terminate()
        server.wait()
