"""How the client reaches a daemon, and what it does when that goes wrong."""

import contextlib
import pickle
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import saccade
from client_helpers import (
    QUICK,
    Proxy,
    answer,
    cut_short,
    forward,
    hang_up,
    in_chunks,
    number_of,
    numbered,
    save,
)
from command_helpers import run_python
from saccade.client import transport
from support.daemon import PATIENCE_S, Daemon

TOKEN = "a-token-that-must-stay-secret"
LARGE = np.zeros(24 << 20, np.uint8)  # More than the sockets hold.
PAGE = b"<html><head><title>x</title></head><body><h1>Bad &amp; gone</h1>\n<hr>nginx</body></html>"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    (folder / "tokens").write_text(TOKEN)
    flags = ["--token-file", folder / "tokens", "--max-body", "1M", *QUICK]
    model = save(torch.nn.Identity(), folder / "echo.pt")
    with Daemon(model, *flags, "--listen", "127.0.0.1:0", listen=f"unix:{folder}/s") as daemon:
        daemon.socket = folder / "s"
        yield daemon


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("SACCADE_TOKEN", TOKEN)


@pytest.fixture
def pauses(monkeypatch):
    """The client's clock moves only when it sleeps, which takes no time."""
    slept = []
    clock = SimpleNamespace(sleep=slept.append, monotonic=lambda: 1 + sum(slept))
    monkeypatch.setattr(transport, "time", clock)
    return slept


@contextlib.contextmanager
def behind_proxy(daemon, *acts, **options):
    with Proxy(daemon, *acts) as proxy, saccade.Client(proxy.url, **options) as client:
        yield client, proxy


def echoes(client, value=7):
    return number_of(client.infer(numbered(value))) == value


def test_every_form_of_url_reaches_the_daemon(daemon, monkeypatch):
    monkeypatch.chdir(daemon.socket.parent)
    port = daemon.address[1]
    urls = [f"{daemon.url}/", f"{daemon.url}\n", f"localhost:{port}", f"127.0.0.1:{port}"]
    for url in (*urls, f"unix:{daemon.socket}", f"unix://{daemon.socket}", "unix:s"):
        assert echoes(saccade.Client(url)), url
    monkeypatch.setenv("SACCADE_URL", daemon.url)
    assert echoes(saccade.Client())
    monkeypatch.delenv("SACCADE_URL")
    assert saccade.Client().url == "http://127.0.0.1:8000"
    assert saccade.Client("[::1]:8000").url == "http://[::1]:8000"


@pytest.mark.parametrize(
    "url",
    ["", "unix:", "grpc://a:1", "a:port", "a:99999", "a b", "a..b", "me:secret@a", "a?secret"],
)
def test_a_wrong_url_is_refused_and_not_repeated(url):
    with pytest.raises(saccade.SaccadeError, match="http://HOST:PORT") as caught:
        saccade.Client(url)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("option", [{"timeout_s": None}, {"timeout_s": 0}, {"retry_s": np.inf}])
def test_every_wait_must_have_a_limit(option):
    with pytest.raises(saccade.SaccadeError, match=next(iter(option))):
        saccade.Client(**option)


def test_https_and_a_prefix_work_and_the_certificate_is_checked(daemon, tmp_path):
    pem = tmp_path / "pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout - -addext"
    command = [*request.split(), "subjectAltName=IP:127.0.0.1"]
    pem.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    tls = ssl.create_default_context(cafile=pem)
    with Proxy(daemon, prefix="/vision/v1", certificate=pem) as proxy:
        with saccade.Client(proxy.url, tls=tls) as client:
            assert [number_of(r) for r in client.infer_many(map(numbered, range(9)))] == [*range(9)]
            assert client.models()[0]["name"] == "echo"
        assert {path[:16] for path in proxy.paths} == {"/vision/v1/infer", "/vision/v1/model"}
        with pytest.raises(saccade.UnreachableError, match=r"certificate verify failed.*ca_file"):
            saccade.Client(proxy.url).models()
        with pytest.raises(saccade.UnreachableError, match="mismatch"):
            saccade.Client(proxy.url.replace("127.0.0.1", "localhost"), tls=tls).models()
    with pytest.raises(saccade.SaccadeError, match="not https"):
        saccade.Client(daemon.url, tls=tls)


