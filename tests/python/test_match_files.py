"""python -m saccade pairs and match, against NumPy and the real daemon."""

import itertools
import json
import signal

import h5py
import numpy as np
import pytest
import torch
from PIL import Image

from e2e.checks import save
from saccade.features import pairs
from support.daemon import BUILTIN_FILE, Daemon
from support.features import finish, listing, run, start
from support.pictures import scene

NAMES = ["0.png", "1.png", "2 b.png", "night/3.png", "night/4.png"]


class SamePlace(torch.nn.Module):
    def forward(self, keypoints0, keypoints1):
        least, nearest = (keypoints0[:, :, None] - keypoints1[:, None]).abs().sum(3).min(2)
        return nearest, 1 - least


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    head = {"type": "matches", "extractor": "superpoint"}
    glue = save(SamePlace(), tmp_path_factory.mktemp("glue") / "glue.pt", {"head": head})
    with Daemon(BUILTIN_FILE, glue, "--threads", 1, "--max-batch", 1) as daemon:
        yield daemon


@pytest.fixture
def extract(capsys, daemon, tmp_path):
    def extract(*more):
        flags = "--url", daemon.url, "--model", "superpoint-slim", "-o", tmp_path / "features.h5"
        assert run(capsys, "extract", tmp_path / "photos", *flags, *more).status == 0
        return tmp_path / "features.h5"

    (tmp_path / "photos" / "night").mkdir(parents=True)
    return extract


@pytest.fixture
def features(extract, tmp_path):
    for n, name in enumerate(NAMES):
        scene(130, 70).crop((8 * n, 0, 96 + 8 * n, 64)).save(tmp_path / "photos" / name)
    return extract()


def datasets(path):
    found = {}
    with h5py.File(path) as file:
        for first, group in file.items():
            for second, pair in group.items():
                found[first, second] = {key: pair[key][()].tolist() for key in pair}
    return found


def test_the_file_is_hlocs_and_holds_the_mutual_nearest(capsys, daemon, features, tmp_path):
    out = tmp_path / "matches.h5"
    ran = run(capsys, "match", features, "-o", out, "--url", daemon.url, "--ratio", 1)
    assert (ran.status, ran.out) == (0, f"{out} holds 10 pairs, 10 from this run\n"), ran
    with h5py.File(features) as file, h5py.File(out) as matches:
        for names in itertools.combinations(NAMES, 2):
            a, b = (file[name]["descriptors"][()].astype(float) for name in names)
            cosines = (a / np.linalg.norm(a, axis=0)).T @ (b / np.linalg.norm(b, axis=0))
            nearest = cosines.argmax(1)
            is_mutual = cosines.argmax(0)[nearest] == np.arange(len(nearest))
            pair = matches["/".join(name.replace("/", "-") for name in names)]
            assert (pair["matches0"].dtype, pair["matching_scores0"].dtype) == ("i2", "f2")
            np.testing.assert_array_equal(pair["matches0"], np.where(is_mutual, nearest, -1))
            scores = cosines.max(1) * is_mutual
            np.testing.assert_allclose(pair["matching_scores0"], scores, atol=1e-3)
        assert json.loads(matches.attrs["parameters"])["ratio"] == 1


def test_a_killed_run_and_merged_shards_give_the_same_file(capsys, daemon, features, tmp_path):
    def command(name, *more):
        return "match", features, "--url", daemon.url, "-o", tmp_path / "out" / name, *more

    (out := tmp_path / "out").mkdir()
    assert run(capsys, *command("whole.h5")).status == 0
    prelude = (
        "from saccade.features.store import Store; add = Store.add\n"
        "Store.add = lambda self, *more: kill() if len(self.origins) == 4 else add(self, *more)"
    )
    assert finish(start(prelude, *command("cut.h5"))).status == -signal.SIGKILL
    run(capsys, *command("cut.h5", "--ratio", 0.5)).assert_refused("--ratio 0.9", "--ratio 0.5")
    assert "10 pairs, 6 from this run" in run(capsys, *command("cut.h5")).out
    for n in range(2):
        ran = run(capsys, *command(f"{n}.h5", "--shard", f"{n}/2"))
        assert ran.status == 0 and "holds 10" not in ran.out
    assert "10 pairs" in run(capsys, "merge", out / "0.h5", out / "1.h5", "-o", out / "m.h5").out
    assert datasets(out / "whole.h5") == datasets(out / "cut.h5") == datasets(out / "m.h5")
    assert listing(out) == ["0.h5", "1.h5", "cut.h5", "m.h5", "whole.h5"]
    run(capsys, *command("../features.h5")).assert_refused("images", "pairs")


