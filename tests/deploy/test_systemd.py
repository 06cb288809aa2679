"""The .deb's units under a real systemd. The tests share one machine, and the last purges it."""

import concurrent.futures
import http.client
import io
import re
import select
import shutil
import threading
from contextlib import closing, contextmanager

import numpy as np
import pillow_heif
import pytest
import torch
from torch import nn

from support.daemon import PATIENCE_S, REPOSITORY, npy, send, wait_until
from support.lease import Lease
from support.namespaces import run
from support.nspawn import booted
from support.pictures import encode, scene

pytestmark = pytest.mark.usefixtures("inside")

SERVICE = "saccade.service"
MODELS = "/var/lib/saccade/models"
UNITS = "/usr/lib/systemd"
ITEM = np.ones((1, 8, 8), np.float32)
PHOTO = encode(scene(160, 120), "JPEG")
TOKEN = "0123456789abcdef0123456789abcdef"
BEARER = {"Authorization": f"Bearer {TOKEN}"}

# A call that the shipped filter would only refuse, perhaps unnoticed, here kills the daemon.
STRICT = """[Service]
SystemCallErrorNumber=
RestartSec=0
"""
# The tests restart it more often than a person would, and on a starved machine.
PATIENT = f"""[Unit]
StartLimitIntervalSec=0
[Service]
Environment=SACCADE_THREADS=2 SACCADE_WORKERS=1 SACCADE_MAX_BATCH=2
WatchdogSec={PATIENCE_S}
"""


@pytest.fixture(scope="module")
def machine(tree, network, deb):
    """The package is installed once systemd runs, as on a real machine."""
    depends = run("dpkg-deb", "--field", deb, "Depends").stdout
    tree.install("dbus-user-session", *(each.split()[0] for each in depends.split(",")))
    shutil.copy(deb, tree / "root/saccade.deb")
    with booted(tree, network) as made:
        for unit in ("system/saccade.service", "system/saccade@.service", "user/saccade.service"):
            made.write(f"/etc/systemd/{unit}.d/checks.conf", STRICT + PATIENT)
        # systemd-nspawn has masked /proc/kmsg already, in a way that a user cannot mount over.
        made.write(
            f"/etc/systemd/user/{SERVICE}.d/nspawn.conf", "[Service]\nProtectKernelLogs=no\n"
        )
        (tree / "usr/sbin/policy-rc.d").unlink(missing_ok=True)
        made.run("dpkg", "--install", "/root/saccade.deb")
        yield made
        assert not [line for line in messages(made) if re.match("saccade.*status=31/SYS", line)]


@pytest.fixture(autouse=True)
def shown_journal(machine):
    """pytest shows it if the test has failed."""
    yield
    print(machine.run("journalctl", "--no-pager", "--lines=40").stdout)


@pytest.fixture
def small(machine):
    """The service, started afresh on a model that loads quickly."""
    machine.run("find", MODELS, "-mindepth", 1, "-delete")
    machine.write(f"{MODELS}/net.pt", adding(1))
    machine.systemctl("restart", SERVICE)
    return machine


def archive(module):
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(module), file)
    return file.getvalue()


class Adds(nn.Module):
    def __init__(self, amount):
        super().__init__()
        self.amount = amount

    def forward(self, x):
        while bool(x.min() == 123):  # for ever
            pass
        return x + self.amount


def adding(amount):
    return archive(Adds(amount))


def connect(port=8000):
    return closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S))


def request(path, body=None, headers=None, port=8000):
    with connect(port) as connection:
        return send(connection, "POST" if body else "GET", path, body, headers)


def added(reply):
    (value,) = np.unique(reply.arrays()["output0"] - ITEM)
    return value


def ask(**options):
    return added(request("/infer?model=net&format=npz", npy(ITEM), **options))


def messages(machine, *matches):
    return [entry["MESSAGE"] for entry in machine.journal(*matches)]


def invocation(machine, unit=SERVICE):
    return machine.show(unit, "InvocationID")


