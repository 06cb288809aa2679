"""LightGlue, with every layer run on every point. Members are named as in the checkpoints."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _update(width: int) -> nn.Module:
    both = 2 * width
    return nn.Sequential(
        nn.Linear(both, both), nn.LayerNorm(both), nn.GELU(), nn.Linear(both, width)
    )


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """From [B, K, heads, D] each, to [B, K, heads * D]."""
    queries, keys, values = (each.transpose(1, 2) for each in (queries, keys, values))
    return F.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)


def _rotate(x: Tensor, turn: tuple[Tensor, Tensor]) -> Tensor:
    """Each two neighbouring channels are a vector in the plane."""
    (cosine, sine), (real, imaginary) = turn, torch.unflatten(x, 3, (-1, 2)).unbind(4)
    return torch.cat([real * cosine - imaginary * sine, real * sine + imaginary * cosine], 3)


class Within(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.Wqkv, self.out_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.ffn = _update(width)

    def forward(self, x: Tensor, turn: tuple[Tensor, Tensor]) -> Tensor:
        # The checkpoint interleaves the three, so each takes every third row of the weights.
        queries, keys, values = (
            torch.unflatten(
                F.linear(x, self.Wqkv.weight[i::3], self.Wqkv.bias[i::3]), 2, (self.heads, -1)
            )
            for i in range(3)
        )
        message = self.out_proj(_attend(_rotate(queries, turn), _rotate(keys, turn), values))
        change: Tensor = self.ffn(torch.cat([x, message], 2))
        return x + change


class Between(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.to_qk, self.to_v, self.to_out = (nn.Linear(width, width) for _ in range(3))
        self.ffn = _update(width)

    def forward(self, sides: list[Tensor]) -> list[Tensor]:
        keys = [self.to_qk(x).unflatten(2, (self.heads, -1)) for x in sides]
        values = [self.to_v(x).unflatten(2, (self.heads, -1)) for x in sides]
        messages = [self.to_out(_attend(keys[i], keys[1 - i], values[1 - i])) for i in range(2)]
        return [x + self.ffn(torch.cat([x, messages[i]], 2)) for i, x in enumerate(sides)]


class LightGlue(nn.Module):
    def __init__(self, descriptor_width: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        is_projected = descriptor_width != width
        self.input_proj = nn.Linear(descriptor_width, width) if is_projected else nn.Identity()
        self.posenc = nn.ModuleDict({"Wr": nn.Linear(2, width // heads // 2, bias=False)})
        self.self_attn = nn.ModuleList(Within(width, heads) for _ in range(layers))
        self.cross_attn = nn.ModuleList(Between(width, heads) for _ in range(layers))
        self.final_proj, self.matchability = nn.Linear(width, width), nn.Linear(width, 1)

    def _turn(self, keypoints: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        centred = (2 * keypoints - size[:, None]) / size.amax(1)[:, None, None]
        angles = self.posenc["Wr"](centred)[:, :, None]
        return angles.cos(), angles.sin()

    def _assign(self, sides: list[Tensor]) -> dict[str, Tensor]:
        first, second = (self.final_proj(x) / x.shape[2] ** 0.25 for x in sides)
        similarities = first @ second.transpose(1, 2)
        # The logarithms of each point's chance to have a match, over its softmax's divisor.
        rows, columns = (
            F.logsigmoid(self.matchability(x))[:, :, 0] - similarities.logsumexp(axis)
            for x, axis in zip(sides, (2, 1), strict=True)
        )
        chances = 2 * similarities + rows[:, :, None] + columns[:, None]
        best, forth = chances.max(2)
        own = torch.arange(forth.shape[1], device=forth.device)
        is_mutual = chances.argmax(1).gather(1, forth) == own
        return {"matches0": torch.where(is_mutual, forth, -1), "scores0": best.exp() * is_mutual}

    def forward(
        self,
        keypoints0: Tensor,
        descriptors0: Tensor,
        size0: Tensor,
        keypoints1: Tensor,
        descriptors1: Tensor,
        size1: Tensor,
    ) -> dict[str, Tensor]:
        turns = self._turn(keypoints0, size0), self._turn(keypoints1, size1)
        sides = [self.input_proj(descriptors0), self.input_proj(descriptors1)]
        for within, between in zip(self.self_attn, self.cross_attn, strict=True):
            sides = between([within(x, turn) for x, turn in zip(sides, turns, strict=True)])
        return self._assign(sides)
