"""What the simulated runtime's trace shows of streams, staging and memory."""

import itertools
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

from checks import read_manifest, save
from gpu_models import assert_affine, pixels, save_affine
from support import oip, process
from support.daemon import npy, wait_until
from support.metrics import Metrics
from support.pictures import encode, scene
from support.simulation import SimulatedDaemon
from support.superpoint import NARROW, export_random

pytestmark = pytest.mark.simulated
RING_SLOT_BYTES = 512 << 10  # at the default --pinned-memory, 256M


def as_png(array):
    return encode(Image.fromarray(array))


def as_safetensors(array):
    header = {"x": {"dtype": "U8", "shape": array.shape, "data_offsets": [0, array.nbytes]}}
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + array.tobytes()


def exchange(daemon, seed, side=16):
    sent = pixels(seed, side)
    reply = daemon.post(npy(sent), format="npz")
    assert_affine(reply, sent)
    return reply


def exchange_many(daemon, count, clients, side=16):
    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(lambda seed: exchange(daemon, seed, side), range(count)))


def moments_shared(daemon, *kinds):
    """How often steps of all these kinds were under way at once."""
    return sum(
        max(step.start_ns for step in steps) < min(step.end_ns for step in steps)
        for steps in itertools.product(*(daemon.trace(kind) for kind in kinds))
    )


@pytest.mark.parametrize("clients", [1, 6])
def test_copies_overlap_compute_when_there_are_batches_to_overlap(tmp_path, clients):
    delays = {"SIM_COPY_US": "20000", "SIM_KERNEL_US": "3000"}
    with SimulatedDaemon(save_affine(tmp_path), "--max-batch", 1, **delays) as daemon:
        exchange_many(daemon, 5 * clients, clients)
        for kinds in (("in", "kernel"), ("kernel", "out"), ("in", "kernel", "out")):
            assert (moments_shared(daemon, *kinds) > 0) == (clients > 1), kinds


def test_three_batches_are_in_flight_and_the_rest_form_one_behind_them(tmp_path):
    with (
        SimulatedDaemon(save_affine(tmp_path), "--max-batch", 8) as daemon,
        ThreadPoolExecutor(9) as clients,
    ):
        with daemon.kernels_held():
            replies = []
            for count in (1, 2, 3):
                replies.append(clients.submit(exchange, daemon, count))
                wait_until(lambda n=count: len(daemon.trace("replay")) == n, "a launch")
            replies += [clients.submit(exchange, daemon, seed) for seed in range(5)]
            # An idle daemon has by now taken them all in.
            wait_until(lambda: process.is_idle(daemon.process.pid, "saccade-codec"), "decoding")
            assert daemon.request("GET", "/health/ready").status == 200
            assert len(daemon.trace("in")) == 3 and not daemon.trace("out")
        batches = [reply.result().timing()["batch"] for reply in replies]
        assert batches[:3] == [1, 1, 1] and max(batches) > 1


@pytest.mark.parametrize("graphs", [True, False])
def test_superpoint_when_warm_allocates_nothing_and_moves_only_pixels_and_results(tmp_path, graphs):
    path, _ = export_random("pautrat", tmp_path, NARROW)
    manifest = read_manifest(path) | ({} if graphs else {"batch_sizes": [], "max_batch": 1})
    manifest["input"]["warmup"] = [{"width": 160, "height": 120}]
    manifest["head"]["max_keypoints"] = 32
    body, count = encode(scene(160, 120)), 40
    with (
        SimulatedDaemon(
            save(torch.jit.load(path), tmp_path / "m.pt", manifest), "--max-batch", 4
        ) as daemon,
        ThreadPoolExecutor(16) as clients,
    ):
        results = [daemon.infer(body), *clients.map(daemon.infer, [body] * (count - 1))]
        assert not daemon.trace("malloc", "free", "pin", "wait", "capture")
        assert bool(daemon.trace("replay")) == graphs
        assert sum(step.bytes for step in daemon.trace("pin", serving=False)) == 256 << 20
        assert sum(step.bytes for step in daemon.trace("in")) == count * 160 * 120
        returned = sum(array.nbytes for result in results for array in result.values())
        assert sum(step.bytes for step in daemon.trace("out")) == returned


def test_loading_another_model_leaves_the_first_warm(tmp_path):
    paths = save_affine(tmp_path, 600, "first"), save_affine(tmp_path, name="second")
    with SimulatedDaemon(*paths) as daemon:
        assert_affine(daemon.post(npy(pixels(0, 600)), model="first", format="npz"), pixels(0, 600))
        assert not daemon.trace("malloc")


