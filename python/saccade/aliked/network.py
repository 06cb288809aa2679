"""From an image to ALIKED's keypoints, scores and descriptors.

As published, it enlarges four maps to the image's size and joins them into one of 128 channels.
Here that map never exists. The score head begins with a linear layer, which each of the four goes
through at its own size, and the descriptor head samples the four near each keypoint.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from saccade.aliked.backbone import Stage, three_by_three
from saccade.aliked.sampling import pair, sample, square

RADIUS = 2  # of suppression, of the border, and of the window that refines a point
MAX_KEYPOINTS = 20_000
_POOLS = (1, 2, 4, 4)
_SIDE_MULTIPLE = 32
_TEMPERATURE = 0.1


def _suppress(scores: Tensor) -> Tensor:
    """In three rounds, as the keypoints head does. What is no peak becomes 0."""

    def widest(values: Tensor) -> Tensor:
        return F.max_pool2d(values, 2 * RADIUS + 1, 1, RADIUS)

    peaks = torch.where(scores == widest(scores), scores, 0)
    for _ in range(2):
        rest = torch.where(widest(peaks) > 0, 0, scores)
        peaks = peaks + torch.where(rest == widest(rest), rest, 0)
    return peaks


class Features:
    """The joined map, which is computed only where it is read."""

    def __init__(
        self, maps: Sequence[Tensor], finest: nn.Module, corner: Tensor, sides: Tensor
    ) -> None:
        self.sides = sides
        self._maps, self._finest, self._corner = maps, finest, corner

    def at(self, pixels: Tensor) -> Tensor:
        """From whole positions [B, K, N, 2] to [B, C, K, N], of length 1."""
        padded = pair(self._maps[0].shape[3], self._maps[0].shape[2], pixels)
        shares = (pixels + self._corner) / (padded - 1)
        first, *others = (sample(maps, shares) for maps in self._maps)
        return F.normalize(torch.cat([F.selu(self._finest(first)), *others], 1))


class DescriptorHead(nn.Module):
    """A 3x3 patch at each keypoint chooses the places from which its descriptor is gathered."""

    patch: Tensor
    corners: Tensor

    def __init__(self, width: int, places: int) -> None:
        super().__init__()
        self.offset_conv = nn.ModuleDict(
            {"0": nn.Conv2d(width, 2 * places, 3), "2": nn.Conv2d(2 * places, 2 * places, 1)}
        )
        self.sf_conv = nn.Conv2d(width, width, 1, bias=False)
        self.agg_weights = nn.Parameter(torch.zeros(places, width, width))
        self.register_buffer("patch", square(3), persistent=False)
        self.register_buffer("corners", square(2), persistent=False)

    def _offsets(self, features: Features, keypoints: Tensor) -> Tensor:
        first, second = self.offset_conv["0"], self.offset_conv["2"]
        assert isinstance(first, nn.Conv2d) and isinstance(second, nn.Conv2d)
        corner = torch.minimum(keypoints.floor() - 1, features.sides - 4).clamp(min=0)
        patches = features.at(corner[:, :, None] + self.patch).permute(0, 2, 3, 1).flatten(2)
        hidden = F.selu(F.linear(patches, first.weight.permute(0, 2, 3, 1).flatten(1), first.bias))
        reach = features.sides.max() / 4
        offsets = F.linear(hidden, second.weight.flatten(1), second.bias).clamp(-reach, reach)
        return torch.unflatten(offsets, 2, (2, -1)).transpose(2, 3)

    def forward(self, features: Features, keypoints: Tensor) -> Tensor:
        places, width = self.agg_weights.shape[:2]
        at = (keypoints[:, :, None] + self._offsets(features, keypoints))[:, :, :, None]
        pixels = at.floor() + self.corners
        nearness = (1 - (at - pixels).abs()) * ((pixels >= 0) & (pixels < features.sides))
        weights = (nearness[..., 0] * nearness[..., 1]).flatten(2)[:, None]
        samples = F.avg_pool2d(features.at(pixels.flatten(2, 3)) * (4 * weights), (1, 4))
        rows = F.selu(self.sf_conv(samples)).permute(0, 2, 3, 1).flatten(2)
        return F.normalize(rows @ self.agg_weights.reshape(places * width, width), dim=2)


class Aliked(nn.Module):
    window: Tensor

    def __init__(self, widths: Sequence[int], places: int) -> None:
        super().__init__()
        for number, (inputs, outputs) in enumerate(zip((3, *widths), widths, strict=False), 1):
            self.add_module(f"block{number}", Stage(inputs, outputs, number))
            self.add_module(f"conv{number}", nn.Conv2d(outputs, widths[3] // 4, 1, bias=False))
        self.score_head = nn.Sequential(
            nn.Conv2d(widths[3], 8, 1, bias=False),
            *(nn.SELU(), three_by_three(8, 4)),
            *(nn.SELU(), three_by_three(4, 4)),
            *(nn.SELU(), three_by_three(4, 1)),
        )
        self.desc_head = DescriptorHead(widths[3], places)
        self.register_buffer("window", square(2 * RADIUS + 1) - RADIUS, persistent=False)

    def _maps(self, x: Tensor) -> list[Tensor]:
        """The finest has yet to go through conv1, which would double its size."""
        maps = []
        for number, pool in enumerate(_POOLS, 1):
            x = self.get_submodule(f"block{number}")(F.avg_pool2d(x, pool) if pool > 1 else x)
            maps.append(F.selu(self.get_submodule(f"conv{number}")(x)) if number > 1 else x)
        return maps

    def _scores(self, maps: Sequence[Tensor]) -> Tensor:
        weights = self.get_parameter("score_head.0.weight").chunk(4, 1)
        coarse = [
            F.interpolate(
                F.conv2d(each, weight), maps[0].shape[2:], mode="bilinear", align_corners=True
            )
            for each, weight in zip(maps[1:], weights[1:], strict=True)
        ]
        others = coarse[0] + coarse[1] + coarse[2]
        x = F.conv2d(F.selu(self.get_submodule("conv1")(maps[0])), weights[0]) + others
        for layer in list(self.score_head)[1:]:
            x = layer(x)
        return x.sigmoid()

    def _find(self, scores: Tensor, most: int, threshold: Tensor) -> tuple[Tensor, Tensor]:
        """As many rows as any image needs. The head drops those that are under the threshold."""
        width = scores.shape[3]
        inner = _suppress(scores)[:, 0, RADIUS:-RADIUS, RADIUS:-RADIUS]
        peaks = F.pad(inner, [RADIUS] * 4).flatten(1)
        found = (peaks > threshold).sum(1).amax(0).clamp(max=most).clamp(2, MAX_KEYPOINTS).item()
        torch._check(found >= 2)
        torch._check(found <= peaks.shape[1])
        best, numbers = peaks.topk(found)  # type: ignore[arg-type]
        centres = torch.stack([numbers % width, numbers // width], 2).float()
        last = pair(width, scores.shape[2], scores) - 1
        around = sample(scores, (centres[:, :, None] + self.window) / last)[:, 0]
        return centres + (around / _TEMPERATURE).softmax(2) @ self.window, best

    def forward(self, image: Tensor, max_keypoints: int, threshold: Tensor) -> dict[str, Tensor]:
        height, width = image.shape[2:]
        across, down = (
            (side + _SIDE_MULTIPLE - 1) // _SIDE_MULTIPLE * _SIDE_MULTIPLE - side
            for side in (width, height)
        )
        left, top = across // 2, down // 2
        maps = self._maps(F.pad(image, [left, across - left, top, down - top], "replicate"))
        scores = self._scores(maps).narrow(2, top, height).narrow(3, left, width)
        keypoints, best = self._find(scores, max_keypoints, threshold)
        features = Features(
            maps, self.get_submodule("conv1"), pair(left, top, image), pair(width, height, image)
        )
        return {
            "keypoints": keypoints,
            "scores": best,
            "descriptors": self.desc_head(features, keypoints),
        }
