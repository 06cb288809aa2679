"""Reading named tensors from a checkpoint's bytes, without running anything that it holds."""

import io
import warnings
from collections.abc import Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn

from saccade.errors import SaccadeError
from saccade.legacy_checkpoint import read_legacy

OLDEST_PYTORCH = "2.10"
# Where training scripts put the weights when they save other things beside them.
WRAPPER_KEYS = ("state_dict", "model_state_dict", "model")

Network = TypeVar("Network", bound=nn.Module)


def _read_safetensors(content: bytes) -> object:
    # Imported here so that PyTorch alone is enough for a .pth file.
    import safetensors.torch

    try:
        return safetensors.torch.load(content)
    except (safetensors.SafetensorError, KeyError) as error:  # KeyError: an unknown tensor type.
        raise SaccadeError(
            "the weights are a damaged or incomplete safetensors file; fetch them again"
        ) from error


def _read_pickle(content: bytes) -> object:
    # Crafted files have got past weights_only in older releases.
    if torch.__version__ < OLDEST_PYTORCH:
        raise SaccadeError(
            f"PyTorch {torch.__version__} is too old to be trusted with a checkpoint; "
            f"install {OLDEST_PYTORCH} or later"
        )
    try:
        if not content.startswith(b"PK"):  # Not a zip archive.
            return read_legacy(content)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception as error:  # Arbitrary bytes make the unpickler raise nearly anything.
        raise SaccadeError(
            "the weights are not a checkpoint of plain tensors (they are damaged, another kind of "
            "file, or hold pickled code, which is never run); give a saved state dict or a "
            "safetensors file"
        ) from error


def read_tensors(content: bytes) -> dict[str, Tensor]:
    """The tensors, at least one, of a safetensors file or of a saved state dict."""
    # A safetensors file opens with an 8-byte length and then a JSON object.
    loaded = _read_safetensors(content) if content[8:9] == b"{" else _read_pickle(content)
    for key in WRAPPER_KEYS:
        if isinstance(loaded, Mapping) and isinstance(loaded.get(key), Mapping):
            loaded = loaded[key]
    entries = loaded.items() if isinstance(loaded, Mapping) else ()
    tensors = {str(key): value for key, value in entries if isinstance(value, Tensor)}
    if not tensors:
        raise SaccadeError(
            "the checkpoint holds no named tensors; save the model's state_dict() and give that"
        )
    return tensors


def fill_network(network: Network, tensors: Mapping[str, Tensor], kind: str) -> Network:
    """Gives it those of the tensors that it has names for."""
    for name, own in network.state_dict().items():
        given = tensors.get(name, own if name.endswith("num_batches_tracked") else None)
        if given is None or given.shape != own.shape or not given.isfinite().all():
            raise SaccadeError(
                f"{kind} needs a tensor {name} of {list(own.shape)} finite values, which the "
                "weights lack; give --weights a whole checkpoint of that network"
            )
        own.copy_(given)
    return network
