"""Where tokens come from, and what a reload makes of their file. No model is ever loaded."""

import os
import re
import shlex
import signal

import pytest

from checks import assert_refuses_to_start
from support.daemon import REPOSITORY, Daemon, wait_until
from support.token_files import FIRST, SECOND, TOKEN_FILES

pytestmark = pytest.mark.cpu_only


class Guarded(Daemon):
    def __init__(self, *flags, **options):
        super().__init__("--lazy", *flags, **options)

    def status(self, token=None, path="/models", **headers):
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        return self.request("GET", path, headers=headers).status

    def accepted(self):
        return [token for token in (FIRST, SECOND, None) if self.status(token) == 200]

    def reload(self, until=r"read \d+ token|every token is revoked"):
        start = len(self.log())
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: re.search(until, self.log()[start:]), until)
        return self.log()[start:]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    (path := tmp_path_factory.mktemp("tokens") / "tokens").write_text(FIRST)
    with Guarded("--token-file", path, "--public-metrics") as daemon:
        daemon.path = path
        yield daemon
        assert FIRST not in daemon.log() and SECOND not in daemon.log()


@pytest.fixture
def daemon(running):
    """FIRST is valid, and its file has been removed."""
    running.path.write_text(FIRST)
    running.reload()
    assert running.accepted() == [FIRST]
    running.path.unlink()
    yield running
    (running.path.rmdir if running.path.is_dir() else lambda: running.path.unlink(True))()


@pytest.mark.parametrize("kind", TOKEN_FILES)
def test_a_file_is_read_as_people_save_it(daemon, kind):
    daemon.path.write_bytes(TOKEN_FILES[kind])
    assert "skipped" not in daemon.reload() and daemon.accepted() == [FIRST, SECOND]


def test_bad_lines_are_skipped_and_only_ten_are_named(daemon):
    bad = [f"Bearer {FIRST}", f"{FIRST} camera", f"{FIRST}\xa0", FIRST * 200]
    daemon.path.write_text("\n".join([*bad * 3, SECOND]))
    log = daemon.reload()
    assert daemon.accepted() == [SECOND]
    assert re.findall(r"skipped .*: line (\d+)", log) == [str(n) for n in range(1, 11)]
    assert "skipped 2 more" in log


def test_tokens_past_the_limit_are_skipped(daemon):
    daemon.path.write_text(f"{SECOND}\n" * 1024 + FIRST)
    assert "line 1025 makes over 1024 tokens" in daemon.reload() and daemon.accepted() == [SECOND]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("# nobody\n"), "read 0 token(s)"),
        (lambda path: path.write_text(f"Bearer {FIRST}"), "read 0 token(s)"),
        (lambda path: path.write_bytes(b"\xff\xfe\0\xd8"), "UTF-16 cannot be read"),
        (lambda path: path.write_text(FIRST.ljust((8 << 20) + 1)), "limit of 8 MiB"),
        (lambda path: path.mkdir(), "Is a directory"),
        (lambda path: path.symlink_to(path), "levels of symbolic links"),
        (lambda path: path.symlink_to("/dev/zero"), "it is a device"),
        (os.mkfifo, "it is a named pipe"),
    ],
)
def test_a_file_that_is_of_no_use_revokes_all_and_leaves_it_closed(daemon, make, words):
    make(daemon.path)
    assert words in daemon.reload()
    assert daemon.accepted() == [] and daemon.status(path="/health/ready") == 200


def test_public_metrics_open_nothing_else_and_not_through_a_proxy(daemon):
    assert daemon.status(path="/metrics") == 200
    for path in ("/metrics/../models", "/v2/models/stats", "/infer"):
        assert daemon.status(path=path) == 401
    for header in ("X-Forwarded-For", "Forwarded"):
        assert daemon.status(None, "/metrics", **{header: ""}) == 401
        assert daemon.status(FIRST, "/metrics", **{header: "unknown"}) == 200
    assert daemon.status(path="/metrics", Host="other.example") == 403


def test_an_optional_file_closes_the_daemon_for_good_and_watch_follows_it(tmp_path):
    path = tmp_path / "tokens"
    with Guarded("--optional-token-file", path, "--watch") as daemon:
        daemon.reload(until="reload finished")
        assert daemon.accepted() == [FIRST, SECOND, None]
        path.write_text(FIRST)
        wait_until(lambda: daemon.accepted() == [FIRST], "a poll")
        assert (
            "security"
            in daemon.request(
                "GET", "/openapi.json", headers={"Authorization": f"Bearer {FIRST}"}
            ).json()
        )
        path.unlink()
        assert "No such file" in daemon.reload() and daemon.accepted() == []
    path.write_text("")
    assert_refuses_to_start("--optional-token-file", path, saying="it has no token")


def test_a_shells_pipes_are_read_once():
    script = (
        f"""exec "$@" --config /dev/stdin --token-file <(echo {FIRST}) <<<'{{"max_queue": 7}}'"""
    )
    with Guarded(prefix=("bash", "-c", script, "bash")) as daemon:
        daemon.reload(until="reload finished")
        assert daemon.accepted() == [FIRST]


def image_variables():
    lines = re.findall(r"^ENV (SACCADE_.*)", (REPOSITORY / "Dockerfile").read_text(), re.MULTILINE)
    return dict(each.split("=") for line in lines for each in shlex.split(line))


@pytest.mark.starting
def test_the_image_makes_a_token_and_prints_it_once():
    tokens = set()
    for log_format in ("text", "json"):
        flags = ("--log-format", log_format, "--log-requests", "all")
        with Guarded(*flags, **image_variables()) as daemon:
            (token,) = re.findall(r"  token    ([0-9a-f]{48})\b", daemon.log())
            daemon.reload(until="reload finished")
            assert daemon.accepted() == [] and daemon.status(token) == 200
            assert (daemon.status(path="/metrics"), daemon.status(path="/ping")) == (401, 200)
            metrics = daemon.request("GET", "/metrics", None, {"Authorization": f"Bearer {token}"})
            assert (daemon.log() + metrics.body.decode()).count(token) == 1
        tokens.add(token)
    assert len(tokens) == 2


@pytest.mark.parametrize(
    ("variables", "accepted"),
    [
        ({"SACCADE_PUBLIC": "true"}, [FIRST, SECOND, None]),
        ({"SACCADE_PUBLIC": "true", "SACCADE_TOKEN": SECOND}, [SECOND]),
        ({"SACCADE_TOKEN_FILE": "tokens", "SACCADE_TOKEN": SECOND}, [FIRST]),
    ],
)
@pytest.mark.starting
def test_the_image_makes_none_if_the_user_has_chosen(tmp_path, variables, accepted):
    (tmp_path / "tokens").write_text(FIRST)
    with Guarded(prefix=("env", "-C", tmp_path), **image_variables(), **variables) as daemon:
        assert daemon.accepted() == accepted
        assert "  token  " not in daemon.log() and SECOND not in daemon.log()
