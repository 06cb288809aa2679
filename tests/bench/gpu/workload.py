"""A model, a precision and the photographs to send, and the check of the answers to them."""

import io
from dataclasses import dataclass
from urllib.parse import urlencode

import torch

from bench.gpu.models import Model
from saccade.client.arrays import read_safetensors


@dataclass
class Workload:
    model: Model
    precision: str
    jpegs: list
    batch: int  # the peer's, under load
    unseen: bool = False

    @property
    def dtype(self):
        return getattr(torch, self.precision)

    @property
    def path(self):
        """safetensors is faster than npz, which has a checksum."""
        query = {"model": self.model.name, "format": "safetensors"} | self.model.query
        if self.precision == "float16":
            query["dtype"] = "float16"
        return f"/infer?{urlencode(query)}"

    def take(self, count):
        """The photographs for a turn. Unseen ones are given out only once."""
        if not self.unseen:
            return self.jpegs
        assert count <= len(self.jpegs), "the unseen sizes have run out"
        taken, self.jpegs = self.jpegs[:count], self.jpegs[count:]
        return taken

    def check(self, found, jpeg):
        return self.model.check(found, jpeg, self.dtype)

    def check_reply(self, body, jpeg):
        arrays = read_safetensors(io.BytesIO(body))
        assert arrays["scores"].dtype == self.precision, arrays["scores"].dtype
        return self.check(self.model.from_reply(arrays, jpeg), jpeg)
