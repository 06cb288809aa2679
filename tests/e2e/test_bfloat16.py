"""--precision bfloat16 on the CPU, against eager PyTorch's autocast."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from checks import as_input, assert_close, assert_refuses_to_start, run_daemon, save
from support.daemon import Daemon, npy, wait_until
from support.pictures import encode, scene

pytestmark = [pytest.mark.cpu_only, pytest.mark.answers]

IS_NATIVE = bool({"avx512_bf16", "bf16"} & set(Path("/proc/cpuinfo").read_text().split()))
only_if_absent = pytest.mark.skipif(IS_NATIVE, reason="this processor has bfloat16")
BFLOAT16 = ("--precision", "bfloat16")
EMULATED = (*BFLOAT16, "--emulate-bfloat16")
IMAGE = scene(32, 32)
MANIFEST = {"input": {"resize": "stretch", "width": 32, "height": 32}}


def network(width=8):
    return nn.Sequential(
        *(nn.Conv2d(3, width, 3), nn.BatchNorm2d(width), nn.ReLU()),
        *(nn.Conv2d(width, width, 3, padding="same"), nn.ConvTranspose2d(width, 4, 2, stride=2)),
    ).eval()


@torch.inference_mode()
def answer(module, sent, autocast):
    with torch.autocast("cpu", torch.bfloat16, autocast):
        return module(sent)[0].float().numpy()


def difference(found, expected):
    return np.abs(found - expected).max() / np.abs(expected).max()


def test_it_answers_as_autocast_does_and_says_so(tmp_path):
    module, sent = network(), as_input(IMAGE)
    linear = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 64))
    modules = {"scripted": module, "traced": module, "linear": linear}
    for name, each in modules.items():
        save(each, tmp_path / f"{name}.pt", MANIFEST, None if name == "scripted" else sent)
    flags = (*EMULATED, "--kernels", "off", "--max-batch", 2, "--workers", 1)
    with Daemon(tmp_path, *flags) as daemon:
        for name, each in modules.items():
            model = daemon.model(name)
            assert (model["precision"], model["max_batch"]) == ("bfloat16", 2)
            found = daemon.infer(encode(IMAGE), model=name)["output0"]
            expected = answer(each, sent, autocast=True)
            # A sum in another order may round the other way, but only now and then.
            assert found.dtype == np.float32 and (found == expected).mean() > 0.95
            assert 1e-3 < difference(found, answer(each, sent, autocast=False)) < 5e-2
            line = rf"{name}: in (emulated )?bfloat16 on the CPU, .* output0 changes by (\S+)"
            emulated, change = re.search(line, daemon.log()).groups()
            assert bool(emulated) != IS_NATIVE and 1e-3 < float(change) < 5e-2
        # A model's refusal must not leave the worker's next plain run in bfloat16.
        assert daemon.post(npy(np.zeros((3, 1, 1))), model="scripted").status == 400
        sent[0, 0, 0, 0] = torch.nan
        found = daemon.infer(npy(sent[0].numpy()), model="scripted")["output0"]
        assert_close(found, answer(module, sent, autocast=False))
    report = json.loads(run_daemon("doctor", tmp_path / "traced.pt", *flags, "--json").stdout)
    assert report["models"][0]["kernels"].endswith("bfloat16")


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        pytest.param(BFLOAT16, "this processor has no bfloat16", marks=only_if_absent),
        pytest.param(EMULATED, "bfloat16 takes", marks=[only_if_absent, pytest.mark.unsanitized]),
        ((*EMULATED, "--kernels", "portable"), "--kernels names the portable kernels"),
    ],
)
def test_it_says_why_a_model_stays_in_float32(tmp_path, flags, reason):
    module = network(width=64)  # Emulation is then many times slower, on however busy a machine.
    path = save(module, tmp_path / "m.pt", MANIFEST)
    with Daemon(path, *flags, "--max-batch", 1, "--threads", 1) as daemon:
        assert f"m: stays in float32 on the CPU, since {reason}" in daemon.log()
        assert daemon.model()["precision"] == "float32"
        found = daemon.infer(encode(IMAGE))["output0"]
    assert_close(found, answer(module, as_input(IMAGE), autocast=False))


def test_a_request_never_changes_the_precision_of_later_ones(tmp_path):
    module, sent = nn.Linear(64, 8), torch.rand(1, 64)
    with Daemon(save(module, tmp_path / "m.pt"), *EMULATED, "--kernels", "off") as daemon:
        first = daemon.infer(npy(sent[0].numpy()))["output0"]
        wait_until(lambda: daemon.model()["proved"], "its verification")
        assert "stays in float32 on the CPU, since it has no example" in daemon.log()
        for found in (first, daemon.infer(npy(sent[0].numpy()))["output0"]):
            assert_close(found, answer(module, sent, autocast=False))


def test_emulation_alone_is_refused():
    assert_refuses_to_start("--emulate-bfloat16", saying="needs --precision bfloat16")