def test_the_pairs_of_a_changed_image_are_matched_again(
    capsys, daemon, extract, features, tmp_path
):
    command = "match", features, "--url", daemon.url, "-o", tmp_path / "matches.h5"
    assert run(capsys, *command).status == 0
    assert "10 pairs, 0 from this run" in run(capsys, *command).out
    scene(80, 80).save(tmp_path / "photos" / NAMES[1])
    extract("--update")
    assert "10 pairs, 4 from this run" in run(capsys, *command).out
    scene(80, 80).save(tmp_path / "photos" / "night-3.png")
    extract()
    run(capsys, *command).assert_refused("'night/3.png'", "'night-3.png'")


def test_a_matcher_sees_upright_positions(capsys, daemon, extract, tmp_path):
    exif, image = Image.Exif(), scene(96, 64)
    exif[0x0112] = 6
    image.save(tmp_path / "photos" / "a.png")
    image.transpose(Image.ROTATE_90).save(tmp_path / "photos" / "b.png", exif=exif)
    command = "match", extract(), "--url", daemon.url, "-o", tmp_path / "matches.h5"
    run(capsys, *command, "--matcher", "absent").assert_refused("no model absent")
    assert run(capsys, *command, "--matcher", "glue").status == 0
    partners = datasets(tmp_path / "matches.h5")["a.png", "b.png"]["matches0"]
    assert partners == list(range(len(partners))) and len(partners) > 5
    run(capsys, *command).assert_refused(daemon.model("glue")["digest"])


@pytest.mark.parametrize(("sequential", "nearest"), [(0, 0), (2, 0), (0, 3), (1, 9), (0, 99)])
def test_pairs_are_all_sequential_or_nearest(capsys, tmp_path, monkeypatch, sequential, nearest):
    embeddings = np.random.default_rng(0).normal(size=(30, 6))
    with h5py.File(tmp_path / "global.h5", "w") as file:
        for n, embedding in enumerate(embeddings):
            file[f"a/{n:02}/global_descriptor"], file[f"a/{n:02}/image_size"] = embedding, [8, 8]
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    near = np.argsort(-unit @ unit.T)[:, 1 : nearest + 1]
    expected = [
        f"a/{i:02} a/{j:02}"
        for i, j in itertools.combinations(range(30), 2)
        if j - i <= sequential or j in near[i] or i in near[j] or not sequential + nearest
    ]
    monkeypatch.setattr(pairs, "BLOCK_ROWS", 7)
    flags = [f"--{k}={n}" for k, n in {"sequential": sequential, "nearest": nearest}.items() if n]
    command = "pairs", tmp_path / "global.h5", "-o", tmp_path / "pairs.txt", *flags
    assert run(capsys, *command).status == 0
    assert (tmp_path / "pairs.txt").read_text().splitlines() == expected
    assert listing(tmp_path) == ["global.h5", "pairs.txt"]
    run(capsys, *command).assert_refused("exists already")


def test_pairs_refuses_what_it_cannot_choose(capsys, features, tmp_path, monkeypatch):
    command = "pairs", features, "-o", tmp_path / "pairs.txt"
    run(capsys, *command, "--nearest", 2).assert_refused("no embedding")
    monkeypatch.setattr(pairs, "MOST_PAIRS", 9)
    run(capsys, *command).assert_refused("over 9 pairs")
