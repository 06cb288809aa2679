"""HTTP by hand, for tests that decide when each byte is sent and read."""

import http.client
import socket

from support.daemon import PATIENCE_S, Reply


class Wire:
    """A socket that shows exactly what the daemon sends."""

    def __init__(self, daemon, tls=None):
        self.socket = socket.create_connection(daemon.address, PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=daemon.address[0])
        self.file = self.socket.makefile("rb")
        self.send = self.socket.sendall

    def reply(self, with_body=True):
        status = int(self.file.readline().split()[1])
        headers = http.client.parse_headers(self.file)
        if headers["Transfer-Encoding"] == "chunked":
            return Reply(status, headers, b"".join(iter(self.chunk, b"")))
        size = int(headers.get("Content-Length", 0)) if with_body else 0
        return Reply(status, headers, self.file.read(size))

    def chunk(self):
        data = self.file.read(int(self.file.readline(), 16))
        assert self.file.read(2) == b"\r\n"
        return data

    def is_closed(self):
        return self.file.read(1) == b""

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.file.close()
        self.socket.close()


def head(size, query="model=bare", extra=""):
    headers = f"Host: localhost\r\nContent-Length: {size}\r\n{extra}"
    return f"POST /infer?{query} HTTP/1.1\r\n{headers}\r\n".encode()
