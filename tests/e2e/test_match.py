"""POST /match, against a plain matrix of distances in NumPy."""

import io
import json
from urllib.parse import urlencode

import numpy as np
import pytest
import torch
from torch import nn

from checks import assert_error, assert_same_arrays, save
from support.daemon import Daemon, npz
from support.pictures import decode, encode, scene
from support.streams import TAR_END, all_members, lines, member, tar

pytestmark = pytest.mark.answers

SCENE = scene(200, 150)
LEFT, RIGHT = encode(SCENE.crop((0, 0, 160, 120))), encode(SCENE.crop((24, 8, 200, 150)))


class Patches(nn.Module):
    def __init__(self):
        super().__init__()
        self.scores, self.descriptors = (
            nn.Conv2d(1, 1, 5, padding=2),
            nn.Conv2d(1, 24, 9, padding=4),
        )

    def forward(self, x):
        return self.scores(x).sigmoid(), self.descriptors(x - 0.5)


class Nearest(nn.Module):
    """Matches by position, as a share of each image's size."""

    def forward(self, keypoints0, keypoints1, size0, size1):
        gaps = (keypoints0 / size0[:, None])[:, :, None] - (keypoints1 / size1[:, None])[:, None]
        least, nearest = gaps.abs().sum(3).min(2)
        return nearest, 1 - 10 * least


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("matching")
    torch.manual_seed(0)
    head = {"type": "keypoints", "layout": "heatmap", "extractor": "patches", "max_keypoints": 80}
    save(Patches(), folder / "patches.pt", {"input": {"color": "gray"}, "head": head})
    for name, extractor in {"glue": "patches", "stranger": "superpoint"}.items():
        save(
            Nearest(), folder / f"{name}.pt", {"head": {"type": "matches", "extractor": extractor}}
        )
    with Daemon(folder, "--max-memory", "256M", "--kernels", "portable") as served:
        yield served


def match(daemon, body, **query):
    return daemon.request("POST", f"/match?{urlencode(query)}", body)


def pair(daemon, first, second, **query):
    return match(daemon, tar([first, second]), format="npz", **query).arrays()


def made_up(count, width=32, seed=0, **more):
    """Sets of one width are noisy views of the same descriptors."""
    random = np.random.default_rng(seed)
    known = np.random.default_rng(width).normal(size=(max(count, 300), width))
    descriptors = random.permutation(known)[:count] + random.normal(size=(count, width)) * 0.9
    keypoints = random.uniform(0, 100, (count, 2))
    return {"keypoints": keypoints.astype("f4"), "descriptors": descriptors.astype("f4")} | more


def mutual(first, second, ratio=1.0, max_distance=2.0):
    a, b = (x["descriptors"].astype("f8") for x in (first, second))
    a, b = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (a, b))
    distances = np.sqrt(np.maximum(2 - 2 * a @ b.T, 0))

    def stands_out(others):
        best, second = np.sort(np.append(others, np.inf))[:2]
        return ratio == 1 or best < ratio * second

    return [
        [i, j]
        for i, j in enumerate(distances.argmin(1))
        if distances[:, j].argmin() == i
        and distances[i, j] <= max_distance
        and stands_out(distances[i])
        and stands_out(distances[:, j])
    ]


@pytest.mark.parametrize("counts", [(1, 1), (1, 70), (97, 33), (250, 300)])
@pytest.mark.parametrize(
    "limits", [{"ratio": 1}, {"ratio": 0.8}, {"ratio": 1, "max_distance": 0.9}]
)
def test_features_give_mutual_nearest_neighbours(daemon, counts, limits):
    first, second = made_up(counts[0]), made_up(counts[1], seed=1)
    found = pair(daemon, npz(**first), npz(**second), **limits)
    assert list(found) == ["keypoints0", "keypoints1", "matches", "scores"]
    assert found["matches"].tolist() == mutual(first, second, **limits)
    np.testing.assert_array_equal(found["keypoints1"], second["keypoints"])
    a, b = (
        first["descriptors"][found["matches"][:, 0]],
        second["descriptors"][found["matches"][:, 1]],
    )
    cosines = torch.cosine_similarity(torch.from_numpy(a), torch.from_numpy(b))
    np.testing.assert_allclose(found["scores"], cosines, atol=1e-5)


