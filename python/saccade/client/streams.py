"""A request whose body is sent while its results are read."""

import json
import tarfile
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from http.client import HTTPResponse
from typing import Any

from saccade.client.arrays import read_safetensors
from saccade.client.duplex import Duplex
from saccade.client.refusals import read_refusal
from saccade.client.results import SAFETENSORS, Result, read_image_info
from saccade.client.transport import Group, Transport
from saccade.errors import InputError, ServerError

_MAX_LINE_BYTES = 1 << 20


@dataclass(frozen=True)
class Entry:
    """One item's line, and its result unless it failed."""

    line: dict[str, Any]
    result: Result | None
    request_id: str | None

    def error(self, subject: str) -> ServerError:
        sentence = f"{subject}: {self.line['error']}"
        return ServerError(sentence, 200, self.line["code"], self.request_id)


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


def _read_result(response: HTTPResponse, line: dict[str, Any], request_id: str | None) -> Result:
    size = _member_bytes(response)
    outputs = read_safetensors(response)
    _read_exactly(response, -size % tarfile.BLOCKSIZE)
    names = line["model"], line["version"], line["digest"]
    return Result(outputs, *names, read_image_info(line, 1), {}, 0, request_id)


def _read_entries(response: HTTPResponse, noun: str) -> Iterator[Entry]:
    if response.headers.get_content_type() == SAFETENSORS:
        raise InputError(
            'this is one image; give it to infer, or add frames="all" for a TIFF or GIF'
        )
    request_id = response.getheader("X-Request-Id")
    while not (line := _read_line(response)).get("done"):
        if "done" in line:
            raise Entry(line, None, request_id).error(f"{noun} {line['index']}")
        result = None if "error" in line else _read_result(response, line, request_id)
        yield Entry(line, result, request_id)


def stream(
    transport: Transport, target: str, pieces: Iterator[bytes], group: Group, noun: str
) -> Generator[Entry, None, None]:
    """What ends the stream early is raised, with `noun` for the item at which it ended."""
    with (
        transport.streaming(target, SAFETENSORS) as sock,
        group.holding(sock),
        Duplex(sock, pieces, transport.timeout_s).response() as response,
    ):
        response.begin()
        if response.status != 200:
            raise read_refusal(response, transport.address.url, transport.token)
        try:
            yield from _read_entries(response, noun)
        except (ValueError, LookupError, TypeError) as error:
            raise transport.foreign_reply(error, response.status) from error
