"""Which values of a graph under trace depend on the input's values, and not only on its size.

Trials cannot show that: a detector may find nothing in any picture that the exporter can make up.
"""

import enum
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

# Their result's first axis is as long as the values decide.
_SELECTS = re.compile(r"nonzero|argwhere|masked_select|unique|bincount|nms")
_COMPARES = re.compile(r"aten::([gl][te]|eq|ne|greater|less)_?$")
_SUMS = re.compile(r"aten::(sum|mean|cumsum)$")
_HAS_WEIGHTS = re.compile(r"conv|linear|matmul|::(add|b|badd)?b?mm$|einsum|attention|CallMethod")
_TESTS_FINITE = re.compile(r"aten::is(nan|inf|finite)$")
_READS_ONLY_SHAPE = re.compile(r"aten::(\w+_like|new_(zeros|ones|full|empty))$")
_READS_SHAPE_OF_SECOND = re.compile(r"aten::\w+_as$")
_MOVES_BY_INTEGER = re.compile(r"aten::(select|roll)$")
_FILLS_FIRST = re.compile(r"aten::(index_(put|add|copy|fill)|(masked_)?scatter)")
_ADDS_LAST_AXIS = re.compile(r"aten::(nonzero|argwhere)$")
_ALIASES_FIRST = re.compile(r"\(Tensor\(a\b")
_WRITES_FIRST = re.compile(r"\(Tensor\(a!\)")


class Depends(enum.Flag):
    NOTHING = 0
    VALUES = enum.auto()
    """On the input's values. The others say how, and mean nothing without it."""
    WEIGHTS = enum.auto()
    COMPARISON = enum.auto()
    COUNT = enum.auto()


_COUNTED = Depends.VALUES | Depends.COUNT


@dataclass
class _Contents:
    """Shared by a tensor and its views, since writing to one changes them all."""

    depends: Depends = Depends.NOTHING


@dataclass
class _Value:
    """Axes are followed from one operator to the next by their lengths in the example."""

    contents: _Contents = field(default_factory=_Contents)
    varying: frozenset[int] = frozenset()
    """The lengths of its axes that the values decide. For a number or a list: those behind it."""
    fixed: frozenset[int] = frozenset()
    is_last_fixed: bool = False
    """Even if another axis varies and is as long by chance, as where four boxes are found."""


def _nodes(block: Any) -> Iterator[Any]:
    """In the order in which they ran. Each submodule's are in a block, which shares its values."""
    for node in block.nodes():
        for inner in node.blocks():
            yield from _nodes(inner)
        yield node


def _sizes(value: Any) -> list[int] | None:
    kind = value.type()
    return kind.sizes() if kind.kind() == "TensorType" else None


def _scalar_type(value: Any) -> str | None:
    kind = value.type()
    return kind.scalarType() if kind.kind() == "TensorType" else None


def _integers(value: Any) -> frozenset[int]:
    known = value.toIValue()
    return frozenset(n for n in (known if isinstance(known, list) else [known]) if type(n) is int)


def _union(sets: Iterable[frozenset[int]]) -> frozenset[int]:
    return frozenset().union(*sets)