def test_images_and_their_files_of_features_match_alike(daemon):
    found = pair(daemon, LEFT, RIGHT)
    moves = (
        found["keypoints0"][found["matches"][:, 0]] - found["keypoints1"][found["matches"][:, 1]]
    )
    assert len(moves) > 20 and (moves == (24, 8)).all(1).mean() > 0.8
    for kind in ("npz", "safetensors"):
        features = daemon.post(LEFT, model="patches", format=kind).body
        np.testing.assert_array_equal(pair(daemon, features, RIGHT)["matches"], found["matches"])
    assert len(pair(daemon, LEFT, RIGHT, max_keypoints=5, scales=2)["keypoints0"]) == 5


def test_a_form_is_answered_in_json(daemon):
    part = b'--x\r\nContent-Disposition: form-data; name="f"; filename="blob"\r\n\r\n%b\r\n'
    form = part % LEFT + part % RIGHT + b"--x--\r\n"
    reply = daemon.request(
        "POST", "/match", form, {"Content-Type": "multipart/form-data; boundary=x"}
    )
    assert reply.json()["model"] == "patches"
    assert reply.json()["outputs"]["matches"] == pair(daemon, LEFT, RIGHT)["matches"].tolist()


def test_hlocs_columns_of_halves_are_read(daemon):
    first, second = made_up(50), made_up(60, seed=1)
    first["descriptors"] = first["descriptors"].astype("f2")
    columns = npz(**first | {"descriptors": first["descriptors"].T})
    assert pair(daemon, columns, npz(**second), ratio=1)["matches"].tolist() == mutual(
        first, second
    )


@pytest.mark.parametrize("query", [{}, {"matcher": "glue"}])
def test_no_keypoints_is_an_empty_result(daemon, query):
    found = pair(daemon, npz(**made_up(0, 24)), RIGHT, **query)
    assert [array.shape for array in found.values()] == [(0, 2), (80, 2), (0, 2), (0,)]


def test_a_pair_is_drawn_side_by_side(daemon):
    drawn = np.array(decode(match(daemon, tar([LEFT, RIGHT]), format="png").body)).astype(int)
    assert drawn.shape == (142, 160 + 176, 3)
    is_kept = (drawn[:, 160:] == np.array(decode(RIGHT))).all(2)
    assert 0.3 < is_kept.mean() < 0.98 and not drawn[135:, :100].any()
    reply = match(daemon, tar([LEFT, npz(**made_up(5, 24))]), format="png")
    assert_error(reply, 400, "bad_parameter", "second file", "send the images")


def test_what_cannot_be_matched_is_refused(daemon):
    own = daemon.post(LEFT, model="patches", format="npz").body
    digest = daemon.model("patches")["digest"]
    other = own.replace(digest.encode(), b"0123456789abcdef")
    good, spoilt = made_up(9, 24), made_up(9, 24)
    spoilt["descriptors"][3, 3] = np.nan
    huge = npz(keypoints=np.zeros((2**17 + 1, 2), "u1"), descriptors=np.zeros((2**17 + 1, 1), "u1"))
    for files, status, code, *words in [
        ([other, RIGHT], 400, "bad_array", digest, "0123456789abcdef"),
        ([own, npz(**made_up(9))], 400, "bad_array", "24 and 32"),
        ([npz(**spoilt), own], 400, "bad_array", "first file", "NaN"),
        ([own, npz(keypoints=good["keypoints"])], 400, "bad_array", "keypoints and descriptors"),
        ([own, npz(**good | {"keypoints": good["keypoints"][:5]})], 400, "bad_array", "[5, 2]"),
        ([own, huge], 413, "item_too_large", "131072"),
        ([LEFT, RIGHT[:200]], 400, "bad_image", "second file"),
        ([LEFT], 400, "bad_stream", "has one"),
        ([LEFT] * 3, 400, "bad_stream", "pairs.txt"),
    ]:
        assert_error(match(daemon, tar(files)), status, code, *words)
    assert_error(match(daemon, LEFT), 400, "bad_stream", "two files")
    for query, word in [
        ({"ratio": 2}, "ratio"),
        ({"ratoi": 1}, "ratio"),
        ({"latest": "a"}, "latest"),
        ({"model": "glue"}, "finds no keypoints"),
        ({"matcher": "patches"}, "no matcher"),
        ({"matcher": "glue", "ratio": 1}, "with a matcher"),
    ]:
        assert_error(match(daemon, tar([LEFT, RIGHT]), **query), 400, "bad_parameter", word)


