import json
import os

import pytest
import torch

from checks import SANITIZED, processor_tiers, read_manifest, save
from support.daemon import DEVICE, PRESET, Daemon
from support.keypoints import SAMPLING
from support.pictures import encode, scene
from support.published_layouts import FULL
from support.superpoint import NARROW, export_random

# Sanitized and simulated kernels are many times slower, so there the network is narrower. So it is
# with TEST_NARROW, for a run that tries another libtorch: a layer's width matters to our kernels.
WIDTHS = NARROW if SANITIZED or DEVICE == "sim" or os.environ.get("TEST_NARROW") else FULL


def pytest_collection_modifyitems(items):
    """On a real GPU its own tests go first, since make gpu-check has a time limit."""
    if DEVICE == "cuda":
        items.sort(key=lambda item: not item.get_closest_marker("gpu"))


def pytest_runtest_setup(item):
    if SANITIZED and item.get_closest_marker("unsanitized"):
        pytest.skip("runs only without a sanitizer")
    if DEVICE != "cpu" and item.get_closest_marker("cpu_only"):
        pytest.skip("is about the CPU's kernels, threads or memory")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def superpoints(tmp_path_factory):
    """For each layout, the exported file and its weights. A manifest beside it has a small
    warm-up size, since loading runs the model dozens of times."""
    folder = tmp_path_factory.mktemp("superpoints")
    exported = {layout: export_random(layout, folder, WIDTHS) for layout in SAMPLING}
    for path, _ in exported.values():
        manifest = read_manifest(path)
        manifest["input"]["warmup"] = [{"width": 160, "height": 120}]
        path.with_suffix(".json").write_text(json.dumps(manifest))
    return exported


@pytest.fixture(scope="session")
def identities(tmp_path_factory):
    """Models that return their input, and so show what a model is given."""
    folder = tmp_path_factory.mktemp("identities")
    colors = {"gray": "gray", "rgb": "rgb", "bare": "auto"}
    return {
        name: save(
            torch.nn.Identity(),
            folder / f"{name}.pt",
            {"input": {"color": color, "check_range": False}},
        )
        for name, color in colors.items()
    }


@pytest.fixture(scope="session")
def echo(identities):
    with Daemon(*identities.values(), "--log-requests", "none", "--workers", 1) as daemon:
        yield daemon


@pytest.fixture(scope="session")
def builtin():
    """Its replies are compared to the bit. The last digits of a layer in libtorch follow the
    number of threads that a request gets, so either no layer runs there or that number is fixed."""
    flags = ("--workers", 1) if PRESET == "tsan" else ("--kernels", processor_tiers()[-1])
    if PRESET == "asan":  # where timing its threads and batches would take most of the start
        flags += ("--workers", 1, "--max-batch", 2)
    with Daemon(*flags) as daemon:
        yield daemon


@pytest.fixture(scope="session")
def jpeg():
    return encode(scene(96, 72), "JPEG", quality=90)
