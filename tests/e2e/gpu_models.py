"""Small models for the GPU tests."""

import numpy as np
from torch import nn

from checks import save

SIDE = 16


def gray_at(side=SIDE, **more):
    warmup = [{"width": side, "height": side}]
    return {"input": {"color": "gray", "check_range": False, "warmup": warmup}} | more


class Affine(nn.Module):
    def forward(self, x):
        return x * 255 + 1


def save_affine(folder, side=SIDE, name="affine", **more):
    return save(Affine(), folder / f"{name}.pt", gray_at(side, **more))


def pixels(seed, side=SIDE):
    return np.random.default_rng(seed).integers(0, 256, (side, side), np.uint8)


def assert_affine(reply, sent):
    np.testing.assert_allclose(reply.arrays()["output0"], sent[None] + 1.0, rtol=1e-6)