def await_successor(machine, earlier):
    wait_until(lambda: invocation(machine) != earlier, "a restart")
    wait_until(lambda: machine.show(SERVICE, "ActiveState") == "active", "the start")


@contextmanager
def changed(machine, text, unit=SERVICE):
    file = machine.write(f"/etc/systemd/system/{unit}.d/test.conf", text)
    machine.systemctl("daemon-reload")
    try:
        yield
    finally:
        file.unlink()
        machine.systemctl("daemon-reload")


@contextmanager
def under_load():
    """Four clients, two of which keep their connections. None retries, and no request may fail."""
    stop = threading.Event()
    answers = [[] for _ in range(4)]

    def client(number):
        with connect() as connection:
            while not stop.wait(0.01):
                # As any pool does, it first drops a connection that was closed while idle.
                if connection.sock and select.select([connection.sock], [], [], 0)[0]:
                    connection.close()
                reply = send(connection, "POST", "/infer?format=npz", npy(ITEM))
                answers[number].append(added(reply))
                if number % 2:
                    connection.close()

    def await_answer(value):
        def all_have_it():
            for each in clients:
                assert not each.done(), each.exception()
            return all(each[-1:] == [value] for each in answers)

        wait_until(all_have_it, f"every client to get {value}")

    with concurrent.futures.ThreadPoolExecutor(len(answers)) as pool:
        clients = [pool.submit(client, number) for number in range(len(answers))]
        try:
            yield await_answer
        finally:
            stop.set()
        for each in clients:
            each.result()


def test_installed_with_no_configuration_it_reads_every_format_on_loopback(machine, network):
    assert machine.show(SERVICE, "StatusText") == "Serving: 1 loaded, 0 failing"
    assert (
        machine.systemctl("is-enabled", SERVICE, "saccade.socket").stdout.split() == ["enabled"] * 2
    )
    pillow_heif.register_heif_opener()
    for kind in ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "PPM", "AVIF", "HEIF"):
        result = request("/infer", encode(scene(160, 120), kind)).json()
        assert result["model"] == "superpoint-slim" and result["outputs"]["keypoints"], kind
    assert request("/infer?format=png", PHOTO).body.startswith(b"\x89PNG")
    assert b"process_open_fds" in request("/metrics").body
    listening = network.run("ss", "--no-header", "--listening", "--tcp", "--numeric").stdout
    assert [line.split()[3] for line in listening.splitlines()] == ["127.0.0.1:8000"]
    status = machine.run("cat", f"/proc/{machine.show(SERVICE, 'MainPID')}/status").stdout
    assert (
        re.search(r"^Uid:\s+6\d{4}\s", status, re.MULTILINE)
        and "CapBnd:\t0000000000000000" in status
    )
    assert machine.show(SERVICE, "NRestarts") == "0"


def test_the_shipped_units_pass_systemd_analyze(machine):
    for scope, names in (
        ("system", (SERVICE, "saccade.socket", "saccade@.service")),
        ("user", (SERVICE,)),
    ):
        # Away from the checks' own drop-ins, which go by the unit's name.
        for name in names:
            text = (machine.tree / UNITS / scope / name).read_text()
            path = f"/root/{scope}/shipped-{name}"
            machine.write(path, text)
            analyze = ("env", "XDG_RUNTIME_DIR=/root", "systemd-analyze", f"--{scope}")
            verdict = machine.run(*analyze, "verify", f"{UNITS}/{scope}/{name}")
            assert verdict.stdout + verdict.stderr == ""
            if name.endswith(".service"):
                machine.run(*analyze, "security", "--offline=true", "--threshold=20", path)


def test_the_three_services_are_hardened_alike():
    def hardening(name):
        text = (REPOSITORY / "deploy" / "systemd" / name).read_text()
        return text[text.index("# Left out") : text.index("[Install]")]

    assert hardening(SERVICE) == hardening("saccade@.service") == hardening("user/saccade.service")


