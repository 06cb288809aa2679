"""Fetching one file over HTTP, within bounds on its size and on the time that it takes."""

import http.client
import time
import urllib.error
import urllib.parse
import urllib.request
from http import HTTPStatus

from saccade.errors import SaccadeError

MAX_BYTES = 256 << 20
SILENCE_SECONDS = 30.0
TOTAL_SECONDS = 600.0
BY_HAND = "or fetch the file another way and give its path to --weights"


class NotFoundError(SaccadeError):
    """The server answered that it has no such file."""


def without_secrets(url: str) -> str:
    """`url` as a message may show it: passwords and signed queries stay out of logs."""
    scheme, _, rest = url.split("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


def _read_body(response: http.client.HTTPResponse, shown: str, deadline: float) -> bytes:
    promised = response.length
    body = bytearray()
    # read1 returns whatever has arrived, so a trickling server still meets the deadline.
    while piece := response.read1(1 << 16):
        body += piece
        if max(len(body), promised or 0) > MAX_BYTES:
            raise SaccadeError(
                f"{shown} is larger than {MAX_BYTES >> 20} MiB; check the address, {BY_HAND}"
            )
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
    if promised is not None and len(body) < promised:
        raise http.client.IncompleteRead(b"")
    return bytes(body)


def download(url: str, token: str | None = None) -> bytes:
    shown = without_secrets(url)
    deadline = time.monotonic() + TOTAL_SECONDS
    try:
        if urllib.parse.urlsplit(url).username is not None:
            raise SaccadeError(f"{shown} was given with a user name; leave it out, {BY_HAND}")
        request = urllib.request.Request(url, headers={"User-Agent": "saccade"})
        if token:
            # Hubs redirect to storage run by others, who must not see the token.
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        with urllib.request.urlopen(request, timeout=SILENCE_SECONDS) as response:
            return _read_body(response, shown, deadline)
    except urllib.error.HTTPError as error:
        error.close()
        kind = NotFoundError if error.code == HTTPStatus.NOT_FOUND else SaccadeError
        raise kind(
            f"{shown} answered with status {error.code}; "
            f"check the address and your access to it, {BY_HAND}"
        ) from error
    except http.client.IncompleteRead as error:
        raise SaccadeError(f"the download of {shown} was cut short; try again") from error
    except (ValueError, http.client.InvalidURL) as error:
        raise SaccadeError(f"{shown} is not a valid address; correct it, {BY_HAND}") from error
    except (OSError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        raise SaccadeError(
            f"cannot download {shown} ({cause}); check the network, {BY_HAND}"
        ) from error
