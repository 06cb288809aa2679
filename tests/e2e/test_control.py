"""Loading at first use, unloading when idle, and doing either by name."""

import shutil
from urllib.parse import quote

import pytest
import torch
from torch import nn

from changing_models import ITEM, ChangingDaemon, Gate, answering, put, value_of
from checks import assert_error, save
from support import process, streams
from support.daemon import npy, wait_until
from support.wire import Wire, head


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("control")
    with ChangingDaemon(folder, "--lazy", "--allow-control") as daemon:
        yield daemon, folder


@pytest.fixture
def folder(shared):
    daemon, folder = shared
    shutil.rmtree(folder)
    folder.mkdir()
    daemon.reload()
    assert not daemon.states() and not daemon.failures()
    return folder


@pytest.fixture
def daemon(shared, folder):
    return shared[0]


def begin_asking(daemon, query):
    wire = Wire(daemon)
    wire.send(head(len(npy(ITEM)), query) + npy(ITEM))
    return wire


def reply_of(wire):
    with wire:
        return wire.reply()


def test_many_requests_wait_for_one_load(daemon, folder):
    gate = Gate(folder / "net.pt")
    put(folder / "unused.pt", b"never read")
    daemon.reload()
    assert daemon.states() == {"net": "unloaded", "unused": "unloaded"}
    start = len(daemon.log())
    waiting = [begin_asking(daemon, "model=net") for _ in range(8)]
    gate.await_reader()
    with waiting.pop():
        assert daemon.states()["net"] == "loading"
    assert_error(daemon.post(npy(ITEM), model="net", timeout_ms=20), 504, "deadline_exceeded")
    assert daemon.request("GET", "/health/ready").status == 200
    gate.give(3)
    assert [value_of(reply_of(wire).json()) for wire in waiting] == [3] * 7
    assert daemon.log()[start:].count("net: loaded") == 1
    assert daemon.states() == {"net": "ready", "unused": "unloaded"}


def test_a_failed_load_answers_all_who_wait_and_is_not_repeated(daemon, folder):
    gate = Gate(folder / "net.pt")
    daemon.reload()
    waiting = [begin_asking(daemon, "model=net") for _ in range(4)]
    gate.await_reader()
    gate.give(answering(1)[:999])
    replies = list(map(reply_of, waiting))
    put(folder / "net.pt", 2)  # which another load would find
    for reply in [*replies, daemon.post(npy(ITEM), model="net")]:
        assert_error(reply, 404, "unknown_model", "cut short")
    put(folder / "net.pt", 1)
    daemon.reload()
    assert daemon.ask("net") == 1 and not daemon.failures()


def test_a_request_falls_to_the_highest_version_that_loads(daemon, folder):
    for version, data in enumerate([1, 2, b"junk"], start=1):
        put(folder / f"net/{version}/model.pt", data)
    daemon.reload()
    assert daemon.ask("net") == 2
    assert [model["state"] for model in daemon.listed()] == ["unloaded", "ready"]


def test_load_takes_only_the_name_that_it_is_given(daemon, folder):
    put(folder / "net.pt", 1)
    put(folder / "other.pt", 2)
    (model,) = daemon.order("load", "model=net", body=answering(9)).json()["models"]
    assert (model["name"], model["state"], model["workers"]) == ("net", "ready", 1)
    assert daemon.states() == {"net": "ready"} and daemon.ask("net") == 1
    put(folder / "net.pt", b"junk")
    assert_error(daemon.order("load", "model=net"), 500, "bad_model", "net.pt")
    assert daemon.ask("net") == 1
    put(folder / "net.pt", 3)
    assert daemon.order("load", "model=net").status == 200 and daemon.ask("net") == 3