def test_a_reload_serves_new_models_and_survives_a_bad_one(small):
    started = invocation(small)
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.ConvTranspose2d(16, 8, 2, 2)]
    other = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(128, 5)).eval()
    small.write(f"{MODELS}/other.pt", archive(other))
    small.write(f"{MODELS}/net.pt", adding(2))
    small.write(f"{MODELS}/broken.pt", b"no model")
    small.systemctl("reload", SERVICE)
    wait_until(lambda: small.show(SERVICE, "StatusText") == "Serving: 2 loaded, 1 failing", "it")
    assert (small.show(SERVICE, "ActiveState"), invocation(small), ask()) == ("active", started, 2)
    item = torch.rand(3, 32, 32)
    found = request("/infer?model=other&format=npz", npy(item.numpy())).arrays()["output0"]
    np.testing.assert_allclose(found, other(item[None])[0].detach(), atol=1e-5)

    assert request("/absent").status == 404

    def priority(words):
        entries = small.journal(f"_SYSTEMD_INVOCATION_ID={started}", "SYSLOG_IDENTIFIER=saccade")
        return next((e["PRIORITY"] for e in entries if re.match(words, e["MESSAGE"])), None)

    assert wait_until(lambda: priority("request .*/absent"), "the request's line") == "4"
    assert (priority("saccade .* is ready"), priority(".*broken.pt")) == ("6", "3")


def test_the_filter_is_in_force(small):
    """The same unit, with a program that makes a call which the filter lacks."""
    text = (small.tree / UNITS / "system" / SERVICE).read_text()
    program = "[Service]\nType=oneshot\nRestart=no\nExecStart=\nExecStart=ionice -c 3 true\n"
    small.write("/etc/systemd/system/filtered.service", text + program)
    assert small.systemctl("start", "filtered", check=False).returncode
    wait_until(
        lambda: any("not permitted" in line for line in messages(small, "-t", "filtered")), "EPERM"
    )
    with changed(small, STRICT, "filtered.service"):
        assert small.systemctl("start", "filtered", check=False).returncode
        assert small.show("filtered", "ExecMainStatus") == "31"  # SIGSYS


def test_a_token_file_is_all_that_other_machines_need(small, network):
    everywhere = "[Socket]\nListenStream=\nListenStream=8000\nListenStream=/run/saccade.sock\n"
    tokens = small.write("/etc/saccade/tokens", f"{TOKEN}\n", 0o600)
    try:
        with changed(small, everywhere, "saccade.socket"):
            small.systemctl("restart", "saccade.socket", SERVICE)
            with closing(http.client.HTTPConnection(network.address, 8000)) as remote:
                assert send(remote, "GET", "/models").status == 401
                assert send(remote, "GET", "/models", headers=BEARER).status == 200
            assert request("/models", headers=BEARER | {"Host": "other.example"}).status == 403
            assert ask(headers=BEARER) == 1

            tokens.write_text(f"{TOKEN[::-1]}\n")
            small.systemctl("restart", SERVICE)
            assert request("/models", headers=BEARER).status == 401
            small.run("test", "-S", "/run/saccade.sock")

            tokens.unlink()
            restarts = small.show(SERVICE, "NRestarts")
            assert small.systemctl("restart", SERVICE, check=False).returncode
            assert small.show(SERVICE, "ActiveState") == "failed"
            assert small.show(SERVICE, "ExecMainStatus") == "78"
            assert small.show(SERVICE, "NRestarts") == restarts
            assert "other machines could reach it" in small.show(SERVICE, "StatusText")
    finally:
        tokens.unlink(missing_ok=True)
        small.systemctl("restart", "saccade.socket")