class Dependence:
    def __init__(self, graph: Any, inputs: Iterable[Any]) -> None:
        self._values: dict[int, _Value] = {}
        for value in inputs:
            self._of(value).contents.depends = Depends.VALUES
        for node in _nodes(graph):
            self._follow(node)

    def of(self, value: Any) -> Depends:
        depends = self._of(value).contents.depends
        return depends if Depends.VALUES in depends else Depends.NOTHING

    def _of(self, value: Any) -> _Value:
        if value.unique() not in self._values:
            self._values[value.unique()] = _Value(fixed=frozenset(_sizes(value) or ()))
        return self._values[value.unique()]

    def _follow(self, node: Any) -> None:
        kind, inputs = node.kind(), list(node.inputs())
        if kind == "prim::Constant":
            if _sizes(node.output()) is None and "int" in str(node.output().type()):
                self._of(node.output()).fixed = _integers(node.output())
            return
        if kind in ("aten::size", "aten::numel"):
            self._values[node.output().unique()] = self._length(inputs)
            return
        depends = self._depends(node)
        contents = _Contents(depends)
        if _ALIASES_FIRST.search(schema := node.schema()) and "aten::to" not in schema:
            shared = self._of(inputs[0]).contents
            if _WRITES_FIRST.search(schema):
                shared.depends |= depends
            if depends | shared.depends == shared.depends:
                contents = shared
        for output in node.outputs():
            lengths = self._lengths(node, output)
            self._values[output.unique()] = _Value(
                contents, *lengths, self._keeps_last_fixed(node, output)
            )

    def _length(self, inputs: list[Any]) -> _Value:
        varying, sizes = self._of(inputs[0]).varying, _sizes(inputs[0])
        axis = inputs[1].toIValue() if len(inputs) > 1 else None
        lengths = frozenset([sizes[axis]] if sizes and axis is not None else sizes or ())
        is_last = sizes and axis in (-1, len(sizes) - 1)
        if lengths & varying and not (is_last and self._of(inputs[0]).is_last_fixed):
            return _Value(_Contents(_COUNTED), lengths & varying)
        return _Value(fixed=lengths)

    def _keeps_last_fixed(self, node: Any, output: Any) -> bool:
        sizes = _sizes(output)
        if not sizes or sizes[-1] not in sizes[:-1] or self._selected_axis(node) == len(sizes) - 1:
            return False
        kind, inputs = node.kind(), list(node.inputs())
        if kind == "aten::stack" and inputs[1].toIValue() in (-1, len(sizes) - 1):
            return True
        return bool(_ADDS_LAST_AXIS.match(kind)) or any(
            (_sizes(value) or [])[-1:] == sizes[-1:]
            and (self._of(value).is_last_fixed or sizes[-1] not in self._of(value).varying)
            for value in inputs
        )

    def _depends(self, node: Any) -> Depends:
        kind, inputs = node.kind(), list(node.inputs())
        if _READS_ONLY_SHAPE.match(kind):
            inputs = inputs[1:]
        elif _READS_SHAPE_OF_SECOND.match(kind):
            inputs = inputs[:1]
        depends = Depends.NOTHING
        for value in inputs:
            depends |= self.of(value)
        if _TESTS_FINITE.match(kind):
            return depends & Depends.VALUES
        if _HAS_WEIGHTS.search(kind):
            return depends & ~Depends.COUNT | Depends.WEIGHTS
        if _COMPARES.match(kind):
            return depends | Depends.COMPARISON
        counts = kind == "aten::count_nonzero" or (
            _SUMS.match(kind)
            and (Depends.COMPARISON in depends or _scalar_type(node.output()) == "Long")
        )
        return depends | Depends.COUNT if counts else depends

    def _selected_axis(self, node: Any) -> int | None:
        """The axis of its result that it makes as long as the values decide, if any."""
        kind, inputs = node.kind(), list(node.inputs())
        if kind == "aten::index":
            for axis, index in enumerate(inputs[1].node().inputs()):
                if self.of(index) and _sizes(index) and _scalar_type(index) in ("Bool", "Byte"):
                    return axis
        if kind == "aten::slice":
            axis, sizes = inputs[1].toIValue(), _sizes(inputs[0])
            is_varying = sizes and sizes[axis] in self._of(inputs[0]).varying
            if is_varying or bool(self.of(inputs[2])) != bool(self.of(inputs[3])):
                return int(axis)
        if kind == "aten::repeat_interleave" and _sizes(inputs[1]) and self.of(inputs[1]):
            return int(inputs[2].toIValue() or 0)
        if kind == "prim::ListUnpack":
            node = inputs[0].node()
            kind, inputs = node.kind(), list(node.inputs())
        if kind == "prim::CallFunction":
            kind = inputs[0].node().s("name")
        selects = _SELECTS.search(kind) or (kind == "aten::where" and len(inputs) == 1)
        return 0 if selects and any(map(self.of, inputs)) else None

    def _lengths(self, node: Any, output: Any) -> tuple[frozenset[int], frozenset[int]]:
        """Those that vary, and those that do not."""
        inputs, sizes = list(node.inputs()), _sizes(output)
        if _FILLS_FIRST.match(node.kind()):
            inputs = inputs[:1]
        varying = _union(self._of(value).varying for value in inputs)
        fixed = _union(self._of(value).fixed for value in inputs)
        if not sizes:
            is_reduction = sizes is not None and any(map(_sizes, inputs))
            return (frozenset(), frozenset()) if is_reduction else (varying, fixed)
        lengths = frozenset(sizes)
        is_sized_by_values = not _MOVES_BY_INTEGER.match(node.kind()) and any(
            Depends.COUNT in self.of(value)
            and value.type().kind() != "TensorType"
            and "Tensor" not in str(value.type())
            for value in inputs
        )
        if (axis := self._selected_axis(node)) is not None and axis < len(sizes):
            varying = lengths & varying | {sizes[axis]}
        elif varying or is_sized_by_values:
            varying = lengths & varying or lengths - fixed - {1}
        return varying, lengths - varying
