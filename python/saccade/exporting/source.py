"""Finding the line of the module's own code to name in an error."""

import linecache
import re
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import torch

from saccade.errors import first_line

_LONGEST_TEXT = 120
_MACHINERY = (Path(torch.__file__).parent, Path(__file__).parent)
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
# How TorchScript cites a line that it compiled, and one that it traced.
_COMPILED = re.compile(r'File "([^"]+)", line (\d+)')
_TRACED = re.compile(r"^(\S.*)\((\d+)\): \S+$", re.MULTILINE)


class Line(NamedTuple):
    file: str
    number: int

    @property
    def place(self) -> str:
        return f"{Path(self.file).name}:{self.number}"

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.number).strip()[:_LONGEST_TEXT]
        return f"{self.place}, `{text}`" if text else self.place


def _is_the_modules(file: str) -> bool:
    path = Path(file)
    if file.startswith(("code/", "<frozen", "<eval_with_key")) or path.suffix in (".cpp", ".h"):
        return False
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    if path.is_relative_to(_STANDARD_LIBRARY) and not is_installed:
        return False
    return not any(map(path.is_relative_to, _MACHINERY))


def _first(lines: Iterable[tuple[str, int | str]]) -> Line | None:
    return next((Line(file, int(n)) for file, n in lines if _is_the_modules(file)), None)


def current_line() -> Line | None:
    return _first((frame.f_code.co_filename, n) for frame, n in traceback.walk_stack(None))


def line_of_forward(module: torch.nn.Module) -> str:
    code = getattr(module.forward, "__code__", None)
    line = code and _first([(code.co_filename, code.co_firstlineno)])
    return f"{type(module).__name__}.forward" + (f" at {line}" if line else "")


def explain(error: BaseException) -> str:
    """Its gist, with the innermost line of the module's code or else the layer that raised it."""
    text = str(error)
    cited = _COMPILED.findall(text)
    if "most recent call last" in text:
        cited.reverse()
    frames = list(traceback.walk_tb(error.__traceback__))[::-1]
    raised = [(frame.f_code.co_filename, number) for frame, number in frames]
    if line := _first([*_TRACED.findall(text), *cited, *raised]):
        return f"{first_line(error)}, at {line}"
    owners = (frame.f_locals.get("self") for frame, _ in frames)
    layer = next((owner for owner in owners if isinstance(owner, torch.nn.Module)), None)
    if layer is None or isinstance(layer, torch.jit.ScriptModule) or list(layer.children()):
        return first_line(error)
    return f"{first_line(error)}, in the layer {type(layer).__name__}({layer.extra_repr()})"
