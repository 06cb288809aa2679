"""Tracing that leaves a check in the graph wherever Python looked at a size or a value.

A plain trace records the branch that the example took and the numbers that it gave, and is silently
wrong for an input that would give others. With these checks it fails on such an input instead. A
trace whose checks would fail on ordinary inputs is not made at all.
"""

import dis
import re
import traceback
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.jit._script import script
from torch.jit._trace import trace
from torch.overrides import TorchFunctionMode

from saccade.exporting.checks import Mismatch
from saccade.exporting.dependence import Dependence, Depends
from saccade.exporting.outputs import Flat, with_named_inputs
from saccade.exporting.source import Line, current_line

READS_TRUTH = {"__bool__", "is_nonzero"}
READS_VALUES = {"__int__", "__index__", "__float__", "item", "tolist", "numpy", "__array__"}
COPIES_NUMBERS = {"tensor", "as_tensor", "new_tensor"}
# Its one such branch asks whether an R-CNN has any proposal, and it has some in any picture unless
# it is given a threshold for them. The trials cover that.
BOX_CODER = "torchvision/models/detection/_utils.py"
OTHER_PATH = "the module's Python code takes another path than when it was traced, at "


def require_as_traced(found: Tensor, traced: list[float], message: str) -> Tensor:
    """Given numbers, since a constant tensor would move to the GPU and be waited for there."""
    values: list[float] = found.double().flatten().tolist()
    if values != traced:
        raise RuntimeError(message)
    return found


def _tensors_in(data: object) -> list[Tensor]:
    if isinstance(data, list | tuple):
        return [tensor for member in data for tensor in _tensors_in(member)]
    return [data] if isinstance(data, Tensor) else []


def _read_by_python(name: str, arguments: Sequence[Any], options: dict[str, Any]) -> list[Tensor]:
    """What a call takes out of the graph. While tracing, sizes are tensors too."""
    if name in READS_TRUTH:
        return [arguments[0] != 0]
    if name in READS_VALUES:
        return [arguments[0]]
    if name == "__len__":
        return [arguments[0].size(0)]
    if name == "__contains__":
        return [(arguments[0] == arguments[1]).any()]
    if name == "allclose":
        return [torch.isclose(*arguments, **options).all()]
    if name == "equal" and len(arguments) == 2 and arguments[0].shape == arguments[1].shape:
        return [(arguments[0] == arguments[1]).all()]
    if name in COPIES_NUMBERS and arguments and not isinstance(arguments[-1], Tensor):
        return _tensors_in(arguments[-1])
    return []


