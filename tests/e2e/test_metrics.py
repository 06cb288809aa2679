"""GET /metrics, against the requests that were sent, /proc, promtool and the manual."""

import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from checks import assert_error, save
from support import process
from support.daemon import DEVICE, REPOSITORY, Daemon, wait_until
from support.lease import Lease
from support.metrics import Metrics
from support.wire import Wire, head

MANUAL = (REPOSITORY / "docs" / "monitoring.md").read_text()
ALERTS = REPOSITORY / "deploy" / "compose" / "prometheus" / "alerts.yml"
# A file's name, and the label that it gets.
ODD_NAMES = {
    b'a"b\\c\nd': 'a"b\\c\nd',
    b"caf\xc3\xa9\xff": "café\\xff",
    b"caf\xc3\xa9\xfe": "café\\xfe",
}
LIMITS = ["--max-memory", "1G", "--max-spill", "3M", "--max-queue", "77", "--max-connections", "99"]


class Scale(torch.nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x * self.factor


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measured")
    for name in ("bare", "swapped"):
        save(Scale(2.0), folder / f"{name}.pt", {"input": {"color": "rgb"}})
    for name in ODD_NAMES:
        shutil.copy(folder / "bare.pt", folder / os.fsdecode(name + b".pt"))
    return folder


@pytest.fixture(scope="module")
def daemon(folder):
    # As for ChangingDaemon: the simulated GPU must not take the reload for a mistake.
    with Daemon(folder, *LIMITS, SIM_FOLDER=os.devnull) as daemon:
        daemon.at_start = Metrics.of(daemon)
        yield daemon


@pytest.fixture
def promtool():
    path = shutil.which("promtool") or shutil.which(REPOSITORY / ".deps" / "bin" / "promtool")
    if not path:
        assert not os.environ.get("CI") or DEVICE != "cpu", "scripts/packages.sh test fetches it"
        pytest.skip("promtool is not installed")

    def run(*arguments, text=""):
        result = subprocess.run([path, *arguments], input=text.encode(), capture_output=True)
        assert result.returncode == 0, result

    return run


def growth(before, after):
    def grew(name, **labels):
        return after.total(name, **labels) - sum(before.series(name, **labels).values())

    return grew


def test_promtool_accepts_the_metrics_and_the_manuals_examples(daemon, jpeg, promtool, tmp_path):
    assert daemon.post(jpeg, model="bare").status == 200
    promtool("check", "metrics", text=Metrics.of(daemon).text)
    (config,) = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
    (tmp_path / "config").write_text(config)
    promtool("check", "config", "--syntax-only", tmp_path / "config")
    promtool("check", "rules", ALERTS)


def test_the_manual_lists_every_metric_and_no_other(daemon):
    types = daemon.at_start.types
    assert dict(re.findall(r"^\| `(\w+)` \| (counter|gauge|histogram) ", MANUAL, re.M)) == types
    text = MANUAL + ALERTS.read_text()
    named = {name.removesuffix("_bucket") for name in re.findall(r"\bsaccade_\w+", text)}
    assert named <= set(types)


def test_series_start_at_zero(daemon):
    total = daemon.at_start.total
    for code in ("ok", "queue_full", "internal", "deadline_exceeded"):
        assert total("saccade_requests_total", route="/infer", code=code) == 0
    assert total("saccade_items_total", model="bare", code="ok") == 0
    assert total("saccade_stage_duration_seconds_count", model="bare", stage="queue") == 0
    assert total("saccade_batch_size_count", model="bare") == 0


def test_counts_and_times_are_those_that_the_clients_saw(daemon, jpeg):
    before = Metrics.of(daemon)
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: daemon.post(jpeg, model="bare", format="npz"), range(40)))
    assert daemon.post(jpeg[:100], model="bare").json()["code"] == "bad_image"
    assert daemon.post(jpeg, model="absent").status == 404
    assert daemon.request("GET", "/infer").status == 405
    after = Metrics.of(daemon)
    grew = growth(before, after)

    for status, code, count in [
        ("200", "ok", 40),
        ("400", "bad_image", 1),
        ("404", "unknown_model", 1),
        ("405", "method_not_allowed", 1),
    ]:
        assert grew("saccade_requests_total", route="/infer", status=status, code=code) == count
    assert grew("saccade_request_duration_seconds_count", route="/infer") == 43
    assert 40 * len(jpeg) + 100 <= grew("saccade_received_bytes_total") <= 41 * len(jpeg) + 100
    bodies = sum(len(reply.body) for reply in replies)
    assert bodies < grew("saccade_sent_bytes_total", route="/infer") < bodies + 43 * 1000
    assert grew("saccade_items_total", model="bare", code="ok") == 40
    assert grew("saccade_items_total", model="bare", code="bad_image") == 1
    assert grew("saccade_items_total") == 41

    timings = [reply.timing() for reply in replies]
    for stage in ("decode", "queue", "model", "encode"):
        assert grew("saccade_stage_duration_seconds_count", stage=stage) == 40
        seconds = sum(timing[stage] for timing in timings) / 1000
        found = grew("saccade_stage_duration_seconds_sum", stage=stage)
        assert found == pytest.approx(seconds, abs=40e-6)
    assert grew("saccade_batch_size_sum") == 40
    assert grew("saccade_batch_size_count") == round(sum(1 / each["batch"] for each in timings))
    assert after.total("saccade_items_in_flight") == after.total("saccade_items_waiting") == 0


