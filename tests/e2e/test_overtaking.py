"""A small request runs beside a large one. Nothing here is timed: the large one waits at a gate."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from checks import save
from support.daemon import Daemon, wait_until
from support.gate import Gate, catch_up, number, numbered, verify, wait_for_codecs
from support.metrics import Metrics
from support.pictures import encode, scene
from support.wire import Wire

pytestmark = pytest.mark.cpu_only
LARGE = 1 << 21


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


@pytest.fixture(scope="module", params=[1, 4], ids=["one thread", "four threads"])
def daemon(gate, request):
    models = [save(gate.model(), gate.path.parent / f"{name}.pt") for name in "ab"]
    with Daemon(*models, "--threads", request.param, "--workers", 1) as daemon:
        verify(daemon, "a", "b")
        yield daemon


@contextlib.contextmanager
def large_one_running(daemon, gate, query="model=a"):
    # What the last item cost sets what the next is expected to, and a small one costs most.
    for name in "ab":
        assert daemon.post(number(0), model=name).status == 200
    with Wire(daemon) as wire:
        gate.close()
        try:
            wire.send(numbered(7, f"{query}&format=npz", LARGE))
            gate.wait_for_arrival()
            yield
        finally:
            gate.open()
        assert (wire.reply().arrays()["output0"] == np.full(LARGE, 7)).all()


@pytest.mark.parametrize("query", [{"model": "a"}, {"model": "a", "priority": 100}, {"model": "b"}])
def test_a_small_request_is_answered_while_a_large_one_runs(daemon, gate, query):
    with large_one_running(daemon, gate):
        assert daemon.infer(number(0, 5), **query)["output0"].tolist() == [0] * 5


def test_it_passes_large_ones_that_wait_but_not_a_higher_priority(daemon, gate):
    with Wire(daemon) as waiting, Wire(daemon) as humble:
        with large_one_running(daemon, gate):
            waiting.send(numbered(8, "model=a&format=npz", LARGE))
            humble.send(numbered(9, "model=a&priority=-1"))
            catch_up(daemon)
            wait_for_codecs(daemon)
            assert daemon.infer(number(0), model="a")["output0"].tolist() == [0]
            assert gate.ran() == [7]
        assert (waiting.reply().status, humble.reply().status) == (200, 200)


def test_it_passes_more_large_ones_than_are_decoded_ahead(daemon, gate):
    with contextlib.ExitStack() as stack:
        waiting = [stack.enter_context(Wire(daemon)) for _ in range(6)]
        with large_one_running(daemon, gate):
            for wire in waiting:
                wire.send(numbered(8, "model=a&format=npz", LARGE))
            wait_until(lambda: Metrics.of(daemon).total("saccade_items_waiting") == 6, "all six")
            wait_for_codecs(daemon)
            assert daemon.infer(number(0), model="a")["output0"].tolist() == [0]
            assert gate.ran() == [7]
        assert [wire.reply().status for wire in waiting] == [200] * 6


def test_a_medium_request_is_overtaken_in_its_turn(daemon, gate):
    with Wire(daemon) as medium:
        with large_one_running(daemon, gate):
            medium.send(numbered(8, "model=a&format=npz", LARGE // 4))
            wait_until(lambda: gate.ran() == [7, 8], "the medium one to run")
            assert daemon.infer(number(0), model="a")["output0"].tolist() == [0]
        assert medium.reply().status == 200


@pytest.mark.unsanitized
def test_yielding_changes_no_bit_of_either_answer(builtin, jpeg):
    large = encode(scene(1600, 1200), "JPEG")
    alone = [builtin.post(body, format="npz").body for body in (large, jpeg)]
    with ThreadPoolExecutor(1) as client:
        running = client.submit(builtin.post, large, format="npz")
        while not running.done():
            assert builtin.post(jpeg, format="npz").body == alone[1]
    assert running.result().body == alone[0]
