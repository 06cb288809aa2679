"""Each kind of image processor and of model class, against transformers' own answers."""

import numpy as np
import pytest
import timm
import transformers as T
from torch.nn import functional as F

from published import export_or_skip, refusal
from support.daemon import Daemon
from support.pictures import encode, scene

SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
VIT = SIZES | {"image_size": 48, "patch_size": 8, "num_hidden_layers": 1, "initializer_range": 0.2}
IMAGES = [scene(203, 131).convert("RGB"), scene(37, 90, 1).convert("RGB")]


def square(side):
    return {"height": side, "width": side}


def short(side):
    return {"shortest_edge": side}


def saved(folder, model, processor):
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def exported(folder, model, processor, *options):
    path = folder.with_suffix(".pt")
    return export_or_skip("transformers", saved(folder, model, processor), path, *options)


PROCESSORS = {
    "deit": lambda: T.DeiTImageProcessor(size=square(55), crop_size=square(48)),
    "slight": lambda: T.DeiTImageProcessor(size=square(49), crop_size=square(48)),
    "oblong": lambda: T.BeitImageProcessor(
        size={"height": 51, "width": 70}, crop_size=square(48), do_center_crop=True
    ),
    "clip": lambda: T.CLIPImageProcessor(size=short(53), crop_size=square(48)),
    "levit": lambda: T.LevitImageProcessor(size=short(48), crop_size=square(48)),
    "poolformer": lambda: T.PoolFormerImageProcessor(size=square(48), crop_size=square(48)),
    "flipped": lambda: T.MobileViTImageProcessor(size=short(54), crop_size=square(48)),
    "padded": lambda: T.MobileViTImageProcessor(size=short(41), crop_size=square(48)),
    "offset": lambda: T.EfficientNetImageProcessor(
        size=square(48), rescale_offset=True, rescale_factor=1 / 127.5, image_std=[0.9, 1, 1.2]
    ),
    "unscaled": lambda: T.ViTImageProcessor(
        size=square(48), do_rescale=False, image_mean=[123, 117, 104], image_std=[58, 57, 59]
    ),
}


def test_each_processor_gives_the_model_its_own_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr(T.Dinov2Backbone, "forward", lambda _, pixel_values: {"seen": pixel_values})
    model = T.Dinov2Backbone(T.Dinov2Config(**VIT)).eval()
    processors = {name: make() for name, make in PROCESSORS.items()}
    files = [exported(tmp_path / name, model, each) for name, each in processors.items()]
    with Daemon(*files) as daemon:
        for name, processor in processors.items():
            for image in IMAGES:
                expected = processor(image, return_tensors="pt").pixel_values[0].numpy()
                found = daemon.infer(encode(image), model=name)["seen"]
                # torchvision's resize and Pillow's round each of their two passes differently.
                np.testing.assert_allclose(
                    found, expected, atol=np.ptp(expected) / 80, err_msg=name
                )


@pytest.mark.parametrize(
    ("make", "step"),
    [
        (lambda: T.DPTImageProcessor(size=square(48), keep_aspect_ratio=True), "keep_aspect_ratio"),
        (lambda: T.GLPNImageProcessor(), "size_divisor"),
        (lambda: T.YolosImageProcessor(size=short(50) | {"longest_edge": 90}), "own resize"),
        (lambda: T.DetrImageProcessor(size=square(40), pad_size=square(48)), "pad_size"),
        (lambda: T.DetrImageProcessor(size={"max_height": 48, "max_width": 48}), "max_height"),
        (lambda: T.DonutImageProcessor(size=square(48)), "do_thumbnail"),
        (lambda: T.PerceiverImageProcessor(size=square(48)), "own center_crop"),
        (lambda: T.DepthProImageProcessor(size=square(48)), "own preprocess"),
        (lambda: T.Siglip2ImageProcessor(), "max_num_patches"),
        (lambda: T.ViTImageProcessor(size=square(48), resample=0), "nearest filter"),
        (lambda: T.CLIPImageProcessor(do_resize=False), "do_center_crop after no resize"),
    ],
)
def test_step_that_the_daemon_lacks_is_refused_by_name(make, step, tmp_path):
    folder = saved(tmp_path, T.ViTModel(T.ViTConfig(**VIT)), make())
    assert step in refusal("transformers", folder, "-o", tmp_path / "model.pt")


def depth_model():
    necks = {"neck_hidden_sizes": [4] * 4, "fusion_hidden_size": 8}
    layers = {"num_hidden_layers": 4, "backbone_out_indices": [0, 1, 2, 3]}
    return T.DPTForDepthEstimation(T.DPTConfig(**VIT | layers | necks))


def clip():
    text = SIZES | {"num_hidden_layers": 1, "vocab_size": 8}
    return T.CLIPModel(T.CLIPConfig(text_config=text, vision_config=VIT, projection_dim=6))


