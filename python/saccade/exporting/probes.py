"""Inputs like the example, with other values, batch sizes and lengths."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

Axis = tuple[int, int]  # An input's index, and an axis of it, counting the batch's.
Batch = list[Tensor]

# Parts of the example's range of values: all of it, the dark end and the bright end.
BANDS = ((0.0, 1.0), (0.0, 0.2), (0.8, 1.0))
# At the usual strides these bring a feature map down to one pixel.
TINY_SIDES = (8, 16, 32)


def _has_range(tensor: Tensor) -> bool:
    """Other integers may be indices, and only the example's own are known to be valid."""
    return tensor.is_floating_point() or tensor.dtype == torch.uint8


def _range(tensor: Tensor) -> tuple[float, float]:
    finite = tensor.double().nan_to_num(0, 0, 0)
    low, high = float(finite.min()), float(finite.max())
    white = 255 if tensor.dtype == torch.uint8 else 1
    return (low, high) if low != high else (min(low, 0), max(high, white))


def _noise(tensor: Tensor, band: tuple[float, float], generator: torch.Generator) -> Tensor:
    if not _has_range(tensor):
        order = torch.randperm(tensor.numel(), generator=generator)
        return tensor.flatten()[order].view_as(tensor)
    low, high = _range(tensor)
    share = torch.empty(tensor.shape).uniform_(*band, generator=generator)
    return (low + share * (high - low)).to(tensor.dtype)


def other_values(item: Batch) -> list[Batch]:
    generator = torch.Generator().manual_seed(0)
    # Inputs take turns, since in the same band their difference would hardly vary.
    return [
        [_noise(tensor, BANDS[(turn + i) % len(BANDS)], generator) for i, tensor in enumerate(item)]
        for turn in range(len(BANDS))
    ]


def _patterns(shape: torch.Size, generator: torch.Generator) -> list[Tensor]:
    """As shares of the range: black, gray and white; one spot, a few, and large and small tiles."""
    plane = shape[-2:] if len(shape) > 2 else shape[-1:]
    places = torch.meshgrid(*map(torch.arange, plane), indexing="ij")
    order = torch.randperm(plane.numel(), generator=generator).view(plane)
    patterns = [torch.tensor(level) for level in (0.0, 0.5, 1.0)]
    patterns += [order < count for count in (1, 8)]
    for side in max(max(plane) // 4, 1), 2:
        patterns.append(torch.stack([place // side for place in places]).sum(0) % 2)
    return [pattern.double().expand(shape) for pattern in patterns]


def extremes(item: Batch) -> list[Batch]:
    """Inputs in which a detector finds nothing, little and much, where noise is all alike to it."""
    generator = torch.Generator().manual_seed(0)
    columns = []
    for tensor in item:
        low, high = _range(tensor)
        columns.append(
            [
                (low + share * (high - low)).to(tensor.dtype) if _has_range(tensor) else tensor
                for share in _patterns(tensor.shape, generator)
            ]
        )
    return [list(row) for row in zip(*columns, strict=True)]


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
