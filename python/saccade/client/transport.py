"""Requests over kept connections, tried again where that is safe. For any thread.

The connections are urllib3's, but not the pool or the retries. Its pool hides the socket, which is
needed to hear a refusal during an upload and to abandon a request, and has a lock that a fork could
copy while it is held. Its Retry limits tries and not time, and nothing can end its sleep.
"""

import contextlib
import http.client
import os
import random
import selectors
import socket
import ssl
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from urllib3.connection import HTTPConnection
from urllib3.exceptions import HTTPError

from saccade.client.address import Address
from saccade.client.items import PIECE_BYTES, Body
from saccade.client.refusals import DEFAULT_PAUSE_S, pause_s, read_refusal
from saccade.errors import SaccadeError, ServerError, UnreachableError, first_line

T = TypeVar("T")

MAX_IDLE_CONNECTIONS = 64
_LEAST_PAUSE_S = 0.05
_CONNECTION_FAILURES = (OSError, http.client.HTTPException, HTTPError)
_JITTER = random.SystemRandom()  # The shared generator is the user's, and may be seeded.


class Group:
    """Requests that another thread can end together, after which the daemon drops their items."""

    def __init__(self, on_busy: Callable[[], None]) -> None:
        self.on_busy = on_busy
        self.ended = threading.Event()
        self._lock = threading.RLock()
        self._sockets: set[socket.socket] = set()

    @contextlib.contextmanager
    def holding(self, sock: socket.socket) -> Iterator[None]:
        with self._lock:
            if self.ended.is_set():
                raise SaccadeError("the request was abandoned")
            self._sockets.add(sock)
        try:
            yield
        finally:
            with self._lock:
                self._sockets.remove(sock)

    def end(self) -> None:
        with self._lock:
            self.ended.set()
            self.on_busy = lambda: None  # The cycle would keep a dropped client's daemon running.
            for sock in self._sockets:
                with contextlib.suppress(OSError):
                    # An SSLSocket's own would turn its encryption off under the other thread.
                    socket.socket.shutdown(sock, socket.SHUT_RDWR)


@dataclass(frozen=True)
class Request(Generic[T]):
    target: str
    accept: str
    read: Callable[[http.client.HTTPResponse], T]
    """Given a 200. It raises ValueError, LookupError or TypeError if that makes no sense."""
    body: Body | None = None
    group: Group | None = None

    @property
    def abandoned(self) -> bool:
        return self.group is not None and self.group.ended.is_set()


class _Busy(Exception):
    def __init__(self, error: ServerError, pause_s: float) -> None:
        self.error, self.pause_s = error, pause_s


