"""infer_many: its order, its bounds, and how it ends."""

import contextlib
import itertools
import queue
import signal
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import saccade
from client_helpers import (
    Proxy,
    answer,
    client_threads,
    cut_short,
    forward,
    number_of,
    numbered,
    replies,
    save,
)
from command_helpers import run_python
from saccade.client import window
from support.daemon import PATIENCE_S, Daemon, wait_until
from support.gate import Gate, verify
from support.metrics import Metrics
from support.pictures import as_given, scene

MAX_QUEUE = 12


class Grow(torch.nn.Module):
    def forward(self, x):
        return x.repeat(1, 100_000)


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


@pytest.fixture(scope="module")
def daemon(gate):
    folder = gate.path.parent
    models = {"gated": gate.model(), "echo": torch.nn.Identity(), "grow": Grow()}
    paths = [save(module, folder / f"{name}.pt") for name, module in models.items()]
    with Daemon(*paths, *Gate.FLAGS, "--max-queue", MAX_QUEUE) as daemon:
        verify(daemon, "gated")
        yield daemon


@pytest.fixture
def client(daemon):
    with saccade.Client(daemon.url, model="echo") as client:
        yield client
    wait_until(lambda: not client_threads(), "the client's threads to end")


def wait_for_queue(daemon, count):
    def waiting():
        return Metrics.of(daemon).total("saccade_items_waiting", model="gated")

    wait_until(lambda: waiting() == count, f"{count} items in the queue")


class Source:
    """Endless numbers from 1, which counts how far it has been read."""

    def __init__(self, size=1):
        self.size, self.drawn = size, 0

    def __iter__(self):
        while True:
            self.drawn += 1
            yield numbered(self.drawn, self.size)


def test_results_keep_the_order_of_the_items_and_not_of_the_replies(daemon):
    overtaken = threading.Event()

    def late(handler):
        assert overtaken.wait(PATIENCE_S)
        forward(handler)

    def early(handler):
        forward(handler)
        overtaken.set()

    with Proxy(daemon, late, late, late, early) as proxy, saccade.Client(proxy.url) as client:
        results = client.infer_many(map(numbered, range(40)), model="echo", concurrency=8)
        assert list(map(number_of, results)) == [*range(40)]
    assert len(proxy.paths) == 40 and len(set(proxy.ports)) <= 8


def test_no_items_give_no_results(client):
    assert list(client.infer_many([])) == []


def test_items_form_batches_and_give_pytorchs_answers(tmp_path):
    torch.manual_seed(0)
    network = torch.nn.Conv2d(3, 2, 3)
    images = [scene(16, 16, seed) for seed in range(12)]
    flags = "--max-batch", 4, "--max-wait-ms", 10_000, "--threads", 1, "--kernels", "off"
    with Daemon(save(network, tmp_path / "a.pt"), *flags) as daemon:
        results = list(saccade.Client(daemon.url).infer_many(images))
    assert max(result.batch_size for result in results) == 4
    for image, result in zip(images, results, strict=True):
        expected = network(torch.from_numpy(as_given(image, "rgb"))).detach()
        np.testing.assert_allclose(result["output0"], expected, atol=1e-5)


def test_a_result_does_not_wait_for_the_next_item(client):
    frames = queue.SimpleQueue()
    results = client.infer_many(map(numbered, iter(lambda: frames.get(timeout=PATIENCE_S), None)))
    for value in range(5):
        frames.put(value)
        assert number_of(next(results)) == value
    frames.put(None)
    assert list(results) == []


def test_a_source_may_reuse_its_array_or_its_file(client, tmp_path):
    def frames():
        frame = numbered(0, 300_000)
        for value in range(1, 21):
            frame[:] = value
            np.save(tmp_path / "frame.npy", frame)
            yield frame if value % 2 else tmp_path / "frame.npy"

    for value, result in enumerate(client.infer_many(frames(), concurrency=8), 1):
        assert (result["output0"] == value).all()
    assert value == 20


