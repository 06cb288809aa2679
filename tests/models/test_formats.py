"""Small models of unlike families, in every format, against their eager modules."""

import json
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers as T

from formats import SUFFIXES, OneOutput, save
from support.daemon import Daemon, npy
from weights import reseeded

SIDE = 64
TOLERANCE = 2e-4  # Of the output's largest value.


def dinov2():
    """Its position embeddings are for another size, and so are interpolated."""
    config = T.Dinov2Config(
        hidden_size=32, num_attention_heads=2, num_hidden_layers=1, image_size=96, patch_size=16
    )
    return OneOutput(T.Dinov2Model(config), "pooler_output")


def segformer():
    stages = {"hidden_sizes": [8, 16], "depths": [1, 1], "num_attention_heads": [1, 2]}
    stages |= {"sr_ratios": [4, 1], "patch_sizes": [7, 3], "strides": [4, 2], "mlp_ratios": [2, 2]}
    config = T.SegformerConfig(num_encoder_blocks=2, decoder_hidden_size=8, num_labels=4, **stages)
    return OneOutput(T.SegformerForSemanticSegmentation(config), "logits")


def swin():
    sizes = {"embed_dim": 16, "depths": (2, 1), "num_heads": (1, 2), "window_size": 4}
    return timm.models.SwinTransformer(img_size=SIDE, **sizes)


FAMILIES = {
    "efficientnet": lambda: timm.create_model("test_efficientnet"),
    "grouped": lambda: timm.create_model("test_byobnet"),
    "convnext": lambda: timm.create_model("test_convnext"),
    "shufflenet": lambda: torchvision.models.ShuffleNetV2([2, 1, 1], [8, 16, 32, 64, 64]),
    "swin": swin,
    "dinov2": dinov2,
    "segformer": segformer,
}


def name_of(family, suffix):
    return f"{family}{suffix}".replace(".", "-")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """One daemon with every file, the items to send, and each family's answers to them."""
    saved, models = tmp_path_factory.mktemp("saved"), tmp_path_factory.mktemp("models")
    manifest = {"format": 1, "inputs": [{"dtype": "float32", "shape": [3, SIDE, SIDE]}]}
    torch.manual_seed(0)
    items, answers = torch.rand(6, 3, SIDE, SIDE), {}
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        for family, make in FAMILIES.items():
            network = reseeded(make(), items)
            answers[family] = network(items).numpy()
            save(network, saved / family, items[:1])
            for suffix in SUFFIXES:
                file = saved / f"{family}{suffix}"
                path = file.rename(models / f"{name_of(family, suffix)}{file.suffix}")
                path.with_suffix(".json").write_text(json.dumps(manifest))
    # A named tier is not timed, so it is off only if its answers failed verification.
    with Daemon(models, "--kernels", "portable") as daemon:
        yield daemon, items.numpy(), answers


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("family", FAMILIES)
def test_file_gives_its_modules_answers(family, suffix, served):
    daemon, items, answers = served
    name = name_of(family, suffix)
    with ThreadPoolExecutor(len(items)) as pool:  # Together, so that they may share batches.
        replies = pool.map(lambda item: daemon.infer(npy(item), model=name), items)
        found = np.stack([reply["output0"] for reply in replies])
    expected = answers[family]
    allowed = TOLERANCE * np.abs(expected).max()
    assert np.abs(expected[0] - expected[1]).max() > 20 * allowed, "the input hardly matters"
    np.testing.assert_allclose(found, expected, atol=allowed, rtol=0)
    assert daemon.model(name)["kernels"] != "off"