def test_a_new_shape_allocates_once(tmp_path):
    with SimulatedDaemon(save_affine(tmp_path)) as daemon:
        exchange(daemon, 0, side=3000)
        first = len(daemon.trace("malloc"))
        exchange(daemon, 1, side=3000)
        assert 0 < first == len(daemon.trace("malloc"))


def test_items_larger_than_the_ring_cross_in_pieces(tmp_path):
    with SimulatedDaemon(save_affine(tmp_path), "--pinned-memory", "1M") as daemon:
        exchange_many(daemon, 6, clients=3, side=1001)
        assert max(step.bytes for step in daemon.trace("in", "out")) == (1 << 20) // 2 // 64
        assert Metrics.of(daemon).total("saccade_unpinned_bytes_total") >= 6 * 5 * 1001 * 1001


@pytest.mark.parametrize("kind", ["npy", "safetensors", "png", "v2"])
def test_an_item_crosses_from_where_it_was_read_and_its_result_to_where_it_is_sent(tmp_path, kind):
    """Through the ring it would cross in pieces."""
    sent = pixels(0, 1001)
    assert sent.nbytes > RING_SLOT_BYTES
    with SimulatedDaemon(save_affine(tmp_path)) as daemon:
        if kind == "v2":
            reply = oip.outputs_of(
                oip.post(
                    daemon,
                    "affine",
                    oip.in_binary("x", sent[None, :, :, None]),
                    parameters={"binary_data_output": True},
                )
            )
            np.testing.assert_allclose(reply["output0"][0], sent[None] + 1.0, rtol=1e-6)
        else:
            bodies = {"npy": npy, "safetensors": as_safetensors, "png": as_png}
            assert_affine(daemon.post(bodies[kind](sent), format="npz"), sent)
        assert [step.bytes for step in daemon.trace("in", "out")] == [sent.nbytes, 4 * sent.nbytes]
        assert Metrics.of(daemon).total("saccade_unpinned_bytes_total") == 0


def test_an_idle_gpu_is_given_work_before_a_busy_one(tmp_path):
    with (
        SimulatedDaemon(save_affine(tmp_path), SIM_GPUS="90,90") as daemon,
        ThreadPoolExecutor(2) as clients,
    ):
        for turn in range(5):
            with daemon.kernels_held():
                wait_until(lambda: process.is_idle(daemon.process.pid, "saccade-gpu"), "rest")
                replies = []
                for count in (2 * turn + 1, 2 * turn + 2):
                    replies.append(clients.submit(exchange, daemon, count))
                    wait_until(lambda n=count: len(daemon.trace("replay")) == n, "a launch")
            assert all(reply.result() for reply in replies)
            assert {step.gpu for step in daemon.trace("replay")[-2:]} == {0, 1}


def start_request(daemon, body):
    client = socket.create_connection(daemon.address)
    client.sendall(
        b"POST /infer HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body) + body
    )
    return client


def vanish(client):
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, np.int32([1, 0]).tobytes())
    client.close()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_two_gpus_and_clients_that_leave_mid_batch(tmp_path, seed):
    settings = {"SIM_GPUS": "90,86", "SIM_SEED": str(seed), "SIM_COPY_US": "1500"}
    flags = ("--max-batch", 4, "--pinned-memory", "1M")
    with SimulatedDaemon(save_affine(tmp_path), *flags, **settings) as daemon:
        assert daemon.model()["gpus"] == [0, 1]
        with daemon.kernels_held():
            leavers = [start_request(daemon, npy(pixels(n))) for n in range(12)]
            wait_until(lambda: {step.gpu for step in daemon.trace("in")} == {0, 1}, "both GPUs")
            for client in leavers:
                vanish(client)

        def stay_or_leave(n):
            side = (16, 16, 40, 200)[n % 4]
            if n % 3:
                exchange(daemon, n, side)
                return
            copies = daemon.file("trace").stat().st_size
            client = start_request(daemon, npy(pixels(n, side)))
            wait_until(lambda: daemon.file("trace").stat().st_size > copies, "a copy")
            vanish(client)

        with ThreadPoolExecutor(12) as clients:
            list(clients.map(stay_or_leave, range(180)))
        assert {step.gpu for step in daemon.trace("out")} == {0, 1}
        assert daemon.model()["served"]["largest_batch"] > 1
