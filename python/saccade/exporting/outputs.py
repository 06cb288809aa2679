"""What a module returns, flattened and named as the daemon does it."""

import inspect
import keyword
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import torch
from torch import Tensor, nn

from saccade.errors import SaccadeError
from saccade.exporting.inputs import Inputs

Place = tuple[str | int, ...]  # The keys and positions that lead to a value.
# By name. A per-image output is a list of tensors, so `[i]` is item i of either kind.
Outputs = dict[str, Tensor | list[Tensor]]
Run = Callable[[Sequence[Tensor]], object]


def _members(value: Any) -> dict[str | int, Any]:
    if isinstance(value, Mapping):
        return {str(key): member for key, member in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return {}


def _name(place: Place) -> str:
    first, *rest = place or (0,)
    return ".".join([f"output{first}" if isinstance(first, int) else first, *map(str, rest)])


def _growing_lists(one: object, two: object, place: Place = ()) -> Iterator[Place]:
    if isinstance(one, list | tuple) and isinstance(two, list | tuple) and len(one) != len(two):
        yield place
        return
    others = _members(two)
    for key, member in _members(one).items():
        yield from _growing_lists(member, others.get(key), (*place, key))


def per_image_lists(run: Run, item: Sequence[Tensor]) -> frozenset[Place]:
    """Where `run` returns a list with a member for each item of the batch."""
    try:
        return frozenset(_growing_lists(run(item), run([torch.cat([t, t]) for t in item])))
    except Exception:  # The checks say what fails, and at which batch size.
        return frozenset()


def flatten(value: Any, per_image: frozenset[Place], place: Place = ()) -> Outputs:
    if place in per_image:
        items: list[Any] = [flatten(member, frozenset(), place) for member in value]
        return {name: [item[name] for item in items] for name in items[0]}
    if isinstance(value, Tensor):
        return {_name(place): value}
    if isinstance(value, int | float | torch.SymInt):
        kind = torch.float32 if isinstance(value, float) else torch.int64
        return {_name(place): torch.full((), value, dtype=kind)}
    if not (value is None or isinstance(value, Mapping | list | tuple) or is_dataclass(value)):
        raise SaccadeError(
            f"the module's output {_name(place)} is a {type(value).__name__}; wrap the module in "
            "one that returns only tensors, or tuples, lists and dicts of them"
        )
    outputs: Outputs = {}
    for key, member in _members(value).items():
        outputs |= flatten(member, per_image, (*place, key))
    return outputs


class Flat(nn.Module):
    """A module as a function from the daemon's inputs to a dict of batched tensors."""

    def __init__(self, module: nn.Module, inputs: Inputs, per_image: frozenset[Place]) -> None:
        super().__init__()
        self.module = module
        self.inputs = inputs
        self.per_image = per_image
        self.training = False

    def forward(self, *tensors: Tensor) -> dict[str, Tensor]:
        outputs = flatten(self.inputs.call(self.module, tensors), self.per_image)
        return {k: torch.stack(v) if isinstance(v, list) else v for k, v in outputs.items()}


def _identifier(name: str) -> str:
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    usable = plain.isidentifier() and not keyword.iskeyword(plain) and plain != "self"
    return plain if usable else f"input_{plain}"


def with_named_inputs(flat: Flat, kind: type[Flat] = Flat) -> Flat:
    """The same as a `kind`, with a signature from which PyTorch takes the inputs' names."""

    def forward(self: Flat, *tensors: Tensor) -> dict[str, Tensor]:
        return kind.forward(self, *tensors)

    names = ["self", *map(_identifier, flat.inputs.names)]
    parameters = [inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in names]
    forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    named: type[Flat] = type(
        kind.__name__, (kind,), {"forward": forward, "__module__": kind.__module__}
    )
    return named(flat.module, flat.inputs, flat.per_image)
