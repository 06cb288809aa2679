"""Between the arguments of `forward` and the flat list of tensors that the daemon has."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from saccade.errors import SaccadeError


@dataclass(frozen=True)
class _Slot:
    """Stands for an input among the arguments."""

    index: int
    per_image: bool = False


def _parameter_names(module: nn.Module) -> list[str]:
    if isinstance(module, torch.jit.ScriptModule):
        forward: Any = module.forward
        return [argument.name for argument in forward.schema.arguments[1:]]
    parameters = inspect.signature(module.forward).parameters.values()
    return [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _split(example: object, names: list[str]) -> tuple[list[Any], dict[str, Any]]:
    """Positional and keyword arguments, with as many as possible of the first kind."""
    if isinstance(example, tuple):
        return list(example), {}
    if not isinstance(example, Mapping) or set(example).isdisjoint(names):
        return [example], {}
    # The daemon passes inputs in forward's order. Keys that name no parameter are for **kwargs.
    keywords = {name: example[name] for name in names if name in example} | dict(example)
    leading = next((i for i, name in enumerate(names) if name not in example), len(names))
    return [keywords.pop(name) for name in names[:leading]], keywords


def _is_list_of_images(value: object) -> bool:
    members = value if isinstance(value, list) else []
    return bool(members) and all(isinstance(m, Tensor) and m.dim() == 3 for m in members)


def _fill(template: Any, tensors: Sequence[Tensor]) -> Any:
    if isinstance(template, _Slot):
        tensor = tensors[template.index]
        return list(tensor.unbind()) if template.per_image else tensor
    if isinstance(template, dict):
        return {key: _fill(member, tensors) for key, member in template.items()}
    if type(template) in (list, tuple):
        return type(template)(_fill(member, tensors) for member in template)
    return template


class Inputs:
    """The names of an example's tensors, its first item, and the way to pass others like it."""

    def __init__(self, module: nn.Module, example: object) -> None:
        self.names: list[str] = []
        self.item: list[Tensor] = []
        self.per_image = False
        self._batch = 0
        parameters = _parameter_names(module)
        positional, keywords = _split(example, parameters)
        parameters += [f"input{i}" for i in range(len(parameters), len(positional))]
        self._positional = list(map(self._template, parameters, positional))
        self._keywords = {name: self._template(name, value) for name, value in keywords.items()}
        if not self.item:
            raise SaccadeError(
                "the example holds no tensor; give a batch as forward takes it, such as "
                "torch.rand(1, 3, 224, 224)"
            )

    def _template(self, name: str, value: Any, nested: bool = False) -> Any:
        if isinstance(value, Tensor):
            return _Slot(self._add(name, value))
        if _is_list_of_images(value):
            self.per_image = True
            return _Slot(self._add(name, value[0].expand(len(value), -1, -1, -1)), per_image=True)
        if isinstance(value, Mapping):
            return {
                key: self._template(
                    f"{name}.{key}" if nested or key in self.names else str(key), member, True
                )
                for key, member in value.items()
            }
        if type(value) in (list, tuple):
            return type(value)(self._template(f"{name}.{i}", m, True) for i, m in enumerate(value))
        return value

    def _add(self, name: str, tensor: Tensor) -> int:
        batch = len(tensor) if tensor.dim() else 0
        if not tensor.numel() or not batch or self._batch not in (0, batch):
            raise SaccadeError(
                f"the example's {name} has the shape {list(tensor.shape)}; give every input the "
                "same batch as its first axis, and no empty axis"
            )
        if name in self.names:
            raise SaccadeError(f"two of the example's tensors are named {name}; rename one")
        self._batch = batch
        self.names.append(name)
        self.item.append(tensor[:1].detach().cpu().clone(memory_format=torch.contiguous_format))
        return len(self.item) - 1

    def daemon_can_pass(self) -> bool:
        """Whether the arguments are tensors alone, or one dict of them, with nothing to bake in."""
        first = self._positional[0] if len(self._positional) == 1 else None
        members = first.values() if isinstance(first, dict) else self._positional
        return not self._keywords and all(isinstance(member, _Slot) for member in members)

    def call(self, module: Callable[..., object], tensors: Sequence[Tensor]) -> object:
        return module(*_fill(self._positional, tensors), **_fill(self._keywords, tensors))
