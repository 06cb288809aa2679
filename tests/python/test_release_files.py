"""The first promise: what a release stored opens whole, under the same digests."""

import json
import shutil
from typing import NamedTuple

import h5py
import numpy as np
import pytest

from support.daemon import BUILTIN_FILE, REPOSITORY, Daemon
from support.features import contents, listing, run

OURS = REPOSITORY / "tests" / "releases" / "0.1.0"
SHARED = REPOSITORY.parent / "shared" / "releases" / "0.1.0"


class Stored(NamedTuple):
    folder: object
    photo: str
    models: tuple
    options: tuple


STORED = {
    "small": Stored(OURS, "a.png", (OURS / "corners.pt",), ("--model", "corners")),
    "shared": Stored(
        SHARED,
        "a.jpg",
        (BUILTIN_FILE,),
        ("--model", "superpoint-slim", "--max-keypoints", 64),
    ),
}


@pytest.fixture(scope="module", params=STORED)
def stored(request):
    if not STORED[request.param].folder.is_dir():
        pytest.skip("../shared/releases is absent")
    return STORED[request.param]


class AnyLog(Daemon):
    def has_started(self):
        return self.ready_file.exists() or self.process.poll() is not None


@pytest.fixture(scope="module")
def daemon(stored):
    settings = stored.folder / "settings.json"
    with AnyLog(stored.folder / "pets.pt", *stored.models, "--config", settings) as daemon:
        yield daemon


@pytest.fixture
def extract(capsys, stored, daemon):
    command = "extract", stored.folder / "photos", "--url", daemon.url, *stored.options
    return lambda output: run(capsys, *command, "-o", output)


def copy(source, folder):
    for path in source.iterdir() if source.is_dir() else [source]:
        shutil.copyfile(path, folder / path.name)
    return folder / "features.h5"


def assert_same_features(path, expected_path):
    found, expected = contents(path), contents(expected_path)
    assert found.keys() == expected.keys() and len(expected) == 3
    for name, arrays in expected.items():
        assert found[name].keys() == arrays.keys() and len(arrays["scores"])
        for key, array in arrays.items():
            assert found[name][key].dtype == array.dtype
            np.testing.assert_allclose(found[name][key], array, rtol=0, atol=2e-3, err_msg=key)
    with h5py.File(path) as new, h5py.File(expected_path) as old:
        assert dict(old.attrs).items() <= dict(new.attrs).items()


def test_the_settings_file_takes_effect(stored, daemon):
    settings = json.loads((stored.folder / "settings.json").read_text())
    text = daemon.request("GET", "/metrics", headers={"Host": "vision.example"}).body.decode()
    for name, value in ("items", settings["max_queue"]), ("threads", settings["threads"]):
        assert f"\nsaccade_{name}_limit {value}\n" in text
    assert daemon.model("pets")["max_batch"] <= settings["max_batch"]


def test_the_model_gives_its_reply_and_its_digest(stored, daemon):
    expected = json.loads((stored.folder / "pets.reply.json").read_text())
    found = daemon.post((stored.folder / "photos" / stored.photo).read_bytes(), model="pets").json()
    assert expected.pop("image").items() <= found["image"].items()
    scores = expected["outputs"].pop("scores")
    assert found["outputs"].pop("scores") == pytest.approx(scores, abs=1e-5)
    assert expected.items() <= found.items()


def test_the_feature_file_is_complete_as_it_is(stored, extract, tmp_path):
    path = copy(stored.folder / "features.h5", tmp_path)
    ran = extract(path)
    assert (ran.status, ran.out) == (0, f"{path} holds 3 images, 0 from this run\n"), ran
    assert path.read_bytes() == (stored.folder / "features.h5").read_bytes()


def test_the_interrupted_run_is_finished(stored, extract, tmp_path):
    path = copy(stored.folder / "interrupted", tmp_path)
    ran = extract(path)
    assert (ran.status, ran.out) == (0, f"{path} holds 3 images, 2 from this run\n"), ran
    assert_same_features(path, stored.folder / "features.h5")
    assert listing(tmp_path) == [path.name]


def test_the_file_and_the_journal_can_be_merged(stored, capsys, tmp_path):
    files = stored.folder / "interrupted" / "features.h5", stored.folder / "features.h5"
    ran = run(capsys, "merge", *files, "--partial", "-o", tmp_path / "merged.h5")
    assert ran.status == 0, ran
    assert_same_features(tmp_path / "merged.h5", files[1])
