"""Models whose files change under a daemon, and whose answers say which one they are."""

import functools
import io
import os
import signal

import numpy as np
import torch
from torch import nn

from checks import save
from support.daemon import Daemon, npy, wait_until
from support.lease import Lease

ITEM = np.zeros((1, 8, 8), np.float32)
# Choices that are made by name are not timed, so loads are short.
QUICK = ("--threads", 1, "--max-batch", 2)


@functools.cache
def _layer():
    return torch.jit.trace(nn.Conv2d(1, 1, 1).eval(), torch.zeros(1, 1, 8, 8))


@functools.cache
def answering(value):
    """The bytes of a model that answers ITEM with this value. All have the same length."""
    _layer().bias.data.fill_(value)
    file = io.BytesIO()
    save(_layer(), file, {"inputs": [{"shape": ITEM.shape}]})
    return file.getvalue()


def put(path, data):
    """Renames it into place. A number stands for the model that answers with it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(".new")
    hidden.write_bytes(data if isinstance(data, bytes) else answering(data))
    return hidden.rename(path)


def value_of(result):
    (values,) = result["outputs"].values()
    (value,) = np.unique(values)
    return value


class Gate(Lease):
    """In a model's place: its load waits until the test lets it go on."""

    def give(self, data=b""):
        super().give(data if isinstance(data, bytes) else answering(data))


class Changing:
    def listed(self, key="models"):
        return self.request("GET", "/models").json()[key]

    def states(self):
        return {model["name"]: model["state"] for model in self.listed()}

    def failures(self):
        return {model["name"]: model["error"] for model in self.listed("failed")}

    def ask(self, model, **query):
        reply = self.post(npy(ITEM), model=model, **query)
        assert reply.status == 200, reply.body
        return value_of(reply.json())

    def order(self, verb, query, body=None):
        return self.request("POST", f"/models/{verb}?{query}", body)

    def hang_up(self):
        self.process.send_signal(signal.SIGHUP)

    def reload(self):
        """Returns what the reload logged."""
        start = len(self.log())
        self.hang_up()
        wait_until(lambda: "reload finished" in self.log()[start:], "the reload")
        return self.log()[start:]


class ChangingDaemon(Changing, Daemon):
    def __init__(self, *arguments, **options):
        # Where it can see the ready file, the simulated GPU takes any later load for a mistake.
        super().__init__(*arguments, *QUICK, SIM_FOLDER=os.devnull, **options)
