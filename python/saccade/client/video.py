"""A video's results, frame by frame."""

import contextlib
import os
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, TypeAlias

from saccade.client.items import PIECE_BYTES, refuse_file
from saccade.client.results import Result
from saccade.client.streams import stream
from saccade.client.transport import Group, Transport
from saccade.errors import InputError, ServerError

Video: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | BinaryIO | Iterable[bytes]"


@dataclass(frozen=True, eq=False, repr=False)
class Frame(Result):
    """One frame's result. A stream reports no `timing` or `batch_size`, so they are empty and 0."""

    index: int
    """The frame's number in the video, from 0."""
    time: float | None
    """Seconds since the first frame. A TIFF's pages have none."""


def _file_pieces(path: str) -> Iterator[bytes]:
    try:
        with open(path, "rb", buffering=0) as file:
            yield from iter(lambda: file.read(PIECE_BYTES), b"")
    except (OSError, ValueError) as error:
        raise refuse_file(path, error) from error


def _pieces(video: Video) -> Iterator[bytes]:
    if isinstance(video, str | os.PathLike):
        yield from _file_pieces(os.fsdecode(video))
    elif isinstance(video, bytes | bytearray):
        yield from (bytes(video[at : at + PIECE_BYTES]) for at in range(0, len(video), PIECE_BYTES))
    else:
        # A pipe's `read` would wait for all the bytes that it is asked for.
        read = getattr(video, "read1", None) or getattr(video, "read", None)
        try:
            for piece in iter(lambda: read(PIECE_BYTES), b"") if read else video:
                if not isinstance(piece, bytes | bytearray):
                    raise TypeError(f"it gives {type(piece).__name__}")
                yield bytes(piece)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"cannot read the video ({error}); give a path, a binary file or pieces of bytes, "
                "or give frames to infer_many"
            ) from error


def stream_video(
    transport: Transport, target: str, video: Video, group: Group, return_errors: bool
) -> Generator[Frame | ServerError, None, None]:
    with contextlib.closing(stream(transport, target, _pieces(video), group, "frame")) as entries:
        for entry in entries:
            line = entry.line
            if entry.result is not None:
                yield Frame(**vars(entry.result), index=line["index"], time=line.get("time"))
            elif line["code"] != "superseded":
                error = entry.error(f"frame {line['index']}")
                if not return_errors:
                    raise error
                yield error
