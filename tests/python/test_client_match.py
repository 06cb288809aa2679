"""Client.match and match_many, against the real daemon."""

import dataclasses
import itertools
from collections import Counter

import numpy as np
import pytest

import saccade
from support.daemon import Daemon
from support.pictures import decode, encode, scene

SCENE = scene(200, 150)
LEFT, RIGHT = SCENE.crop((0, 0, 160, 120)), SCENE.crop((24, 8, 200, 150))


@pytest.fixture(scope="module")
def client():
    with (
        Daemon("--max-memory", "256M", "--threads", 1, "--max-batch", 1) as daemon,
        saccade.Client(daemon.url) as client,
    ):
        yield client


class Counted(dict):
    def __init__(self, items):
        super().__init__(items)
        self.reads = Counter()

    def __getitem__(self, key):
        self.reads[key] += 1
        return super().__getitem__(key)


def shuffled(seed, count=20, width=32):
    """Its keypoints' x says which of the shared descriptors each has."""
    order = np.random.default_rng(seed).permutation(count)
    descriptors = np.random.default_rng(0).integers(-99, 99, (count, width), np.int8)
    return {"keypoints": np.c_[order, order].astype("f4"), "descriptors": descriptors[order]}


def assert_matches_all(result, first, second):
    here, there = result["matches"].T
    assert len(here) == len(first["keypoints"])
    np.testing.assert_array_equal(first["keypoints"][here], second["keypoints"][there])


def test_a_side_in_any_form_gives_the_same_matches(client, tmp_path):
    found = client.match(encode(LEFT), encode(RIGHT))
    here, there = found["matches"].T
    moves = found["keypoints0"][here] - found["keypoints1"][there]
    assert len(moves) > 20 and (moves == (24, 8)).all(1).mean() > 0.8
    LEFT.save(tmp_path / "left.png")
    result = client.infer(LEFT)
    for left in (tmp_path / "left.png", LEFT, np.array(LEFT), result, dict(result)):
        np.testing.assert_array_equal(client.match(left, RIGHT)["matches"], found["matches"])
    assert len(client.match(result, RIGHT, ratio=1)["matches"]) > len(moves)
    assert decode(client.draw_matches(LEFT, RIGHT)).size == (160 + 176, 142)


def test_a_result_keeps_its_digest(client):
    result = client.infer(LEFT)
    with pytest.raises(saccade.ServerError, match="0123456789abcdef"):
        client.match(result, dataclasses.replace(result, digest="0123456789abcdef"))
    with pytest.raises(saccade.InputError, match="lacks keypoints or descriptors"):
        client.match(result, client.infer(LEFT, outputs="keypoints"))


def test_many_pairs_send_each_item_once(client):
    sets = {f"view {n}\n": shuffled(n) for n in range(5)}
    items, pairs = Counted(sets), list(itertools.product(sets, repeat=2))
    for (first, second), result in zip(pairs, client.match_many(items, pairs), strict=True):
        assert_matches_all(result, sets[first], sets[second])
    assert set(items.reads.values()) == {1}
    assert list(client.match_many(items, [])) == []


def test_a_pair_fails_alone(client, tmp_path):
    items = [shuffled(0), shuffled(1), tmp_path / "absent.jpg", shuffled(2, width=8)]
    pairs = [(0, 2), (0, 3), (9, 0), (0, 1)]
    *errors, last = client.match_many(items, pairs, return_errors=True)
    for error, words in zip(errors, ("absent.jpg", "0 with 3", "no 9"), strict=True):
        assert isinstance(error, saccade.SaccadeError) and words in str(error)
    assert_matches_all(last, *items[:2])
    with pytest.raises(saccade.ServerError, match="32 and 8"):
        list(client.match_many(items, pairs[1:]))
    with pytest.raises(saccade.InputError, match="two keys"):
        list(client.match_many(items, [items[:2]]))


def test_items_are_sent_again_if_the_daemon_cannot_hold_them(client):
    """As floats, each takes over a fifth of what one request may hold."""
    large = {n: shuffled(n, 900, 4096) for n in range(6)}
    items = Counted(
        large | {"few": {key: array[:9] for key, array in shuffled(0, 900, 4096).items()}}
    )
    pairs = [("few", n) for n in large] * 2
    for (_, n), result in zip(pairs, client.match_many(items, pairs), strict=True):
        assert_matches_all(result, items.get("few"), large[n])
    assert max(items.reads.values()) > 1
