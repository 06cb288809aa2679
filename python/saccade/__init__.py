"""Python tools for the saccade daemon. Importing this package never imports PyTorch."""

from saccade.errors import SaccadeError

__all__ = ["SaccadeError"]
