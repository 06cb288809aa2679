"""python -m saccade evaluate: its measures against worked answers and OpenCV, and the command."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

pytest.importorskip("cv2")

import cv2
from PIL import Image

from saccade.evaluation.extractors import Features, classics
from saccade.evaluation.measures import score
from saccade.evaluation.run import means
from support.daemon import BUILTIN_FILE, Daemon
from support.features import finish, run, start
from support.pictures import DATA, scene

SIZE = 240, 180
SHIFTS = {2: (8, 16), 3: (21, 5)}


def shift(x, y):
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def features(points, size=(100, 100)):
    """Each matches the one at its own index."""
    points = np.array(points, float).reshape(-1, 2)
    return Features(points, np.eye(len(points), 16, dtype=np.float32), size)


def test_measures_of_a_pair_worked_out_by_hand():
    # The last of the first image lands outside the second; the last of the second comes from
    # outside the first. The others are off by 0, 2, 4 and 30 pixels.
    first = features([(10, 10), (50, 10), (10, 50), (50, 50), (95, 90)])
    second = features([(20, 10), (62, 10), (20, 54), (60, 80), (3, 90)])
    found = score(first, second, shift(10, 0))
    assert (found.keypoints, found.matches, found.correct_matches) == (5, 5, 2)
    assert found.accuracy[:5] == [0.2, 0.4, 0.4, 0.6, 0.6]
    assert found.repeatability == 4 / 8


def test_the_homography_is_estimated_through_outliers_and_judged_at_the_corners():
    true = np.array([[0.9, 0.1, 4], [-0.1, 1.1, 7], [1e-3, 0, 1]])
    points = np.random.default_rng(0).uniform(0, 99, (16, 2))
    targets = cv2.perspectiveTransform(points[None], true)[0]
    targets[:4] = targets[:4][::-1]
    first = features(points)
    right, off = (score(first, features(np.add(targets, (0, y))), -3 * true) for y in (0, 2.5))
    assert right.corner_error < 0.01 and off.corner_error == pytest.approx(2.5, abs=0.01)
    assert means([right, off]).homography_accuracy[:3] == [0.5, 0.5, 1]


@pytest.mark.parametrize("points", [[], [(5, 5)], [(n, n) for n in range(9)]])
def test_too_few_or_collinear_points_give_no_homography(points):
    found = score(features(points), features(points), np.eye(3))
    assert found.corner_error > 10 and found.accuracy[0] == found.repeatability == bool(points)


def write_sequence(folder, image="img{}.png", homography="H1to{}", seed=0):
    folder.mkdir(parents=True)
    whole = scene(SIZE[0] + 32, SIZE[1] + 32, seed).convert("L")
    for number, (x, y) in ({1: (0, 0)} | SHIFTS).items():
        whole.crop((x, y, x + SIZE[0], y + SIZE[1])).save(folder / image.format(number))
        if number > 1:
            np.savetxt(folder / homography.format(number), shift(-x, -y))
    return folder


@pytest.mark.parametrize(("index", "norm"), [(0, cv2.NORM_L2), (1, cv2.NORM_HAMMING)])
def test_sift_and_orb_match_as_opencv_matches_them(index, norm, tmp_path):
    folder = write_sequence(tmp_path / "a")
    paths = [folder / "img1.png", folder / "img3.png"]
    classic = classics(5000)[index]
    (points, ours), (others, theirs) = (
        classic.detector.detectAndCompute(cv2.imread(path, cv2.IMREAD_GRAYSCALE), None)
        for path in paths
    )
    matches = cv2.BFMatcher(norm, crossCheck=True).match(ours, theirs)
    errors = [
        np.subtract(points[m.queryIdx].pt, others[m.trainIdx].pt) - SHIFTS[3] for m in matches
    ]
    correct = (np.linalg.norm(errors, axis=1) <= 3).sum()
    found = score(*map(classic, paths), shift(-21, -5))
    assert correct > 20
    assert (found.matches, found.correct_matches) == pytest.approx((len(matches), correct), abs=2)


class Grid(torch.nn.Module):
    """Its own head: the same 12 places in any image, the right-hand ones scoring best."""

    def forward(self, image) -> dict[str, torch.Tensor]:
        index = torch.arange(12.0).expand(image.shape[0], 12)
        return {
            "keypoints": torch.stack([index * 16, index * index], dim=2),
            "scores": index,
            "descriptors": torch.diag_embed(index + 1),
        }


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    shutil.copy(BUILTIN_FILE, folder / "slim.pt")
    for name, module in (("grid", Grid()), ("bare", torch.nn.Identity())):
        torch.jit.save(torch.jit.script(module), folder / f"{name}.pt")
    (token := folder / "token").write_text("an-example-of-a-token\n")
    with Daemon(folder, "--token-file", token, "--max-batch", 1) as daemon:
        yield "--url", daemon.url, "--token-file", token


@pytest.fixture
def evaluate(daemon, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def evaluate(folder, *options, model="slim"):
        ran = run(
            capsys, "evaluate", folder, *daemon, "--model", model, "--json", "s.json", *options
        )
        if ran.status == 0:
            ran.report = json.loads((tmp_path / "s.json").read_text())
            ran.methods = {method["name"]: method for method in ran.report["methods"]}
        return ran

    return evaluate


def test_both_layouts_give_the_same_scores_and_a_plot(evaluate, tmp_path):
    write_sequence(tmp_path / "all/i_one", "{}.ppm", "H_1_{}")
    write_sequence(tmp_path / "all/v_$x^$\n", homography="H1to{}p")
    (tmp_path / "all/notes").mkdir()
    ran = evaluate("all", "--max-keypoints", 60, "--plot", "out/plot.svg")
    assert list(ran.methods) == ["slim", "SIFT", "ORB"], ran
    for method in ran.methods.values():
        first, second = method["sequences"].values()
        assert first == second and 20 < first["keypoints"] <= 60 and first["accuracy"][2] > 0.6
        assert [pair["image"] for pair in method["pairs"]] == [2, 3, 2, 3]
    shown = [f"{method['mean']['accuracy'][2]:.3f}" for method in ran.methods.values()]
    rows = {line[:27].strip(): line[27:].split() for line in ran.out.splitlines()}
    for label in ("i_one", "v_$x^$\\n", "light", "viewpoint", "matching accuracy at 3 px"):
        assert rows[label] == shown
    texts = set(ElementTree.parse(tmp_path / "out/plot.svg").getroot().itertext())
    assert {"slim", "SIFT", "ORB", "v_$x^$\\n"} <= texts


def test_it_needs_no_other_extra_and_takes_a_single_sequence(daemon, tmp_path):
    folder = write_sequence(tmp_path / "wall")
    prelude = "sys.modules['h5py'] = None"
    ran = finish(start(prelude, "evaluate", ".", *daemon, "--model", "slim", cwd=folder))
    assert (ran.status, ran.err) == (0, "") and "\nwall " in ran.out
    with Image.open(folder / "evaluation.png") as plot:
        assert plot.convert("L").getextrema() == (0, 255)


def test_a_model_with_its_own_head_gives_its_best_keypoints(evaluate, tmp_path):
    folder = write_sequence(tmp_path / "a")
    # This fits the places 8 to 11 alone, and there only 10 exactly.
    np.savetxt(folder / "H1to2", np.array([[1.125, 0, -20], [0, 1, 0], [0, 0, 1]]))
    pair = evaluate("a", "--max-keypoints", 4, model="grid").methods["grid"]["pairs"][0]
    assert pair["matches"] == 4 and pair["accuracy"][:4] == [0.25, 0.75, 0.75, 1]


def test_coordinates_stay_in_the_image_as_stored_when_it_is_scaled(evaluate, tmp_path):
    write_sequence(tmp_path / "a")
    whole, scaled = (evaluate("a", *o).methods["slim"]["mean"] for o in ((), ("--max-side", 120)))
    assert scaled["keypoints"] < whole["keypoints"] and scaled["accuracy"][2] > 0.6


@pytest.mark.parametrize("size", [(64, 64), (300, 8)])
def test_a_blank_image_scores_nothing(evaluate, tmp_path, size):
    Image.new("L", size).save(write_sequence(tmp_path / "a") / "img2.png")
    for name in ("SIFT", "ORB"):
        pair = evaluate("a").methods[name]["pairs"][0]
        assert (pair["matches"], pair["corner_error"], pair["repeatability"]) == (0, None, 0)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("H1to2", b"1 0 0 0 1 0", ["H1to2", "nine numbers"]),
        ("H1to2", b"\xff\xfe", ["H1to2", "nine numbers"]),
        ("H1to2", b"1 0 0 1 0 0 0 0 1", ["H1to2", "no inverse"]),
        ("H1to2", b"1 0 0 0 1 0 0 0 nan", ["H1to2", "no inverse"]),
        ("H1to4", b"1 0 0 0 1 0 0 0 1", ["lacks image 4"]),
        ("H_1_2", b"", ["both H1to2 and H_1_2"]),
        ("2.jpg", b"", ["both 2.jpg and img2.png"]),
        ("img3.png", b"not a picture", ["img3.png"]),
    ],
)
def test_a_faulty_sequence_is_refused_by_name(evaluate, tmp_path, name, content, words):
    (write_sequence(tmp_path / "a") / name).write_bytes(content)
    evaluate("a").assert_refused(*words)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_wrong_folders_models_and_options_are_refused(evaluate, daemon, tmp_path, capsys):
    evaluate("absent").assert_refused("cannot read the folder absent")
    evaluate(".").assert_refused("H1to2", "H_1_2")
    write_sequence(tmp_path / "a")
    evaluate("a", model="bare").assert_refused("bare gives output0", "keypoints [N, 2]")
    evaluate("a", model="other").assert_refused("other")
    evaluate("a", "--plot", "plot.gif").assert_refused(".svg", status=2)
    run(capsys, "evaluate", "a", *daemon).assert_refused("bare, grid, slim", "--model")


@pytest.mark.skipif(not (DATA / "pairs").is_dir(), reason="../shared/data/pairs is absent")
def test_the_built_in_model_beats_sift_and_orb_on_the_oxford_sequences(evaluate):
    methods = evaluate(DATA / "pairs").methods
    # Measured apart from this code, with OpenCV 4.6: bikes, boat, graf and leuven.
    known = {"SIFT": [0.57, 0.51, 0.32, 0.80], "ORB": [0.75, 0.58, 0.33, 0.76]}
    ours = methods["slim"]["mean"]
    for name, accuracies in known.items():
        found = [sequence["accuracy"][2] for sequence in methods[name]["sequences"].values()]
        assert found == pytest.approx(accuracies, abs=0.015)
        assert ours["accuracy"][2] > methods[name]["mean"]["accuracy"][2]
        assert ours["correct_matches"] > methods[name]["mean"]["correct_matches"]
