"""Tokens, pages from other origins, and names that are not the daemon's. Every name here is only
text in a header: all connections go to the test's own daemon."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import closing

import pytest

from checks import assert_error, assert_refuses_to_start
from support.daemon import PATIENCE_S, Daemon, send, wait_until
from support.streams import lines, tar
from support.wire import Wire

pytestmark = pytest.mark.cpu_only

ALICE, BOB, GUESS = (f"{name}-0123456789abcdef" for name in ("alice", "bob", "guess"))
APP = "https://app.example"
FOREIGN = "https://other.example"
HEALTH = ["/health/live", "/health/ready"]
LISTS = ["--allow-origin", "HTTPS://App.Example:443/", "--allow-host", "Vision.Example:8443"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def write_tokens(path, text):
    path.write_text(text)
    path.chmod(0o600)
    return path


def get(daemon, headers, path="/models"):
    return daemon.request("GET", path, headers=headers)


def post(daemon, body, headers):
    return daemon.request("POST", "/infer?model=bare", body, headers)


def raw(daemon, request):
    with Wire(daemon) as wire:
        wire.send(request.encode("latin-1"))
        return wire.reply()


def over_unix_socket(daemon, headers):
    with closing(daemon.connect()) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(PATIENCE_S)
        connection.sock.connect(str(daemon.socket_path))
        return send(connection, "GET", "/models", headers=headers)


def cors_headers(reply):
    return [name for name in reply.headers if name.startswith(("Access-Control-", "Timing-"))]


def listed(reply, name):
    return {item.strip() for item in ",".join(reply.headers.get_all(name)).split(",")}


@pytest.fixture(scope="module")
def guarded(identities, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    tokens = write_tokens(folder / "tokens", f"# the lab\r\n{ALICE}\r\n\r\n{BOB} # Bob")
    flags = ["--token-file", tokens, "--log-requests", "all", "--listen", f"unix:{folder}/socket"]
    with Daemon(identities["bare"], *flags, *LISTS) as daemon:
        daemon.socket_path, daemon.token_file = folder / "socket", tokens
        yield daemon
        shown = get(daemon, bearer(ALICE), "/metrics").body.decode() + daemon.log()
        assert "0123456789abcdef" not in shown and "chmod" not in shown


def test_any_token_of_the_file_is_accepted(guarded, jpeg):
    for credentials in (f"Bearer {ALICE}", f"bearer {BOB}", f"BEARER   {BOB} "):
        assert post(guarded, jpeg, {"Authorization": credentials}).status == 200


@pytest.mark.parametrize(
    "credentials", [None, "", "Bearer", ALICE, f"Basic {ALICE}", f"Bearer{ALICE}"]
)
def test_a_request_with_no_token_is_challenged(guarded, jpeg, credentials):
    reply = post(guarded, jpeg, {} if credentials is None else {"Authorization": credentials})
    assert_error(reply, 401, "unauthorized", "Authorization: Bearer TOKEN")
    assert reply.headers["WWW-Authenticate"] == 'Bearer realm="saccade"'


def test_every_wrong_token_gets_the_same_reply(guarded):
    guesses = [GUESS, ALICE[:-1], ALICE + "0", ALICE.upper(), f"{ALICE},{BOB}", "#", "é" * 20000]
    replies = [get(guarded, bearer(guess)) for guess in guesses]
    for reply in replies:
        assert_error(reply, 401, "unauthorized", "wrong or was revoked")
        assert reply.headers["WWW-Authenticate"].endswith('error="invalid_token"')
        assert reply.body == replies[0].body


def test_a_token_counts_only_in_one_authorization_header(guarded):
    for first, second in ((ALICE, GUESS), (GUESS, ALICE), (ALICE, ALICE)):
        both = f"Authorization: Bearer {first}\r\nauthorization: Bearer {second}\r\n"
        reply = raw(guarded, f"GET /models HTTP/1.1\r\nHost: localhost\r\n{both}\r\n")
        assert_error(reply, 401, "unauthorized", "one header")
    assert get(guarded, {}, f"/models?access_token={ALICE}").status == 401


def test_a_stranger_cannot_tell_which_routes_exist(guarded):
    paths = ["/infer", "/models", "/metrics", "/models/load", "/none", "/health/live/../../models"]
    replies = [guarded.request(method, path) for path in paths for method in ("GET", "OPTIONS")]
    assert {(reply.status, reply.body) for reply in replies} == {(401, replies[0].body)}
    assert get(guarded, bearer(ALICE), "/none").status == 404


@pytest.mark.parametrize(
    "framing",
    [
        "Content-Length: 9",
        "Transfer-Encoding: chunked",
        "Content-Length: 9\r\nExpect: 100-continue",
    ],
)
def test_a_refusal_does_not_wait_for_the_body(guarded, framing):
    head = f"POST /infer HTTP/1.1\r\nHost: localhost\r\n{framing}\r\n"
    assert raw(guarded, f"{head}\r\n").status == 401
    assert raw(guarded, f"{head}Origin: {FOREIGN}\r\n\r\n").status == 403


def test_a_refusal_reaches_a_client_that_sends_everything_first(guarded):
    assert_error(post(guarded, bytes(32 << 20), {}), 401, "unauthorized")


def test_a_unix_socket_needs_the_token_but_takes_any_host(guarded):
    assert over_unix_socket(guarded, {"Host": "localhost"}).status == 401
    for host in ("any.example", "%2Frun%2Fsocket"):
        assert over_unix_socket(guarded, bearer(BOB) | {"Host": host}).status == 200
    through_a_proxy = {"Host": "any.example", "Origin": "https://any.example"}
    assert_error(
        over_unix_socket(guarded, bearer(BOB) | through_a_proxy), 403, "origin_not_allowed"
    )


@pytest.mark.parametrize("path", HEALTH)
def test_health_is_open_to_probes_and_not_to_pages(guarded, path):
    for headers in ({}, bearer(GUESS), {"Host": "probe.example"}, {"Host": "not a host"}):
        assert get(guarded, headers, path).status == 200
    for headers in ({"Origin": FOREIGN}, {"Origin": FOREIGN, "Host": "other.example"}):
        reply = get(guarded, headers, path)
        assert_error(reply, 403, "origin_not_allowed")
        assert not cors_headers(reply)


def reread(daemon, saying):
    before = daemon.log().count(saying)
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: daemon.log().count(saying) > before, saying)


def test_sighup_rotates_and_revokes_on_an_open_connection(guarded):
    path, original = guarded.token_file, guarded.token_file.read_text()
    new = "new-0123456789abcdef"
    with closing(guarded.connect()) as connection:
        connection.connect()
        connection.auto_open = False

        def accepted():
            replies = {t: send(connection, "GET", "/models", None, bearer(t)) for t in (ALICE, new)}
            return [token for token, reply in replies.items() if reply.status == 200]

        assert accepted() == [ALICE]
        write_tokens(path, f"{BOB}\n{new}\n")
        reread(guarded, "read 2 token(s)")
        assert accepted() == [new]

        write_tokens(path, f"{ALICE}\nBearer {new}\n")
        reread(guarded, "read 1 token(s)")
        assert accepted() == [ALICE] and "line 2 is not one word" in guarded.log()
        path.unlink()
        reread(guarded, "No such file")
        assert accepted() == [] and get(guarded, {}).status == 401

        write_tokens(path, new)
        reread(guarded, "read 1 token(s)")
        assert accepted() == [new]
        write_tokens(path, "")
        reread(guarded, "every request that needs one is refused")
        assert accepted() == [] and get(guarded, {}).status == 401

        write_tokens(path, original)
        reread(guarded, "read 2 token(s)")
        assert accepted() == [ALICE]


@pytest.mark.starting
def test_a_token_file_that_is_of_no_use_refuses_to_start(tmp_path):
    for path, saying in (
        (tmp_path / "missing", "No such file"),
        (tmp_path, "Is a directory"),
        (write_tokens(tmp_path / "empty", "# nobody yet\n"), "it has no token"),
        (write_tokens(tmp_path / "wide", "\0".join(ALICE)), "line 1 is not one word"),
    ):
        assert_refuses_to_start("--token-file", path, "--public", saying=f"{path}: {saying}")


def test_other_addresses_than_loopback_are_refused_with_both_remedies():
    saying = "add --token-file to ask them for a token, or --public"
    assert_refuses_to_start("--listen", "0.0.0.0:0", saying=saying)


@pytest.mark.parametrize(
    "origin",
    [FOREIGN, "null", "", "http://localhost:1", "http://127.0.0.1", "http://localhost:{port}"],
)
def test_by_default_no_other_origin_is_served(echo, jpeg, origin):
    origin = origin.format(port=echo.address[1])  # The request goes to 127.0.0.1.
    before = echo.model("bare")
    form = {"Origin": origin, "Content-Type": "text/plain"}
    preflight = {"Origin": origin, "Access-Control-Request-Method": "POST"}
    for reply in (
        post(echo, jpeg, form),
        get(echo, {"Origin": origin}),
        echo.request("POST", "/models/unload?model=bare", b"", form),
        echo.request("OPTIONS", "/infer", headers=preflight),
    ):
        assert_error(reply, 403, "origin_not_allowed", origin, "--allow-origin")
        assert not cors_headers(reply)
    assert echo.model("bare") == before


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("localhost:9", "http://localhost:9", 200),
        ("[::1]:9", "http://[::1]:9", 200),
        ("vision.example", "https://vision.example", 200),
        ("vision.example", "https://vision.example:8443", 403),
        ("localhost:9", "https://vision.example", 403),
        ("localhost:9", "http://a.localhost:9", 403),
        ("localhost:9", "http://app.example", 403),
        ("localhost:9", f"{APP}:444", 403),
        ("localhost:9", f"{APP}.other.example", 403),
        ("localhost:9", f"{APP} {FOREIGN}", 403),
    ],
)
def test_the_daemons_own_origin_is_that_of_its_host(guarded, jpeg, host, origin, status):
    reply = post(guarded, jpeg, bearer(ALICE) | {"Host": host, "Origin": origin})
    assert (reply.status, cors_headers(reply)) == (status, [])


def test_a_repeated_origin_is_refused(guarded):
    both = f"Origin: {APP}\r\nOrigin: {FOREIGN}\r\n"
    reply = raw(guarded, f"GET /health/live HTTP/1.1\r\nHost: localhost\r\n{both}\r\n")
    assert (reply.status, cors_headers(reply)) == (403, [])


@pytest.mark.parametrize(
    ("method", "site", "mode", "destination", "status"),
    [
        ("GET", "cross-site", "no-cors", "script", 403),
        ("GET", "same-site", "no-cors", "image", 403),
        ("GET", "cross-site", "navigate", "iframe", 403),
        ("POST", "cross-site", "navigate", "document", 403),
        ("GET", "cross-site", "navigate", "document", 200),
        ("GET", "none", "navigate", "document", 200),
        ("GET", "same-origin", "cors", "empty", 200),
    ],
)
def test_a_page_that_sends_no_origin_may_only_link(echo, method, site, mode, destination, status):
    marks = {"Sec-Fetch-Site": site, "Sec-Fetch-Mode": mode, "Sec-Fetch-Dest": destination}
    assert echo.request(method, "/models", headers=marks).status == status


def test_a_page_on_http_is_not_the_daemon_on_https(guarded):
    page = bearer(ALICE) | {"Host": "vision.example", "Origin": "http://vision.example"}
    assert get(guarded, page | {"Sec-Fetch-Site": "same-origin"}).status == 200
    assert get(guarded, page | {"Sec-Fetch-Site": "cross-site"}).status == 403


def test_an_allowed_page_can_read_every_reply(guarded, jpeg):
    page = {"Origin": APP, "Sec-Fetch-Site": "cross-site"}
    user = page | bearer(ALICE)
    stream = post(guarded, tar([jpeg]), user)
    assert lines(stream.body)[-1] == {"done": True, "items": 1, "failed": 0}
    replies = [stream, post(guarded, jpeg, user), post(guarded, b"text", user), get(guarded, page)]
    replies += [get(guarded, user, "/none"), get(guarded, user, "/infer")]
    assert [reply.status for reply in replies] == [200, 200, 415, 401, 404, 405]
    for reply in replies:
        assert reply.headers.get_all("Access-Control-Allow-Origin") == [APP]
        assert reply.headers["Timing-Allow-Origin"] == APP and "Origin" in listed(reply, "Vary")
        exposed = listed(reply, "Access-Control-Expose-Headers")
        assert exposed >= {"Saccade-Result", "Server-Timing", "Retry-After", "X-Request-Id"}


def test_cors_headers_stay_with_their_request(guarded):
    with closing(guarded.connect()) as connection:
        assert cors_headers(send(connection, "GET", HEALTH[0], None, {"Origin": APP}))
        plain = send(connection, "GET", HEALTH[0])
    assert not cors_headers(plain) and "Origin" in listed(plain, "Vary")


def test_a_preflight_needs_no_token(guarded):
    usual = {"Authorization", "Content-Type", "Content-Encoding", "X-Request-Id"}

    def ask(**more):
        asked = {f"Access-Control-Request-{k.replace('_', '-')}": v for k, v in more.items()}
        return guarded.request("OPTIONS", "/infer?model=bare", headers={"Origin": APP} | asked)

    reply = ask(Method="POST", Headers="traceparent,x-app", Private_Network="true")
    assert (reply.status, reply.body) == (204, b"")
    assert reply.headers["Access-Control-Allow-Origin"] == APP
    assert listed(reply, "Access-Control-Allow-Methods") >= {"POST", "PUT"}
    assert listed(reply, "Access-Control-Allow-Headers") == usual | {"traceparent", "x-app"}
    assert reply.headers["Access-Control-Allow-Private-Network"] == "true"

    reply = ask(Method="POST", Headers='<b>"é"</b>')
    assert listed(reply, "Access-Control-Allow-Headers") == usual
    assert "Access-Control-Allow-Private-Network" not in reply.headers
    assert ask().status == 401


def test_a_users_text_stays_text(echo):
    text = '"}\\\t<b>%s\xff'
    assert_error(get(echo, {"Origin": text}), 403, "origin_not_allowed", text[:-1])
    assert len(get(echo, {"Origin": "a" * 60000}).body) < 400


# Runs beside the daemon in a network of their own, whose only interface is lo.
PRIVATE_CLIENT = """
import http.client, json, sys
for address, headers in json.loads(sys.argv[1]):
    connection = http.client.HTTPConnection(address, 8000, timeout=100)
    connection.request("GET", "/models", headers=headers)
    print(json.load(connection.getresponse()).get("code", "ok"))