def check_reloads(machine, path, reload, port):
    """The daemon has been started with TOKEN in the file at `path`."""
    other = TOKEN[::-1]

    def accepted():
        choices = {token: {"Authorization": f"Bearer {token}"} for token in (TOKEN, other)}
        choices["nobody"] = {}
        return [k for k, v in choices.items() if request("/models", None, v, port).status == 200]

    def reload_to(*tokens):
        reload()
        wait_until(lambda: accepted() == list(tokens), f"only {tokens} to be valid")

    file = machine.tree / path
    owner = file.stat().st_uid

    def replace(text):
        new = machine.write(f"{path}.new", text, 0o600)
        shutil.chown(new, owner)
        new.rename(file)

    assert accepted() == [TOKEN]
    replace(f"Bearer {TOKEN}\n{other}  # the camera\n")
    reload_to(other)
    file.unlink()
    reload_to()
    replace(TOKEN)
    reload_to(TOKEN)
    file.unlink()
    file.mkdir()
    reload_to()
    file.rmdir()


@pytest.mark.parametrize(("unit", "port"), [(SERVICE, 8000), ("saccade@5.service", 8105)])
def test_a_reload_takes_the_token_file_that_only_root_can_read(small, unit, port):
    small.write("/etc/saccade/gpu5.env", "SACCADE_DEVICE=cpu\n")
    tokens = small.write("/etc/saccade/tokens", TOKEN, 0o600)
    try:
        small.systemctl("restart", unit)
        started, pid = invocation(small, unit), small.show(unit, "MainPID")
        copy = f"/run/{unit.removesuffix('.service')}-tokens"
        uid = small.run("stat", "--format=%u", f"/proc/{pid}").stdout.strip()
        modes = small.run("stat", "--format=%u %a", copy, f"{copy}/tokens", "/etc/saccade/tokens")
        assert modes.stdout.splitlines() == [f"{uid} 700", f"{uid} 600", "0 600"]
        written = small.run("nsenter", "-m", "-t", pid, "touch", f"{copy}/tokens", check=False)
        assert "Read-only file system" in written.stderr

        check_reloads(small, "/etc/saccade/tokens", lambda: small.systemctl("reload", unit), port)
        assert invocation(small, unit) == started
        assert not [line for line in messages(small, "-u", unit) if TOKEN in line]
        small.systemctl("stop", unit)
        assert small.run("test", "-e", copy, check=False).returncode == 1
    finally:
        run("rm", "-rf", tokens)


def test_a_reload_takes_the_first_token_file(small):
    small.systemctl("reload", SERVICE)
    assert ask() == 1
    tokens = small.write("/etc/saccade/tokens", TOKEN, 0o600)
    try:
        small.systemctl("reload", SERVICE)
        wait_until(lambda: request("/models").status == 401, "the reload")
        assert ask(headers=BEARER) == 1
    finally:
        tokens.unlink()


def test_a_chosen_address_is_opened_beside_the_socket_even_if_it_is_the_default(small):
    elsewhere = "[Socket]\nListenStream=\nListenStream=127.0.0.1:8001\n"
    try:
        with (
            changed(small, elsewhere, "saccade.socket"),
            changed(small, "[Service]\nEnvironment=SACCADE_LISTEN=127.0.0.1:8000\n"),
        ):
            small.systemctl("restart", "saccade.socket", SERVICE)
            assert ask(port=8001) == ask(port=8000) == 1
    finally:
        small.systemctl("stop", SERVICE)
        small.systemctl("restart", "saccade.socket")


def test_a_killed_daemon_is_restarted_and_so_is_a_hung_one(small):
    with changed(small, "[Service]\nEnvironment=SACCADE_HANG_TIMEOUT_S=1\nWatchdogSec=4\n"):
        earlier = invocation(small)
        small.systemctl("kill", "--signal=KILL", SERVICE)
        await_successor(small, earlier)
        assert ask() == 1

        earlier = invocation(small)
        assert request("/infer", npy(ITEM * 123)).json()["code"] == "model_hung"
        wait_until(lambda: invocation(small) != earlier, "the watchdog")
    assert any("Watchdog timeout" in line for line in messages(small, f"INVOCATION_ID={earlier}"))
    small.systemctl("restart", SERVICE)
    assert ask() == 1


