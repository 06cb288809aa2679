"""Tracing that leaves a check in the graph wherever Python looked at a size or a value.

A plain trace records the branch that the example took and the numbers that it gave, and is silently
wrong for an input that would give others. With these checks it fails on such an input instead.
"""

import inspect
import keyword
import re
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.jit._script import script
from torch.jit._trace import trace
from torch.overrides import TorchFunctionMode

from saccade.exporting.outputs import Flat

READS_TRUTH = {"__bool__", "is_nonzero"}
READS_VALUES = {"__int__", "__index__", "__float__", "item", "tolist", "numpy", "__array__"}
COPIES_NUMBERS = {"tensor", "as_tensor", "new_tensor"}


def require_as_traced(found: Tensor, traced: list[float]) -> Tensor:
    """Given numbers, since a constant tensor would move to the GPU and be waited for there."""
    values: list[float] = found.double().flatten().tolist()
    if values != traced:
        raise RuntimeError("the module's Python code takes another path than when it was traced")
    return found


def _tensors_in(data: object) -> list[Tensor]:
    if isinstance(data, list | tuple):
        return [tensor for member in data for tensor in _tensors_in(member)]
    return [data] if isinstance(data, Tensor) else []


def _read_by_python(name: str, arguments: Sequence[Any]) -> list[Tensor]:
    """What a call takes out of the graph. While tracing, sizes are tensors too."""
    if name in READS_TRUTH:
        return [arguments[0] != 0]
    if name in READS_VALUES:
        return [arguments[0]]
    if name == "__len__":
        return [arguments[0].size(0)]
    if name in COPIES_NUMBERS and arguments and not isinstance(arguments[-1], Tensor):
        return _tensors_in(arguments[-1])
    return []


class _Guards(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._require: Any = script(require_as_traced)

    def __torch_function__(
        self, func: Callable[..., object], types: object, args: Any = (), kwargs: Any = None
    ) -> object:
        result = func(*args, **(kwargs or {}))
        for found in _read_by_python(getattr(func, "__name__", ""), args):
            self._require(found, found.double().flatten().tolist())
        return result


def _identifier(name: str) -> str:
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    usable = plain.isidentifier() and not keyword.iskeyword(plain) and plain != "self"
    return plain if usable else f"input_{plain}"


def trace_with_guards(flat: Flat) -> Any:
    guards = _Guards()

    class Traced(Flat):
        def forward(self, *tensors: Tensor) -> dict[str, Tensor]:
            with guards:
                return super().forward(*tensors)

    # The tracer names the graph's arguments after the signature's.
    names = ["self", *map(_identifier, flat.inputs.names)]
    parameters = [inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in names]
    Traced.forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    traced = Traced(flat.module, flat.inputs, flat.per_image)
    item = tuple(tensor.clone() for tensor in flat.inputs.item)
    # The example may be private, so the file keeps no copy of it.
    return trace(traced, item, strict=False, check_trace=False, _store_inputs=False)  # type: ignore[no-untyped-call]
