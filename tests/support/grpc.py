"""gRPC by hand, for tests that send what no library would. tests/clients has the real clients."""

import gzip
from collections import defaultdict
from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np

SERVICE = "/inference.GRPCInferenceService/"
HEADERS = {"content-type": "application/grpc", "te": "trailers"}
OK, CANCELLED, _, INVALID_ARGUMENT, DEADLINE_EXCEEDED, NOT_FOUND = range(6)
RESOURCE_EXHAUSTED, UNIMPLEMENTED, UNAVAILABLE, UNAUTHENTICATED = 8, 12, 14, 16
DATATYPES = {"int32": "INT32", "float32": "FP32", "uint8": "UINT8", "int64": "INT64"}


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value % (1 << 64))
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def take_varint(data, at):
    number = shift = 0
    while data[at] >= 128:
        number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1


def packed(data):
    numbers, at = [], 0
    while at < len(data):
        number, at = take_varint(data, at)
        numbers.append(number)
    return numbers


def fields(message):
    found, at = defaultdict(list), 0
    while at < len(message):
        key, at = take_varint(message, at)
        value, at = take_varint(message, at)
        if key & 7 == 2:
            value, at = bytes(message[at : at + value]), at + value
        found[key >> 3].append(value)
    return found


def tensor(name, datatype, shape, extra=b""):
    return field(
        5, field(1, name) + field(2, datatype) + b"".join(field(3, n) for n in shape) + extra
    )


def inference(model, array, name="input", request_id=""):
    opening = field(1, model) + field(3, request_id)
    return (
        opening + tensor(name, DATATYPES[array.dtype.name], array.shape) + field(7, array.tobytes())
    )


def framed(message, compress=False):
    data = gzip.compress(message, 1) if compress else message
    return bytes([compress]) + len(data).to_bytes(4) + data


def messages(body):
    """The whole ones."""
    found = []
    while len(body) >= 5 and len(body) >= (end := 5 + int.from_bytes(body[1:5])):
        found.append(fields(gzip.decompress(body[5:end]) if body[0] else body[5:end]))
        body = body[end:]
    return found


def raw_output(response, dtype=np.int32):
    return np.frombuffer(response[6][0], dtype)


def streamed(message):
    """A ModelStreamInferResponse's error, and its response."""
    return b"".join(message[1]).decode(), fields(message[2][0])


@dataclass
class Outcome:
    status: int
    code: str
    sentence: str
    messages: list

    @classmethod
    def of(cls, reply):
        headers = reply.headers
        assert (reply.status, headers["content-type"]) == (200, "application/grpc")
        sentence = unquote(headers.get("grpc-message", ""))
        code = headers.get("saccade-code", "ok")
        return cls(int(headers["grpc-status"]), code, sentence, messages(reply.body))


def begin(connection, method, headers=()):
    path = method if method.startswith("/") else SERVICE + method
    return connection.open("POST", path, HEADERS | dict(headers))


def start(connection, method, body, headers=()):
    stream = begin(connection, method, headers)
    connection.send(stream, body)
    return stream


def finish(connection, stream):
    return Outcome.of(connection.reply(stream))


def call(connection, method, body, headers=()):
    return finish(connection, start(connection, method, body, headers))
