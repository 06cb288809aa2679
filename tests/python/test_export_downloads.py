"""Exporting checkpoints from URLs and Hugging Face names, against a server on loopback."""

import contextlib
import http.server
import io
import socket
import subprocess
import threading

import pytest
import torch

from command_helpers import assert_computes, export, refusal
from saccade import download
from saccade.sources import PinnedFile
from saccade.superpoint import exporter
from support.published_layouts import random_checkpoint

TENSORS = random_checkpoint("pautrat")


def serialised(tensors):
    buffer = io.BytesIO()
    torch.save(tensors, buffer)
    return buffer.getvalue()


CONTENT = serialised(TENSORS)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        route = self.server.routes.get(self.path, reply(404))
        with contextlib.suppress(ConnectionError):
            route(self)

    def log_message(self, *arguments):
        pass


def reply(status, body=b"", headers=None):
    def send(handler):
        handler.send_response(status)
        for name, value in ({"Content-Length": len(body)} if headers is None else headers).items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body)

    return send


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Also stands in for the hub and the default address, so no test can reach the real ones."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.routes, server.requests, server.closing = {}, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        blob = subprocess.check_output(["git", "hash-object", "--stdin"], input=CONTENT)
        pinned = PinnedFile(f"{server.url}/default.pth", blob.decode().strip())
        monkeypatch.setattr(exporter, "DEFAULT_WEIGHTS", pinned)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.delenv("HF_TOKEN", raising=False)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.closing.set()
        server.shutdown()
        thread.join()


def test_url_is_followed_through_a_redirect(server, tmp_path):
    server.routes["/latest"] = reply(302, headers={"Location": "/file?signature=1"})
    server.routes["/file?signature=1"] = reply(200, CONTENT)
    assert export(f"{server.url}/latest", tmp_path / "model.pt") == 0
    assert_computes(tmp_path / "model.pt", "pautrat", TENSORS)


def test_default_weights_pass_when_git_agrees_on_the_hash(server, tmp_path):
    server.routes["/default.pth"] = reply(200, CONTENT)
    assert export(None, tmp_path / "model.pt") == 0
    assert_computes(tmp_path / "model.pt", "pautrat", TENSORS)


def test_default_weights_with_another_hash_are_refused(server, tmp_path, capsys):
    server.routes["/default.pth"] = reply(200, serialised(random_checkpoint("pautrat", seed=1)))
    assert f"not {exporter.DEFAULT_WEIGHTS.git_blob}" in refusal(None, tmp_path, capsys)


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        (reply(404), "status 404"),
        (reply(500), "status 500"),
        (reply(302, headers={"Location": "/file"}), "status 302"),
        (reply(200, CONTENT[:100], {"Content-Length": len(CONTENT)}), "cut short"),
        (reply(200, b"ff\r\nabc", {"Transfer-Encoding": "chunked"}), "cut short"),
        (reply(200, CONTENT[:100], {}), "damaged"),
        (reply(200, b"x", {"Content-Length": 1 << 40}), "larger than 256 MiB"),
        (lambda handler: handler.wfile.write(b"not HTTP\r\n"), "cannot download"),
    ],
    ids=["404", "500", "loop", "cut", "cut-chunk", "cut-unsized", "huge", "not-http"],
)
def test_bad_answer_is_refused(route, cause, server, tmp_path, capsys):
    server.routes["/file"] = route
    assert cause in refusal(f"{server.url}/file", tmp_path, capsys)


def test_size_limit_holds_without_a_declared_length(server, tmp_path, capsys, monkeypatch):
    server.routes["/file"] = reply(200, CONTENT, {})
    monkeypatch.setattr(download, "MAX_BYTES", len(CONTENT))
    assert export(f"{server.url}/file", tmp_path / "model.pt") == 0
    monkeypatch.setattr(download, "MAX_BYTES", len(CONTENT) - 1)
    assert "larger than" in refusal(f"{server.url}/file", tmp_path, capsys)


def test_silent_server_times_out(server, tmp_path, capsys, monkeypatch):
    server.routes["/file"] = lambda handler: server.closing.wait(10)
    monkeypatch.setattr(download, "SILENCE_SECONDS", 0.1)
    assert "timed out" in refusal(f"{server.url}/file", tmp_path, capsys)


def test_trickling_server_times_out(server, tmp_path, capsys, monkeypatch):
    def trickle(handler):
        reply(200, headers={"Content-Length": 1000})(handler)
        while not server.closing.wait(0.01):
            handler.wfile.write(b"x")

    server.routes["/file"] = trickle
    monkeypatch.setattr(download, "TOTAL_SECONDS", 0.1)
    assert "timed out" in refusal(f"{server.url}/file", tmp_path, capsys)


def test_closed_port_and_malformed_address_are_refused(tmp_path, capsys):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/file"
        assert "Connection refused" in refusal(url, tmp_path, capsys)
    assert "not a valid address" in refusal("http://127.0.0.1:port/file", tmp_path, capsys)


def test_messages_show_no_secret(server, tmp_path, capsys):
    assert "s3cret" not in refusal(f"{server.url}/file?key=s3cret", tmp_path, capsys)
    assert "s3cret" not in refusal(server.url.replace("//", "//me:s3cret@"), tmp_path, capsys)


def test_hub_token_is_not_sent_on_after_a_redirect(server, tmp_path, monkeypatch):
    safetensors = pytest.importorskip("safetensors.torch")
    tensors = random_checkpoint("transformers")
    resolve = "/owner/model/resolve/main/model.safetensors"
    server.routes[resolve] = reply(302, headers={"Location": "/storage"})
    server.routes["/storage"] = reply(200, safetensors.save(tensors))
    monkeypatch.setenv("HF_TOKEN", "made-up")
    assert export("owner/model", tmp_path / "model.pt") == 0
    assert_computes(tmp_path / "model.pt", "transformers", tensors)
    assert server.requests == [(resolve, "Bearer made-up"), ("/storage", None)]


def test_hub_model_without_safetensors_falls_back(server, tmp_path):
    server.routes["/owner/model/resolve/main/pytorch_model.bin"] = reply(200, CONTENT)
    assert export("owner/model", tmp_path / "model.pt") == 0
    assert_computes(tmp_path / "model.pt", "pautrat", TENSORS)


def test_unknown_hub_name_is_refused(tmp_path, capsys):
    assert "nor a Hugging Face model" in refusal("owner/absent", tmp_path, capsys)


def test_paths_do_not_go_to_the_hub(server, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "owner/model").mkdir(parents=True)
    (tmp_path / "owner/model/pytorch_model.bin").write_bytes(CONTENT)
    assert export("owner/model", "model.pt") == 0
    assert "there is no file" in refusal("weights/mistyped.pth", tmp_path, capsys)
    assert server.requests == []
