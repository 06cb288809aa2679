"""Actions of HTTP/2's and gRPC's clients, with several requests on one connection."""

import socket
import time
from urllib.parse import urlencode

import numpy as np

from soak.order import Order, check_error
from soak.protocols import Inference
from soak.streams import as_tar, some_items
from support import grpc
from support.grpc import field, framed
from support.http2 import Connection

DTYPES = {name: dtype for dtype, name in grpc.DATATYPES.items()}


def connect(world, rng):
    return Connection(world.daemon, window=rng.choice([20_000, 1 << 24]))


def bearer(world):
    return {"authorization": f"Bearer {world.token}"}


def start_post(connection, order, body):
    return connection.start("POST", f"/infer?{urlencode(order.query)}", body, bearer(order.world))


def http2_requests(world, rng):
    """Single files and a tar, of which some are reset."""
    with connect(world, rng) as connection:
        started = []
        for _ in range(rng.randint(2, 6)):
            order = Order(world, rng)
            if rng.random() < 0.2:
                sent = some_items(order, rng)
                started.append(
                    (order.check_stream, sent, start_post(connection, order, as_tar(sent)))
                )
            else:
                sent = order.item(bad_share=0.1)
                started.append((order.check, sent, start_post(connection, order, sent.body)))
        rng.shuffle(started)
        for check, sent, stream in started:
            if rng.random() < 0.2 and not stream.has_ended:
                connection.cancel(stream)
            else:
                check(sent, connection.reply(stream))


class Call(Inference):
    def __init__(self, world, rng):
        super().__init__(world, rng, format="json")
        self.query.pop("priority", None)  # Triton's has another scale.

    def message(self, batch):
        parts = [field(1, self.name)]
        for name in self.query.keys() - {"model", "format"}:
            parts.append(field(4, field(1, name) + field(2, field(3, str(self.query[name])))))
        if self.name == "blender":
            arrays = {name: np.float32([item.arrays[name] for item in batch]) for name in "ab"}
            parts += [grpc.tensor(name, "FP32", array.shape) for name, array in arrays.items()]
            parts += [field(7, array.tobytes()) for array in arrays.values()]
        else:
            name = "image" if self.name == "superpoint-slim" else "input"
            files = field(5, b"".join(field(8, item.body) for item in batch))
            parts.append(grpc.tensor(name, "BYTES", [len(batch)], files))
        return framed(b"".join(parts), compress=self.rng.random() < 0.3)

    def errors(self, batch):
        return [*filter(None, (item.error for item in batch)), *self.excuses()]

    def check_response(self, batch, response):
        outputs = {}
        for described, raw in zip(map(grpc.fields, response[5]), response[6], strict=True):
            if dtype := DTYPES.get(described[2][0].decode()):
                shape = grpc.packed(described[3][0])
                outputs[described[1][0].decode()] = np.frombuffer(raw, dtype).reshape(shape)
        parameters = {entry[1][0]: entry[2][0] for entry in map(grpc.fields, response[4])}
        digest = grpc.fields(parameters[b"digest"])[3][0].decode()
        about = {"model": response[1][0].decode(), "digest": digest}
        for index, item in enumerate(batch):
            own = {name: output[index] for name, output in outputs.items()}
            self.check_outputs(item, about | {"outputs": own})


def metadata(world):
    return bearer(world) | {"grpc-encoding": "gzip", "grpc-accept-encoding": "gzip"}


def some_calls(world, rng):
    calls = [Call(world, rng) for _ in range(rng.randint(1, 3))]
    return [(call, call.item()) for call in calls]


def grpc_calls(world, rng):
    calls = some_calls(world, rng)
    with connect(world, rng) as connection:
        bodies = [call.message(batch) for call, batch in calls]
        started = [grpc.start(connection, "ModelInfer", body, metadata(world)) for body in bodies]
        for (call, batch), stream in zip(calls, started, strict=True):
            outcome = grpc.finish(connection, stream)
            if outcome.status == grpc.OK:
                call.check_response(batch, *outcome.messages)
            else:
                check_error(
                    world, {"code": outcome.code, "error": outcome.sentence}, call.errors(batch)
                )


def grpc_stream(world, rng):
    calls = some_calls(world, rng)
    body = b"".join(call.message(batch) for call, batch in calls)
    with connect(world, rng) as connection:
        outcome = grpc.call(connection, "ModelStreamInfer", body, metadata(world))
    assert outcome.status == grpc.OK, outcome.sentence
    for (call, batch), message in zip(calls, outcome.messages, strict=True):
        error, response = grpc.streamed(message)
        if error:
            assert call.errors(batch), error
        else:
            call.check_response(batch, response)


def leave_calls(world, rng):
    """In a message, or while it is run or answered, by a reset or with the connection."""
    with connect(world, rng) as connection:
        for call, batch in some_calls(world, rng):
            method = rng.choice(["ModelInfer", "ModelStreamInfer"])
            stream = grpc.begin(connection, method, metadata(world))
            body = call.message(batch)
            connection.send(stream, body[: rng.choice([None, None, -1, 3])], end=False)
            time.sleep(rng.choice([0, 0.001, 0.01]))
            if rng.random() < 0.5 and stream.reset is None:
                connection.cancel(stream)


def leave_in_handshake(world, rng):
    """Without TLS, it is a request that makes no sense."""
    with socket.create_connection(world.daemon.address) as client:
        client.sendall(b"\x16\x03\x01\x00\x40\x01" + rng.randbytes(rng.choice([5, 63])))
        time.sleep(rng.choice([0, 0.001]))
