"""The keypoints head on a GPU, against the CPU's head and against eager PyTorch."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from checks import read_manifest, save
from support.daemon import DEVICE, Daemon, npy
from support.keypoints import SAMPLING, agreement, extract, gray_tensor
from support.pictures import encode, scene
from support.published_layouts import FULL, reference_forward
from support.simulation import GpuDaemon
from support.superpoint import NARROW, export_random

pytestmark = pytest.mark.gpu


class PixelsAsLogits(nn.Module):
    """Both heads get the same bits, and a test can draw any pattern of scores."""

    def forward(self, x):
        cells = F.pixel_unshuffle(x[:, :, : x.size(2) // 8 * 8, : x.size(3) // 8 * 8], 8)
        return torch.cat([cells * 8, cells[:, :1] * 0 + 6], 1), cells[:, :24] - 0.25


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    heads = {
        "half_pixel": {},
        "magic_leap": {"sampling": "magic_leap", "border": 0},
        "wide_border": {"border": 20, "max_keypoints": "all"},
        "padded": {},
    }
    warmup = {"color": "gray", "warmup": [{"width": 96, "height": 64}]}
    return [
        save(
            PixelsAsLogits(),
            folder / f"{name}.pt",
            {
                "input": warmup | {"multiple_of": 96, "check_range": False}
                if name == "padded"
                else warmup,
                "head": {"type": "keypoints"} | head,
            },
        )
        for name, head in heads.items()
    ]


@pytest.fixture(scope="module", params=["portable", "off"], ids=["kernels", "operators"])
def twins(paths, request):
    with (
        Daemon(*paths, "--device", "cpu") as native,
        GpuDaemon(*paths, "--max-batch", 4, "--kernels", request.param) as on_gpu,
    ):
        assert (native.model()["device"], on_gpu.model()["device"]) == ("cpu", "cuda")
        yield native, on_gpu


def assert_same_points(found, expected):
    """Scores that differ only by rounding may change places."""
    assert {k: v.shape for k, v in found.items()} == {k: v.shape for k, v in expected.items()}
    assert (np.diff(found["scores"]) <= 0).all()
    ours, theirs = (np.lexsort(result["keypoints"].T) for result in (found, expected))
    np.testing.assert_array_equal(found["keypoints"][ours], expected["keypoints"][theirs])
    for name, tolerance in (("scores", 1e-6), ("descriptors", 1e-4)):
        np.testing.assert_allclose(found[name][ours], expected[name][theirs], atol=tolerance)


def noise(height, width, seed=0):
    return np.random.default_rng(seed).random((height, width), np.float32)


@pytest.mark.answers
@pytest.mark.parametrize("model", ["half_pixel", "magic_leap", "wide_border"])
@pytest.mark.parametrize("shape", [(64, 96), (8, 8), (8, 200), (37, 19), (243, 325)], ids=str)
def test_it_equals_the_native_head_at_any_size(twins, model, shape):
    native, on_gpu = twins
    body, query = npy(noise(*shape)), {"model": model, "max_keypoints": 300}
    assert_same_points(on_gpu.infer(body, **query), native.infer(body, **query))


@pytest.mark.answers
@pytest.mark.parametrize(
    "query",
    [
        {"max_keypoints": 1},
        {"threshold": 1},
        {"threshold": 0.15},
        {"nms_radius": 0, "threshold": 0},
        {"nms_radius": 1, "max_keypoints": 1500},
        {"nms_radius": 64},
        {"nms_radius": 0, "threshold": 0, "max_keypoints": 8192},
        {"nms_radius": 0, "threshold": 0, "max_keypoints": "all"},
        {"max_side": 96},
    ],
    ids=str,
)
def test_it_equals_the_native_head_with_any_parameters(twins, query):
    native, on_gpu = twins
    body = npy(noise(128, 192, seed=1))
    found, expected = (each.infer(body, model="magic_leap", **query) for each in (on_gpu, native))
    assert_same_points(found, expected)


@pytest.mark.answers
def test_peaks_in_the_padding_take_no_keypoints_place(twins):
    """The padding's scores are the higher, and there are more of them than a request's rows."""
    query = {"model": "padded", "threshold": 0, "max_keypoints": 20}
    expected, found = (daemon.infer(npy(noise(40, 100) - 1), **query) for daemon in twins)
    assert len(expected["scores"]) == 20
    assert_same_points(found, expected)


@pytest.mark.answers
def test_ties_go_in_reading_order(twins):
    body = npy(np.full((64, 96), 0.75, np.float32))
    for daemon in twins:
        found = daemon.infer(body, model="half_pixel", max_keypoints=100)["keypoints"]
        assert found.tolist() == [[x, y] for y in (4, 5) for x in range(4, 92)][:100]


@pytest.mark.answers
def test_a_nan_hides_only_its_own_cell(twins):
    array = noise(64, 96)
    array[27, 44] = np.nan
    expected, found = (daemon.infer(npy(array), model="half_pixel") for daemon in twins)
    assert len(expected["scores"]) > 20
    assert_same_points(found, expected)


def test_each_item_of_a_batch_has_its_own_parameters(paths, twins):
    native, _ = twins
    requests = [
        (
            npy(noise(64, (96, 80)[n % 2], n)),
            {"max_keypoints": 30 - n, "threshold": n / 200, "nms_radius": (4, 1)[n // 2 % 2]},
        )
        for n in range(16)
    ]
    with (
        GpuDaemon(paths[0], "--max-batch", 4, "--max-wait-ms", 10000) as waiting,
        ThreadPoolExecutor(len(requests)) as clients,
    ):
        replies = [clients.submit(waiting.post, body, format="npz", **q) for body, q in requests]
        for (body, query), reply in zip(requests, replies, strict=True):
            expected = native.infer(body, model="half_pixel", **query)
            assert_same_points(reply.result().arrays(), expected)
            assert reply.result().timing()["batch"] == 4


@pytest.mark.answers
@pytest.mark.parametrize("layout", SAMPLING)
def test_superpoint_agrees_with_eager_pytorch_replayed_or_not(layout, tmp_path):
    path, weights = export_random(layout, tmp_path, FULL if DEVICE == "cuda" else NARROW)
    manifest = read_manifest(path)
    manifest["input"]["warmup"] = [{"width": 96, "height": 72}]
    with GpuDaemon(
        save(torch.jit.load(path), tmp_path / "m.pt", manifest), "--max-batch", 2
    ) as gpu:
        assert gpu.model()["cuda_graphs"] == 2, gpu.log()
        for image in (scene(96, 72), scene(203, 117)):
            dense = reference_forward(layout, weights, gray_tensor(image))
            result = agreement(gpu.infer(encode(image)), extract(dense, SAMPLING[layout]))
            assert result.holds(), result