def test_a_client_that_leaves_is_counted(daemon):
    def cancelled():
        return Metrics.of(daemon).total("saccade_requests_total", status="499", code="cancelled")

    before = cancelled()
    with Wire(daemon) as wire:
        wire.send(head(1000, extra="Expect: 100-continue\r\n"))
        assert wire.reply().status == 100
        wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    wait_until(lambda: cancelled() == before + 1, "the count")


def test_every_route_has_a_label_and_no_other_path_does(daemon):
    table = (REPOSITORY / "server" / "routes" / "routes.c").read_text()
    routes = set(re.findall(r'^\s*\{"(/[^"]*)"', table.partition("absent_routes")[0], re.MULTILINE))
    before = Metrics.of(daemon)
    for path in ("/wp-admin", "/infer/x", '/a"b'):
        assert daemon.request("GET", path).status == 404
    after = Metrics.of(daemon)
    assert after.values("saccade_requests_total", "route") == routes | {"other"}
    assert growth(before, after)("saccade_requests_total", route="other", code="not_found") == 3


def test_odd_names_stay_text_and_stay_apart(daemon):
    names = daemon.at_start.values("saccade_model_info", "model")
    assert names == {"bare", "swapped", *ODD_NAMES.values()}


def test_limits_and_the_process(daemon):
    with Wire(daemon), Wire(daemon):
        total, pid = Metrics.of(daemon).total, daemon.process.pid
        assert total("saccade_connections") >= 3
        assert total("process_open_fds") == pytest.approx(process.descriptors(pid), abs=2)
    assert total("saccade_memory_limit_bytes") == 1 << 30
    assert total("saccade_spill_limit_bytes") == 3 << 20
    assert (total("saccade_items_limit"), total("saccade_connections_limit")) == (77, 99)
    assert (total("saccade_ready"), total("saccade_models_loaded")) == (1, 5)
    assert total("process_threads") == pytest.approx(len(process.thread_names(pid)), abs=2)
    resident_mb = total("process_resident_memory_bytes") / 2**20
    assert resident_mb == pytest.approx(process.memory_mb(pid), rel=0.1)
    cpu_s = process.cpu_ticks(pid) / os.sysconf("SC_CLK_TCK")
    assert total("process_cpu_seconds_total") == pytest.approx(cpu_s, abs=0.3)
    assert 0 < time.time() - total("process_start_time_seconds") < 3600


def test_head_old_clients_and_a_body(daemon):
    with Wire(daemon) as wire:
        for line in ("HEAD /metrics HTTP/1.1", "GET /metrics HTTP/1.0"):
            wire.send(f"{line}\r\nHost: localhost\r\n\r\n".encode())
            assert wire.reply().headers["Content-Type"].startswith("text/plain; version=0.0.4")
        assert Metrics(wire.file.read().decode()).types == daemon.at_start.types
    assert_error(daemon.request("GET", "/metrics", b"x"), 400, "bad_request", "no body")


def test_counters_outlast_a_reload(daemon, folder, jpeg, tmp_path):
    old = daemon.post(jpeg, model="swapped").json()["digest"]
    before = Metrics.of(daemon)
    assert before.values("saccade_model_info", "digest", model="swapped") == {old}
    save(Scale(3.0), tmp_path / "new.pt", {"input": {"color": "rgb"}}).rename(folder / "swapped.pt")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: Metrics.of(daemon).total("saccade_model_unloads_total"), "the swap")
    new = daemon.post(jpeg, model="swapped").json()["digest"]
    after = Metrics.of(daemon)
    assert after.values("saccade_model_info", "digest", model="swapped") == {new} != {old}
    assert after.total("saccade_items_total", model="swapped", code="ok") == 2
    assert growth(before, after)("saccade_model_loads_total") == 1


def test_it_answers_while_models_load(tmp_path):
    """The daemon cannot get past opening this library until the lease ends."""
    gate = Lease(tmp_path / "gate.so")
    address = tmp_path / "socket"
    with Daemon("--op-library", gate.path, listen=f"unix:{address}", wait=False) as daemon:
        daemon.expected_status = 1
        try:
            wait_until(address.exists, "the socket")
            curl = ["curl", "-s", "--retry", "5", "--retry-connrefused", "--unix-socket", address]
            text = subprocess.check_output([*curl, "http://localhost/metrics"], text=True)
            probe = subprocess.check_output(
                [*curl[:2], *curl[-2:], "http://localhost/health/ready"]
            )
        finally:
            gate.give()
        daemon.process.wait()
        assert Metrics(text).total("saccade_ready") == 0
        assert b"not_ready" in probe and "not_ready" not in daemon.log()
