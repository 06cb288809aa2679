"""Seeded checkpoints under each published set of names, and the network that they stand for.

Nothing here comes from the package, so that a mistake there cannot hide.
"""

import torch
from torch.nn import functional as F

NAMES = {
    "pautrat": [
        *(f"backbone.{n // 2}.{n % 2}" for n in range(8)),
        *("detector.0", "detector.1", "descriptor.0", "descriptor.1"),
    ],
    "magic_leap": [f"conv{stage}{half}" for stage in "1234PD" for half in "ab"],
    "transformers": [
        *(f"encoder.conv_blocks.{n // 2}.conv_{'ab'[n % 2]}" for n in range(8)),
        *(f"keypoint_decoder.conv_score_{half}" for half in "ab"),
        *(f"descriptor_decoder.conv_descriptor_{half}" for half in "ab"),
    ],
}
FULL = (64, 64, 64, 64, 128, 128, 128, 128, 256, 65, 256, 256)
NARROW = (3, 5, 7, 6, 9, 8, 11, 10, 13, 65, 12, 14)  # All unlike, so that a mix-up shows.
FEEDS = (None, 0, 1, 2, 3, 4, 5, 6, 7, 8, 7, 10)  # The layer whose output each layer takes.
POINTWISE = (9, 11)


def random_checkpoint(layout, widths=NARROW, seed=0):
    rng = torch.Generator().manual_seed(seed)
    tensors = {}
    for index, (name, width) in enumerate(zip(NAMES[layout], widths, strict=True)):
        inputs = 1 if index == 0 else widths[FEEDS[index]]
        side = 1 if index in POINTWISE else 3
        conv = f"{name}.conv" if layout == "pautrat" else name
        weight = torch.empty(width, inputs, side, side)
        tensors[f"{conv}.weight"] = torch.nn.init.kaiming_normal_(weight, generator=rng)
        tensors[f"{conv}.bias"] = torch.randn(width, generator=rng) * 0.1
        if layout == "pautrat":
            scale = torch.rand(width, generator=rng) + 0.5
            scale[::3] *= -1
            tensors[f"{name}.bn.weight"] = scale
            tensors[f"{name}.bn.bias"] = torch.randn(width, generator=rng) * 0.1
            tensors[f"{name}.bn.running_mean"] = torch.randn(width, generator=rng) * 0.1
            tensors[f"{name}.bn.running_var"] = torch.rand(width, generator=rng) + 0.5
            tensors[f"{name}.bn.num_batches_tracked"] = torch.tensor(7)
    return tensors


def reference_forward(layout, tensors, image):
    def layer(index, x):
        name = NAMES[layout][index]
        conv = f"{name}.conv" if layout == "pautrat" else name
        x = F.conv2d(x, tensors[f"{conv}.weight"], tensors[f"{conv}.bias"], padding="same")
        if index not in POINTWISE:
            x = x.clamp(min=0)
        if layout == "pautrat":
            mean, variance, scale, shift = (
                tensors[f"{name}.bn.{part}"][:, None, None]
                for part in ("running_mean", "running_var", "weight", "bias")
            )
            x = (x - mean) / (variance + 0.001).sqrt() * scale + shift
        return x

    x = image
    for pair in range(4):
        x = layer(2 * pair + 1, layer(2 * pair, x))
        if pair < 3:
            x = F.max_pool2d(x, 2)
    return {"logits": layer(9, layer(8, x)), "descriptors": layer(11, layer(10, x))}
