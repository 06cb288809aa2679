"""Inputs like the example, with other values, batch sizes and lengths."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

Axis = tuple[int, int]  # An input's index, and an axis of it, counting the batch's.
Batch = list[Tensor]

# Parts of the example's range of values: all of it, the dark end and the bright end.
BANDS = ((0.0, 1.0), (0.0, 0.2), (0.8, 1.0))


def _noise(tensor: Tensor, band: tuple[float, float], generator: torch.Generator) -> Tensor:
    if not tensor.is_floating_point() and tensor.dtype != torch.uint8:
        # These may be indices, and only the example's own are known to be valid.
        order = torch.randperm(tensor.numel(), generator=generator)
        return tensor.flatten()[order].view_as(tensor)
    finite = tensor.double().nan_to_num(0, 0, 0)
    low, high = float(finite.min()), float(finite.max())
    if low == high:
        low, high = min(low, 0), max(high, 1)
    share = torch.empty(tensor.shape).uniform_(*band, generator=generator)
    return (low + share * (high - low)).to(tensor.dtype)


def other_values(item: Batch) -> list[Batch]:
    generator = torch.Generator().manual_seed(0)
    # Inputs take turns, since in the same band their difference would hardly vary.
    return [
        [_noise(tensor, BANDS[(turn + i) % len(BANDS)], generator) for i, tensor in enumerate(item)]
        for turn in range(len(BANDS))
    ]


def together(items: Sequence[Batch]) -> Batch:
    return [torch.cat(tensors) for tensors in zip(*items, strict=True)]


def other_lengths(length: int, multiple: int) -> list[int]:
    """Twice it, which suits nearly any stride; an odd one, which suits few; and a shorter one."""
    lengths = (2 * length, (length * 9 // 8 + 2) | 1, max(length // 2, 1))
    rounded = dict.fromkeys(-(-other // multiple) * multiple for other in lengths)
    return [other for other in rounded if other != length]


def stretched(batch: Batch, axes: Iterable[Axis], length: int) -> Batch:
    result = list(batch)
    for index, axis in axes:
        nearest = torch.arange(length) * result[index].shape[axis] // length
        result[index] = result[index].index_select(axis, nearest)
    return result


def sides(item: Batch, channels_last: bool) -> list[Axis]:
    """The axes whose lengths might vary: all but the batch's and an image's channels."""
    return [
        (index, axis)
        for index, tensor in enumerate(item)
        for axis in range(1, tensor.dim())
        if tensor.dim() < 4 or axis != (tensor.dim() - 1 if channels_last else 1)
    ]


def alike(item: Batch, axes: Iterable[Axis]) -> list[list[Axis]]:
    """Groups of axes that may have to stay equal, such as the widths of a stereo pair."""
    groups: dict[tuple[int, int], list[Axis]] = {}
    for index, axis in axes:
        tensor = item[index]
        groups.setdefault((axis - tensor.dim(), tensor.shape[axis]), []).append((index, axis))
    return list(groups.values())
