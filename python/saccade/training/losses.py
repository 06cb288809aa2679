"""What the student is asked for: the labelled keypoints, found twice alike, and told apart."""

import torch
from torch import Tensor
from torch.nn import functional as F

from saccade.superpoint.keypoints import CELL, sample_at, sample_descriptors
from saccade.training.batches import WINDOW_RADIUS, Batch

TEMPERATURE = 0.06
SAME_PLACE_PIXELS = 4
AGREEMENT_SIGMA_PIXELS = 1.0
AGREEMENT_WEIGHT = 2.0


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def detection_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy against the labelled keypoints, cell by cell."""
    return F.cross_entropy(logits, batch.targets)


def agreement_loss(logits: Tensor, batch: Batch) -> Tensor:
    """How unlikely the two views are to pick the same spot near an anchor.

    This lets the student settle on places that it can find again, even where blur or zoom hides
    the labelled one.
    """
    log_scores = F.pixel_shuffle(logits.log_softmax(1)[:, :-1], CELL)
    picks = sample_at(log_scores.exp(), batch.windows.flatten(1, 2)) + 1e-7
    picks = F.normalize(picks.reshape(batch.windows.shape[:3]), p=1, dim=2)
    steps = torch.arange(2 * WINDOW_RADIUS + 1, dtype=torch.float32)
    spots = torch.cartesian_prod(steps, steps)
    nearness = (-0.5 * (torch.cdist(spots, spots) / AGREEMENT_SIGMA_PIXELS) ** 2).clamp(min=-20)
    agreement = (picks[0::2] @ nearness.exp() * picks[1::2]).sum(2)
    # The floor stops a window with nothing to find in it from dominating the gradient.
    return _weighted_mean(-(agreement + 0.02).log(), batch.weights**2)


def description_loss(descriptors: Tensor, batch: Batch) -> Tensor:
    """Each anchor must pick its twin among all of the batch's anchors, in both directions."""
    sampled = sample_descriptors(descriptors, batch.anchors)
    similarity = sampled[0::2].flatten(0, 1) @ sampled[1::2].flatten(0, 1).T / TEMPERATURE
    weights = batch.weights.flatten()
    close = torch.cdist(batch.anchors, batch.anchors) < SAME_PLACE_PIXELS
    no_rival = torch.block_diag(*(close[0::2] | close[1::2]))  # type: ignore[no-untyped-call]
    no_rival |= (weights == 0) | (weights == 0)[:, None]
    similarity = similarity.masked_fill(no_rival.fill_diagonal_(False), -1 / TEMPERATURE)
    surprise = (similarity.logsumexp(0) + similarity.logsumexp(1)) / 2 - similarity.diagonal()
    return _weighted_mean(surprise, weights)


def total_loss(outputs: dict[str, Tensor], batch: Batch) -> Tensor:
    logits, descriptors = outputs["logits"].float(), outputs["descriptors"].float()
    return (
        detection_loss(logits, batch)
        + AGREEMENT_WEIGHT * agreement_loss(logits, batch)
        + description_loss(descriptors, batch)
    )
