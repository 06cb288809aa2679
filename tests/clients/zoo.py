"""Small models for the Open Inference Protocol's clients, and eager PyTorch's answers."""

import numpy as np
import torch
from torch import nn

from e2e.checks import as_input, assert_close, save
from support.pictures import decode

LABELS = ["cat", "dog: small", "Größe", "鳥", "eel"]
TYPES = {
    "BOOL": "bool",
    "UINT8": "uint8",
    "UINT16": "uint16",
    "UINT32": "uint32",
    "UINT64": "uint64",
    "INT8": "int8",
    "INT16": "int16",
    "INT32": "int32",
    "INT64": "int64",
    "FP16": "float16",
    "BF16": "bfloat16",
    "FP32": "float32",
    "FP64": "float64",
}

# As Triton would be given it: the tensors have no batch axis.
UNBATCHED_CONFIG = """
backend: "pytorch"
max_batch_size: 0
input [{ name: "INPUT__0" data_type: TYPE_FP32 dims: [2, 3] }]
output [{ name: "OUTPUT__0" data_type: TYPE_FP32 dims: [3, 2] }]
"""


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.linear = nn.Conv2d(3, 4, 3, padding=1), nn.Linear(4, len(LABELS))

    def forward(self, image):
        features = self.conv(image).relu()
        return {"logits": self.linear(features.amax((2, 3))), "features": features}


class Rest(nn.Module):
    """Drops each item's first element, as PyTorch can do in every type."""

    def forward(self, x):
        return x[:, 1:]


class Transpose(nn.Module):
    def forward(self, x):
        return x.t() + 1


with torch.random.fork_rng():
    torch.manual_seed(0)
    NET = Net().eval().requires_grad_(False)


def save_all(folder):
    save(NET, folder / "net.pt")
    save(NET, folder / "pets.pt", {"head": {"type": "classes", "labels": LABELS}})
    for name, dtype in TYPES.items():
        save(Rest(), folder / f"{name}.pt", {"inputs": [{"dtype": dtype, "shape": [4]}]})
    save(Rest(), folder / "rest.pt")
    (folder / "unbatched/1").mkdir(parents=True)
    save(Transpose(), folder / "unbatched/1/model.pt")
    (folder / "unbatched/config.pbtxt").write_text(UNBATCHED_CONFIG)


def pixels(count, height=6, width=10, seed=0):
    return np.random.default_rng(seed).random((count, 3, height, width), np.float32)


def pixels_of(files):
    return torch.cat([as_input(decode(file)) for file in files]).numpy()


def eager(batch):
    return {name: tensor.numpy() for name, tensor in NET(torch.from_numpy(batch)).items()}


def assert_is_eager(output_named, batch):
    for name, expected in eager(batch).items():
        assert_close(output_named(name), expected)
