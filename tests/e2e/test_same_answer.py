"""SuperPoint through the daemon, against eager PyTorch."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from checks import assert_same_arrays, needs_data, processor_tiers
from support.daemon import Daemon, npy
from support.keypoints import SAMPLING, agreement, extract, gray_tensor
from support.pictures import DATA, decode, encode, scene
from support.published_layouts import reference_forward

layouts = pytest.mark.parametrize("layout", SAMPLING)


@pytest.fixture(scope="module")
def daemon(superpoints):
    paths = [path for path, _ in superpoints.values()]
    with Daemon(*paths, "--kernels", processor_tiers()[-1]) as daemon:
        assert {daemon.model(layout)["swapped_convolutions"] for layout in SAMPLING} == {12}
        yield daemon


@pytest.fixture(scope="module")
def eager(superpoints):
    def run(layout, image, **parameters):
        dense = reference_forward(layout, superpoints[layout][1], gray_tensor(image))
        return extract(dense, SAMPLING[layout], **parameters)

    return run


def assert_agrees(found, expected):
    result = agreement(found, expected)
    assert result.holds(), result
    assert (np.diff(found["scores"]) <= 0).all()


@pytest.mark.answers
@needs_data
@layouts
@pytest.mark.parametrize(
    ("name", "size", "kind"),
    [
        ("samoyed_dog.jpg", (640, 480), "JPEG"),
        ("espresso.png", (963, 605), "PNG"),
        ("tabby_cat.png", (16, 16), "PNG"),
        ("macaw.jpg", None, None),
    ],
)
def test_photographs(daemon, eager, layout, name, size, kind):
    data = (DATA / "photos" / name).read_bytes()
    if size:
        data = encode(decode(data).convert("RGB").resize(size), kind)
    # At 16x16 only 64 pixels lie inside the border, and none need be a peak at radius 4.
    parameters = {"nms_radius": 1} if size == (16, 16) else {}
    found = daemon.infer(data, model=layout, **parameters)
    assert_agrees(found, eager(layout, decode(data), **parameters))


@pytest.mark.answers
@layouts
@pytest.mark.parametrize("size", [(640, 480), (203, 117), (16, 16), (23, 301)])
def test_drawn_scenes(daemon, eager, layout, size):
    data = encode(scene(*size, seed=1), "JPEG")
    found, expected = daemon.infer(data, model=layout), eager(layout, decode(data))
    if len(expected["scores"]):
        assert_agrees(found, expected)
    assert found["keypoints"].shape == expected["keypoints"].shape


@pytest.mark.answers
@layouts
def test_the_comparison_fails_when_the_sampling_formulas_are_swapped(
    superpoints, eager, layout, tmp_path
):
    path = shutil.copy(superpoints[layout][0], tmp_path / "swapped.pt")
    manifest = json.loads(superpoints[layout][0].with_suffix(".json").read_text())
    assert manifest["head"]["sampling"] == SAMPLING[layout]
    (manifest["head"]["sampling"],) = set(SAMPLING.values()) - {SAMPLING[layout]}
    (tmp_path / "swapped.json").write_text(json.dumps(manifest))
    image = scene(320, 240)
    with Daemon(path) as wrong:
        result = agreement(wrong.infer(encode(image)), eager(layout, image))
    assert result.identical >= 0.99 and result.cosine < 0.9999 and not result.holds()


@pytest.mark.cpu_only
@pytest.mark.parametrize("kernels", ["off", "portable", "avx2", "avx512"])
def test_every_kernel_tier(superpoints, eager, kernels):
    if kernels not in ["off", *processor_tiers()]:
        pytest.skip(f"this processor lacks {kernels}")
    image = scene(203, 157)
    with Daemon(superpoints["pautrat"][0], "--kernels", kernels, "--max-batch", 1) as tiered:
        assert tiered.model()["kernels"] == kernels
        assert_agrees(tiered.infer(encode(image)), eager("pautrat", image))


@pytest.mark.answers
@pytest.mark.parametrize(
    "parameters",
    [
        {"max_keypoints": 7},
        {"max_keypoints": "all", "nms_radius": 1},
        {"max_keypoints": "all", "nms_radius": 0, "threshold": 0.02},
        {"nms_radius": 9, "threshold": 0},
    ],
    ids=str,
)
def test_the_heads_parameters(daemon, eager, parameters):
    image = scene(200, 160)
    found = daemon.infer(encode(image), model="magic_leap", **parameters)
    assert_agrees(found, eager("magic_leap", image, **parameters))


@pytest.mark.answers
@pytest.mark.parametrize(
    ("size", "query", "inside"),
    [
        ((500, 333), {"max_side": 200}, (200, 133)),
        ((90, 2001), {}, (72, 1600)),
        ((90, 2001), {"max_side": "none"}, (90, 2001)),
    ],
)
def test_coordinates_are_those_of_the_image_as_sent(daemon, eager, size, query, inside):
    image = scene(*size)
    expected = eager("pautrat", image.convert("L").resize(inside, Image.Resampling.BILINEAR))
    undone = (expected["keypoints"] + 0.5) * (np.array(size) / inside) - 0.5
    expected["keypoints"] = undone.astype(np.float32)
    assert_agrees(daemon.infer(encode(image), model="pautrat", **query), expected)


@pytest.mark.answers
def test_an_array_gives_what_the_image_gives(daemon):
    image = scene(120, 88).convert("L")
    expected = daemon.infer(encode(image), model="pautrat")
    for array in (np.asarray(image), gray_tensor(image).numpy()[0]):
        assert_same_arrays(daemon.infer(npy(array), model="pautrat"), expected)


@pytest.mark.answers
@pytest.mark.parametrize(("size", "query"), [((64, 48), {"threshold": 1}), ((8, 8), {})])
def test_no_keypoints_is_empty_arrays_of_the_right_rank(daemon, eager, size, query):
    depth = eager("pautrat", scene(64, 48))["descriptors"].shape[1]
    data = encode(scene(*size))
    found = daemon.infer(data, model="pautrat", **query)
    assert [array.shape for array in found.values()] == [(0, 2), (0,), (0, depth)]
    outputs = daemon.post(data, model="pautrat", **query).json()["outputs"]
    assert outputs == {"keypoints": [], "scores": [], "descriptors": []}


@pytest.mark.cpu_only
def test_two_sizes_sent_at_once_form_batches_and_each_gets_its_own_reply(superpoints):
    requests = [
        (encode(scene(*((160, 120), (131, 97))[n % 2], seed=n)), {"max_keypoints": 20 + n})
        for n in range(16)
    ]
    tier = processor_tiers()[-1]
    with Daemon(superpoints["pautrat"][0], "--max-batch", 4, "--kernels", tier) as daemon:

        def post(request):
            return daemon.post(request[0], format="npz", **request[1])

        alone = [post(request) for request in requests]
        assert {reply.timing()["batch"] for reply in alone} == {1}
        # With no waiting configured, a large image keeps the device busy while the rest queue.
        blocker = (encode(scene(1280, 960), "JPEG"), {})
        with ThreadPoolExecutor(len(requests) + 1) as clients:
            _, *together = clients.map(post, [blocker, *requests])
        served = daemon.model()["served"]

    for size in (0, 1):
        assert 1 < max(reply.timing()["batch"] for reply in together[size::2]) <= 4
    assert served["items"] == 33 and served["batches"] < 33 and served["largest_batch"] > 1
    for found, expected in zip(together, alone, strict=True):
        assert found.body == expected.body
