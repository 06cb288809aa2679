"""python -m saccade export transformers, against its own processors and models."""

import numpy as np
import pytest
import torch
import transformers
from torch.nn import functional as F

import saccade
from published import PHOTOS, export_or_skip, needs_data, refusal, upright
from support.daemon import Daemon
from support.pictures import DATA, encode, scene

DINO = "facebook/dinov2-small"
DETR = "facebook/detr-resnet-50"


@needs_data
def test_dinov2_gives_its_own_embedding(tmp_path, record_property):
    path = export_or_skip("transformers", DINO, tmp_path / "dinov2.pt2")
    processor = transformers.AutoImageProcessor.from_pretrained(DINO)
    model = transformers.AutoModel.from_pretrained(DINO)
    distances = []
    with Daemon(path) as daemon:
        for photo in PHOTOS:
            pooled = model(**processor(upright(photo), return_tensors="pt")).pooler_output
            found = daemon.infer(photo.read_bytes())["embedding"]
            distances.append(float(np.linalg.norm(found - F.normalize(pooled)[0].numpy())))
    record_property("distance between unit vectors", max(distances))
    assert max(distances) < 0.02


@needs_data
def test_detr_gives_its_own_boxes_at_any_size(tmp_path, record_property):
    path = export_or_skip("transformers", DETR, tmp_path / "detr.pt")
    processor = transformers.AutoImageProcessor.from_pretrained(DETR)
    model = transformers.AutoModelForObjectDetection.from_pretrained(DETR)
    photos = [DATA / "photos" / name for name in ("espresso.png", "samoyed_dog.jpg", "macaw.jpg")]
    # Scaled up, scaled down, upright, and so wide that the long side's limit decides.
    files = [photo.read_bytes() for photo in photos]
    images = list(map(upright, photos))
    images.append(upright(DATA / "photos" / "tabby_cat.png").resize((901, 300)))
    files.append(encode(images[-1]))
    pixels, scores = 0.0, 0.0
    with Daemon(path) as daemon:
        for image, file in zip(images, files, strict=True):
            outputs = model(**processor(image, return_tensors="pt"))
            [expected] = processor.post_process_object_detection(outputs, 0.5, [image.size[::-1]])
            order = expected["scores"].argsort(descending=True)
            boxes = expected["boxes"][order]
            found = daemon.post(file).json()["outputs"]
            assert len(order) and found["indices"] == expected["labels"][order].tolist()
            assert found["labels"] == [model.config.id2label[i] for i in found["indices"]]
            pixels = max(pixels, float((torch.tensor(found["boxes"]) - boxes).abs().max()))
            errors = torch.tensor(found["scores"]) - expected["scores"][order]
            scores = max(scores, float(errors.abs().max()))
    record_property("pixels", pixels)
    record_property("scores", scores)
    assert pixels < 1 and scores < 0.01


def tiny_vit():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.ViTConfig(image_size=48, num_hidden_layers=1, num_labels=3, **sizes)
    processor = transformers.ViTImageProcessor(size={"height": 48, "width": 48})
    return transformers.ViTForImageClassification(config).eval(), processor


def tiny_resnet():
    config = transformers.ResNetConfig(hidden_sizes=[8], depths=[1], embedding_size=8, num_labels=3)
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 64}, crop_pct=0.875)
    return transformers.ResNetForImageClassification(config).eval(), processor


def saved(folder, model, processor):
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("make", [tiny_vit, tiny_resnet])
def test_classifier_from_a_folder_gives_its_own_scores(make, tmp_path):
    model, processor = make()
    path = export_or_skip("transformers", saved(tmp_path, model, processor), tmp_path / "tiny.pt2")
    image = scene(203, 131)
    expected = (
        model(**processor(image, return_tensors="pt")).logits[0].softmax(0).sort(descending=True)
    )
    with Daemon(path) as daemon:
        found = daemon.post(encode(image)).json()["outputs"]
    assert found["labels"] == [f"LABEL_{index}" for index in expected.indices]
    assert found["scores"] == pytest.approx(expected.values.tolist(), abs=2e-4)


def test_embedding_of_a_classifier_skips_its_untrained_pooler(tmp_path):
    model, processor = tiny_vit()
    folder = saved(tmp_path, model, processor)
    path = export_or_skip("transformers", folder, tmp_path / "tiny.pt", "--head", "embedding")
    image = scene(90, 70)
    first = model.vit(**processor(image, return_tensors="pt")).last_hidden_state[:, 0]
    with Daemon(path) as daemon:
        found = daemon.infer(encode(image))["embedding"]
    np.testing.assert_allclose(found, F.normalize(first)[0], atol=1e-3)


def test_segmenter_gives_its_own_mask(tmp_path):
    sizes = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4}
    config = transformers.SegformerConfig(
        decoder_hidden_size=8, num_labels=4, initializer_range=0.5, **sizes
    )
    model = transformers.SegformerForSemanticSegmentation(config).eval()
    processor = transformers.SegformerImageProcessor(size={"height": 64, "width": 64})
    image = scene(150, 100)
    # Resized by Pillow, since random weights magnify the level by which torchvision may differ.
    pixels = processor(image.resize((64, 64), processor.resample), return_tensors="pt")
    # Or else one class would win nearly everywhere.
    model.decode_head.classifier.bias -= model(**pixels).logits.mean((0, 2, 3))
    path = export_or_skip("transformers", saved(tmp_path, model, processor), tmp_path / "tiny.pt2")
    outputs = model(**pixels)
    [expected] = processor.post_process_semantic_segmentation(outputs, [(100, 150)])
    with Daemon(path) as daemon:
        found = daemon.infer(encode(image))["mask"]
    assert expected.flatten().bincount().max() < 0.9 * expected.numel()
    assert np.mean(found == expected.numpy()) > 0.99


def test_head_that_the_model_lacks_and_an_unknown_class_are_refused(tmp_path):
    model, processor = tiny_vit()
    output = ["-o", tmp_path / "tiny.pt"]
    folder = saved(tmp_path / "backbone", model.vit, processor)
    assert "no weights for classifier" in refusal(
        "transformers", folder, "--head", "classes", *output
    )
    model.config.problem_type = "regression"
    folder = saved(tmp_path / "regression", model, processor)
    assert "regression" in refusal("transformers", folder, "--head", "classes", *output)
    config = folder / "config.json"
    config.write_text(config.read_text().replace("ViTForImageClassification", "ViTForAges"))
    assert "is a ViTForAges" in refusal("transformers", folder, *output)
    assert "cannot load" in refusal("transformers", tmp_path, *output)


def test_model_output_is_flattened_by_its_keys(tmp_path):
    example = {"pixel_values": torch.rand(1, 3, 48, 48), "output_hidden_states": True}
    exported = saccade.export(tiny_vit()[0], tmp_path / "tiny.pt", example)
    assert exported.manifest["outputs"] == ["logits", "hidden_states.0", "hidden_states.1"]
    assert exported.manifest["inputs"][0]["shape"] == [3, 48, 48]
