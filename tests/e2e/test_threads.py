"""The thread budget, and the workers that share it. Nothing here is timed."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

from checks import assert_close, save
from support import process
from support.daemon import Daemon, npy, wait_until

pytestmark = pytest.mark.cpu_only

ONE_CPU = ("taskset", "-c", str(min(os.sched_getaffinity(0))))


def small_network():
    layers = [nn.Conv2d(2, 8, 3, 2), nn.ReLU(), nn.Conv2d(8, 8, 3, padding=1), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2)).eval()


class Forgetful(nn.Module):
    """Of two runs at once, one would return the other's input."""

    def __init__(self):
        super().__init__()
        self.kept = torch.zeros(1)

    def forward(self, x):
        self.kept = x
        for _ in range(200):
            x = x.tanh()
        return self.kept + 0 * x


class Hungry(nn.Module):
    def forward(self, x):
        scratch = torch.zeros(10 << 20)
        for _ in range(4):
            scratch.add_(1)
        return x + scratch[0]


def at_once(daemon, arrays, **query):
    with ThreadPoolExecutor(8) as clients:
        replies = clients.map(lambda x: daemon.infer(npy(x), **query), arrays.numpy())
        return np.stack([reply["output0"] for reply in replies])


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("flags", "options", "threads"),
    [
        ([], {"prefix": ONE_CPU, "OMP_NUM_THREADS": "64", "MKL_NUM_THREADS": "64"}, 1),
        ([], {"SLURM_CPUS_PER_TASK": "1"}, 1),
        (["--threads", 3, "--workers", 1], {"OMP_NUM_THREADS": "1"}, 3),
    ],
    ids=["affinity", "slurm", "flag"],
)
def test_the_worker_has_exactly_its_budget_of_threads(jpeg, flags, options, threads):
    with Daemon(*flags, "--max-batch", 1, **options) as daemon:
        assert daemon.post(jpeg).status == 200 and daemon.model()["threads"] == threads
        # A team's threads inherit the name of the worker that starts them.
        assert process.thread_names(daemon.process.pid).count("saccade-model") == threads
        assert "for a single request" not in daemon.log()


def test_the_choice_follows_from_the_timings_that_are_logged(identities, tmp_path):
    network, arrays = small_network(), torch.rand(40, 2, 32, 32)
    path = save(network, tmp_path / "small.pt", trace_with=arrays[:1])
    with Daemon(path, identities["bare"], "--threads", 4) as daemon:
        choice = r"small: threads: (\d) for a single request; (\d) workers? under load, since (.*)"
        threads, workers, reasons = re.search(choice, daemon.log()).groups()
        described = daemon.model("small")
        assert (described["lone_threads"], described["workers"]) == (int(threads), int(workers))
        times = {team: float(ms) for ms, team in re.findall(r"([\d.e+]+) ms on (\d)", reasons)}
        assert "4" in times and times[threads] <= 1.17 * min(times.values())
        assert len(times) > 1 and (workers == "4" or min(times.values()) >= 150), reasons
        assert_close(at_once(daemon, arrays, model="small"), network(arrays))

        # One with no example is timed on its first real input, while others wait.
        assert_close(at_once(daemon, arrays, model="bare"), arrays)
        wait_until(lambda: "bare: threads: " in daemon.log(), "its timing")


def test_a_model_is_timed_at_its_first_warm_up_size(tmp_path):
    network = torch.nn.Sequential(torch.nn.Conv2d(1, 16, 3), torch.nn.AdaptiveAvgPool2d(1)).eval()
    sides = {"small": 64, "large": 1024}
    for name, side in sides.items():
        manifest = {"input": {"warmup": [{"width": side, "height": side}]}}
        save(network, tmp_path / f"{name}.pt", manifest)
    with Daemon(tmp_path, "--threads", 2) as daemon:
        found = [
            re.search(rf"{name}: threads: .* ([\d.e+]+) ms on", daemon.log()) for name in sides
        ]
    small_ms, large_ms = (float(match[1]) for match in found)
    assert large_ms > 8 * small_ms  # for 256 times the pixels


def test_narrow_workers_give_the_same_answers_and_never_share_a_stateful_model(tmp_path):
    network, arrays = small_network(), torch.rand(60, 2, 32, 32)
    save(network, tmp_path / "small.pt", trace_with=arrays[:1])
    save(Forgetful(), tmp_path / "keeps.pt")
    with Daemon(tmp_path, "--threads", 3, "--workers", 3, "--kernels", "portable") as daemon:
        assert_close(at_once(daemon, arrays, model="small"), network(arrays))
        assert_close(at_once(daemon, arrays, model="keeps"), arrays)
        assert (daemon.model("small")["workers"], daemon.model("keeps")["workers"]) == (3, 1)


@pytest.mark.unsanitized
def test_two_models_that_each_use_one_narrow_worker_need_not_share_it(tmp_path):
    for name in "ab":
        save(Forgetful(), tmp_path / f"{name}.pt", {"inputs": [{"name": "x", "shape": [4]}]})
    with Daemon(tmp_path, "--lazy", "--threads", 2, "--max-batch", 1) as daemon:
        counts = []
        for name in "ab":
            assert daemon.post(npy(np.ones(4)), model=name).status == 200
            assert daemon.model(name)["workers"] == 1
            counts.append(process.thread_names(daemon.process.pid).count("saccade-model"))
        assert counts[1] == counts[0] + 1


@pytest.mark.unsanitized
def test_an_item_that_fits_alone_is_not_refused_for_another_workers_memory(tmp_path):
    arrays = torch.rand(12, 4)
    path = save(Hungry(), tmp_path / "hungry.pt", {"inputs": [{"name": "x", "shape": [4]}]})
    flags = ["--threads", 2, "--workers", 2, "--max-batch", 1, "--max-memory", "64M"]
    with Daemon(path, *flags) as daemon:
        assert daemon.model()["workers"] == 2
        assert_close(at_once(daemon, arrays), arrays + 4)