def _close_all(connections: deque[HTTPConnection]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            connections.pop().close()


def _send_until_answered(sock: socket.socket, body: Body) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(sock, selectors.EVENT_READ | selectors.EVENT_WRITE)
        for piece in body.pieces():
            while piece:
                if not (ready := selector.select(sock.gettimeout())):
                    raise TimeoutError
                if ready[0][1] & selectors.EVENT_READ:
                    return False
                piece = piece[sock.send(piece) :]
    return True


def _send_body(connection: HTTPConnection, body: Body) -> bool:
    """False if the server has answered or stopped reading, in which case its reply says why."""
    try:
        # Under TLS, bytes to read need not be a reply.
        if body.size > PIECE_BYTES and not isinstance(connection.sock, ssl.SSLSocket):
            return _send_until_answered(connection.sock, body)
        for piece in body.pieces():
            connection.sock.sendall(piece)
    except OSError as error:
        if isinstance(error, TimeoutError) and connection.is_connected:
            raise
        return False
    return True


class Transport:
    def __init__(self, address: Address, token: str, timeout_s: float, retry_s: float) -> None:
        self.address, self.token = address, token
        self.timeout_s, self.retry_s = timeout_s, retry_s
        # A deque's operations are atomic, so it needs no lock.
        self._idle: deque[HTTPConnection] = deque()
        self._pid = os.getpid()
        self._close_idle = weakref.finalize(self, _close_all, self._idle)
        self._close_idle.atexit = False  # An exit handler of the user's may still need it.

    def close(self) -> None:
        self._close_idle()

    def _check_open(self) -> None:
        if not self._close_idle.alive:
            raise SaccadeError(
                "this client is closed; use it within its with block, or make another"
            )

    def _take_idle(self) -> HTTPConnection | None:
        self._check_open()
        if self._pid != os.getpid():  # Two processes on one socket would get each other's results.
            _close_all(self._idle)
            self._pid = os.getpid()
        with contextlib.suppress(IndexError):
            while not (connection := self._idle.pop()).is_connected:
                connection.close()
            return connection
        return None

    def _keep(self, connection: HTTPConnection) -> None:
        if connection.sock is None or len(self._idle) >= MAX_IDLE_CONNECTIONS:
            connection.close()
            return
        self._idle.append(connection)
        if not self._close_idle.alive:
            _close_all(self._idle)

    def _begin(self, connection: HTTPConnection, method: str, target: str, accept: str) -> None:
        connection.putrequest(method, self.address.prefix + target)
        connection.putheader("User-Agent", "saccade-python")
        connection.putheader("Accept", accept)
        if self.token:
            connection.putheader("Authorization", f"Bearer {self.token}")

    def _send(self, connection: HTTPConnection, request: Request[T]) -> bool:
        body = request.body
        self._begin(connection, "POST" if body else "GET", request.target, request.accept)
        if body:
            connection.putheader("Content-Type", "application/octet-stream")
            connection.putheader("Content-Length", str(body.size))
        connection.endheaders()
        return body is None or _send_body(connection, body)

    def _read(self, response: http.client.HTTPResponse, request: Request[T]) -> T:
        if response.status != 200:
            error = read_refusal(response, self.address.url, self.token)
            pause = pause_s(response)
            raise error if pause is None else _Busy(error, pause)
        try:
            return request.read(response)
        except OSError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise self.foreign_reply(error, response.status) from error

    def foreign_reply(self, error: Exception, status: int) -> ServerError:
        return ServerError(
            f"the reply from {self.address.url} is not saccade's ({first_line(error)}); "
            "check the URL, and any proxy before the daemon",
            status,
        )

    def _exchange(self, connection: HTTPConnection, request: Request[T]) -> T:
        reusable = False
        group = request.group
        try:
            with group.holding(connection.sock) if group else contextlib.nullcontext():
                sent = self._send(connection, request)
                # urllib3's own response would copy what it reads into an array.
                with http.client.HTTPConnection.getresponse(connection) as response:
                    try:
                        answer = self._read(response, request)
                    except (ServerError, _Busy):
                        reusable = sent and response.isclosed()
                        raise
                    reusable = sent and not response.read(1)  # A chunked body has yet to end.
                    return answer
        finally:
            if reusable and not request.abandoned:
                self._keep(connection)
            else:
                connection.close()

    def _attempt(self, request: Request[T]) -> T:
        with self._explained():
            # The far end may close an idle connection just as it is taken. Inference changes
            # nothing in the daemon, so it is safe to ask again.
            if connection := self._take_idle():
                try:
                    return self._exchange(connection, request)
                except _CONNECTION_FAILURES as error:
                    if isinstance(error, TimeoutError) or request.abandoned:
                        raise
            return self._exchange(self._connect(), request)

    @contextlib.contextmanager
    def streaming(self, target: str, accept: str) -> Iterator[socket.socket]:
        """A new connection that awaits a POST's chunks. They cannot be sent twice, so no retry."""
        self._check_open()
        with self._explained(), contextlib.closing(self._connect()) as connection:
            self._begin(connection, "POST", target, accept)
            connection.putheader("Transfer-Encoding", "chunked")
            connection.endheaders()
            yield connection.sock

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        url = self.address.url
        try:
            yield
        except TimeoutError as error:
            raise UnreachableError(
                f"{url} was silent for {self.timeout_s:g} s; if the model is that slow, "
                "raise the client's timeout_s"
            ) from error
        except _CONNECTION_FAILURES as error:
            raise UnreachableError(
                f"the connection to {url} ended with no whole reply ({_reason(error)}); "
                "check the URL, and the daemon's log"
            ) from error

    def _connect(self) -> HTTPConnection:
        try:
            return self.address.connect(self.timeout_s)
        except _CONNECTION_FAILURES as error:
            remedy = (
                "check that it speaks https, and trust its certificate with ca_file or --ca-file"
                if isinstance(error, ssl.SSLError)
                else "check the URL, and that saccade serve is running"
            )
            raise UnreachableError(
                f"cannot connect to {self.address.url} ({_reason(error)}); {remedy}"
            ) from error

    def fetch(self, request: Request[T]) -> T:
        deadline = None
        while True:
            error: SaccadeError
            try:
                return self._attempt(request)
            except _Busy as busy:
                error, pause = busy.error, max(busy.pause_s, _LEAST_PAUSE_S)
            except UnreachableError as unreachable:
                if deadline is None or isinstance(unreachable.__cause__, TimeoutError):
                    raise
                error, pause = unreachable, DEFAULT_PAUSE_S  # It was draining, and will be back.
            now = time.monotonic()
            deadline = deadline or now + self.retry_s
            if now + pause > deadline:
                raise error
            pause *= _JITTER.uniform(1, 1.1)  # Those refused together should not return together.
            if request.group is None:
                time.sleep(pause)
                continue
            request.group.on_busy()
            if request.group.ended.wait(pause):
                raise error


def _reason(error: BaseException) -> str:
    cause = error.__cause__ if isinstance(error, HTTPError) and error.__cause__ else error
    return getattr(cause, "strerror", None) or first_line(cause)
