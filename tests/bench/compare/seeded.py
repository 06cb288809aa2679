"""Builds the zoo's networks with seeded weights, and saves them in every format.

It runs as a process of its own, since importing Ultralytics changes the number of threads.
"""

import json
import os
import sys
import warnings
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from timm.data import create_transform

from bench.compare import networks, zoo
from bench.compare.workloads import photo, rgb
from models.formats import OneOutput, save
from models.weights import reseeded
from support.pictures import decode, encode, scene

LOGIT_SPREAD = 2.5
CANDIDATE_BOXES = 100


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


def letterbox(jpeg, side):
    """Of a picture that is wider than high."""
    pixels = np.array(decode(jpeg))
    height = round(side * pixels.shape[0] / pixels.shape[1])
    frame, top = np.full((side, side, 3), 114, np.uint8), (side - height) // 2
    frame[top : top + height] = cv2.resize(pixels, (side, height))
    return torch.from_numpy(frame).permute(2, 0, 1)[None].contiguous() / 255


def preparation(keys):
    if keys["resize"] == "letterbox":
        return lambda jpeg: letterbox(jpeg, keys["width"])
    if keys["resize"] != "crop":
        return rgb
    share = keys["width"] / keys["short_side"]
    transform = create_transform(keys["width"], interpolation=keys["filter"], crop_pct=share)
    return lambda jpeg: transform(decode(jpeg))[None]


@torch.no_grad()
def export(model, path, build=None):
    torch.manual_seed(0)
    size = zoo.CAMERA_SIZE if model.head == "boxes" else (model.side, model.side)
    prepare, body = preparation(model.manifest["input"]), photo(*size)
    others = (encode(scene(*size, seed)) for seed in range(3))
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