"""
PRIVATE_ADDRESS = "192.0.2.1"


def private_network():
    script = f'ip link set lo up && ip address add {PRIVATE_ADDRESS}/32 dev lo && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh"]
    if subprocess.run(["env", *prefix, "nsenter", "--version"], capture_output=True).returncode:
        pytest.skip("needs a network namespace, with unshare, nsenter and ip")
    return prefix


def codes_in_network_of(daemon, requests):
    enter = ["nsenter", f"--target={daemon.process.pid}", "-U", "-n", "--preserve-credentials"]
    command = [*enter, sys.executable, "-c", PRIVATE_CLIENT, json.dumps(requests)]
    return subprocess.check_output(command, text=True, timeout=PATIENCE_S).split()


def test_a_listener_on_every_address(identities, tmp_path):
    (tokens := tmp_path / "tokens").write_text("\nhunter2\n")
    tokens.chmod(0o644)
    named = bearer("hunter2") | {"Host": "box.example:8000"}
    by_address = bearer("hunter2") | {"Origin": f"http://{PRIVATE_ADDRESS}:8000"}
    cases = [
        (PRIVATE_ADDRESS, {}, "unauthorized"),
        ("127.0.0.1", {}, "unauthorized"),
        (PRIVATE_ADDRESS, named, "ok"),
        (PRIVATE_ADDRESS, by_address, "ok"),
        (PRIVATE_ADDRESS, named | {"Origin": "http://box.example:8000"}, "origin_not_allowed"),
        ("127.0.0.1", named, "host_not_allowed"),
    ]
    options = {"listen": "0.0.0.0:8000", "prefix": private_network()}
    with Daemon(identities["bare"], "--token-file", tokens, **options) as daemon:
        found = codes_in_network_of(daemon, [case[:2] for case in cases])
        assert found == [case[2] for case in cases]
        log = daemon.log()
    assert f"may read {tokens}" in log and "line 2 of" in log and "hunter2" not in log


def test_any_origin_by_choice(identities, jpeg):
    with Daemon(identities["bare"], "--allow-origin", "*") as daemon:
        assert "any web page may use" in daemon.log()
        for origin in (FOREIGN, "null"):
            reply = post(daemon, jpeg, {"Origin": origin})
            assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (200, "*")
        assert_error(get(daemon, {"Host": "other.example"}), 403, "host_not_allowed")


def test_any_host_by_choice_is_still_no_origin(identities, jpeg):
    with Daemon(identities["bare"], "--allow-host", "*") as daemon:
        named = {"Host": "other.example"}
        assert post(daemon, jpeg, named).status == 200
        assert_error(post(daemon, jpeg, named | {"Origin": FOREIGN}), 403, "origin_not_allowed")


@pytest.mark.parametrize(
    "host",
    [
        "localhost",
        "LocalHost.:9",
        pytest.param(f"{socket.gethostname()}:9", id="the machine's name"),
        "a.b.localhost:9",
        "127.0.0.2",
        "192.0.2.1:9",
        "[::1]:9",
        "",
        "vision.example",
        "VISION.example:9",
    ],
)
def test_hosts_that_are_the_daemons_own(guarded, host):
    assert get(guarded, bearer(ALICE) | {"Host": host}).status == 200


@pytest.mark.parametrize(
    "host",
    [
        "other.example:8000",
        "x",
        "localhost.example",
        "notlocalhost",
        "127.0.0.1.example",
        "a.vision.example",
        "app.example",
        "localhost:80@other.example",
        '"\\<b>%s',
    ],
)
def test_any_other_host_is_refused_on_loopback(guarded, echo, host):
    for daemon in (guarded, echo):
        reply = get(daemon, bearer(ALICE) | {"Host": host})
        assert_error(reply, 403, "host_not_allowed", f"'{host}'", "--allow-host")


def test_a_whole_url_as_the_target_is_judged_alike(guarded):
    for host, token, status in (
        ("localhost", ALICE, 200),
        ("localhost", GUESS, 401),
        ("other.example", ALICE, 403),
    ):
        head = f"GET http://{host}/models HTTP/1.1\r\nHost: {host}\r\n"
        assert raw(guarded, f"{head}Authorization: Bearer {token}\r\n\r\n").status == status