def ijepa():
    return T.IJepaModel(T.IJepaConfig(**VIT))


def classifier(**config):
    return T.ViTForImageClassification(T.ViTConfig(num_labels=3, **VIT, **config))


def scores(values):
    return {"scores": values.sort(descending=True).values}


def embedding(values):
    return {"embedding": F.normalize(values, dim=0)}


# For each: the model, the options, and the reply that its own outputs stand for.
MODELS = {
    "teacher": (
        lambda: T.DeiTForImageClassificationWithTeacher(T.DeiTConfig(num_labels=3, **VIT)),
        (),
        lambda m, x: scores(m(x).logits[0].softmax(0)),
    ),
    "multi": (
        lambda: classifier(problem_type="multi_label_classification"),
        (),
        lambda m, x: scores(m(x).logits[0].sigmoid()),
    ),
    "regression": (
        lambda: classifier(problem_type="regression"),
        (),
        lambda m, x: {"logits": m(x).logits[0]},
    ),
    "depth": (depth_model, (), lambda m, x: {"predicted_depth": m(x).predicted_depth[0]}),
    "inpainting": (
        lambda: T.ViTForMaskedImageModeling(T.ViTConfig(encoder_stride=8, **VIT)),
        (),
        lambda m, x: {"reconstruction": m(x).reconstruction[0]},
    ),
    "clip": (clip, (), lambda m, x: embedding(m.get_image_features(x).pooler_output[0])),
    "projection": (
        lambda: T.CLIPVisionModelWithProjection(T.CLIPVisionConfig(projection_dim=6, **VIT)),
        (),
        lambda m, x: embedding(m(x).image_embeds[0]),
    ),
    "tokens": (ijepa, (), lambda m, x: {"last_hidden_state": m(x).last_hidden_state[0]}),
    "mean": (
        ijepa,
        ("--head", "embedding"),
        lambda m, x: embedding(m(x).last_hidden_state[0].mean(0)),
    ),
}


def test_each_class_gets_the_head_for_what_it_gives(tmp_path):
    processor = T.ViTImageProcessor(size=square(48))
    models = {name: make().eval() for name, (make, _, _) in MODELS.items()}
    files = [
        exported(tmp_path / name, m, processor, *MODELS[name][1]) for name, m in models.items()
    ]
    image = scene(48, 48).convert("RGB")
    pixels = processor(image, return_tensors="pt").pixel_values
    with Daemon(*files) as daemon:
        for name, model in models.items():
            found = daemon.post(encode(image), model=name).json()["outputs"]
            expected = MODELS[name][2](model, pixels)
            assert found.keys() - {"indices", "labels"} == expected.keys(), name
            for key, values in expected.items():
                tolerance = 1e-3 * float(values.abs().max())
                np.testing.assert_allclose(found[key], values, atol=tolerance, err_msg=name)


def test_detector_that_scores_each_class_apart_gives_its_own_boxes(tmp_path):
    backbone = T.ResNetConfig(hidden_sizes=[8], depths=[1], embedding_size=8)
    layers = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    config = T.ConditionalDetrConfig(
        backbone_config=backbone, d_model=32, num_queries=4, num_labels=2, init_std=0.3, **layers
    )
    model = T.ConditionalDetrForObjectDetection(config).eval()
    processor = T.ConditionalDetrImageProcessor(size=square(48))
    image = scene(48, 48).convert("RGB")
    outputs = model(**processor(image, return_tensors="pt"))
    [expected] = processor.post_process_object_detection(outputs, 0, [(48, 48)])
    with Daemon(exported(tmp_path / "detector", model, processor)) as daemon:
        found = daemon.infer(encode(image), threshold=0)
    np.testing.assert_allclose(found["scores"], expected["scores"], atol=1e-4)
    np.testing.assert_allclose(found["boxes"], expected["boxes"], atol=0.01)


def test_wrapped_timm_model_gets_timms_transform(tmp_path):
    config = timm.get_pretrained_cfg("test_vit").to_dict() | {"crop_mode": "squash"}
    config = T.TimmWrapperConfig(architecture="test_vit", pretrained_cfg=config, num_labels=3)
    model = T.TimmWrapperForImageClassification(config).eval()
    model.save_pretrained(tmp_path)
    processor = T.AutoImageProcessor.from_pretrained(tmp_path)
    with Daemon(export_or_skip("transformers", tmp_path, tmp_path / "wrapped.pt")) as daemon:
        found = daemon.post(encode(IMAGES[0])).json()["outputs"]["scores"]
    expected = scores(model(**processor(IMAGES[0])).logits[0].softmax(0))["scores"]
    assert found == pytest.approx(expected.tolist(), abs=2e-4)
