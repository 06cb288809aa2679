"""A user's own module, through saccade.export."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import saccade
from alike import STRIDE, Alike, AnySize
from published import needs_data, upright
from support.daemon import Daemon
from support.pictures import DATA, encode

pytestmark = needs_data

VARIANTS = ("alike-t", "alike-n")


def network(variant):
    weights = torch.load(DATA / "weights" / f"{variant}.pth", map_location="cpu")
    return Alike(weights).eval()


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alike")
    example = torch.rand(1, 3, 96, 128)
    files = [saccade.export(AnySize(network(v)), folder / f"{v}.pt", example) for v in VARIANTS]
    padding = {"input": {"multiple_of": STRIDE}}
    files += [saccade.export(network("alike-t"), folder / "padded.pt", example, manifest=padding)]
    assert not any(file.notes for file in files)
    with Daemon(*(file.path for file in files)) as daemon:
        yield daemon


@pytest.mark.parametrize("model", [*VARIANTS, "padded"])
def test_dense_maps_equal_the_eager_networks(model, daemon, record_property):
    eager = AnySize(network("alike-t" if model == "padded" else model))
    photo = upright(DATA / "pairs" / "graf" / "img1.png")
    differences = {"scores": [], "descriptors": []}
    for width, height in ((320, 256), (333, 250), (97, 401), (31, 17)):
        image = photo.crop((200, 100, 200 + width, 100 + height))
        expected = eager(torch.from_numpy(np.array(image)).movedim(2, 0)[None] / 255)
        found = daemon.infer(encode(image), model=model)
        for name, wanted in expected.items():
            dense = found[name][:, :height, :width] if model == "padded" else found[name]
            assert dense.shape == wanted.shape[1:]
            differences[name].append(np.abs(dense - wanted[0].numpy()).max())
    for name, found in differences.items():
        record_property(name, float(max(found)))
        assert max(found) < 1e-3


def features(daemon, path, count=1024):
    maps = daemon.infer(path.read_bytes(), model="alike-t")
    scores = torch.from_numpy(maps["scores"])
    peaks = scores * (scores == F.max_pool2d(scores, 5, 1, 2))
    rows, columns = np.unravel_index(peaks.flatten().topk(count).indices.numpy(), scores.shape[1:])
    return np.stack([columns, rows], 1), maps["descriptors"][:, rows, columns].T


@pytest.mark.parametrize("sequence", ["bikes", "boat", "graf", "leuven"])
def test_matches_follow_the_homography(sequence, daemon, record_property):
    """Most matches are right, where by chance next to none would be."""
    folder = DATA / "pairs" / sequence
    (points, first), (others, second) = (features(daemon, folder / f"img{n}.png") for n in (1, 2))
    similarity = first @ second.T
    nearest = similarity.argmax(1)
    mutual = similarity.argmax(0)[nearest] == np.arange(len(points))
    moved = np.c_[points, np.ones(len(points))] @ np.loadtxt(folder / "H1to2").T
    errors = np.linalg.norm(moved[:, :2] / moved[:, 2:] - others[nearest], axis=1)[mutual]
    record_property("share of matches within 3 pixels", float(np.mean(errors < 3)))
    assert len(errors) > 300 and np.mean(errors < 3) > 0.5
