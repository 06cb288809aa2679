"""Python tools for the saccade daemon. Importing this package never imports PyTorch."""

import importlib
from typing import TYPE_CHECKING

from saccade.errors import InputError, SaccadeError, ServerError, UnreachableError
from saccade.exporting import Exported, export

# NumPy and urllib3 take far longer to import than the rest, so they wait for their first use.
_MODULES = {
    "Client": "client",
    "Drawing": "results",
    "Frame": "video",
    "ImageInfo": "results",
    "InputInfo": "results",
    "MatchParameters": "parameters",
    "Parameters": "parameters",
    "PrivateClient": "private",
    "Result": "results",
    "serve": "private",
}

if TYPE_CHECKING:
    from saccade.client.client import Client
    from saccade.client.parameters import MatchParameters, Parameters
    from saccade.client.private import PrivateClient, serve
    from saccade.client.results import Drawing, ImageInfo, InputInfo, Result
    from saccade.client.video import Frame
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'saccade' has no attribute {name!r}")
        return getattr(importlib.import_module(f"saccade.client.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]


__all__ = [
    "Client",
    "Drawing",
    "Exported",
    "Frame",
    "ImageInfo",
    "InputError",
    "InputInfo",
    "MatchParameters",
    "Parameters",
    "PrivateClient",
    "Result",
    "SaccadeError",
    "ServerError",
    "UnreachableError",
    "export",
    "serve",
]
