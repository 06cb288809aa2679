"""--tls-cert and --tls-key, and the clients that take a CA file."""

import contextlib
import os
import pickle
import re
import signal
import socket
import ssl
import subprocess

import numpy as np
import pytest
import torch

import saccade
from checks import assert_error, assert_refuses_to_start, run_daemon, save
from saccade.__main__ import main
from support import streams
from support.daemon import PATIENCE_S, npy, send, wait_until
from support.gate import Gate, catch_up, numbered, verify
from support.tls import SecureDaemon, certify
from support.wire import Wire, head


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


@pytest.fixture(scope="module")
def secure(identities, gate):
    folder = gate.path.parent
    models = identities["bare"], save(gate.model(), folder / "gated.pt")
    flags = ("--listen", f"unix:{folder}/socket", *Gate.FLAGS)
    with SecureDaemon(folder, *models, *flags) as daemon:
        verify(daemon, "gated")
        yield daemon


def curl(*arguments):
    command = ["curl", "-sS", "--noproxy", "*", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)


def served_name(daemon):
    return re.search(r"subject: CN=(\w+)", curl("-kv", f"{daemon.url}/health/live").stderr)[1]


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_curl_is_served_over_each_version(secure, version):
    assert secure.url.startswith("https://127.0.0.1:")
    only = (f"--tlsv{version}", "--tls-max", version, "--http1.1")
    result = curl("--cacert", secure.ca_file, *only, f"{secure.url}/health/ready")
    assert result.stdout == '{"status":"ready"}\n', result.stderr


def test_older_versions_and_unknown_protocols_get_an_alert(secure):
    old = ("--tlsv1.1", "--tls-max", "1.1", "--ciphers", "DEFAULT@SECLEVEL=0")
    assert "alert protocol version" in curl("-k", *old, secure.url).stderr
    context = ssl.create_default_context(cafile=secure.ca_file)
    context.set_alpn_protocols(["imap"])
    with pytest.raises(ssl.SSLError, match=r"(?i)no.application.protocol"):
        Wire(secure, context)


@pytest.mark.parametrize("size", [1, 4090, 65536, 3_000_001])
def test_bodies_of_any_size_come_back_whole(secure, size):
    values = np.arange(size, dtype=np.int32)
    (found,) = secure.infer(npy(values), model="bare").values()
    np.testing.assert_array_equal(found, values)


def test_pipelined_requests_a_continue_and_a_stream_share_a_connection(secure):
    body = npy(np.arange(30_000, dtype=np.int32))
    tar = streams.tar([body] * 20)
    with Wire(secure, secure.tls) as wire:
        wire.send((head(len(body)) + body) * 3)
        assert len({wire.reply().body for _ in range(3)}) == 1
        wire.send(head(len(tar), "model=bare&format=npz", "Expect: 100-continue\r\n"))
        assert wire.reply().status == 100
        wire.send(tar)
        assert len(streams.all_members(wire.reply().body)) == 2 * 20 + 1


def test_plain_http_is_told_to_use_https_and_a_unix_socket_stays_plain(secure, gate):
    with Wire(secure) as wire:
        wire.send(b"GET /models HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert_error(wire.reply(), 400, "bad_request", "TLS", "https://")
        assert wire.is_closed()
    result = curl("--unix-socket", gate.path.parent / "socket", "http://localhost/health/live")
    assert result.stdout == '{"status":"live"}\n'


def test_a_client_that_leaves_has_its_work_dropped(secure, gate):
    with gate.holding(secure, "model=gated"):
        with Wire(secure, secure.tls) as wire:
            wire.send(numbered(7, "model=gated"))
            catch_up(secure)
        catch_up(secure)
    secure.infer(npy(np.int32([8])), model="gated")
    assert gate.ran() == [8]


def test_a_damaged_record_ends_only_its_connection(secure):
    with Wire(secure, secure.tls) as wire, Wire(secure, secure.tls) as other:
        os.write(wire.socket.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))
        with pytest.raises(ssl.SSLError, match=r"(?i)bad.record.mac"):
            wire.is_closed()
        other.send(numbered(1, "model=bare"))
        assert other.reply().status == 200


def test_the_probe_speaks_tls_and_checks_the_signer_if_asked(secure, tmp_path):
    def probe(*flags):
        result = run_daemon("probe", *flags)
        return result.returncode, result.stdout + result.stderr

    address = ("--listen", "{}:{}".format(*secure.address))
    assert probe("--listen", "127.0.0.1:0", "--ready-file", secure.ready_file)[0] == 0
    assert probe(*address, "--tls-cert", secure.ca_file)[0] == 0
    assert probe(*address, "--ca-file", secure.ca_file)[0] == 0
    status, said = probe(*address, "--ca-file", certify(tmp_path, "other")[1])
    assert status == 1 and "certificate verify failed" in said
    assert "PEM" in probe(*address, "--ca-file", tmp_path / "absent")[1]
    assert "speaks TLS" in probe(*address)[1]


