"""One client with many items keeps enough of them queued to fill a GPU's batches."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpu_models import pixels, save_affine
from support import oip, streams
from support.daemon import npy, wait_until
from support.gate import catch_up
from support.metrics import Metrics
from support.simulation import SimulatedDaemon

pytestmark = pytest.mark.simulated

BATCH, THREADS, ITEMS = 64, 2, 400
# Three batches on the GPU and one that forms, and an item to and from each codec thread.
DEPTH = 4 * BATCH + 2 * THREADS


def serve(folder, *flags):
    return SimulatedDaemon(save_affine(folder), "--max-batch", BATCH, "--threads", THREADS, *flags)


def assert_settles_at(daemon, depth):
    def in_flight():
        return Metrics.of(daemon).total("saccade_items_in_flight")

    wait_until(lambda: in_flight() >= depth, "the queue to fill")
    catch_up(daemon)
    assert in_flight() == depth


@pytest.mark.parametrize(("max_queue", "depth"), [(1024, DEPTH), (200, 100), (100, 64)])
def test_a_batch_request_fills_them_within_its_part_of_the_queue(tmp_path, max_queue, depth):
    with serve(tmp_path, "--max-queue", max_queue) as daemon, ThreadPoolExecutor(1) as client:
        name = daemon.model()["name"]
        (spec,) = daemon.request("GET", f"/v2/models/{name}").json()["inputs"]
        batch = oip.in_binary(spec["name"], np.zeros((ITEMS, 3, 16, 16), np.float32))
        with daemon.kernels_held():
            reply = client.submit(oip.post, daemon, name, batch)
            assert_settles_at(daemon, depth)
        assert reply.result().status == 200


def test_a_stream_fills_them_once_it_is_under_way(tmp_path):
    files = streams.member("file", npy(pixels(0))) * ITEMS
    with serve(tmp_path) as daemon, streams.Duplex(daemon) as stream:
        stream.send(files)
        for _ in range(ITEMS):
            assert "outputs" in stream.line()
        with daemon.kernels_held():
            stream.finish(files + streams.TAR_END)
            assert_settles_at(daemon, DEPTH)
        assert stream.rest()[-1] == {"done": True, "items": 2 * ITEMS, "failed": 0}
