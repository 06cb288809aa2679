"""`saccade.export`. PyTorch is imported only when it is called."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from torch import nn

Device = Literal["auto", "cpu", "cuda"]


@dataclass(frozen=True)
class Exported:
    """What `export` wrote, and what its checks found."""

    path: Path
    manifest: dict[str, Any]
    difference: float
    """The largest from the module's answers, as a share of that output's largest value."""
    notes: tuple[str, ...]
    """A sentence for each limit that the file has, with its cause."""


def export(
    module: "nn.Module",
    path: str | os.PathLike[str],
    example: object,
    *,
    manifest: Mapping[str, Any] | None = None,
    device: Device = "auto",
    fixed_size: bool = False,
    tolerance: float | None = None,
    aot: bool = False,
) -> Exported:
    """Write `module` as a file for the daemon, once the file is seen to give the module's answers.

    The module is not changed. On failure this raises SaccadeError and leaves `path` as it was.

    Args:
        path: ends in `.pt2` for a `torch.export` program, or in `.pt` for TorchScript.
        example: a batch for `forward`: a tensor, a tuple of its arguments, or a dict of either its
            keyword arguments or its one argument.
        manifest: keys for the file's manifest, such as `input` and `head`.
        device: where the daemon runs it. A package is compiled for the CPU unless this is "cuda".
        fixed_size: serve only the example's size, even if the module takes others.
        tolerance: the largest difference allowed, as a share of an output's largest value. The
            default is 1e-3, or 3e-2 on a GPU and in half precision.
        aot: compile the `.pt2` file into an AOTInductor package.
    """
    from saccade.exporting.writer import write

    return write(module, Path(path), example, manifest or {}, device, fixed_size, tolerance, aot)
