"""From an image to ALIKED's keypoints, scores and descriptors.

As published, it enlarges four maps to the image's size and joins them into one of 128 channels.
Here that map never exists. The score head begins with a linear layer, which each of the four goes
through at its own size, and the descriptor head samples the four near each keypoint. What else is
large is computed a part at a time, so that about 34 values for each pixel are in memory.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from saccade.aliked.backbone import Stage, three_by_three
from saccade.aliked.sampling import pair, sample, square

RADIUS = 2  # of suppression, of the border, and of the window that refines a point
MAX_KEYPOINTS = 20_000
_SIDE_MULTIPLE = 32
_TEMPERATURE = 0.1
_BANDS = 8
_PLACES_AT_ONCE = 4
_PIXELS_AT_ONCE = 4


def _bands(height: int, reach: int) -> Iterator[tuple[int, int, int]]:
    """Each band's top and height with a margin of `reach` rows, and how many of those are above."""
    rows = height // _BANDS
    for number in range(_BANDS):
        above, below = reach * (number > 0), reach * (number < _BANDS - 1)
        yield number * rows - above, above + rows + below, above


def _enlarged_rows(maps: Tensor, rows: Tensor, height: int, width: int) -> Tensor:
    """Those rows of the maps, had they been enlarged to that size."""
    last = maps.shape[2] - 1
    at = rows * (rows.new_full((), last) / (height - 1))
    above, pixels = at.long(), maps.permute(0, 2, 3, 1)
    upper, lower = (pixels.index_select(1, each.clamp(max=last)) for each in (above, above + 1))
    tall = upper.lerp(lower, (at - above)[:, None, None]).permute(0, 3, 1, 2)
    return F.interpolate(tall, (rows.shape[0], width), mode="bilinear", align_corners=True)


def _widened(weight: Tensor) -> Tensor:
    """A 3x3 convolution's weights, for maps whose channels hold several pixels of a row."""
    shift = torch.arange(_PIXELS_AT_ONCE, device=weight.device)
    across = torch.arange(3 * _PIXELS_AT_ONCE, device=weight.device) - _PIXELS_AT_ONCE
    taps = F.pad(weight, [1, 1])[..., (across - shift[:, None] + 2).clamp(0, 4)]
    taps = torch.unflatten(taps, 4, (3, _PIXELS_AT_ONCE))
    return taps.permute(3, 0, 5, 1, 2, 4).flatten(2, 3).flatten(0, 1)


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
        reach = features.sides.amax(0) / 4
        offsets = F.linear(hidden, second.weight.flatten(1), second.bias).clamp(-reach, reach)
        return torch.unflatten(offsets, 2, (2, -1)).transpose(2, 3)

    def _gather(self, features: Features, places: Tensor, weights: Tensor) -> Tensor:
        at = places[:, :, :, None]
        pixels = at.floor() + self.corners
        nearness = (1 - (at - pixels).abs()) * ((pixels >= 0) & (pixels < features.sides))
        shares = (nearness[..., 0] * nearness[..., 1]).flatten(2)[:, None]
        samples = F.avg_pool2d(features.at(pixels.flatten(2, 3)) * (4 * shares), (1, 4))
        rows = F.selu(self.sf_conv(samples)).permute(0, 2, 3, 1).flatten(2)
        return rows @ weights.flatten(0, 1)

    def forward(self, features: Features, keypoints: Tensor) -> Tensor:
        places = keypoints[:, :, None] + self._offsets(features, keypoints)
        parts = zip(
            torch.split(places, _PLACES_AT_ONCE, 2),
            torch.split(self.agg_weights, _PLACES_AT_ONCE),
            strict=True,
        )
        terms = (self._gather(features, *part) for part in parts)
        return F.normalize(sum(terms, next(terms)), dim=2)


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

    def _reduced(self, number: int, x: Tensor) -> Tensor:
        return F.selu(self.get_submodule(f"conv{number}")(x))

    def _maps(self, image: Tensor) -> list[Tensor]:
        """The finest has yet to go through conv1, which would double its size."""
        first = self.get_submodule("block1")(image)
        batch, height, width = image.shape[0], image.shape[2] // 2, image.shape[3] // 2
        channels = self.get_parameter("conv2.weight").shape[0]
        second = image.new_empty(batch, height, width, channels).permute(0, 3, 1, 2)
        pooled = []
        for top, rows, above in _bands(height, reach=2):
            x = F.avg_pool2d(first.narrow(2, 2 * top, 2 * rows), 2)
            x = self.get_submodule("block2")(x).narrow(2, above, height // _BANDS)
            second.narrow(2, top + above, height // _BANDS).copy_(self._reduced(2, x))
            pooled.append(F.avg_pool2d(x, (2, 4)))  # Its rows may be no multiple of 4.
        third = self.get_submodule("block3")(F.avg_pool2d(torch.cat(pooled, 2), (2, 1)))
        fourth = self.get_submodule("block4")(F.avg_pool2d(third, 4))
        return [first, second, self._reduced(3, third), self._reduced(4, fourth)]

    def _score_head(self, x: Tensor) -> Tensor:
        """These layers have too few channels to fill a vector, so they take pixels in groups."""
        batch, _, height, width = x.shape
        x = x.permute(0, 2, 3, 1).reshape(batch, height, width // _PIXELS_AT_ONCE, -1)
        x = x.permute(0, 3, 1, 2)
        for number in (2, 4, 6):
            weight = _widened(self.get_parameter(f"score_head.{number}.weight"))
            x = F.conv2d(x if number == 2 else F.selu(x), weight, padding=1)
        return x.sigmoid().permute(0, 2, 3, 1).reshape(batch, 1, height, width)

    def _scores(self, maps: Sequence[Tensor]) -> Tensor:
        weights = self.get_parameter("score_head.0.weight").chunk(4, 1)
        height, width = maps[0].shape[2:]
        coarse = [F.conv2d(*each) for each in zip(maps[1:], weights[1:], strict=True)]
        bands = []
        for top, rows, above in _bands(height, reach=3):
            numbers = torch.arange(rows, device=maps[0].device).float() + top
            parts = (_enlarged_rows(each, numbers, height, width) for each in coarse)
            others = sum(parts, next(parts))
            x = F.conv2d(self._reduced(1, maps[0].narrow(2, top, rows)), weights[0]) + others
            bands.append(self._score_head(F.selu(x)).narrow(2, above, height // _BANDS))
        return torch.cat(bands, 2)

    def _find(self, scores: Tensor, most: int, threshold: Tensor) -> tuple[Tensor, Tensor]:
        """As many rows as any image needs. The head drops those that are under the threshold."""
        width = scores.shape[3]
        inner = _suppress(scores)[:, :, RADIUS:-RADIUS, RADIUS:-RADIUS]
        # Such a cell has one peak at most, and topk takes 16 bytes for each candidate.
        cell = RADIUS + 1
        padded = F.pad(inner, [RADIUS, RADIUS + cell] * 2)
        peaks, places = (each.flatten(1) for each in F.max_pool2d_with_indices(padded, [cell] * 2))
        found = (peaks > threshold).sum(1).amax(0).clamp(max=most).clamp(2, MAX_KEYPOINTS).item()
        torch._check(found >= 2)
        torch._check(found <= peaks.shape[1])
        best, cells = peaks.topk(found)  # type: ignore[arg-type]
        numbers = places.gather(1, cells)
        centres = torch.stack([numbers % (width + cell), numbers // (width + cell)], 2).float()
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
