"""A model for each head, and pictures to send them."""

import json
import shutil

import torch
from torch import nn

from support.daemon import BUILTIN_FILE
from support.heads import DIAMOND, DIAMOND_HEAD, OBJECTS_HEAD, Constant, Objects

BUILTIN = "superpoint-slim"
HOSTILE = "<img src=x onerror=alert(1)>'\"$(touch gone)`id` &+#%\\é"
SIZE = 240, 160
STRETCH = {"resize": "stretch", "width": 60, "height": 80}
# In the 60x80 input, and so [40, 40, 120, 100] and [160, 100, 224, 140] in a picture of SIZE.
PREDICTIONS = torch.tensor([[20, 35, 20, 30, 0.9, 0], [48, 60, 16, 20, 0, 0.6]]).T.contiguous()


class Means(nn.Module):
    def forward(self, x):
        return nn.functional.adaptive_avg_pool2d(x - 0.5, 4).flatten(1)


class Views(nn.Module):
    def forward(self, x):
        return {"negative": 1 - x, "<b>means</b>": x.mean((2, 3)), "best": x.flatten(1).argmax(1)}


def save_models(folder):
    boxes = {"type": "boxes", "layout": "yolov8", "labels": ["cat", HOSTILE]}
    classes = {"type": "classes", "labels": ["tabby", "espresso", HOSTILE, "猫"], "top_k": 3}
    mask = {"type": "mask", "labels": ["background", "road", "sky"]}
    crop = {"resize": "crop", "width": 8, "height": 8}
    models = {
        "boxes": (Constant(PREDICTIONS), boxes, STRETCH),
        "classes": (Constant(torch.tensor([1, 3, 2, 0.0])), classes, {}),
        "mask": (Constant(torch.tensor([[0, 2], [1, 1]])), mask, crop),
        "objects": (Objects(), OBJECTS_HEAD, {}),
        "oriented": (Constant(DIAMOND), DIAMOND_HEAD, {}),
        "embedding": (Means(), {"type": "embedding"}, {}),
        "views": (Views(), {"type": "raw"}, {}),
        f"z{HOSTILE}": (Means(), {"type": "embedding"}, {}),
    }
    for name, (module, head, fit) in models.items():
        manifest = {"format": 1, "head": head, "input": {"color": "rgb"} | fit}
        manifest["description"] = f"The model {name}"
        torch.jit.save(torch.jit.script(module), folder / f"{name}.pt")
        (folder / f"{name}.json").write_text(json.dumps(manifest))
    (folder / "<i>broken.pt").write_text("no model")
    shutil.copy(BUILTIN_FILE, folder)
    return folder
