"""Reading the checkpoint format from before PyTorch 1.6, without running anything that it holds.

Weights published in those years have this format, and PyTorch 2.16 reads it only by trusting the
file. It is five pickles (magic number, version, system, the object, the order of its storages),
and then each storage as an 8-byte count followed by that many elements.
"""

import collections
import io
import math
import pickle
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
STORAGE_TYPES = {
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
    "IntStorage": torch.int32,
    "LongStorage": torch.int64,
}


class _View(NamedTuple):
    """A tensor whose elements come later in the file."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    """Imports nothing: the few names that a state dict uses get inert stand-ins."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, encoding="utf-8")  # Python 2 wrote names as bytes.
        self.storage_types: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if module in ("torch", "torch.cuda") and name in STORAGE_TYPES:
            return STORAGE_TYPES[name]
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *fields: _View(*fields[:4])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda view, *_: view
        raise pickle.UnpicklingError(f"{module}.{name} is not part of a state dict")

    def persistent_load(self, reference: Any) -> str:
        kind, dtype, key, _device, _count, part_of_another = reference
        if kind != "storage" or part_of_another is not None:
            raise pickle.UnpicklingError("not a whole storage")
        self.storage_types[str(key)] = dtype
        return str(key)


def _read_storage(file: io.BytesIO, dtype: torch.dtype) -> Tensor:
    size_bytes = int.from_bytes(file.read(8), "little") * dtype.itemsize
    elements = bytearray(file.read(size_bytes))
    if len(elements) != size_bytes:
        raise EOFError("a storage is cut short")
    return torch.frombuffer(elements, dtype=dtype) if elements else torch.empty(0, dtype=dtype)


def _with_tensors(value: object, storages: Mapping[str, Tensor]) -> object:
    if isinstance(value, dict):
        return {key: _with_tensors(item, storages) for key, item in value.items()}
    if not isinstance(value, _View):
        return value
    storage = storages[value.storage]
    if math.prod(value.shape) > len(storage):
        raise ValueError("a tensor is larger than its storage")
    return storage.as_strided(value.shape, value.strides, value.offset)


def read_legacy(content: bytes) -> object:
    """The saved object. A damaged or untrustworthy file may raise any exception."""
    file = io.BytesIO(content)
    magic_number, _version, _system = (_Unpickler(file).load() for _ in range(3))
    if magic_number != MAGIC_NUMBER:
        raise ValueError("not a PyTorch checkpoint")
    unpickler = _Unpickler(file)
    saved = unpickler.load()
    keys = _Unpickler(file).load()
    storages = {key: _read_storage(file, unpickler.storage_types[key]) for key in keys}
    return _with_tensors(saved, storages)
