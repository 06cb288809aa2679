"""Random weights that behave as trained ones do."""

import torch
from torch import nn

NORMS = (nn.BatchNorm2d, nn.LayerNorm, nn.GroupNorm)
BRANCH_SCALE = 0.25  # Of a residual branch that its library starts at nothing.


@torch.no_grad()
def calibrated(network, batch):
    """Gives the batch norms real statistics, without which a deep network's outputs fade away."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    network.train()(batch)
    return network.eval()


@torch.no_grad()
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
    return calibrated(network, batch)
