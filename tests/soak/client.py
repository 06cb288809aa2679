"""Connections and requests, by hand, so that an action decides when each byte moves."""

import itertools
import socket
import struct
from urllib.parse import urlencode

from support.daemon import PATIENCE_S
from support.wire import Wire


class Client(Wire):
    """Over TCP, or now and then the Unix socket."""

    def __init__(self, world, rng, buffer_bytes=None):
        local = rng.random() < 0.2
        self.socket = socket.socket(socket.AF_UNIX if local else socket.AF_INET)
        self.socket.settimeout(PATIENCE_S)
        if buffer_bytes:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer_bytes)
        if not local:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.connect(str(world.socket_path) if local else world.daemon.address)
        if world.daemon.tls and not local:
            self.socket = world.daemon.tls.wrap_socket(self.socket, server_hostname="localhost")
        self.file = self.socket.makefile("rb")
        self.send = self.socket.sendall

    def reply(self):
        assert self.file.peek(1), "the connection closed with no reply"
        return super().reply()

    def exchange(self, request):
        self.send(request)
        return self.reply()

    def half_close(self):
        socket.socket.shutdown(self.socket, socket.SHUT_WR)  # An SSLSocket's own would end TLS.

    def reset_on_closing(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def head(world, method, path, query=None, headers=None):
    """A header whose value is None is left out."""
    headers = {"Host": "localhost", "Authorization": f"Bearer {world.token}"} | (headers or {})
    lines = [f"{method} {path}?{urlencode(query or {})} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in headers.items() if value is not None]
    return "\r\n".join([*lines, "", ""]).encode()


def post(world, query, body, headers=None):
    headers = {"Content-Length": len(body)} | (headers or {})
    return head(world, "POST", "/infer", query, headers) + body


def chunked_head(world, query, headers=None):
    return head(world, "POST", "/infer", query, {"Transfer-Encoding": "chunked"} | (headers or {}))


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def pieces(rng, data, most):
    cuts = sorted({0, len(data), *(rng.randint(0, len(data)) for _ in range(most - 1))})
    return [data[start:end] for start, end in itertools.pairwise(cuts)]