@pytest.mark.parametrize(
    ("size", "options", "most"),
    [
        (1, {"concurrency": 1}, 1),
        (1, {"concurrency": 6}, 6),
        (100_000, {"max_bytes": 1}, 1),
        (100_000, {"max_bytes": 1_500_000}, 3),
        (1, {"max_bytes": 1_500_000, "model": "grow"}, 3),
    ],
)
def test_it_reads_ahead_up_to_its_bounds_and_no_further(client, size, options, most):
    source = Source(size)
    results = client.infer_many(source, **options)
    assert source.drawn == 0
    for taken in range(1, 21):
        assert number_of(next(results)) == taken
        if taken > window.FIRST_WIDTH:  # By now it knows how large a result is.
            wait_until(lambda: source.drawn >= taken + most, "reading ahead")  # noqa: B023
            time.sleep(0.002)  # Only a failure needs this.
            assert source.drawn <= taken + most


def test_it_keeps_no_result_that_it_has_handed_back(client):
    results = client.infer_many(Source(), concurrency=4)
    taken = [weakref.ref(next(results)["output0"]) for _ in range(20)]
    wait_until(lambda: not any(ref() is not None for ref in taken[:-1]), "results to be freed")


def test_an_items_error_comes_in_its_place(client, tmp_path):
    (text := tmp_path / "notes.jpg").write_text("not a picture")
    items = [numbered(1), text, tmp_path / "missing", None, b"", numbered(2)]
    first, *errors, last = client.infer_many(items, return_errors=True)
    assert (number_of(first), number_of(last)) == (1, 2)
    codes = [getattr(error, "code", type(error)) for error in errors]
    assert codes == ["unsupported_format", saccade.InputError, saccade.InputError, "empty_body"]
    assert not any(error.__traceback__ or error.__context__ for error in errors)

    results = client.infer_many(items)
    assert number_of(next(results)) == 1
    with pytest.raises(saccade.ServerError, match="looks like text") as caught:
        next(results)
    assert sys.version_info < (3, 11) or caught.value.__notes__ == [f"for item 1, {text}"]


@pytest.mark.parametrize("parameters", [{"model": "none"}, {"max_sid": 1}])
def test_an_error_that_every_item_would_get_is_raised(client, parameters):
    with pytest.raises(saccade.ServerError):
        next(client.infer_many(Source(), return_errors=True, **parameters))