def test_the_python_client_takes_a_ca_file(secure, tmp_path, monkeypatch):
    values = np.arange(500_000, dtype=np.int32)
    with saccade.Client(secure.url, ca_file=secure.ca_file, model="bare") as client:
        with pickle.loads(pickle.dumps(client)) as copy:
            assert len(copy.models()) == 2
        for result in client.infer_many([values] * 5):
            np.testing.assert_array_equal(*result.values(), values)
    with pytest.raises(saccade.UnreachableError, match=r"verify failed.*ca_file"):
        saccade.Client(secure.url).models()
    with pytest.raises(saccade.SaccadeError, match="cannot use the CA file"):
        saccade.Client(secure.url, ca_file=tmp_path / "absent")
    with pytest.raises(saccade.SaccadeError, match="not https"):
        saccade.Client(secure.url.replace("https", "http"), ca_file=secure.ca_file)
    monkeypatch.setenv("SACCADE_CA_FILE", str(secure.ca_file))
    with saccade.Client(secure.url) as client:
        assert len(client.models()) == 2


def test_extract_takes_a_ca_file(tmp_path, jpeg):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/a.jpg").write_bytes(jpeg)
    h5py = pytest.importorskip("h5py")
    pooling = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten())
    model = save(pooling, tmp_path / "pool.pt", {"head": {"type": "embedding"}})
    with SecureDaemon(tmp_path, model) as daemon:
        command = ["extract", tmp_path / "photos", "-o", tmp_path / "out.h5", "--url", daemon.url]
        assert main([*map(str, command), "--ca-file", str(daemon.ca_file)]) == 0
    with h5py.File(tmp_path / "out.h5") as features:
        assert list(features) == ["a.jpg"]


def test_a_reload_renews_the_certificate_and_a_bad_one_changes_nothing(identities, tmp_path):
    def reload(saying):
        before = daemon.log().count(saying)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: daemon.log().count(saying) > before, saying)

    with (
        SecureDaemon(tmp_path, identities["bare"], "--watch") as daemon,
        contextlib.closing(daemon.connect()) as kept,
    ):
        assert send(kept, "GET", "/models").status == 200
        certify(tmp_path / "new", "renewed")
        (tmp_path / "new/key.pem").replace(tmp_path / "key.pem")
        reload("the old certificate stays in use: cannot use --tls-key")
        assert served_name(daemon) == "localhost"
        (tmp_path / "new/cert.pem").replace(tmp_path / "cert.pem")
        reload("read the certificate")
        assert served_name(daemon) == "renewed"
        certify(tmp_path, "watched")
        wait_until(lambda: served_name(daemon) == "watched", "--watch to see the change")
        assert send(kept, "GET", "/models").status == 200


def test_a_handshake_has_the_time_that_headers_have(identities, tmp_path):
    with SecureDaemon(tmp_path, identities["bare"], "--client-timeout-s", 1) as daemon:
        with socket.create_connection(daemon.address, PATIENCE_S) as stalled:
            stalled.sendall(b"\x16\x03\x01\x02\x00\x01")
            assert stalled.recv(1) == b""
        assert daemon.request("GET", "/health/live").status == 200


def test_a_handshake_may_not_pass_64_kib(secure):
    """OpenSSL alone would wait for the rest of this hello, for longer than the test does."""
    with socket.create_connection(secure.address, 60) as large:
        large.sendall(b"\x16\x03\x01\x00\x04\x01\x02\x00\x00")
        large.sendall((b"\x16\x03\x01\x40\x00" + bytes(0x4000)) * 4)
        assert large.recv(1) == b""


@pytest.mark.starting
def test_a_certificate_that_cannot_be_used_stops_the_start(tmp_path):
    _, cert, _, key = certify(tmp_path)
    locked = tmp_path / "locked.pem"
    lock = ["openssl", "pkey", "-in", key, "-out", locked, "-aes128", "-passout", "pass:secret"]
    subprocess.run(lock, check=True)
    for flags, saying in [
        (("--tls-cert", cert), "both --tls-cert and --tls-key"),
        (("--tls-cert", tmp_path / "absent", "--tls-key", key), "cannot read --tls-cert"),
        (("--tls-cert", key, "--tls-key", key), "cannot use --tls-cert"),
        (("--tls-cert", cert, "--tls-key", locked), "no passphrase"),
        (certify(tmp_path / "old", days=-1), "has expired"),
    ]:
        assert_refuses_to_start(*flags, saying=saying)
