"""Whatever a caller gives as an item, as the body of a request."""

import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from saccade.client.arrays import Array, as_array, write_npy, write_safetensors
from saccade.errors import InputError, first_line

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

PIECE_BYTES = 1 << 20
MAX_HELD_FILE_BYTES = 64 << 20


class _Readable(Protocol):
    def read(self) -> bytes: ...


class _Picture(Protocol):
    """A PIL image, for type checkers that have no Pillow to look at."""

    def getbands(self) -> tuple[str, ...]: ...


Item: TypeAlias = (
    "str | os.PathLike[str] | bytes | bytearray | memoryview | _Readable | _Picture | ArrayLike"
    " | Mapping[str, ArrayLike | _Picture]"
)


def refuse_file(path: str, error: Exception) -> InputError:
    if "://" in path:
        return InputError("an item cannot be a URL; download it, and send its bytes")
    reason = getattr(error, "strerror", None) or first_line(error)
    return InputError(f"cannot read {path[:4096]} ({reason}); name a readable file")


@dataclass(frozen=True)
class Body:
    """It can be sent any number of times."""

    size: int
    parts: Sequence[bytes | memoryview] = ()
    path: str | None = None
    """Where it came from. With no `parts`, the file is read as it is sent."""
    orientation: int = 1
    """The EXIF orientation that has been applied already."""
    values: Array | None = None
    """What `parts` hold, if that is one array or picture."""

    def pieces(self) -> Iterator[memoryview]:
        for part in self.parts:
            for start in range(0, len(part), PIECE_BYTES):
                yield memoryview(part)[start : start + PIECE_BYTES]
        if self.path is None or self.parts:
            return
        try:
            with open(self.path, "rb") as file:
                for start in range(0, self.size, PIECE_BYTES):
                    wanted = min(PIECE_BYTES, self.size - start)
                    if len(piece := file.read(wanted)) < wanted:
                        raise OSError("it shrank while it was sent")
                    yield memoryview(piece)
        except OSError as error:
            raise refuse_file(self.path, error) from error


def _of_parts(
    parts: Sequence[bytes | memoryview], values: Array | None = None, orientation: int = 1
) -> Body:
    return Body(sum(map(len, parts)), parts, orientation=orientation, values=values)


def warn_of_8_bit_levels(image: Array) -> None:
    """`astype(np.uint16)` and Pillow's `convert("I")` keep 255 as white.

    It is no error, since a dark frame may hold just such values.
    """
    if image.dtype.itemsize == 2 and image.dtype.kind == "u" and 1 < image.max() < 256:
        warnings.warn(
            "this image seems to run from 0 to 255, but white is 65,535 in an image of 16 bits; "
            "send it as uint8",
            stacklevel=4,
        )


def _of_path(path: str) -> Body:
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size > MAX_HELD_FILE_BYTES:  # A film among the photographs must not fill memory.
                return Body(size, path=os.path.abspath(path))
            content = file.read()
    except (OSError, ValueError) as error:
        raise refuse_file(path, error) from error
    return Body(len(content), [content], path)


def _of_file(file: _Readable) -> Body:
    try:
        return _of_parts([memoryview(file.read())])
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"cannot read bytes from this file ({first_line(error)}); open it with mode 'rb'"
        ) from error


def _is_picture(item: object) -> bool:
    pillow = sys.modules.get("PIL.Image")  # Whoever has an image has imported it.
    return pillow is not None and isinstance(item, pillow.Image)


def _named_array(name: object, value: Any, upright: bool, copy: bool) -> Array:
    if not isinstance(name, str):
        raise InputError(f"the key {name!r} is not text; use the names of the model's inputs")
    try:
        if _is_picture(value):
            from saccade.client.pictures import pixels

            value = pixels(value, upright)[0]
        elif isinstance(value, str | bytes | os.PathLike):
            raise InputError("a dict cannot hold a file; give an array or a PIL image")
        return as_array(value, copy)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error.__cause__


def encode(item: Any, upright: bool, copy: bool) -> Body:
    """With `copy`, the caller may change the item afterwards, as a camera reuses its frame."""
    if isinstance(item, str | os.PathLike):
        return _of_path(os.fsdecode(item))
    if isinstance(item, bytes | bytearray | memoryview):
        borrowed = isinstance(item, bytearray) and not copy
        return _of_parts([memoryview(item) if borrowed else bytes(item)])
    if isinstance(item, Mapping):
        arrays = {name: _named_array(name, value, upright, copy) for name, value in item.items()}
        return _of_parts(write_safetensors(arrays))
    if _is_picture(item):
        from saccade.client.pictures import pixels, write_pnm

        values, orientation = pixels(item, upright)
        return _of_parts(write_pnm(values), values, orientation)
    if hasattr(item, "read"):
        return _of_file(item)
    values = as_array(item, copy)
    return _of_parts(write_npy(values), values)
