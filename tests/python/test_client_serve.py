"""saccade.serve: a private daemon starts, and never outlives its owner."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import saccade
from client_helpers import save
from saccade.client import daemon
from support.daemon import BINARY, PATIENCE_S, environment, wait_until
from support.pictures import as_given, scene

QUICK = {"threads": 1, "kernels": "off"}


@pytest.fixture(autouse=True)
def binary(monkeypatch):
    wanted = environment(SACCADE_BINARY=str(BINARY))
    for name in os.environ.keys() - wanted.keys():
        monkeypatch.delenv(name)
    for name in wanted:
        if name.startswith("SACCADE_"):
            monkeypatch.setenv(name, wanted[name])


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    return save(torch.nn.Identity(), tmp_path_factory.mktemp("models") / "echo.pt")


def folder_of(url):
    return Path(url.removeprefix("unix:")).parent


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def children():
    return {
        pid
        for path in Path("/proc/self/task").glob("*/children")
        for pid in path.read_text().split()
    }


def program(path, script="exit 0"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def test_it_serves_with_its_settings_and_stops_on_an_exception(tmp_path, monkeypatch):
    (deep := tmp_path / ("d" * 120)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))  # too long for a socket
    monkeypatch.chdir(tmp_path)
    network, image = torch.nn.Conv2d(3, 2, 3), scene(16, 12)
    save(network, tmp_path / "-net.pt")
    settings = {"max_batch": 3, "max_body": "1K", "lazy": False, "allow_host": ["a.test", "b.test"]}
    with ThreadPoolExecutor(1) as thread:  # The daemon must outlive this thread.
        started = thread.submit(saccade.serve, "-net.pt", watch=None, **settings, **QUICK)
    with pytest.raises(saccade.ServerError, match="max-body"), started.result() as client:
        expected = network(torch.from_numpy(as_given(image, "rgb"))).detach()
        with pickle.loads(pickle.dumps(client)) as copy:
            np.testing.assert_allclose(copy.infer(image)["output0"], expected, atol=1e-5)
        assert client.models()[0]["max_batch"] == 3
        assert folder_of(client.url).stat().st_mode & 0o777 == 0o700
        client.infer(scene(64, 64))
    assert not is_running(client.pid) and not folder_of(client.url).exists()
    assert "body_too_large" in client.log()
    client.close()


def test_a_dropped_client_stops_its_daemon(echo):
    client = saccade.serve(echo, **QUICK)
    pid, folder = client.pid, folder_of(client.url)
    assert next(client.infer_many([[4]]))["output0"] == 4
    del client
    wait_until(lambda: not is_running(pid) and not folder.exists(), "the daemon to stop")


def test_a_daemon_that_dies_is_reported(echo):
    with saccade.serve(echo, **QUICK) as client:
        client.infer([1])
        os.kill(client.pid, signal.SIGKILL)
        wait_until(lambda: not is_running(client.pid), "the daemon to die")
        with pytest.raises(saccade.UnreachableError, match="private daemon was killed by signal 9"):
            client.infer([1])
    assert not folder_of(client.url).exists()


@pytest.mark.parametrize(
    ("paths", "settings", "words"),
    [
        (["echo.pt", "notes.pt"], {}, "^cannot load notes.pt: it is not a model"),
        (["missing.pt"], {"log_format": "json"}, "^cannot load missing.pt: No such file"),
        ([], {"max_bach": 3}, '^there is no flag --max-bach .did you mean "--max-batch"'),
        ([], {"ready_file": "ready"}, "leave ready_file out"),
        ([torch.nn.Identity()], {}, "saccade.export"),
        ([], {"binary": "./crash"}, r"killed by signal 9 as it started \(its log ends: oh no\)"),
        ([], {"binary": "./stuck", "start_timeout_s": 0.1}, r"not ready after 0\.1 s"),
        ([], {"binary": "./foreign"}, "cannot start .*Exec format error"),
        ([], {"binary": "notes.pt"}, "binary is notes.pt, which is not a program"),
    ],
)
def test_a_failed_start_says_why_and_leaves_nothing(
    echo, tmp_path, monkeypatch, paths, settings, words
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(daemon, "STOP_TIMEOUT_S", 0.5)
    folders, make = [], daemon._private_folder
    monkeypatch.setattr(daemon, "_private_folder", lambda: folders.append(make()) or folders[-1])
    Path("echo.pt").symlink_to(echo)
    Path("notes.pt").write_text("notes")
    program(tmp_path / "crash", "echo oh no; kill -9 $$")
    program(tmp_path / "stuck", "trap '' TERM; exec sleep 600")
    program(tmp_path / "foreign").write_bytes(b"\x7fELF")
    before = children()
    with pytest.raises(saccade.SaccadeError, match=words):
        saccade.serve(*paths, **settings, **QUICK)
    assert children() <= before and not any(folder.exists() for folder in folders)


def test_the_binary_is_looked_for_in_order(tmp_path, monkeypatch):
    places = ["given", "variable", "bin/saccade", "checkout/build/saccade", "here/build/saccade"]
    given, variable, *others = (program(tmp_path / place) for place in places)
    monkeypatch.setattr(daemon, "__file__", tmp_path / "checkout/python/saccade/client/daemon.py")
    monkeypatch.setenv("SACCADE_BINARY", str(variable))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.chdir(tmp_path / "here")
    assert daemon.find_binary(given) == str(given)
    assert daemon.find_binary(None) == str(variable)
    monkeypatch.delenv("SACCADE_BINARY")
    for other in others:
        assert other.samefile(daemon.find_binary(None))
        other.unlink()
    with pytest.raises(saccade.SaccadeError, match=r"run make .* SACCADE_BINARY"):
        saccade.serve()


OWNER = """
import os, signal, sys, time, saccade
signal.signal(signal.SIGINT, signal.default_int_handler)
client = saccade.serve(sys.argv[1], threads=1)
if not os.fork():  # a worker that ends in the ordinary way
    client.close()
    sys.exit()
os.wait()
try:
    os.killpg(0, signal.SIGINT)  # as a terminal or a notebook sends it
    while True:
        time.sleep(0.01)
except KeyboardInterrupt:
    pass
if not os.fork():  # a worker that outlives its parent
    sys.stdin.read()
    os._exit(0)
print(client.pid, client.url, client.infer([5])["output0"][0], flush=True)
if sys.argv[2] == "killed":
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize(("end", "status"), [("killed", -signal.SIGKILL), ("exits", 0)])
def test_it_survives_ctrl_c_and_workers_but_not_its_owner(echo, end, status):
    variables = os.environ | {"PYTHONPATH": str(Path(saccade.__file__).parents[1])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", OWNER, echo, end]
    with subprocess.Popen(command, env=variables, start_new_session=True, **pipes) as owner:
        pid, url, answer = owner.stdout.readline().split()
        assert answer == "5" and owner.wait(PATIENCE_S) == status
        wait_until(
            lambda: not is_running(pid) and not folder_of(url).exists(), "the daemon to stop"
        )


def test_it_makes_no_token_inside_the_image(echo, monkeypatch):
    monkeypatch.setenv("SACCADE_AUTO_TOKEN", "true")
    with saccade.serve(echo, **QUICK) as client:
        assert client.models()
