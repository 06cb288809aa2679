"""saccade doctor, as a user runs it. Its thresholds are tried on made-up figures in tests/unit."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import torch
from torch import nn

from checks import processor_tiers, run_daemon, save
from support import networks
from support.daemon import BUILTIN_FILE, DEVICE, PATIENCE_S, Daemon, environment

pytestmark = pytest.mark.answers

BRIEF = ("--threads", 1, "--max-batch", 1)


def doctor(*arguments, status=0, **variables):
    result = run_daemon("doctor", "--json", *BRIEF, *arguments, **variables)
    assert result.returncode == status, result.stderr
    report = json.loads(result.stdout)
    return report | {"models": {model["name"]: model for model in report["models"]}}


def findings(part, code):
    return [finding for finding in part["findings"] if finding["code"] == code]


class Pair(nn.Module):
    def forward(self, left, right):
        return left @ right


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return save(Pair(), tmp_path_factory.mktemp("pair") / "pair.pt")


@pytest.mark.unsanitized
@pytest.mark.cpu_only
def test_it_names_the_transposed_convolution_of_a_model_with_no_example(tmp_path):
    # The grid is smaller than 8x8x8 only to save time.
    path = save(networks.Unpatch(channels_last=False), tmp_path / "unpatch.pt")
    model = doctor(path, "--shape", "256,4,4,4", "--kernels", "off")["models"]["unpatch"]
    top = model["operators"][0]
    assert (top["name"], top["kernel"]) == ("conv_transpose3d", "matrix_product")
    assert top["inputs"] == "[1, 256, 4, 4, 4], [256, 8, 16, 16, 16]"
    assert top["flop"] == 2 * 4**3 * 256 * 8 * 16**3
    assert top["gflops"] == pytest.approx(top["flop"] / top["ms"] / 1e6, rel=1e-4)
    assert {finding["operator"] for finding in model["findings"]} == {"conv_transpose3d"}
    assert ".contiguous()" in findings(model, "rerouted_operator")[0]["advice"]


def test_it_says_in_words_what_it_did_about_a_permute(tmp_path):
    model = networks.Unpatch(channels_last=True, channels=4)
    path = save(model, tmp_path / "a\x1b[31m\nb.pt", trace_with=torch.ones(1, 2, 2, 2, 4))
    result = run_daemon("doctor", path, *BRIEF)
    text = " ".join(result.stdout.split())
    assert result.returncode == 0, result.stderr
    assert re.search(
        r"conv_transpose3d on \[1, 4, 2, 2, 2\].* makes its permuted input dense", text
    )
    assert "call .contiguous()" in text and "GFLOP/s" in text
    assert "\x1b" not in result.stdout and r"model a\x1b[31m\x0ab" in result.stdout
    assert ("CUDA graphs were not used" in text) == (DEVICE != "cpu")
    assert ("gpu cuda:0: " in text) == (DEVICE != "cpu")


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zoo")
    modules = {
        "resnet18": networks.resnet18(),
        "depthwise": networks.depthwise(),
        "vit": networks.Vit().eval(),
        "wide_pool": nn.Sequential(nn.Conv2d(3, 2, 1), nn.MaxPool2d(15, 1, dilation=2)),
    }
    for name, module in modules.items():
        save(module, folder / f"{name}.pt", trace_with=torch.ones(1, 3, 64, 64))
    tier = processor_tiers()[-1]  # By name, so that a busy machine cannot switch them off.
    return modules, doctor(folder, BUILTIN_FILE, "--shape", "160x128", "--kernels", tier)["models"]


@pytest.mark.unsanitized
@pytest.mark.cpu_only
def test_only_the_slow_model_raises_an_alarm(zoo):
    alarms = {name: findings(model, "slow_operator") for name, model in zoo[1].items()}
    (alarm,) = alarms.pop("wide_pool")
    assert alarm["operator"] == "max_pool2d" and "one pass for each axis" in alarm["advice"]
    assert alarms == {"resnet18": [], "depthwise": [], "vit": [], "superpoint-slim": []}


@pytest.mark.unsanitized
@pytest.mark.cpu_only
@pytest.mark.parametrize("name", ["resnet18", "depthwise", "vit"])
def test_it_counts_the_arithmetic_that_pytorch_counts(zoo, name):
    # PyTorch's counter does not know the fused forms of attention.
    with (
        torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH),
        torch.autograd.profiler.profile(with_flops=True) as counter,
    ):
        zoo[0][name](torch.ones(1, 3, 128, 160))
    products = [event for event in counter.function_events if re.search("conv2d|mm$", event.name)]
    model = zoo[1][name]
    assert sum(row["flop"] or 0 for row in model["operators"]) == sum(e.flops for e in products)
    assert model["input"] == "the 160x128 RGB image" and model["peak_gflops"] > 0


@pytest.mark.unsanitized
@pytest.mark.cpu_only
def test_it_times_the_kernels_that_are_served(zoo):
    model = zoo[1]["superpoint-slim"]
    assert {row["kernel"] for row in model["operators"] if row["name"] == "conv2d"} == {"saccade"}
    assert (model["lone_threads"], model["workers"]) == (1, 1)


@pytest.mark.cpu_only
def test_it_shows_the_machine_and_takes_a_shape_for_each_input(pair):
    inherited = {"SLURM_CPUS_PER_TASK": "1", "OMP_NUM_THREADS": "64", "KMP_ODD": 'a"\n\udcff'}
    report = doctor(pair, "--shape", "right=5,7", "--shape=left=3,5", **inherited)
    cpu, openmp = report["cpu"], report["openmp"]
    assert (cpu["allowed"], cpu["slurm"], cpu["affinity"]) == (1, 1, len(os.sched_getaffinity(0)))
    assert cpu["tier"] == processor_tiers()[-1]
    assert report["memory"]["total_bytes"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf(
        "SC_PAGESIZE"
    )
    assert len(openmp["runtimes"]) == 1 and Path(openmp["runtimes"][0]).is_file()
    assert openmp["variables"]["KMP_ODD"] == 'a"\n\ufffd'
    assert "KMP_BLOCKTIME" not in openmp["variables"]  # which saccade sets itself
    assert "OMP_NUM_THREADS=64" in findings(report, "inherited_threads")[0]["message"]
    assert report["gpu"]["devices"] == [] and "--device" in report["gpu"]["why_none"]
    (product,) = (row for row in report["models"]["pair"]["operators"] if row["flop"])
    assert (product["inputs"], product["flop"]) == ("[1, 3, 5], [1, 5, 7]", 2 * 3 * 5 * 7)


@pytest.mark.cpu_only
@pytest.mark.parametrize("shape", ["", "3,,4", "0,4", "-1", "3x4x5", "1," * 7 + "1", "99999,99999"])
def test_a_malformed_shape_is_a_usage_error(shape):
    result = run_daemon("doctor", "--shape", shape)
    assert (result.returncode, result.stdout) == (2, "") and "256,8,8,8" in result.stderr


@pytest.mark.cpu_only
def test_an_image_that_the_daemon_would_refuse_is_not_made():
    result = run_daemon("doctor", "--shape", "64x64", "--max-pixels", 4000)
    assert result.returncode == 1 and "--max-pixels" in result.stderr


@pytest.mark.cpu_only
def test_a_model_that_cannot_be_timed_is_explained_beside_the_rest(tmp_path):
    class Lone(nn.Module):
        def forward(self, left):
            return left.view(1, 99)

    class Three(nn.Module):
        def forward(self, left, other):
            return left + other

    paths = [save(kind(), tmp_path / f"{kind.__name__}.pt") for kind in (Lone, Three)]
    paths += [save(nn.Identity(), tmp_path / "input.pt")]
    report = doctor(*paths, "--shape", "left=3,5", status=1)
    errors = {name: model["error"] for name, model in report["models"].items()}
    assert "the model refused the array float32[3, 5]" in errors["Lone"]
    assert "does not show the shape of other" in errors["Three"]
    assert "there is no input left; it takes input" in errors["input"]


@pytest.mark.cpu_only
def test_the_machine_is_reported_even_if_no_model_loads(tmp_path):
    result = run_daemon("doctor", tmp_path / "absent.pt")
    assert result.returncode == 1 and "absent.pt" in result.stderr
    assert "vector tier" in result.stdout and "Nothing abnormal" not in result.stdout


@pytest.mark.unsanitized
@pytest.mark.cpu_only
def test_at_its_time_limit_it_names_the_operator_that_is_running(tmp_path):
    path = save(nn.MaxPool2d(1000, 1), tmp_path / "endless.pt")  # 10^12 comparisons
    result = run_daemon("doctor", path, *BRIEF, "--shape", "1,2000,2000", "--hang-timeout-s", 1.5)
    assert result.returncode == 1
    assert "still in max_pool2d on [1, 1, 2000, 2000]" in result.stderr


@pytest.mark.unsanitized
@pytest.mark.cpu_only
def test_it_needs_no_privilege():
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--no-new-privs"]
    if os.geteuid() != 0:
        nobody = []
    elif (
        not shutil.which("setpriv")
        or subprocess.run([*nobody, "test", "-x", Daemon.binary]).returncode
    ):
        pytest.skip("cannot run the build as another user")
    command = [*nobody, Daemon.binary, "doctor", "--json", *map(str, BRIEF), "--shape", "64x64"]
    result = subprocess.run(
        command,
        env=environment(),
        cwd=tempfile.gettempdir(),
        capture_output=True,
        timeout=PATIENCE_S,
    )
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["cpu"]["cores"] >= 1 and report["memory"]["available_bytes"] > 0
    assert report["models"][0]["operators"][0]["name"] == "conv2d"
