"""ALIKED and LightGlue in the daemon, against kornia's. LightGlue's weights are seeded."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from kornia.feature import ALIKED, LightGlue
from PIL import Image

from saccade.__main__ import main
from support.aliked import as_tensor, export_with_reference, share_alike
from support.daemon import Daemon, npz
from support.pictures import DATA, encode, scene
from support.streams import tar


def compare(daemon, reference, images, threshold):
    def infer(image):
        return daemon.infer(encode(image), max_keypoints="all", threshold=threshold)

    with ThreadPoolExecutor(len(images)) as pool:
        results = list(pool.map(infer, images))
    for image, found in zip(images, results, strict=True):
        with torch.inference_mode():
            (expected,) = reference(as_tensor(image))
        assert expected.n > 10 and share_alike(found, expected) >= 0.99
        assert (found["scores"] > threshold).all()
    return results


@pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")
@pytest.mark.parametrize("variant", ["t16", "n16rot"])
def test_published_aliked_on_photographs(tmp_path, variant):
    path = tmp_path / "aliked.pt2"
    reference = export_with_reference(variant, DATA / "weights" / f"aliked-{variant}.pth", path)
    photo = Image.open(DATA / "pairs" / "graf" / "img1.png")
    images = [photo.crop(box) for box in [(0, 0, 320, 256), (300, 200, 620, 456), (9, 7, 212, 340)]]
    with Daemon(path, "--max-batch", 4) as daemon:
        every, *_ = compare(daemon, reference, images, 0.2)
        best = daemon.infer(encode(images[0]), max_keypoints=7)
        np.testing.assert_allclose(best["keypoints"], every["keypoints"][:7], atol=1e-3)
        assert len(daemon.infer(encode(images[0]), threshold=1)["scores"]) == 0
        assert len(daemon.infer(encode(images[0]), scales=3, max_keypoints=60)["scores"]) == 60
        assert daemon.post(encode(photo.crop((0, 0, 8, 9)))).status == 200


def test_the_variant_with_32_samples_on_seeded_weights(tmp_path):
    torch.manual_seed(0)
    seeded = ALIKED("aliked-n32")
    with torch.no_grad():
        seeded.desc_head.agg_weights -= 0.5
        for name, weight in seeded.named_parameters():
            weight *= 2.5 if weight.dim() == 4 and not name.startswith("score") else 1
    torch.save(seeded.state_dict(), tmp_path / "n32.pth")
    reference = export_with_reference("n32", tmp_path / "n32.pth", tmp_path / "aliked.pt2")
    with Daemon(tmp_path / "aliked.pt2") as daemon:
        compare(daemon, reference, [scene(131, 70)], 0.2)


@pytest.mark.parametrize("is_published", [True, False])
def test_lightglue(tmp_path, is_published):
    torch.manual_seed(0)
    sizes = {"input_dim": 24 if is_published else 64, "descriptor_dim": 64, "n_layers": 2}
    reference = LightGlue(None, **sizes, depth_confidence=-1, width_confidence=-1).eval()
    reference.log_assignment[-1].final_proj.weight.data *= 16
    reference.transformers.apply(
        lambda part: isinstance(part, torch.nn.LayerNorm) and part.weight.data.mul_(0.2)
    )
    tensors = reference.state_dict()
    if is_published:
        tensors = {re.sub(r"transformers\.(\d)\.(\w+)", r"\2.\1", k): v for k, v in tensors.items()}
    weights, path = tmp_path / "aliked_lightglue.pth", tmp_path / "lightglue.pt2"
    torch.save(tensors, weights)
    assert main(["export", "lightglue", "--weights", str(weights), "-o", str(path)]) == 0

    points = torch.rand(90, 2) * 200
    descriptors = torch.nn.functional.normalize(torch.randn(90, sizes["input_dim"]))
    with Daemon(path) as daemon:
        for rows in (torch.randperm(90)[:61], torch.tensor([3])):
            sides = [
                {"keypoints": points, "descriptors": descriptors, "image_size": [300, 200]},
                {
                    "keypoints": points[rows],
                    "descriptors": descriptors[rows],
                    "image_size": [200, 250],
                },
            ]
            body = tar(npz(**side) for side in sides)
            found = daemon.request("POST", "/match?matcher=lightglue&format=npz", body).arrays()
            batches = [{k: torch.as_tensor(v)[None] for k, v in side.items()} for side in sides]
            with torch.inference_mode():
                expected = reference({"image0": batches[0], "image1": batches[1]})
            assert len(rows) == 1 or len(found["matches"]) > 20
            np.testing.assert_array_equal(found["matches"], expected["matches"][0])
            np.testing.assert_allclose(found["scores"], expected["scores"][0], atol=1e-3)


def test_other_weights_are_refused(tmp_path, capsys):
    weights, output = tmp_path / "weights.pth", tmp_path / "out.pt2"
    glue = LightGlue(None, input_dim=8, descriptor_dim=16, n_layers=1).state_dict()
    cut = {k: v for k, v in ALIKED("aliked-t16").state_dict().items() if k != "conv2.weight"}
    for model, tensors, saying in [
        ("aliked", glue, "not ALIKED's"),
        ("aliked", cut, "conv2.weight"),
        ("lightglue", cut, "not LightGlue's"),
        ("lightglue", glue, "--extractor"),
        ("lightglue", glue | {"posenc.Wr.weight": torch.ones(2, 4)}, "scale and orientation"),
    ]:
        torch.save(tensors, weights)
        assert main(["export", model, "--weights", str(weights), "-o", str(output)]) == 1
        assert saying in capsys.readouterr().err and not output.exists()
