"""Builds the zoo's networks with seeded weights, and saves them in every format.

It runs as a process of its own, since importing Ultralytics changes the number of threads.
"""

import json
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import timm
import torch
from timm.data import create_transform
from torch import nn

from bench.compare import networks, zoo
from bench.compare.workloads import photo, rgb
from support.pictures import decode, encode, scene

NORMS = (nn.BatchNorm2d, nn.LayerNorm, nn.GroupNorm)
BRANCH_SCALE = 0.25  # Of a residual branch that its library starts at nothing.
LOGIT_SPREAD = 2.5
CANDIDATE_BOXES = 100


class OneOutput(nn.Module):
    def __init__(self, network, key):
        super().__init__()
        self.network, self.key = network, key

    def forward(self, image):
        return self.network(image)[self.key]


def reseeded(network, batch):
    """Every layer keeps its input's scale, and has a say in the answer, as in a trained network.

    A library's own initial weights switch branches off, which would hide wrong answers, and let
    activations fade into denormals, which would slow some engines down.
    """
    for layer in network.modules():
        for name, parameter in layer.named_parameters(recurse=False):
            if not parameter.requires_grad:
                continue
            if name == "bias":
                parameter.normal_(0.5 if isinstance(layer, nn.BatchNorm2d) else 0, 0.1)
            elif isinstance(layer, nn.Conv2d | nn.Linear):
                parameter.normal_(0, parameter[0].numel() ** -0.5)
            elif parameter.dim() == 1:
                is_branch = not isinstance(layer, NORMS) or not parameter.any()
                parameter.uniform_(0.5, 1).mul_(BRANCH_SCALE if is_branch else 1)
            else:  # Position embeddings and the like.
                parameter.normal_(0, 0.2)
    return networks.calibrated(network, batch)


def classifier(name, batch):
    network = reseeded(timm.create_model(name), batch)
    network.get_classifier().weight.mul_(LOGIT_SPREAD / network(batch).std())
    return network


def unet(_, batch):
    return reseeded(OneOutput(networks.UNet(), "logits"), batch)


def dinov2(_, batch):
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518, patch_size=14)
    return reseeded(OneOutput(Dinov2Model(config), "pooler_output"), batch)


def yolo(name, batch):
    """Fused, and with one output, as Ultralytics exports it."""
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
    os.environ["YOLO_CONFIG_DIR"] = sys.prefix
    from ultralytics.nn.tasks import DetectionModel

    network = reseeded(DetectionModel(f"{name}.yaml", verbose=False), batch).fuse(verbose=False)
    head = network.model[-1]
    head.export, head.format = True, "onnx"
    best = network(batch[:1])[0, 4:].amax(0).logit().topk(CANDIDATE_BOXES + 1).values
    for branch in head.cv3:  # That many pass the threshold, and none lies on it.
        branch[-1].bias += torch.tensor(zoo.BOX_THRESHOLD).logit() - best[-2:].mean()
    return network


BUILDERS = {"classes": classifier, "raw": unet, "embedding": dinov2, "boxes": yolo}


def preparation(keys):
    if keys["resize"] != "crop":
        return rgb
    share = keys["width"] / keys["short_side"]
    transform = create_transform(keys["width"], interpolation=keys["filter"], crop_pct=share)
    return lambda jpeg: transform(decode(jpeg))[None]


def save(network, path, example):
    """With any batch size, and by PyTorch's own functions."""
    torch.jit.save(torch.jit.trace(network, example, check_trace=False), path.with_suffix(".pt"))
    pair = torch.cat([example, example])  # torch.export takes a length of 1 for a constant.
    program = torch.export.export(network, (pair,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    torch.export.save(program, path.with_suffix(".pt2"))
    torch.onnx.export(
        program,
        f=path.with_suffix(".onnx"),
        input_names=["input"],
        output_names=["output0"],
        dynamic_shapes=({0: "batch"},),
        external_data=False,
        verbose=False,
    )
    torch.onnx.export(
        network,
        (example,),
        path.with_suffix(".legacy.onnx"),
        input_names=["input"],
        output_names=["output0"],
        dynamic_axes={"input": {0: "batch"}, "output0": {0: "batch"}},
        dynamo=False,
    )


@torch.no_grad()
def export(model, path, build=None):
    torch.manual_seed(0)
    prepare, body = preparation(model.manifest["input"]), photo(model.side, model.side)
    others = (encode(scene(model.side, model.side, seed)) for seed in range(3))
    batch = torch.cat([*map(prepare, (body, *others))])
    network = (build or BUILDERS[model.head])(model.architecture, batch).eval()
    example = batch[:1].clone()
    output = network(example)
    path.with_suffix(".json").write_text(json.dumps(model.manifest))
    path.with_suffix(".jpg").write_bytes(body)
    save(network, path, example)
    np.savez(path.with_suffix(".npz"), input=example, output0=output)  # Last: it marks the end.


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # Of TorchScript's deprecation, and from tracing.
    for name in sys.argv[1:]:
        print(f"Exporting {name} into {zoo.FOLDER}", flush=True)
        export(zoo.MODELS[name], Path(zoo.FOLDER, name))
