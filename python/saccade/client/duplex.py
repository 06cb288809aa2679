"""An upload whose reply is read while it is still being sent.

One thread does both, since a TLS socket is not safe for two. Another only reads the source, which
may be a pipe that stays silent for long.
"""

import contextlib
import http.client
import io
import selectors
import socket
import ssl
import threading
from collections.abc import Iterator
from typing import Any, cast

_RELAYED_BYTES = 256 << 10
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Duplex(io.RawIOBase):
    """Reads from `sock`, and meanwhile sends it `pieces` as a chunked body."""

    def __init__(self, sock: socket.socket, pieces: Iterator[bytes], timeout_s: float) -> None:
        self._sock, self._timeout_s = sock, timeout_s
        self._chunks, inlet = socket.socketpair()
        self._unsent = memoryview(b"")
        self._is_sending = True
        self._failure: Exception | None = None
        sock.setblocking(False)
        self._chunks.setblocking(False)
        threading.Thread(target=self._feed, args=(pieces, inlet), daemon=True).start()

    def _feed(self, pieces: Iterator[bytes], inlet: socket.socket) -> None:
        with inlet:
            try:
                for piece in filter(None, pieces):
                    inlet.sendall(b"%x\r\n%b\r\n" % (len(piece), piece))
                inlet.sendall(b"0\r\n\r\n")
            except Exception as error:  # for the reader's thread, unless that has left
                self._failure = error

    def _send_some(self) -> None:
        with contextlib.suppress(*_NOT_YET):
            if not self._unsent:
                self._unsent = memoryview(self._chunks.recv(_RELAYED_BYTES))
                self._is_sending = bool(self._unsent)
            try:
                self._unsent = self._unsent[self._sock.send(self._unsent) if self._unsent else 0 :]
            except (ConnectionError, ssl.SSLEOFError):  # The reply says why.
                self._is_sending = False
        if self._failure and not self._is_sending:
            raise self._failure

    def _wait(self) -> None:
        with selectors.DefaultSelector() as selector:
            writes = selectors.EVENT_WRITE if self._is_sending and self._unsent else 0
            selector.register(self._sock, selectors.EVENT_READ | writes)
            if self._is_sending and not self._unsent:
                selector.register(self._chunks, selectors.EVENT_READ)
            if not selector.select(self._timeout_s):
                raise TimeoutError

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            if self._is_sending:
                self._send_some()
            with contextlib.suppress(*_NOT_YET):
                return self._sock.recv_into(buffer)
            self._wait()

    def close(self) -> None:
        self._chunks.close()
        super().close()

    def makefile(self, mode: str) -> io.BufferedReader:
        """All that HTTPResponse asks of a socket."""
        return io.BufferedReader(self)

    def response(self) -> http.client.HTTPResponse:
        return http.client.HTTPResponse(cast(socket.socket, self))