def _split_length(name: str, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """The length that decides how many tensors a call gives. A `for` loop unbinds."""
    if name == "unbind" and arguments:
        return arguments[0].size(arguments[1] if len(arguments) > 1 else options.get("dim", 0))
    if name == "split" and len(arguments) > 1 and isinstance(arguments[1], int):
        return arguments[0].size(arguments[2] if len(arguments) > 2 else options.get("dim", 0))
    return None


@dataclass
class _Read:
    kind: str  # "branch", "number" or "loop count"
    line: Line | None
    value: Any
    depends: Depends = Depends.NOTHING


class _Guards(TorchFunctionMode):
    """Python is told the opposite of the truth at `inverted` reads. `idle` ones get no check."""

    def __init__(self, inverted: Collection[int] = (), idle: Collection[int] = ()) -> None:
        super().__init__()
        self._require: Any = script(require_as_traced)
        self._inverted = inverted
        self._idle = idle
        self.reads: list[_Read] = []

    def _note(self, kind: str, found: Tensor) -> Line | None:
        # A copy, since the module may later write into the tensor.
        self.reads.append(_Read(kind, current_line(), _in_graph(found.clone())))
        return self.reads[-1].line

    def __torch_function__(
        self, func: Callable[..., object], types: object, args: Any = (), kwargs: Any = None
    ) -> object:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        result = func(*args, **kwargs)
        if isinstance(length := _split_length(name, args, kwargs), Tensor):
            self._note("loop count", length)
        for found in _read_by_python(name, args, kwargs):
            index = len(self.reads)
            if index in self._inverted and isinstance(result, bool):
                result = not result
            line = self._note("branch" if isinstance(result, bool) else "number", found)
            message = OTHER_PATH + (line.place if line else "a line of PyTorch's")
            if index not in self._idle:
                self._require(found, found.double().flatten().tolist(), message)
        return result


def _in_graph(tensor: Tensor) -> Any:
    return torch._C._get_value_trace(tensor)  # type: ignore[attr-defined]


def _trace(flat: Flat, guards: _Guards) -> Any:
    class Traced(Flat):
        def forward(self, *tensors: Tensor) -> dict[str, Tensor]:
            inputs = list(map(_in_graph, tensors))
            with guards:
                outputs = super().forward(*tensors)
            if guards.reads:  # Now, since the tracer rewrites its graph when it ends.
                dependence = Dependence(torch._C._get_tracing_state().graph(), inputs)
                for read in guards.reads:
                    read.depends = dependence.of(read.value)
            return outputs

    traced = with_named_inputs(flat, Traced)
    item = tuple(tensor.clone() for tensor in flat.inputs.item)
    # The example may be private, so the file keeps no copy of it.
    return trace(traced, item, strict=False, check_trace=False, _store_inputs=False)  # type: ignore[no-untyped-call]


def _code(traced: Any) -> list[object]:
    """With its constant tensors, which the text leaves out."""
    graph = traced.inlined_graph
    constants = (node.output() for node in graph.findAllNodes("prim::Constant"))
    tensors = [
        torch.as_tensor(value.toIValue()).tolist()  # The 2 of `x * 2` comes back as a number.
        for value in constants
        if value.type().kind() == "TensorType"
    ]
    return [re.sub(r"___torch_mangle_\d+\.", "", graph.str(print_source_ranges=False)), *tensors]


def _other_way(flat: Flat, traced: Any, inverted: Collection[int]) -> str:
    """What the module does if those branches go the other way: "raises", "the same" or "other"."""
    try:
        other = _trace(flat, _Guards(inverted))
    except Exception as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        is_meant = dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("RAISE_VARARGS", "RERAISE")
        return "raises" if is_meant else "other"
    return "the same" if _code(other) == _code(traced) else "other"


def _is_unpredictable(read: _Read) -> bool:
    """A branch on the input's own range, as in `x.max() > 2`, is left to the trials."""
    if read.kind == "branch" and read.line and read.line.file.endswith(BOX_CODER):
        return False
    causes = Depends.COUNT | Depends.WEIGHTS if read.kind == "branch" else Depends.VALUES
    return bool(read.depends & causes)


def _idle_branches(flat: Flat, traced: Any, reads: Sequence[_Read]) -> set[int]:
    """The unpredictable reads that change nothing. Any other must be an assertion, or it raises."""
    places: dict[tuple[str, Line | None], set[int]] = {}
    for index, read in enumerate(reads):
        if _is_unpredictable(read):
            places.setdefault((read.kind, read.line), set()).add(index)
    idle: set[int] = set()
    for (kind, line), indices in places.items():
        # With the earlier ones, since two conditions may matter only together.
        outcome = _other_way(flat, traced, idle | indices) if kind == "branch" else "other"
        if outcome == "the same" and len(indices) > 1:
            outcome = _other_way(flat, traced, idle | {min(indices)})
        if outcome == "other":
            raise Mismatch(
                f"would fail on other values than the example's, since they decide a {kind} that "
                f"tracing fixes, at {line or 'a line of PyTorch itself'}"
            )
        if outcome == "the same":
            idle |= indices
    return idle


def trace_with_guards(flat: Flat) -> tuple[Any, dict[str, Line]]:
    """The trace, and the line that each of its checks' messages stands for."""
    guards = _Guards()
    traced = _trace(flat, guards)
    if idle := _idle_branches(flat, traced, guards.reads):
        traced = _trace(flat, _Guards(idle=idle))
    return traced, {OTHER_PATH + read.line.place: read.line for read in guards.reads if read.line}
