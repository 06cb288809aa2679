"""A video's results, frame by frame."""

import json
import os
import tarfile
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from http.client import HTTPResponse
from typing import Any, BinaryIO, TypeAlias

from saccade.client.arrays import read_safetensors
from saccade.client.duplex import Duplex
from saccade.client.items import PIECE_BYTES, refuse_file
from saccade.client.refusals import read_refusal
from saccade.client.results import SAFETENSORS, Result, read_image_info
from saccade.client.transport import Group, Transport
from saccade.errors import InputError, ServerError

Video: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | BinaryIO | Iterable[bytes]"

_MAX_LINE_BYTES = 1 << 20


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


def _read_exactly(response: HTTPResponse, count: int) -> bytes:
    if len(data := response.read(count)) < count:
        raise ConnectionError("the reply was cut short")
    return data


def _member_bytes(response: HTTPResponse) -> int:
    try:
        return tarfile.TarInfo.frombuf(
            _read_exactly(response, tarfile.BLOCKSIZE), "ascii", "strict"
        ).size
    except tarfile.HeaderError as error:
        raise ValueError("it is not a tar") from error


def _read_line(response: HTTPResponse) -> dict[str, Any]:
    if (size := _member_bytes(response)) > _MAX_LINE_BYTES:
        raise ValueError("it has a line of over 1 MiB")
    return dict(json.loads(_read_exactly(response, size + -size % tarfile.BLOCKSIZE)[:size]))


def _read_frame(response: HTTPResponse, line: dict[str, Any], request_id: str | None) -> Frame:
    size = _member_bytes(response)
    outputs = read_safetensors(response)
    _read_exactly(response, -size % tarfile.BLOCKSIZE)
    names = line["model"], line["version"], line["digest"]
    image = read_image_info(line, 1)
    return Frame(outputs, *names, image, {}, 0, request_id, line["index"], line.get("time"))


def _read_frames(response: HTTPResponse, return_errors: bool) -> Iterator[Frame | ServerError]:
    if response.headers.get_content_type() == SAFETENSORS:
        raise InputError(
            'this is one image; give it to infer, or add frames="all" for a TIFF or GIF'
        )
    request_id = response.getheader("X-Request-Id")
    while not (line := _read_line(response)).get("done"):
        if "error" not in line:
            yield _read_frame(response, line, request_id)
        elif line["code"] != "superseded":
            sentence = f"frame {line['index']}: {line['error']}"
            error = ServerError(sentence, response.status, line["code"], request_id)
            if "done" in line or not return_errors:
                raise error
            yield error


def stream_video(
    transport: Transport, target: str, video: Video, group: Group, return_errors: bool
) -> Generator[Frame | ServerError, None, None]:
    with (
        transport.streaming(target, SAFETENSORS) as sock,
        group.holding(sock),
        Duplex(sock, _pieces(video), transport.timeout_s).response() as response,
    ):
        response.begin()
        if response.status != 200:
            raise read_refusal(response, transport.address.url, transport.token)
        try:
            yield from _read_frames(response, return_errors)
        except (ValueError, LookupError, TypeError) as error:
            raise transport.foreign_reply(error, response.status) from error
