"""The guards in a saved program: Python expressions that the inputs' sizes must make true."""

import io
import json
import math
import re
import zipfile
from collections.abc import Collection, Mapping, Sequence

import torch
from torch import Tensor

from saccade.archive import reproducible

GRAPH = "/models/model.json"


def read(archive: bytes) -> list[str]:
    with zipfile.ZipFile(io.BytesIO(archive)) as members:
        name = next(name for name in members.namelist() if name.endswith(GRAPH))
        return list(json.loads(members.read(name))["guards_code"])


def with_only(archive: bytes, guards: Sequence[str]) -> bytes:
    def edit(name: str, content: bytes) -> bytes:
        if not name.endswith(GRAPH):
            return content
        return json.dumps(json.loads(content) | {"guards_code": list(guards)}).encode()

    return reproducible(archive, edit)


def without_any(archive: bytes) -> bytes:
    """Nor does it keep the least lengths that PyTorch has derived from them."""

    def edit(name: str, content: bytes) -> bytes:
        if not name.endswith(GRAPH):
            return content
        model = json.loads(content) | {"guards_code": []}
        for limits in model["range_constraints"].values():
            limits["min_val"] = limits["min_val"] and min(limits["min_val"], 2)
        return json.dumps(model).encode()

    return reproducible(archive, edit)


def _holds(guard: str, inputs: Mapping[str, Tensor]) -> bool:
    try:
        return bool(eval(guard, {"L": inputs, "math": math, "torch": torch, "inf": math.inf}))
    except ZeroDivisionError:
        return False
    except NameError:  # PyTorch's own test of strides, which the daemon passes over too.
        return True


def broken(guards: Collection[str], inputs: Mapping[str, Tensor]) -> list[str]:
    """Only for guards that this process has just made, since they are run."""
    return [guard for guard in guards if not _holds(guard, inputs)]


def readable(guard: str) -> str:
    return re.sub(r"L\['(\w+)'\]\.size\(\)", r"\1.shape", guard)
