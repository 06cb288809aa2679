"""The page behind a token, a name and a proxy; its code; and a daemon that is not ready."""

import http.server
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from page_models import BUILTIN, HOSTILE, SIZE
from playwright.sync_api import expect
from visitor import LOOPBACK_ALIAS, OUTER_ALIAS, own_address

from support.daemon import PATIENCE_S, REPOSITORY, Daemon
from support.lease import Lease
from support.pictures import encode, scene
from support.streams import tar

TOKEN = "a-token-for-the-tests-of-the-page"
PICTURE = encode(scene(*SIZE))
QUICK = "--max-batch", 1, "--threads", 1


@pytest.fixture(scope="module")
def guarded(models, tmp_path_factory):
    tokens = tmp_path_factory.mktemp("tokens") / "tokens"
    tokens.write_text(TOKEN)
    with Daemon(models, "--lazy", "--token-file", tokens, *QUICK, listen="0.0.0.0:0") as daemon:
        daemon.address = "127.0.0.1", daemon.address[1]
        yield daemon


def give_token(visit, token=TOKEN):
    expect(visit["#token"]).to_be_focused()
    visit.page.keyboard.type(f" {token}\n")


def load(visit, name):
    visit["#model"].select_option(value=f"1/{name}")
    return visit.settle()


@contextmanager
def proxy(daemon, prefix):
    """Serves the daemon under the prefix, and passes on Host as the manual says to."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(prefix):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path[len(prefix) - 1 :]
            reply = daemon.request(self.command, path, body or None, dict(self.headers))
            self.send_response_only(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, "close" if name == "Connection" else value)
            self.end_headers()
            self.wfile.write(reply.body)

        do_POST = do_GET

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}"
        finally:
            server.shutdown()


def test_it_asks_for_a_token_on_another_address_than_loopback(open_page, guarded):
    address = own_address() or pytest.skip("this machine has only a loopback address")
    visit = open_page(f"http://{address}:{guarded.address[1]}")
    visit.expects_refusals = True
    give_token(visit, "wrong")
    expect(visit["#token-error"]).to_contain_text("token is wrong or was revoked")
    give_token(visit)
    visit.settle()
    expect(visit["#token-form"]).to_be_hidden()
    assert TOKEN not in visit.page.content() + visit["#token"].input_value()
    assert not [request.url for request in visit.requests if TOKEN in request.url]

    visit["#camera"].click()
    expect(visit["#error"]).to_contain_text("only to pages on HTTPS or localhost")
    visit["#copy"].click()
    expect(visit["#copy"]).to_have_text("Copied")
    visit.page.reload()
    visit.settle()
    expect(visit["#token-form"]).to_be_hidden()

    named = open_page(f"http://{OUTER_ALIAS}:{guarded.address[1]}")
    named.expects_refusals = True
    give_token(named)
    expect(named["#error"]).to_contain_text("give that origin to --allow-origin")


def test_under_an_unknown_name_it_gives_the_remedy(open_page, daemon):
    visit = open_page(f"http://{LOOPBACK_ALIAS}:{daemon.address[1]}")
    visit.expects_refusals = True
    expect(visit["#daemon-notice"]).to_contain_text("give that name to --allow-host")


def run(command, script, folder):
    (folder / "script").write_text(script)
    variables = {"TOKEN": TOKEN, "PYTHONPATH": str(REPOSITORY / "python"), "no_proxy": "*"}
    result = subprocess.run(
        [*command, "script"],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert (result.returncode, result.stderr) == (0, ""), script
    return json.loads(result.stdout.splitlines()[-1])


def run_snippets(visit, folder, output):
    """Runs each as it is shown, and returns its values of that output."""
    curl, python, r = map(visit.snippet, ("curl", "Python", "R"))
    assert TOKEN not in curl + python + r
    assert all(letter == "\n" or letter.isprintable() for letter in curl + python + r)
    python += f"\nprint(result[{output!r}].tolist())"
    r += f"\ncat(jsonlite::toJSON(result$outputs${output}, digits = NA))"
    return [
        run(["bash"], curl, folder)["outputs"][output],
        run([sys.executable], python, folder),
        run(["Rscript"], r, folder),
    ]


def test_its_code_runs_as_shown_behind_a_proxys_prefix(open_page, guarded, tmp_path):
    def answer(file, query, route="infer"):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        return guarded.request("POST", f"/{route}?{query}", file, headers).json()["outputs"]

    with proxy(guarded, "/vision/lab/") as url:
        visit = open_page(url)
        visit.expects_refusals = True
        give_token(visit)
        visit.settle()
        load(visit, BUILTIN)
        visit.slide("max_keypoints", "Home", "ArrowRight", "ArrowRight")
        with visit.page.expect_download() as download:
            visit.page.get_by_role("button", name="Save coffee.jpg").click()
        download.value.save_as(tmp_path / download.value.suggested_filename)
        wanted = answer((tmp_path / "coffee.jpg").read_bytes(), f"model={BUILTIN}&max_keypoints=3")
        assert run_snippets(visit, tmp_path, "keypoints") == [wanted["keypoints"]] * 3

        files = {'a, "b";c\\.png': PICTURE, "-b": PICTURE}
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        visit.send(files)
        wanted = answer(tar([PICTURE] * 2), f"model={BUILTIN}&max_keypoints=3", "match")["matches"]
        assert run_snippets(visit, tmp_path, "matches") == [wanted] * 3 and len(wanted) == 3
        visit["#second-remove"].click()

        name = f"~{HOSTILE}\n\t\u202e!😀.png"
        (tmp_path / name).write_bytes(PICTURE)
        load(visit, f"z{HOSTILE}")
        visit.offer({name: PICTURE})
        expect(visit["figcaption"]).to_contain_text("😀")
        visit.page.get_by_label("normalize").uncheck()
        visit.settle()
        wanted = answer(PICTURE, "model=embedding&normalize=false")["embedding"]
        assert run_snippets(visit, tmp_path, "embedding") == [pytest.approx(wanted, abs=1e-7)] * 3

        for name in (HOSTILE, "-"):  # Each takes other quoting in a shell.
            (tmp_path / name).write_bytes(PICTURE)
            visit.send({name: PICTURE})
            assert run(["bash"], visit.snippet("curl"), tmp_path)["outputs"]["embedding"] == wanted
        assert not (tmp_path / "gone").exists()


def test_it_follows_a_daemon_that_loads_stops_and_returns_lazy(open_page, models, tmp_path):
    lease = Lease(tmp_path / "slow.pt")
    # A bound socket that does not listen keeps other programs off the port between the daemons.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        listen = f"127.0.0.1:{reserved.getsockname()[1]}"
        with Daemon(lease.path, *QUICK, listen=listen, wait=False) as daemon:
            # The daemon listens before it reads.
            lease.await_reader()
            visit = open_page(f"http://{listen}")
            visit.expects_refusals = True
            expect(visit["#daemon-notice"]).to_contain_text("loading")
            lease.give((models / "views.pt").read_bytes())
            daemon.wait_until_ready()
            assert visit.settle() == "3 outputs"

        visit.page.get_by_label("max_side").press("Home")
        expect(visit["#daemon-notice"]).to_contain_text("cannot be reached")
        expect(visit["#result-section"]).to_be_hidden()
        with Daemon(models / "classes.pt", models / "mask.pt", "--lazy", *QUICK, listen=listen):
            assert visit.settle().startswith("espresso") and visit.value("top_k") == "3"
            assert visit["option"].all_text_contents() == ["classes", "mask (unloaded)"]
            assert visit["#daemon-notice"].text_content() == ""
