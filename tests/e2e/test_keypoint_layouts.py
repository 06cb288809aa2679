"""The heatmap and points layouts, scales and subpixel, against eager PyTorch and Pillow."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from checks import assert_error, assert_refuses_to_start, assert_same_arrays, save
from support.daemon import Daemon, npy
from support.keypoints import gray_tensor, suppress
from support.pictures import encode, scene

pytestmark = pytest.mark.answers

IMAGE = scene(161, 122).convert("L")


class Heatmap(nn.Module):
    def __init__(self, score_stride, descriptor_stride):
        super().__init__()
        self.scores = nn.Conv2d(1, 1, 5, score_stride, 2)
        self.descriptors = nn.Conv2d(1, 12, descriptor_stride, descriptor_stride)

    def forward(self, x):
        return self.scores(x), self.descriptors(x)


class Brightness(nn.Module):
    def forward(self, x):
        return x[:, 0], x + 1


class Points(nn.Module):
    """The brightest pixels of the diagonal, dimmest first."""

    def forward(self, x, max_keypoints: int = 3):
        diagonal = x[:, 0].diagonal(0, 1, 2)
        scores, at = diagonal.topk(min(max_keypoints + 2, diagonal.shape[1]))
        scores, at = scores.flip(1), at.flip(1).float()
        descriptors = torch.stack([at, scores, scores * 0 + 2], 2)
        return {"descriptors": descriptors, "scores": scores, "keypoints": torch.stack([at, at], 2)}


STRIDES = {"fine": (1, 1), "mixed": (1, 8), "coarse": (2, 4)}


def manifest(**head):
    return {"input": {"color": "gray"}, "head": {"type": "keypoints"} | head}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layouts")
    torch.manual_seed(0)
    modules = {name: Heatmap(*strides).eval() for name, strides in STRIDES.items()}
    for name, module in modules.items():
        save(module, folder / f"{name}.pt", manifest(layout="heatmap", activation="sigmoid"))
    save(Brightness(), folder / "brightness.pt", manifest(layout="heatmap"))
    save(Points(), folder / "points.pt", manifest(layout="points"))
    padded = manifest(layout="heatmap")
    padded["input"]["multiple_of"] = 32
    save(Brightness(), folder / "padded.pt", padded)
    with Daemon(folder, "--kernels", "portable", "--max-batch", 2) as daemon:
        yield daemon, modules


@pytest.mark.parametrize("name", STRIDES)
def test_a_heatmap_at_any_stride(served, name):
    daemon, modules = served
    score_stride, descriptor_stride = STRIDES[name]
    with torch.inference_mode():
        logits, descriptors = modules[name](gray_tensor(IMAGE))
    edge = 4 // score_stride
    scores = suppress(logits.sigmoid(), edge)[0, 0, edge:-edge, edge:-edge]
    y, x = torch.nonzero(scores, as_tuple=True)
    best, order = scores[y, x].topk(30)
    points = (torch.stack([x, y], 1)[order] + edge + 0.5) * score_stride - 0.5
    covered = torch.tensor(descriptors.shape[:1:-1]) * descriptor_stride
    grid = (2 * (points + 0.5) / covered - 1)[None, None]
    sampled = F.grid_sample(F.normalize(descriptors), grid, align_corners=False)[0, :, 0].T

    found = daemon.infer(encode(IMAGE), model=name, max_keypoints=30)
    np.testing.assert_allclose(found["scores"], best, atol=1e-4)
    rows = [points.tolist().index(point) for point in found["keypoints"].tolist()]
    np.testing.assert_allclose(found["descriptors"], F.normalize(sampled)[rows], atol=1e-3)


def blobs(centres, size=(96, 64), sigma=0.7):
    y, x = np.mgrid[: size[1], : size[0]]
    return sum(
        (0.9 - 0.1 * i) * np.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * sigma**2))
        for i, (a, b) in enumerate(centres)
    ).astype(np.float32)


def test_subpixel_finds_the_centres_of_blobs(served):
    daemon, _ = served
    centres = [(20.3, 30.0), (50.0, 11.6), (70.7, 40.35)]
    body = npy(blobs(centres))
    whole = daemon.infer(body, model="brightness", threshold=0.1)
    refined = daemon.infer(body, model="brightness", threshold=0.1, subpixel="true")
    np.testing.assert_array_equal(whole["keypoints"], np.round(centres))
    np.testing.assert_allclose(refined["keypoints"], centres, atol=0.1)
    np.testing.assert_array_equal(refined["scores"], whole["scores"])


def test_a_model_that_finds_its_own_points(served):
    daemon, _ = served
    levels = np.random.default_rng(0).permutation(200)[:40].astype(np.uint8)
    image = Image.fromarray(np.diag(levels))
    order = np.argsort(-levels.astype(int))
    found = daemon.infer(encode(image), model="points", max_keypoints=7)
    np.testing.assert_array_equal(found["keypoints"], np.stack([order[:7]] * 2, 1))
    np.testing.assert_allclose(found["scores"], levels[order[:7]] / 255, rtol=1e-6)
    expected = torch.tensor([[at, levels[at] / 255, 2] for at in order[:7]])
    np.testing.assert_allclose(found["descriptors"], F.normalize(expected), atol=1e-6)

    bright = daemon.infer(encode(image), model="points", max_keypoints="all", threshold=0.5)
    assert len(bright["scores"]) == (levels > 127).sum()
    twice = image.resize((80, 80), Image.Resampling.NEAREST)
    halved = daemon.infer(encode(twice), model="points", max_side=40, max_keypoints=40, threshold=0)
    assert sorted(halved["keypoints"][:, 0]) == [2 * at + 0.5 for at in range(40)]
    for name, value in {"nms_radius": 9, "subpixel": "true"}.items():
        reply = daemon.post(encode(image), model="points", **{name: value})
        assert_error(reply, 400, "bad_parameter", name, "its own points")


@pytest.mark.parametrize("name", ["mixed", "padded"])
def test_scales_give_each_size_its_share(served, name):
    daemon, _ = served
    body = encode(IMAGE)
    levels = [
        daemon.infer(body, model=name, max_side=side, max_keypoints=share)
        for side, share in [(161, 19), (114, 13), (81, 8)]
    ]
    order = np.argsort(-np.concatenate([level["scores"] for level in levels]), kind="stable")
    expected = {key: np.concatenate([level[key] for level in levels])[order] for key in levels[0]}
    found = daemon.infer(body, model=name, scales=3, max_keypoints=40)
    assert len(found["scores"]) == 40
    assert_same_arrays(found, expected)


def test_scales_stop_at_a_small_size_and_need_an_image(served):
    daemon, _ = served
    small = encode(scene(40, 36))
    assert_same_arrays(
        daemon.infer(small, model="fine", scales=8), daemon.infer(small, model="fine")
    )
    prepared = npy(gray_tensor(IMAGE)[0].numpy())
    assert_error(daemon.post(prepared, model="fine", scales=2), 400, "bad_parameter", "scales")


@pytest.mark.parametrize(
    ("head", "saying"),
    [
        ({}, '"layout": "heatmap"'),
        ({"layout": "heatmap", "scores": "output1"}, "scores of one channel"),
        ({"layout": "points"}, "needs the output descriptors"),
    ],
)
def test_a_wrong_layout_is_explained(tmp_path, head, saying):
    path = save(Heatmap(1, 8), tmp_path / "m.pt", manifest(**head))
    assert_refuses_to_start(path, saying=saying)