def test_many_pairs_share_their_files(daemon):
    sets = {f"{n}.npz": made_up(40 + n, seed=n) for n in range(4)}
    sets["a b.npz"] = made_up(30, seed=9)
    files = {name: member(f"./{name}", npz(**arrays)) for name, arrays in sets.items()}
    body = files["0.npz"] + files["1.npz"] + member("bad.npz", b"PK\3\4") + files["2.npz"]
    body += member("pairs.txt", b"\xef\xbb\xbf0.npz 1.npz\r\n# a note\n\n2.npz  0.npz\n0.npz\n")
    body += files["3.npz"] + files["a b.npz"]
    body += member("more.txt", b"0.npz 3.npz\nbad.npz 1.npz\na b.npz\t3.npz") + TAR_END
    *results, last = lines(match(daemon, body, ratio=1, outputs="matches").body)
    assert last == {"done": True, "items": 5, "failed": 2}
    assert [result.get("code") for result in results] == [
        None,
        None,
        "bad_stream",
        "bad_array",
        None,
    ]
    for index, names in {0: "0.npz 1.npz", 1: "2.npz 0.npz", 4: "a b.npz 3.npz"}.items():
        expected = mutual(*(sets[name] for name in names.rsplit(" ", 1)))
        assert (results[index]["name"], results[index]["outputs"]) == (names, {"matches": expected})


def test_a_stream_of_images_gives_a_tar(daemon):
    body = member("a", LEFT) + member("b", RIGHT) + member("pairs.txt", b"a b\n" * 40) + TAR_END
    members = all_members(match(daemon, body, format="npz").body)
    assert json.loads(members["done.json"]) == {"done": True, "items": 40, "failed": 0}
    assert_same_arrays(
        dict(np.load(io.BytesIO(members["000039-a_b.npz"]))), pair(daemon, LEFT, RIGHT)
    )


def test_a_stream_holds_only_a_share_of_the_memory(daemon):
    file = npz(keypoints=np.zeros((1000, 2), "f4"), descriptors=np.ones((1000, 4000), "u1"))
    kept = [member(str(n), file) for n in range(6)]
    reply = match(daemon, b"".join(kept) + member("pairs.txt", b"") + TAR_END)
    assert_error(reply, 413, "item_too_large", "let go")
    released = [part + member("done.txt", str(n).encode()) for n, part in enumerate(kept)]
    assert lines(match(daemon, b"".join(released) + TAR_END).body)[-1]["done"]


def test_a_matcher_gets_both_sets_and_their_sizes(daemon):
    reply = match(daemon, tar([LEFT, RIGHT]), matcher="glue", format="npz")
    found = reply.arrays()
    assert json.loads(reply.headers["Saccade-Result"])["model"] == "glue"
    arguments = [found["keypoints0"], found["keypoints1"], [160.0, 120], [176.0, 142]]
    nearest, scores = Nearest()(*(torch.tensor(np.float32([each])) for each in arguments))
    (kept,) = np.nonzero(scores[0].numpy() > 0.1)
    assert 5 < len(kept) < 80
    np.testing.assert_array_equal(found["matches"], np.stack([kept, nearest[0, kept]], 1))
    np.testing.assert_allclose(found["scores"], scores[0, kept], atol=1e-5)


def test_a_matcher_refuses_anothers_features(daemon):
    reply = match(daemon, tar([LEFT, RIGHT]), matcher="stranger")
    assert_error(reply, 400, "bad_parameter", "trained for the features of superpoint")
    own = daemon.post(LEFT, model="patches", format="safetensors").body
    other = own.replace(daemon.model("patches")["digest"].encode(), b"0123456789abcdef")
    assert pair(daemon, own, own, matcher="glue")["matches"].tolist() == [[n, n] for n in range(80)]
    assert_error(
        match(daemon, tar([other] * 2), matcher="glue"), 400, "bad_array", "0123456789abcdef"
    )
