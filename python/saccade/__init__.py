"""Python tools for the saccade daemon. Importing this package never imports PyTorch."""

from saccade.errors import SaccadeError
from saccade.exporting import Exported, export

__all__ = ["Exported", "SaccadeError", "export"]
