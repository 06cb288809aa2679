"""NVIDIA's perf_analyzer, unmodified."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zoo

from e2e.checks import assert_close
from support.daemon import PATIENCE_S
from support.pictures import encode, scene

PROGRAM = Path(sys.executable).with_name("perf_analyzer")
# It ends after any three windows in a row that each saw a reply, however unlike their figures.
# --request-count would be simpler, but it loses the replies that come before its window opens.
WINDOWS = ("--measurement-interval", 100, "--stability-percentage", 10**9, "--max-trials", 1000)


def counts(daemon, model):
    (found,) = daemon.request("GET", f"/v2/models/{model}/stats").json()["model_stats"]
    return np.array([found["inference_stats"]["success"]["count"], found["inference_count"]])


def figure(printed, name):
    return int(re.search(rf"{name}: (\d+)", printed)[1])


@pytest.fixture
def analyze(zoo_daemon, tmp_path):
    def run(model, *options, batch=1, data=None):
        """Gives what it printed, and with data its record of each request. Its own data has NaNs,
        which it cannot record."""
        command = [PROGRAM, "-u", zoo_daemon.url.removeprefix("http://"), "-m", model, "-b", batch]
        command += [*WINDOWS, *options]
        if data:
            (tmp_path / "data.json").write_text(json.dumps({"data": [data]}))
            command += ["--input-data", "data.json", "--profile-export-file", "profile.json"]
        before = counts(zoo_daemon, model)
        result = subprocess.run(
            list(map(str, command)),
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )
        printed = result.stdout + result.stderr
        assert result.returncode == 0, printed
        successes, items = counts(zoo_daemon, model) - before
        assert 0 < figure(printed, "Request count") <= successes and items == successes * batch
        if not data:
            return printed, None
        (experiment,) = json.loads((tmp_path / "profile.json").read_text())["experiments"]
        return printed, experiment["requests"]

    return run


@pytest.mark.parametrize(
    ("batch", "options"),
    [
        (1, ["-x", 1]),
        (2, ["--async", "--concurrency-range", 3]),
        (3, ["--input-tensor-format", "json", "--output-tensor-format", "json"]),
        (1, ["-i", "grpc"]),
        (2, ["-i", "grpc", "--async", "--concurrency-range", 3]),
        (2, ["-i", "grpc", "--async", "--streaming", "--concurrency-range", 3]),
        (3, ["-i", "grpc", "--grpc-compression-algorithm", "gzip"]),
    ],
    ids=["sync", "async", "json", "grpc", "grpc async", "grpc streaming", "grpc gzip"],
)
def test_it_gets_the_answers_and_the_statistics(analyze, batch, options):
    item = zoo.pixels(1, 2, 3)
    data = {"image": {"content": item.flatten().tolist(), "shape": item.shape[1:]}}
    printed, requests = analyze("net", *options, batch=batch, data=data)
    for name, expected in zoo.eager(item.repeat(batch, 0)).items():
        found = np.float32([request["response_outputs"][0][name] for request in requests])
        assert_close(found, np.tile(expected.flatten(), (len(requests), 1)))
    successes = figure(printed, "Successful request count")
    assert figure(printed, "Inference count") == successes * batch > 0
    assert re.search(r"Avg request latency: [1-9]\d* usec .*compute infer \d", printed)


@pytest.mark.parametrize(
    ("model", "shape", "batch"),
    [("superpoint-slim", "image:1,16,24", 1), ("rest", "x:3,2", 2)],
    ids=["free sides", "unknown rank"],
)
def test_its_own_data_in_a_given_shape(analyze, model, shape, batch):
    printed, _ = analyze(model, "--shape", shape, batch=batch)
    assert figure(printed, "Inference count") == figure(printed, "Successful request count") * batch


def test_a_triton_folder_with_no_batch_axis(analyze):
    _, requests = analyze("unbatched", data={"INPUT__0": np.arange(6.0).tolist()})
    assert requests[0]["response_outputs"] == [{"OUTPUT__0": [1, 4, 2, 5, 3, 6]}]


def test_as_torchserves_client(analyze, tmp_path):
    """In this mode it records no replies, so the daemon's own counts must tell."""
    (tmp_path / "photo.jpg").write_bytes(encode(scene(24, 16), "JPEG"))
    data = {"TORCHSERVE_INPUT": ["photo.jpg"]}
    printed, _ = analyze("pets", "--service-kind", "torchserve", data=data)
    assert "Service Kind: TORCHSERVE" in printed