def test_an_error_carries_the_daemons_sentence_and_pickles(daemon):
    expected = daemon.request("POST", "/infer", b"hi", {"Authorization": f"Bearer {TOKEN}"}).json()
    with pytest.raises(saccade.ServerError) as caught:
        saccade.Client(daemon.url).infer(b"hi")
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (str(error), error.status, error.code) == (expected["error"], 415, expected["code"])
        assert error.request_id == caught.value.request_id is not None


@pytest.mark.parametrize("unix", [False, True])
@pytest.mark.parametrize(
    ("token", "code"), [(TOKEN, "body_too_large"), ("wrong", "unauthorized"), ("", "unauthorized")]
)
def test_a_refusal_during_the_upload_is_read(daemon, unix, token, code):
    with saccade.Client(f"unix:{daemon.socket}" if unix else daemon.url, token=token) as client:
        for _ in range(2):
            with pytest.raises(saccade.ServerError) as caught:
                client.infer(LARGE)
            assert caught.value.code == code
        assert token != TOKEN or echoes(client)


@pytest.mark.parametrize("stays", [False, True])
def test_a_proxy_that_refuses_and_reads_no_more_is_heard(daemon, stays):
    heard = threading.Event()

    def refuse(handler):
        handler.reply(413, [], PAGE)
        handler.close_connection = True
        heard.wait(PATIENCE_S if stays else 0)

    with behind_proxy(daemon, refuse) as (client, _):
        with pytest.raises(saccade.ServerError, match="413") as caught:
            client.infer(LARGE)
        heard.set()
    assert caught.value.status == 413


@pytest.mark.parametrize(
    ("act", "status", "words"),
    [
        (answer(502, PAGE), 502, r"502 Bad Gateway \(Bad & gone nginx\).*proxy"),
        (answer(500, b"\x1b[2J\xff" * 50_000), 500, r"\(\[2J"),
        (answer(404, b'{"error": {"a": 1}, "code": 2}'), 404, "404 Not Found"),
        (answer(400, f"you sent Bearer {TOKEN}".encode()), 400, r"Bearer \*\*\*"),
        (answer(301, Location="/login"), 301, "leads to /login"),
        (answer(200, PAGE, Content_Type="text/html"), 200, r"not saccade's \(it is text/html"),
        (answer(200, Content_Type="application/x-safetensors"), 200, "no Saccade-Result"),
    ],
)
def test_a_reply_that_is_not_the_daemons_is_explained(daemon, act, status, words):
    with behind_proxy(daemon, act) as (client, _):
        with pytest.raises(saccade.ServerError, match=words) as caught:
            client.infer(numbered(1))
        assert echoes(client)
    assert (caught.value.status, caught.value.code) == (status, None)
    assert len(str(caught.value)) < 400 and str(caught.value).isprintable()


def test_the_token_is_in_no_repr_or_error(daemon):
    assert TOKEN not in repr(client := saccade.Client(daemon.url)) + repr(vars(client))
    assert echoes(saccade.Client(daemon.url, token=f"{TOKEN}\n"))
    with pytest.raises(saccade.SaccadeError, match="printable") as caught:
        saccade.Client(daemon.url, token=f"{TOKEN}\r\nHost: other")
    assert TOKEN not in str(caught.value)


def test_one_connection_serves_results_errors_and_chunks(daemon):
    with behind_proxy(daemon, forward, forward, in_chunks, in_chunks) as (client, proxy):
        for _ in range(2):
            assert echoes(client)
            with pytest.raises(saccade.ServerError, match="empty"):
                client.infer(b"")
        assert client.models() and echoes(client)
        (connection,) = client._transport._idle
        assert connection.sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
    assert len(set(proxy.ports)) == 1
    with pytest.raises(saccade.SaccadeError, match="closed"):
        client.models()


@pytest.mark.parametrize("drop", [hang_up, cut_short])
def test_a_kept_connection_that_drops_is_replaced_but_a_new_one_is_not(daemon, drop):
    with behind_proxy(daemon, forward, drop, forward, drop, drop) as (client, proxy):
        assert echoes(client, 1) and echoes(client, 2)
        with pytest.raises(saccade.UnreachableError, match="no whole reply"):
            client.infer(numbered(3))
        assert len(proxy.paths) == 5 and echoes(client, 4)


