"""Assertions and small models that several test files use."""

import json
import subprocess
import zipfile

import numpy as np
import pytest
import torch

from support.daemon import PATIENCE_S, PRESET, Daemon, environment
from support.pictures import DATA

SANITIZED = PRESET != "release"

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")


def assert_error(reply, status, code, *words):
    body = reply.json()
    assert (reply.status, body.get("code")) == (status, code), body
    assert reply.headers["Content-Type"] == "application/json" and set(body) == {"error", "code"}
    assert all(word in body["error"] for word in words), body
    assert (reply.headers["Retry-After"] is not None) == (status == 503)


def assert_same_arrays(found, expected):
    assert list(found) == list(expected)
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], strict=True)


def assert_close(found, expected):
    expected = expected.detach().numpy() if isinstance(expected, torch.Tensor) else expected
    tolerance = 1e-4 * np.nanmax(np.abs(expected), initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, strict=True)


def as_input(image):
    """A batch of one, as a bare model gets it."""
    return (
        torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)[None].contiguous() / 255
    )


def run_daemon(*arguments, binary=Daemon.binary, **variables):
    command = list(map(str, [binary, *arguments]))
    return subprocess.run(
        command, env=environment(**variables), capture_output=True, text=True, timeout=PATIENCE_S
    )


def assert_refuses_to_start(*arguments, saying, **options):
    listen = [] if "--listen" in arguments else ["--listen", "127.0.0.1:0"]
    result = run_daemon("serve", *arguments, *listen, **options)
    assert result.returncode in (1, 2), result.stderr
    assert result.stdout == "" and result.stderr.count("\n") == 1, result.stderr
    assert result.stderr.startswith("saccade: ") and saying in result.stderr, result.stderr


def save(module, path, manifest=None, trace_with=None):
    if trace_with is not None:
        module = torch.jit.trace(module.eval(), trace_with, strict=False, check_trace=False)
    elif not isinstance(module, torch.jit.ScriptModule):
        module = torch.jit.script(module)
    extra = {"saccade.json": json.dumps({"format": 1} | manifest)} if manifest else {}
    torch.jit.save(module, path, _extra_files=extra)
    return path


def rewrite_archive(path, old, new, ending=""):
    """Replaces text in the members whose names end so."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in data for name, data in members.items() if name.endswith(ending))
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data.replace(old, new) if name.endswith(ending) else data)


def read_manifest(path):
    with zipfile.ZipFile(path) as archive:
        name = next(name for name in archive.namelist() if name.endswith("saccade.json"))
        return json.loads(archive.read(name))


def processor_tiers():
    with open("/proc/cpuinfo") as file:
        flags = set(file.read().split())
    return ["portable", *["avx2"] * ({"avx2", "fma"} <= flags), *["avx512"] * ("avx512f" in flags)]
