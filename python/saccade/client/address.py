"""Where a daemon is, and how to connect to it."""

import os
import socket
import ssl
from urllib.parse import quote, urlsplit

from urllib3.connection import HTTPConnection, HTTPSConnection

from saccade.errors import SaccadeError

CONNECT_TIMEOUT_S = 10.0


class _UnixConnection(HTTPConnection):
    def __init__(self, path: str, timeout_s: float) -> None:
        super().__init__("localhost", timeout=timeout_s)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)


def _trusting(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise SaccadeError(
            f"cannot use the CA file {ca_file} ({error.strerror}); name a file of PEM certificates"
        ) from error


class Address:
    def __init__(self, url: str, tls: ssl.SSLContext | None, ca_file: str | None = None) -> None:
        url = url.strip()  # as read from a --ready-file
        self.prefix = ""
        self.ca_file: str | None = None
        self._tls = self._path = None
        if url.startswith("unix:") and url != "unix:":
            self._path = os.path.abspath(url.removeprefix("unix:").removeprefix("//"))
            self.url = f"unix:{self._path}"
            return
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            self._host, self._port = parts.hostname or "", parts.port
            usable = (
                parts.scheme in ("http", "https") and url != "unix:" and self._host.encode("idna")
            )
        except ValueError:
            usable = False
        # The URL is not quoted, since what is wrong with it may be a secret.
        if (
            not usable
            or "@" in parts.netloc
            or " " in parts.netloc
            or parts.query
            or parts.fragment
        ):
            raise SaccadeError(
                "the daemon's URL must be like http://HOST:PORT, https://HOST/PREFIX or unix:PATH, "
                "with no password or query; give a token and parameters as keywords"
            )
        if tls and ca_file:
            raise SaccadeError("both tls and ca_file are given; load the file into tls instead")
        if parts.scheme == "https":
            if not tls and (path := ca_file or os.environ.get("SACCADE_CA_FILE")):
                self.ca_file = os.path.abspath(path)
            self._tls = tls or _trusting(self.ca_file)
        elif tls or ca_file:
            given = "tls" if tls else "a CA file"
            raise SaccadeError(
                f"{given} is given, but the URL is not https; begin it with https://"
            )
        self.prefix = quote(parts.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
        self.url = f"{parts.scheme}://{parts.netloc}{self.prefix}"

    def connect(self, timeout_s: float) -> HTTPConnection:
        """urllib3 sets TCP_NODELAY, so that a body never waits for its headers' ACK."""
        limit_s = min(timeout_s, CONNECT_TIMEOUT_S)
        connection: HTTPConnection
        if self._path:
            connection = _UnixConnection(self._path, limit_s)
        elif self._tls:
            port = self._port or 443
            connection = HTTPSConnection(self._host, port, timeout=limit_s, ssl_context=self._tls)
        else:
            connection = HTTPConnection(self._host, self._port or 80, timeout=limit_s)
        try:
            connection.connect()
            connection.sock.settimeout(timeout_s)
        except BaseException:
            connection.close()
            raise
        return connection