def test_a_request_cannot_supply_a_path(daemon, folder, tmp_path):
    put(folder / "net.pt", 1)
    outside = put(tmp_path / "outside.pt", 2)
    names = [outside, outside.with_suffix(""), f"../{tmp_path.name}/outside", "net.pt", "n" * 999]
    for verb in ("load", "unload"):
        for name in names:
            assert_error(daemon.order(verb, f"model={quote(str(name))}"), 404, "unknown_model")
        assert_error(daemon.order(verb, "model=net&version=../1"), 404, "unknown_model")
        assert_error(daemon.order(verb, "model=net&path=x"), 400, "bad_parameter", "'path'")
        assert_error(daemon.order(verb, ""), 400, "bad_parameter", "model=NAME")
    assert not daemon.states()


def test_an_unloaded_model_stays_so_until_it_is_loaded_by_name(daemon, folder):
    put(folder / "net/1/model.pt", 1)
    assert daemon.order("load", "model=net").status == 200
    assert daemon.order("unload", "model=net").json()["models"][0]["state"] == "disabled"
    put(folder / "net/1/model.pt", 3)
    put(folder / "net/2/model.pt", 2)
    daemon.reload()
    assert_error(daemon.post(npy(ITEM), model="net"), 404, "unknown_model", "/models/load")
    assert daemon.order("load", "model=net&version=1").status == 200
    assert [model["state"] for model in daemon.listed()] == ["ready", "disabled"]
    assert daemon.ask("net") == 3


def test_unload_waits_for_the_requests_that_have_begun(daemon, folder):
    put(folder / "net.pt", 1)
    daemon.reload()
    with streams.Duplex(daemon, model="net") as stream, Wire(daemon) as order:
        stream.send(streams.member("before", npy(ITEM)))
        assert value_of(stream.line()) == 1
        order.send(head(0, "model=net").replace(b"/infer", b"/models/unload"))
        wait_until(lambda: daemon.listed("retiring"), "the order")
        stream.finish(streams.member("after", npy(ITEM)) + streams.TAR_END)
        assert value_of(stream.rest()[0]) == 1
        assert order.reply().json()["retiring"] == []


def test_an_idle_model_is_unloaded_and_comes_back(tmp_path):
    put(tmp_path / "net.pt", 1)
    put(tmp_path / "held.pt", 2)
    with (
        ChangingDaemon(tmp_path, "--idle-unload-s", 0.1) as daemon,
        streams.Duplex(daemon, model="held") as stream,
    ):
        stream.send(streams.member("first", npy(ITEM)))
        assert value_of(stream.line()) == 2
        for _ in range(2):
            assert daemon.ask("net") == 1
            wait_until(lambda: daemon.states()["net"] == "unloaded", "the unload")
        assert daemon.states()["held"] == "ready"
        for verb in ("load", "unload"):
            reply = daemon.order(verb, "model=net")
            assert_error(reply, 403, "control_not_allowed", "--allow-control")
        stream.finish()


@pytest.mark.unsanitized
@pytest.mark.cpu_only
def test_two_hundred_loads_and_unloads_leave_nothing_behind(daemon, folder):
    network = nn.Sequential(nn.Conv2d(16, 256, 3), nn.ReLU(), nn.Conv2d(256, 1, 1))
    save(network, folder / "net.pt", trace_with=torch.zeros(1, 16, 4, 4))
    (folder / "net.json").write_text('{"format": 1, "inputs": [{"shape": [16, 4, 4]}]}')
    pid = daemon.process.pid

    def after(cycles):
        for _ in range(cycles):
            assert daemon.order("load", "model=net").json()["models"][0]["proved"]
            assert daemon.order("unload", "model=net").status == 200
        return process.memory_mb(pid), len(process.thread_names(pid)), process.descriptors(pid)

    memory_mb, threads, descriptors = after(20)
    final_mb, final_threads, final_descriptors = after(180)
    # The weights alone would come to 26 MB. The last client's socket may not be closed yet.
    assert final_mb - memory_mb < 3
    assert final_threads == threads and final_descriptors <= descriptors + 1