def test_an_absent_or_silent_daemon_is_unreachable(tmp_path):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        url = f"127.0.0.1:{own.getsockname()[1]}"
        with pytest.raises(saccade.UnreachableError, match=rf"{url} \(Connection refused\)"):
            saccade.Client(url).models()
        own.listen()
        for item in (numbered(1), LARGE):
            with pytest.raises(saccade.UnreachableError, match=r"silent for 0\.1 s") as caught:
                saccade.Client(url, timeout_s=0.1).infer(item)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(saccade.UnreachableError, match=r"No such file|too long"):
        saccade.Client(f"unix:{tmp_path}/none").models()


THEN = "Sun, 06 Nov 1994 08:49:37 GMT"


@pytest.mark.parametrize(
    ("act", "seconds"),
    [
        (answer(503, Retry_After="7"), 7),
        (answer(429, Retry_After="2"), 2),
        (answer(503, Retry_After="0"), 0.05),
        (answer(503, PAGE), 1),
        (answer(503, Retry_After="soon"), 1),
        (answer(503, Date=THEN, Retry_After="Sun, 06 Nov 1994 08:49:49 GMT"), 12),
        (answer(503, Date=THEN, Retry_After="Sunday, 06-Nov-94 08:49:49 GMT"), 12),
        (answer(503, Date=THEN, Retry_After="Sun Nov  6 08:49:49 1994"), 12),
        (answer(503, Retry_After=THEN), 0.05),
    ],
)
def test_a_503_is_retried_when_it_says(daemon, pauses, act, seconds):
    with behind_proxy(daemon, act, act) as (client, _):
        assert echoes(client)
    assert len(pauses) == 2 and all(seconds <= pause <= 1.1 * seconds for pause in pauses)


@pytest.mark.parametrize(("after", "retry_s", "tries"), [("10", 35, 4), ("61", 60, 1), ("1", 0, 1)])
def test_retries_end_at_the_limit(daemon, pauses, after, retry_s, tries):
    busy = answer(503, b'{"error": "full; wait", "code": "queue_full"}', Retry_After=after)
    with (
        behind_proxy(daemon, *[busy] * 9, retry_s=retry_s) as (client, proxy),
        pytest.raises(saccade.ServerError, match=r"^full; wait$"),
    ):
        client.infer(numbered(1))
    assert len(proxy.paths) == tries


def test_a_daemon_that_goes_away_after_a_503_is_awaited(daemon, pauses):
    with behind_proxy(daemon, answer(503), hang_up, hang_up, hang_up) as (client, _):
        assert echoes(client)
    assert len(pauses) == 3


def test_threads_share_a_client(daemon):
    with saccade.Client(daemon.url) as client, ThreadPoolExecutor(8) as threads:
        assert all(threads.map(lambda value: echoes(client, value), range(200)))


def test_a_pickled_copy_has_the_same_settings(daemon, monkeypatch):
    pickled = pickle.dumps(saccade.Client(daemon.url, model="other", timeout_s=77, retry_s=3))
    monkeypatch.delenv("SACCADE_TOKEN")
    with pickle.loads(pickled) as copy, pytest.raises(saccade.ServerError, match="other"):
        copy.infer([1])
    assert (copy._transport.timeout_s, copy._transport.retry_s) == (77, 3)


def test_a_forked_worker_leaves_its_parents_connection_alone(daemon):
    script = """if True:
        import os, sys, saccade
        client = saccade.Client(sys.argv[1])
        many = client.infer_many([[1]])
        next(many)
        if not os.fork():
            assert client.infer([2])["output0"] == 2
            try:
                next(many)
            except saccade.SaccadeError as error:
                print(error)
            client.close()
            sys.exit()
        assert os.wait()[1] == 0 and client.infer([3])["output0"] == 3
    """
    with Proxy(daemon) as proxy:
        done = run_python("-c", script, proxy.url)
    assert done.returncode == 0 and "parent process" in done.stdout, done.stderr
    before, child, after = proxy.ports
    assert before == after != child
