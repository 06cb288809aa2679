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
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from support.daemon import PATIENCE_S, Daemon, send
from support.keypoints import SAMPLING, agreement, extract, gray_tensor
from support.pictures import decode
from support.published_layouts import reference_forward

THREADS = len(os.sched_getaffinity(0))


@dataclass
class Contender:
    name: str
    call: Callable
    check: Callable
    pid: int | None = None  # of a server
    times_ms: list = field(default_factory=list)
    stages_ms: list = field(default_factory=list)
    page_faults: int = 0


@dataclass
class Subject:
    """One layout's file and weights, and the picture."""

    layout: str
    path: Path
    weights: dict
    jpeg: bytes

    def dense(self):
        return reference_forward(self.layout, self.weights, gray_tensor(decode(self.jpeg)))

    @torch.inference_mode()
    def keypoints(self):
        return extract(self.dense(), SAMPLING[self.layout])

    def checker(self, read):
        expected = self.keypoints()
        assert len(expected["keypoints"]) == 1024

        def check(result):
            found = agreement(read(result), expected)
            assert found.holds(), found

        return check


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
        torch.onnx.export(Network(subject), (pixels,), file, input_names=["image"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])
    feed, expected = {"image": pixels.numpy()}, subject.dense().values()

    def check(outputs):
        for found, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-4 * float(wanted.abs().max()))

    return Contender(name, lambda: session.run(None, feed), check)


class Network(torch.nn.Module):
    """Magic Leap's layout as its users write it, in operators that the peers can fuse."""

    def __init__(self, subject):
        super().__init__()
        self.weights = subject.weights

    def layer(self, name, x):
        weight, bias = self.weights[f"conv{name}.weight"], self.weights[f"conv{name}.bias"]
        return torch.nn.functional.conv2d(x, weight, bias, padding=weight.shape[-1] // 2)

    def forward(self, x):
        for stage in "1234":
            x = self.layer(f"{stage}b", self.layer(f"{stage}a", x).relu_()).relu_()
            if stage != "4":
                x = torch.nn.functional.max_pool2d(x, 2)
        return tuple(self.layer(f"{head}b", self.layer(f"{head}a", x).relu_()) for head in "PD")


def eager_pytorch(name, subject):
    network = Network(subject)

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
