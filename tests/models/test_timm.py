"""python -m saccade export timm, against timm's own preprocessing and model."""

import json
import socket
import subprocess
import sys
import warnings

import numpy as np
import pytest
import timm
import torch
from timm.data import ImageNetInfo, create_transform, resolve_data_config
from timm.models import save_for_hf

from published import PHOTOS, export_or_skip, needs_data, refusal, upright
from support.daemon import REPOSITORY, Daemon, environment
from support.pictures import encode, scene

RESNET = "timm/resnet18.a1_in1k"


def prepared(model, image):
    return create_transform(**resolve_data_config(model=model))(image)[None]


def exported(suffix, *options):
    return lambda _, stem: export_or_skip("timm", RESNET, stem.with_suffix(suffix), *options)


def as_onnx(model, stem):
    """With its weights as external data, and a manifest of its own."""
    path, config = stem.with_suffix(".onnx"), resolve_data_config(model=model)
    with warnings.catch_warnings(action="ignore"):
        example, shapes = (torch.rand(2, 3, 224, 224),), ({0: "batch"},)
        torch.onnx.export(model, example, path, dynamic_shapes=shapes, verbose=False)
    keys = {"resize": "crop", "short_side": int(224 / config["crop_pct"]), "filter": "bicubic"}
    keys |= {"width": 224, "height": 224, "mean": config["mean"], "std": config["std"]}
    labels = list(map(ImageNetInfo().index_to_description, range(1000)))
    manifest = {"format": 1, "input": keys, "head": {"type": "classes", "labels": labels}}
    path.with_suffix(".json").write_text(json.dumps(manifest))
    return path


WRITERS = {
    "torchscript": exported(".pt"),
    "program": exported(".pt2"),
    "package": exported(".pt2", "--aot"),
    "onnx": as_onnx,
}


@needs_data
@pytest.mark.parametrize("kind", WRITERS)
def test_resnet_gives_timms_top_five(kind, tmp_path, record_property):
    try:
        model = timm.create_model(f"hf-hub:{RESNET}", pretrained=True).eval()
    except OSError as error:
        pytest.skip(f"cannot download {RESNET}: {error}")
    path = WRITERS[kind](model, tmp_path / "resnet18")
    largest = 0.0
    with Daemon(path) as daemon:
        for photo in PHOTOS:
            expected = model(prepared(model, upright(photo)))[0].softmax(0)
            best = daemon.post(photo.read_bytes()).json()["outputs"]
            assert best["indices"] == expected.topk(5).indices.tolist(), photo
            assert best["labels"] == list(map(ImageNetInfo().index_to_description, best["indices"]))
            found = daemon.post(photo.read_bytes(), top_k="all").json()["outputs"]
            assert len(found["scores"]) == 1000
            errors = torch.tensor(found["scores"]) - expected[found["indices"]]
            largest = max(largest, float(errors.abs().max()))
    record_property("probabilities", largest)
    assert largest < 0.01


@needs_data
def test_resnet_gives_timms_embedding(tmp_path, record_property):
    name = RESNET.removeprefix("timm/")
    path = export_or_skip("timm", name, tmp_path / "features.pt2", "--head", "embedding")
    model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    distances = []
    with Daemon(path) as daemon:
        for photo in PHOTOS:
            expected = torch.nn.functional.normalize(model(prepared(model, upright(photo))))[0]
            found = daemon.infer(photo.read_bytes())["embedding"]
            distances.append(float(np.linalg.norm(found - expected.numpy())))
    record_property("distance between unit vectors", max(distances))
    assert max(distances) < 0.02


