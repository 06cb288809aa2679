"""A model that stops where a test wants it to, and records what it has run, in order."""

import contextlib

import numpy as np
import torch

from support import process
from support.daemon import npy, send, wait_until
from support.wire import Wire, head

SLOTS = 4096
BLOCKER = -1


class Gated(torch.nn.Module):
    """Returns its input. The shared file holds the gate, a count, and each input's first number."""

    def __init__(self, path):
        super().__init__()
        self.path, self.slots = str(path), SLOTS

    def forward(self, x):
        # A size that depends on the input keeps the file from being folded into a constant.
        size = self.slots - min(x.numel(), 1)
        shared = torch.from_file(self.path, shared=True, size=size, dtype=torch.int32)
        number = int(x.flatten()[0])
        if number != 0:
            count = int(shared[1])
            shared[2 + count] = number
            shared[1] = count + 1
            while int(shared[0]) != 0:
                pass
        return x


class Gate:
    """Serve its models with FLAGS, so that one item runs at a time."""

    FLAGS = ("--max-batch", 1, "--threads", 1)

    def __init__(self, folder):
        self.path = folder / "gate"
        self.shared = np.memmap(self.path, np.int32, "w+", shape=SLOTS)

    def model(self):
        return Gated(self.path).eval()

    def ran(self):
        return [n for n in self.shared[2 : 2 + self.shared[1]].tolist() if n != BLOCKER]

    def close(self):
        self.shared[:2] = 1, 0

    def wait_for_arrival(self):
        wait_until(lambda: self.shared[1], "an item to reach the gate")

    def open(self):
        self.shared[0] = 0

    @contextlib.contextmanager
    def holding(self, daemon, query):
        """Inside it the worker is busy with one item. It forgets what ran before."""
        with Wire(daemon, daemon.tls) as blocker:
            self.close()
            try:
                blocker.send(numbered(BLOCKER, query))
                self.wait_for_arrival()
                yield
            finally:
                self.open()
            assert blocker.reply().status == 200


def number(value, size=1):
    return npy(np.full(size, value, np.int32))


def numbered(value, query, size=1):
    """A whole request."""
    body = number(value, size)
    return head(len(body), query) + body


def verify(daemon, *names, headers=None):
    """A model's first input that is not 0 is run again, which the gate would record."""
    for name in names:
        assert daemon.request("POST", f"/infer?model={name}", number(1), headers).status == 200

    def are_verified():
        models = daemon.request("GET", "/models", headers=headers).json()["models"]
        return {model["name"] for model in models if model["proved"]} >= {*names}

    wait_until(are_verified, "their verification")


def catch_up(daemon):
    """Each reply takes a turn of its loop, so after these it has acted on what was sent before."""
    with contextlib.closing(daemon.connect()) as connection:
        for _ in range(4):
            assert send(connection, "GET", "/health/live").status == 200


def wait_for_codecs(daemon):
    wait_until(lambda: process.is_idle(daemon.process.pid, "saccade-codec"), "decoding to end")