def test_a_slow_load_outlasts_the_time_to_start(small):
    lease = Lease(small.tree / MODELS / "slow.pt")
    with changed(small, "[Service]\nTimeoutStartSec=6\nRestart=no\n"):
        small.systemctl("restart", "--no-block", SERVICE)
        wait_until(lambda: small.show(SERVICE, "StatusText").startswith("Loading slow"), "it")
        small.run("sleep", 6.5)
        assert small.show(SERVICE, "SubState") == "start"
        lease.give(adding(5))
        assert ask() == 1


def test_neither_a_restart_nor_an_upgrade_under_load_fails_a_request(small):
    with under_load() as await_answer:
        await_answer(1)
        for amount in (2, 3):
            small.write(f"{MODELS}/net.pt", adding(amount))
            small.systemctl("restart", SERVICE)
            await_answer(amount)
        small.write(f"{MODELS}/net.pt", adding(4))
        small.run("dpkg", "--install", "/root/saccade.deb")
        await_answer(4)


def test_the_template_takes_its_gpu_and_port_from_its_name(small):
    unit = "saccade@3.service"
    small.write("/etc/saccade/gpu3.env", "SACCADE_MAX_BATCH=many\n")
    assert small.systemctl("start", unit, check=False).returncode
    assert [small.show(unit, name) for name in ("ActiveState", "ExecMainStatus")] == ["failed", "2"]
    small.write("/etc/saccade/gpu3.env", "CUDA_VISIBLE_DEVICES=\n")
    assert small.systemctl("start", unit, check=False).returncode
    assert [small.show(unit, name) for name in ("ActiveState", "ExecMainStatus")] == [
        "failed",
        "78",
    ]
    assert "--device cuda" in small.show(unit, "StatusText")

    small.write("/etc/saccade/gpu3.env", "SACCADE_DEVICE=cpu\n")
    small.systemctl("start", unit)
    variables = small.run("cat", f"/proc/{small.show(unit, 'MainPID')}/environ").stdout
    assert "CUDA_VISIBLE_DEVICES=3" in variables.split("\0") and ask(port=8103) == ask() == 1


def test_a_user_runs_a_daemon_of_their_own(machine):
    machine.run("useradd", "--create-home", "--uid", 1000, "ada")
    machine.write("/home/ada/.local/share/saccade/models/net.pt", adding(7), 0o600)
    machine.write("/home/ada/.config/saccade/saccade.env", "SACCADE_LISTEN=127.0.0.1:8200\n")
    machine.write("/home/ada/.config/saccade/tokens", TOKEN, 0o600)
    machine.run("chown", "-R", "ada:", "/home/ada")
    machine.run("loginctl", "enable-linger", "ada")
    machine.systemctl("start", "user@1000.service")
    as_ada = ("setpriv", "--reuid=ada", "--regid=ada", "--clear-groups")
    systemctl = (*as_ada, "env", "XDG_RUNTIME_DIR=/run/user/1000", "systemctl", "--user")
    machine.run(*systemctl, "start", "saccade")
    assert ask(port=8200, headers=BEARER) == 7 and request("/models", port=8200).status == 401
    machine.write("/home/ada/.local/share/saccade/models/net.pt", adding(8))
    machine.run(*systemctl, "reload", "saccade")
    wait_until(lambda: ask(port=8200, headers=BEARER) == 8, "the reload")
    tokens = "/home/ada/.config/saccade/tokens"
    check_reloads(machine, tokens, lambda: machine.run(*systemctl, "reload", "saccade"), 8200)
    machine.run(*systemctl, "stop", "saccade")


def test_a_purge_stops_everything_and_keeps_the_models(small, network):
    small.run("dpkg", "--purge", "saccade")
    assert network.run("ss", "--no-header", "--listening", "--tcp").stdout == ""
    assert small.systemctl("list-unit-files", "--no-legend", "saccade*", check=False).stdout == ""
    assert not list((small.tree / "etc/systemd/system").glob("*.wants/saccade*"))
    assert (small.tree / MODELS / "net.pt").exists()
