"""The ways that published checkpoints name SuperPoint's layers, and reading a network from one."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from saccade.errors import SaccadeError
from saccade.superpoint.manifest import Sampling
from saccade.superpoint.network import DETECTOR_OUTPUTS, Layer, Norm, SuperPoint

NORM_EPSILON = 0.001
REMEDY = "give --weights an unaltered SuperPoint checkpoint"


@dataclass(frozen=True)
class Layout:
    description: str
    sampling: Sampling
    batch_norm: bool
    backbone: tuple[str, ...]
    detector: tuple[str, str]
    descriptor: tuple[str, str]

    def convolution(self, layer: str) -> str:
        return f"{layer}.conv" if self.batch_norm else layer


LAYOUTS = (
    Layout(
        description="SuperPoint in Pautrat and Sarlin's layout",
        sampling="half_pixel",
        batch_norm=True,
        backbone=tuple(f"backbone.{pair}.{half}" for pair in "0123" for half in "01"),
        detector=("detector.0", "detector.1"),
        descriptor=("descriptor.0", "descriptor.1"),
    ),
    Layout(
        description="SuperPoint in Magic Leap's layout",
        sampling="magic_leap",
        batch_norm=False,
        backbone=tuple(f"conv{pair}{half}" for pair in "1234" for half in "ab"),
        detector=("convPa", "convPb"),
        descriptor=("convDa", "convDb"),
    ),
    Layout(
        description="SuperPoint in Magic Leap's layout",
        sampling="magic_leap",
        batch_norm=False,
        backbone=tuple(
            f"encoder.conv_blocks.{pair}.conv_{half}" for pair in "0123" for half in "ab"
        ),
        detector=("keypoint_decoder.conv_score_a", "keypoint_decoder.conv_score_b"),
        descriptor=("descriptor_decoder.conv_descriptor_a", "descriptor_decoder.conv_descriptor_b"),
    ),
)


class _Reader:
    """Hands out a checkpoint's tensors one layer at a time, checking each and noting the rest."""

    def __init__(self, tensors: Mapping[str, Tensor], layout: Layout) -> None:
        self._unread = dict(tensors)
        self._layout = layout

    def _take(self, key: str, shape: tuple[int | None, ...]) -> Tensor:
        """None in `shape` stands for any width."""
        tensor = self._unread.pop(key, None)
        if tensor is None:
            raise SaccadeError(f"the checkpoint lacks the tensor {key}; {REMEDY}")
        if tensor.ndim != len(shape) or not all(
            size > 0 and wanted in (None, size)
            for size, wanted in zip(tensor.shape, shape, strict=True)
        ):
            needed = ", ".join(str(size or "any") for size in shape)
            raise SaccadeError(
                f"{key} has the shape {list(tensor.shape)} where [{needed}] is needed; {REMEDY}"
            )
        if not tensor.is_floating_point() or tensor.layout != torch.strided or tensor.is_meta:
            raise SaccadeError(f"{key} is not a dense tensor of floats; {REMEDY}")
        if not tensor.float().isfinite().all():
            raise SaccadeError(f"{key} holds values that are not finite; {REMEDY}")
        return tensor.float()

    def _norm(self, name: str, width: int) -> Norm:
        scale, shift, mean, variance = (
            self._take(f"{name}.{part}", (width,))
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        if (variance < 0).any():
            raise SaccadeError(f"{name}.running_var holds a negative variance; {REMEDY}")
        self._unread.pop(f"{name}.num_batches_tracked", None)
        return Norm(scale, shift, mean, variance, NORM_EPSILON)

    def layer(self, name: str, inputs: int, side: int, outputs: int | None = None) -> Layer:
        convolution = self._layout.convolution(name)
        weight = self._take(f"{convolution}.weight", (outputs, inputs, side, side))
        bias = self._take(f"{convolution}.bias", (len(weight),))
        norm = self._norm(f"{name}.bn", len(weight)) if self._layout.batch_norm else None
        return Layer(weight, bias, relu=side == 3, norm=norm)

    def head(self, names: tuple[str, str], inputs: int, outputs: int | None) -> list[Layer]:
        hidden = self.layer(names[0], inputs, 3)
        return [hidden, self.layer(names[1], len(hidden.weight), 1, outputs)]

    def finish(self) -> None:
        # Forks add layers under the same names; dropping those would quietly change the answers.
        if self._unread:
            raise SaccadeError(
                f"the checkpoint holds {min(self._unread)}, which SuperPoint has no place for; "
                f"{REMEDY}"
            )


def _recognise(tensors: Mapping[str, Tensor]) -> tuple[Layout, str]:
    """The layout, and what a wrapping module (`module.`, say) has put before every name."""
    for layout in LAYOUTS:
        first = f"{layout.convolution(layout.backbone[0])}.weight"
        for key in sorted(tensors, key=len):
            if key == first or key.endswith(f".{first}"):
                return layout, key.removesuffix(first)
    raise SaccadeError(
        f"the checkpoint's names, such as {min(tensors)}, are not those of Pautrat's, "
        f"Magic Leap's or transformers' SuperPoint; {REMEDY}"
    )


def read_network(tensors: Mapping[str, Tensor]) -> tuple[SuperPoint, Layout]:
    """The network that `tensors` hold, as wide as their shapes say, and the layout they use."""
    layout, prefix = _recognise(tensors)
    reader = _Reader(
        {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)},
        layout,
    )
    backbone = []
    width = 1
    for name in layout.backbone:
        backbone.append(reader.layer(name, width, 3))
        width = len(backbone[-1].weight)
    detector = reader.head(layout.detector, width, DETECTOR_OUTPUTS)
    descriptor = reader.head(layout.descriptor, width, None)
    reader.finish()
    return SuperPoint(backbone, detector, descriptor), layout
