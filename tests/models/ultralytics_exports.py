"""Ultralytics' own models, with seeded weights that find things, through its own exporter."""

import os
import sys

os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
os.environ["YOLO_CONFIG_DIR"] = sys.prefix

import numpy as np
import torch
from torch import nn
from ultralytics import YOLO

from models.weights import reseeded
from support.pictures import scene

THRESHOLD, CANDIDATES = 0.25, 40
AWKWARD_NAMES = ["it's", 'a "b"', "c: {d}, 1", "back\\slash", "Käse", "tab\tstop"]


def raise_scores(network, batch):
    """Until about that many boxes pass the threshold, with scores that lie apart."""
    head = network.model[-1]
    for name in ("cv3", "one2one_cv3"):
        layers = [branch[-1] for branch in getattr(head, name, None) or ()]
        logits = []
        hooks = [
            layer.register_forward_hook(lambda _, __, output, logits=logits: logits.append(output))
            for layer in layers
        ]
        network.train()
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        network(batch[:1])
        for hook in hooks:
            hook.remove()
        if layers:
            best = torch.cat([level[0].amax(0).flatten() for level in logits]).topk(CANDIDATES)
            for layer in layers:
                layer.bias += torch.tensor(THRESHOLD).logit() - best.values[-2:].mean()
    network.eval()


def spread_boxes(network):
    """A DFL head's random bins would make every box 15 cells wide, and all would overlap."""
    head = network.model[-1]
    for name in ("cv2", "one2one_cv2"):
        for branch in getattr(head, name, None) or ():
            bins = torch.arange(head.reg_max).repeat(4)
            branch[-1].bias += 2 if head.reg_max == 1 else -0.4 * bins


@torch.no_grad()
def seeded(config, size, folder):
    """The checkpoint of a model from one of Ultralytics' YAML files."""
    torch.manual_seed(0)
    model = YOLO(config)
    pictures = [np.array(scene(size[1], size[0], seed)) for seed in range(4)]
    batch = torch.tensor(np.stack(pictures)).permute(0, 3, 1, 2) / 255
    # Its suppression moves each class thousands of pixels away, which rounds later classes' boxes.
    network = type(model.model)(config, nc=len(AWKWARD_NAMES), verbose=False)
    reseeded(network, batch)
    if hasattr(network.model[-1], "cv3"):
        spread_boxes(network)
        raise_scores(network, batch)
    network.names = dict(enumerate(AWKWARD_NAMES))
    path = folder / config.replace(".yaml", ".pt")
    torch.save({"model": network, "train_args": {"task": model.task}}, path)
    return path


def export(checkpoint, file_format, size, **options):
    if file_format == "onnx":
        options.setdefault("simplify", False)
    return YOLO(checkpoint).export(format=file_format, imgsz=size, **options)


def predict(model, picture, **options):
    """Masks at the picture's own size are what the daemon gives."""
    bgr = np.ascontiguousarray(np.array(picture.convert("RGB"))[..., ::-1])
    return model.predict(bgr, retina_masks=True, **options)[0]
