"""Replies that are not results: what they say, whose fault they are, and when to try again."""

import calendar
import html
import json
import re
import time
from email.utils import parsedate_tz
from http.client import HTTPException, HTTPResponse

from saccade.errors import InputError, ServerError

DEFAULT_PAUSE_S = 1.0

_MAX_BODY_BYTES = 1 << 16
_MAX_QUOTED = 200
_MARKUP = re.compile(r"<(head|script|style)\b.*?(</\1>|\Z)|<[^>]*>?", re.DOTALL | re.IGNORECASE)
_FAULTS_OF_ITEMS = frozenset(
    [
        "empty_body",
        "bad_image",
        "bad_array",
        "bad_stream",
        "wrong_size",
        "image_too_small",
        "model_rejected_input",
        "float16_overflow",
        "unsupported_format",
        "superseded",
        "deadline_exceeded",
    ]
)


def is_fault_of_item(error: BaseException) -> bool:
    """Whether the next item may well succeed."""
    if isinstance(error, ServerError):
        return error.status == 413 or error.code in _FAULTS_OF_ITEMS
    return isinstance(error, InputError)


def _daemon_says(text: str) -> tuple[str, str] | None:
    try:
        fields = json.loads(text)
        sentence, code = fields["error"], fields["code"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return (sentence, code) if isinstance(sentence, str) and isinstance(code, str) else None


def read_refusal(response: HTTPResponse, url: str, token: str) -> ServerError:
    try:
        text = response.read(_MAX_BODY_BYTES).decode(errors="replace")
    except (OSError, HTTPException):  # The status is worth more than the failure.
        text = ""
    request_id = response.getheader("X-Request-Id")
    if said := _daemon_says(text):
        return ServerError(said[0], response.status, said[1], request_id)

    def quoted(text: str) -> str:
        text = text.replace(token, "***") if token else text  # Some proxies echo the request.
        return "".join(filter(str.isprintable, " ".join(text.split())))[:_MAX_QUOTED]

    if location := response.getheader("Location"):
        words = f"it leads to {quoted(location)}"
    else:
        words = quoted(html.unescape(_MARKUP.sub(" ", text))) or "with no text"
    return ServerError(
        f"{url} answered {response.status} {quoted(response.reason)} ({words}), which is not a "
        "reply of saccade's; check the URL, and any proxy before the daemon",
        response.status,
        None,
        request_id,
    )


def _instant(date: str) -> float | None:
    try:
        parts = parsedate_tz(date)
        return parts and calendar.timegm(parts[:6]) - (parts[9] or 0)
    except (ValueError, OverflowError):
        return None


def pause_s(response: HTTPResponse) -> float | None:
    """How long to wait before the request is sent again, or None if it should not be."""
    value = response.getheader("Retry-After", "").strip()
    if response.status != 503 and not (response.status == 429 and value):
        return None
    if value.isdecimal():
        return float(value)
    if (then := _instant(value)) is None:
        return DEFAULT_PAUSE_S
    # The server's own clock, since ours may differ.
    return then - (_instant(response.getheader("Date", "")) or time.time())