def saved(folder, channels=3, classes=3, **config):
    """A small transformer, which unlike a pooled network notices a crop that is out of place."""
    size = config.setdefault("input_size", (channels, 64, 64))[1:]
    arguments = {"in_chans": channels, "img_size": size, "depth": 1}
    model = timm.create_model("test_vit", num_classes=classes, **arguments).eval()
    model.pretrained_cfg |= {"num_classes": classes, "license": "mit", **config}
    labels = {"label_names": ["a", "b", "c"], "label_descriptions": {"b": "bee"}} if classes else {}
    save_for_hf(model, folder, labels, arguments, safe_serialization=True)
    return model


CONFIGS = {
    "squash": {"crop_mode": "squash", "crop_pct": 0.9, "interpolation": "bilinear"},
    "border": {"crop_mode": "border", "crop_pct": 1.0},
    "oblong": {"input_size": (3, 48, 80), "crop_pct": 0.8},
    "padded": {"crop_pct": 1.15},
    "gray": {"channels": 1, "mean": (0.4,), "std": (0.2,)},
}


def test_each_way_to_crop_and_the_models_own_labels(tmp_path):
    models = {name: saved(tmp_path / name, **config) for name, config in CONFIGS.items()}
    files = [export_or_skip("timm", tmp_path / name, tmp_path / f"{name}.pt") for name in models]
    image = scene(240, 160)
    with Daemon(*files) as daemon:
        for name, model in models.items():
            pixels = prepared(model, image.convert("L") if name == "gray" else image)
            expected = model(pixels)[0].softmax(0).tolist()
            found = daemon.post(encode(image), model=name).json()["outputs"]
            assert dict(zip(found["labels"], found["scores"], strict=True)) == pytest.approx(
                dict(zip(["a", "bee", "c"], expected, strict=True)), abs=2e-4
            ), name


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"classes": 0}, "--head embedding"),
        ({"channels": 4}, "4 channels"),
        ({"interpolation": "lanczos"}, "lanczos filter"),
        ({"crop_mode": "border", "mean": (0.9, 0.5, 0.1)}, "border is not gray"),
    ],
)
def test_model_that_the_manifest_cannot_describe_is_refused(config, cause, tmp_path):
    saved(tmp_path, **config)
    assert cause in refusal("timm", tmp_path, "--head", "classes", "-o", tmp_path / "model.pt")


def test_clips_projection_is_an_embedding_and_no_classes(tmp_path):
    model = timm.create_model("test_vit", num_classes=128, depth=1).eval()
    model.pretrained_cfg |= {"num_classes": 128, "tag": "clip_laion2b", "license": "mit"}
    save_for_hf(model, tmp_path, None, {"depth": 1}, safe_serialization=True)
    image = scene(240, 160)
    with Daemon(export_or_skip("timm", tmp_path, tmp_path / "tower.pt")) as daemon:
        found = daemon.infer(encode(image))["embedding"]
    expected = torch.nn.functional.normalize(model(prepared(model, image)))[0]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert "no classifier" in refusal(
        "timm", tmp_path, "--head", "classes", "-o", tmp_path / "m.pt"
    )


def test_misspelt_name_gets_a_suggestion(tmp_path):
    assert "try resnet18.a1_in1k" in refusal("timm", "resnet18.a1_in1", "-o", tmp_path / "model.pt")
    assert "cannot load" in refusal("timm", tmp_path, "-o", tmp_path / "model.pt")


def test_hub_out_of_reach_is_one_sentence(tmp_path):
    # The hub's client would wait 23 seconds between its retries.
    code = "import runpy, time; time.sleep = bool; runpy.run_module('saccade', None, '__main__')"
    command = [sys.executable, "-c", code, "export", "timm", RESNET, "-o", tmp_path / "m.pt"]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        variables = environment(
            HF_ENDPOINT=f"http://127.0.0.1:{deaf.getsockname()[1]}",
            HF_HOME=str(tmp_path),
            HF_HUB_CACHE=str(tmp_path),
            PYTHONPATH=str(REPOSITORY / "python"),
        )
        result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)
    assert result.returncode == 1 and result.stderr.count("\n") == 1, result.stderr
    assert "out of reach" in result.stderr