def test_a_sources_exception_comes_after_its_results(client):
    def source():
        yield from map(numbered, range(3))
        raise OSError("the camera is unplugged")

    results = client.infer_many(source(), return_errors=True)
    assert [number_of(next(results)) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(OSError, match="unplugged"):
        next(results)


def test_a_wrong_call_fails_at_once(client, tmp_path):
    for one in ("photos", tmp_path, b"bytes", {"a": [1]}):
        with pytest.raises(saccade.SaccadeError, match="many items"):
            client.infer_many(one)
    with pytest.raises(saccade.SaccadeError, match="concurrency"):
        client.infer_many([], concurrency=0)


@contextlib.contextmanager
def under_way(client, daemon, gate):
    """Endless results, of which the first is in hand and the next are held in the daemon."""
    held = threading.Event()

    def source():
        yield numbered(1)
        assert held.wait(PATIENCE_S)
        yield from map(numbered, itertools.count(2))

    results = [client.infer_many(source(), model="gated", concurrency=4)]
    assert number_of(next(results[0])) == 1
    with gate.holding(daemon, "model=gated"):
        held.set()
        wait_for_queue(daemon, 4)
        yield results
        wait_for_queue(daemon, 0)
        wait_until(lambda: not client_threads(), "the client's threads to end")
    assert gate.ran() == []


def test_dropping_the_results_cancels_their_items(client, daemon, gate):
    with under_way(client, daemon, gate) as results:
        results.clear()
    assert number_of(client.infer(numbered(5))) == 5


def test_ctrl_c_cancels_them(client, daemon, gate):
    def interrupt():
        main = threading.main_thread().ident
        wait_until(lambda: ready and sys._current_frames()[main].f_code.co_name == "wait", "a wait")
        signal.pthread_kill(main, signal.SIGINT)

    ready = False
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with under_way(client, daemon, gate) as results, ThreadPoolExecutor(1) as other:
        other.submit(interrupt)
        with pytest.raises(KeyboardInterrupt):
            ready = True
            next(results[0])
    signal.signal(signal.SIGINT, previous)
    assert number_of(client.infer(numbered(5))) == 5


def test_closing_the_client_cancels_them(client, daemon, gate):
    with under_way(client, daemon, gate) as results:
        client.close()
        with pytest.raises(saccade.SaccadeError, match="closed"):
            next(results[0])


def test_python_exits_though_a_source_waits_for_ever(daemon):
    script = """if True:
        import threading, saccade
        def camera():
            yield [1]
            threading.Event().wait()
        results = saccade.Client(model="echo").infer_many(camera())
        print(next(results)["output0"])
    """
    done = run_python("-W", "error", "-c", script, SACCADE_URL=daemon.url)
    assert (done.returncode, done.stdout, done.stderr) == (0, "[1]\n", "")


def test_a_full_queue_loses_and_repeats_nothing(client, daemon, gate, monkeypatch):
    monkeypatch.setattr(window, "FIRST_WIDTH", MAX_QUEUE + 2)
    values = [*range(1, 41)]
    refused = replies(daemon, "queue_full")
    with ThreadPoolExecutor(1) as other:
        with gate.holding(daemon, "model=gated"):
            done = other.submit(list, client.infer_many(map(numbered, values), model="gated"))
            wait_until(lambda: replies(daemon, "queue_full") > refused + 1, "503s")
            with pytest.raises(saccade.ServerError) as caught:
                saccade.Client(daemon.url, retry_s=0).infer(numbered(99), model="gated")
        assert list(map(number_of, done.result())) == values
    assert (caught.value.status, caught.value.code) == (503, "queue_full")
    assert sorted(gate.ran()) == values


def test_503s_narrow_the_window(daemon, monkeypatch):
    monkeypatch.setattr(window, "CALM_S", PATIENCE_S)
    source, together = Source(), threading.Barrier(window.FIRST_WIDTH)

    def busy(handler):
        together.wait(PATIENCE_S)
        answer(503, Retry_After="0")(handler)

    with (
        Proxy(daemon, *[busy] * 2 * together.parties) as proxy,
        saccade.Client(proxy.url) as client,
    ):
        for taken, _ in zip(range(1, 21), client.infer_many(source, model="echo"), strict=False):
            assert source.drawn <= max(taken + 1, window.FIRST_WIDTH)


def test_abandoning_it_ends_a_wait_to_retry(daemon):
    with Proxy(daemon, forward, answer(503, Retry_After="3000")) as proxy:
        with saccade.Client(proxy.url, model="echo", retry_s=5000) as client:
            results = client.infer_many(Source(), concurrency=1)
            next(results)
            wait_until(lambda: len(proxy.paths) == 2 and client._transport._idle, "the 503")
        wait_until(lambda: not client_threads(), "the client's threads to end")
    assert len(proxy.paths) == 2


def test_dropped_connections_lose_and_repeat_no_result(daemon):
    def drop_if_kept(handler):
        kept = hasattr(handler, "old")
        handler.old = True
        (cut_short if kept else forward)(handler)

    with Proxy(daemon, *[drop_if_kept] * 99) as proxy, saccade.Client(proxy.url) as client:
        results = client.infer_many(map(numbered, range(30)), model="echo", concurrency=4)
        assert list(map(number_of, results)) == [*range(30)]
    assert len(proxy.paths) > 30
