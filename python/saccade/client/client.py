"""`saccade.Client`."""

from __future__ import annotations

import functools
import json
import os
import re
import ssl
import weakref
from collections.abc import Generator, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from saccade.client.address import Address
from saccade.client.items import Body, Item, encode, warn_of_8_bit_levels
from saccade.client.matches import pair_body, stream_matches
from saccade.client.parameters import MatchParameters, Parameters, query
from saccade.client.results import PNG, SAFETENSORS, Drawing, Result, read_drawing, read_result
from saccade.client.transport import Group, Request, T, Transport
from saccade.client.video import Frame, Video, stream_video
from saccade.client.window import Window
from saccade.errors import SaccadeError

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

DEFAULT_URL = "http://127.0.0.1:8000"
DEFAULT_TIMEOUT_S = 600.0  # Longer than the daemon takes to report a model that hangs.
DEFAULT_RETRY_S = 60.0
DEFAULT_CONCURRENCY = 32  # On a GPU, three batches of 8 are in flight while a fourth is decoded.
DEFAULT_MAX_BYTES = 256 << 20
MAX_CONCURRENCY = 1024
MAX_WAIT_S = 365 * 86400


def check_range(name: str, value: object, least: float, most: float) -> None:
    if not isinstance(value, int | float | np.number) or not least <= value <= most:
        raise SaccadeError(f"{name} is {value!r}; give a number from {least:,} to {most:,}")


def _is_upright(parameters: Parameters) -> bool:
    return parameters.get("orient") != "stored"


class Client:
    """A daemon's client, which threads and forked processes may share. It connects at first use.

    Args:
        url: `http://HOST:PORT`, `HOST:PORT`, `https://HOST/PREFIX` or `unix:PATH`. The default is
            `$SACCADE_URL`, or else `http://127.0.0.1:8000`.
        token: a bearer token. The default is `$SACCADE_TOKEN`, and "" sends none.
        model: the model for calls that name none.
        timeout_s: how long the daemon may stay silent, the wait for a result included.
        retry_s: for how long a request is sent again after its first 503.
        ca_file: the certificates to trust for https, as PEM. The default is `$SACCADE_CA_FILE`,
            or else the system's.
        tls: in its place, a whole context, as for a certificate of the client's.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        model: str | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        retry_s: float = DEFAULT_RETRY_S,
        tls: ssl.SSLContext | None = None,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        token = (os.environ.get("SACCADE_TOKEN", "") if token is None else token).strip()
        if not re.fullmatch(r"[!-~]*", token):
            raise SaccadeError("a token is printable ASCII with no space; give one, and no comment")
        check_range("timeout_s", timeout_s, 0.001, MAX_WAIT_S)
        check_range("retry_s", retry_s, 0, MAX_WAIT_S)
        if url is None:
            url = os.environ.get("SACCADE_URL") or DEFAULT_URL
        self.model = model
        self._tls = tls
        address = Address(url, tls, None if ca_file is None else os.fspath(ca_file))
        self._transport = Transport(address, token, float(timeout_s), float(retry_s))
        self._streams: weakref.WeakSet[Group] = weakref.WeakSet()
        self._windows: weakref.WeakSet[Window] = weakref.WeakSet()

    @property
    def url(self) -> str:
        return self._transport.address.url

    def models(self) -> list[dict[str, Any]]:
        """What GET /models says of each model: its name, version, digest, head, inputs and more."""
        return self._fetch(
            Request("/models", "application/json", lambda reply: list(json.load(reply)["models"]))
        )

    def infer(self, item: Item, **parameters: Unpack[Parameters]) -> Result:
        """Run a model on a path, a file or its bytes, a PIL image, an array or a dict of arrays."""
        target = self._target(parameters)
        return self._infer(target, encode(item, _is_upright(parameters), copy=False), None)

    def draw(self, item: Item, **parameters: Unpack[Parameters]) -> Drawing:
        """As `infer`, but give a PNG of the result drawn on the image."""
        target = self._target(parameters)
        body = encode(item, _is_upright(parameters), copy=False)
        return self._fetch(Request(target, PNG, read_drawing, body))

    @overload
    def infer_many(
        self,
        items: Iterable[Item],
        *,
        return_errors: Literal[False] = False,
        concurrency: int = ...,
        max_bytes: int = ...,
        **parameters: Unpack[Parameters],
    ) -> Generator[Result, None, None]: ...

    @overload
    def infer_many(
        self,
        items: Iterable[Item],
        *,
        return_errors: bool,
        concurrency: int = ...,
        max_bytes: int = ...,
        **parameters: Unpack[Parameters],
    ) -> Generator[Result | SaccadeError, None, None]: ...

    def infer_many(
        self,
        items: Iterable[Item],
        *,
        return_errors: bool = False,
        concurrency: int = DEFAULT_CONCURRENCY,
        max_bytes: int = DEFAULT_MAX_BYTES,
        **parameters: Unpack[Parameters],
    ) -> Generator[Result | SaccadeError, None, None]:
        """Yield each item's result in order, with enough items under way to fill batches.

        Another thread reads `items`, which may be endless. Closing or dropping the generator
        cancels what is under way.

        Args:
            return_errors: yield the exception of an item that fails by its own fault, and go on.
            concurrency: the most items that have been drawn and not yet yielded.
            max_bytes: no item is drawn while those and their results take this much.
        """
        if isinstance(items, str | bytes | bytearray | os.PathLike | Mapping):
            raise SaccadeError(
                f"infer_many takes many items, not one {type(items).__name__}; "
                "give a list or a generator, such as sorted(Path(folder).iterdir())"
            )
        check_range("concurrency", concurrency, 1, MAX_CONCURRENCY)
        check_range("max_bytes", max_bytes, 1, 1 << 50)
        window = Window(
            functools.partial(encode, upright=_is_upright(parameters), copy=True),
            functools.partial(self._infer, self._target(parameters)),
            concurrency,
            max_bytes,
        )
        self._windows.add(window)
        return window.results(iter(items), return_errors)

    @overload
    def infer_video(
        self,
        video: Video,
        *,
        every: int = ...,
        frames: Literal["first", "all"] = ...,
        return_errors: Literal[False] = False,
        **parameters: Unpack[Parameters],
    ) -> Generator[Frame, None, None]: ...

    @overload
    def infer_video(
        self,
        video: Video,
        *,
        every: int = ...,
        frames: Literal["first", "all"] = ...,
        return_errors: bool,
        **parameters: Unpack[Parameters],
    ) -> Generator[Frame | SaccadeError, None, None]: ...

    def infer_video(
        self,
        video: Video,
        *,
        every: int = 1,
        frames: Literal["first", "all"] = "first",
        return_errors: bool = False,
        **parameters: Unpack[Parameters],
    ) -> Generator[Frame | SaccadeError, None, None]:
        """Yield each frame's result in order, while the video is still being sent.

        The video is a path, its bytes, a binary file such as a pipe, or pieces of bytes. With
        `latest`, frames that a newer one replaced are left out. Damage raises ServerError, after
        the frames before it. Closing or dropping the generator cancels the rest.

        Args:
            every: take every Nth frame.
            frames: "all" takes a TIFF's pages or a GIF's frames.
            return_errors: yield the exception of a frame that fails alone, and go on.
        """
        chosen = {
            "every": None if every == 1 else every,
            "frames": None if frames == "first" else frames,
        }
        target = f"/infer?{query({**parameters, **chosen}, self.model)}"
        group = Group(lambda: None)
        self._streams.add(group)
        return stream_video(self._transport, target, video, group, return_errors)

    def match(self, first: Item, second: Item, **parameters: Unpack[MatchParameters]) -> Result:
        """Match two images, results of `infer`, or dicts of `keypoints` and `descriptors`.

        The outputs are `keypoints0`, `keypoints1`, `matches` (Mx2 indices into those) and `scores`.
        """
        read = functools.partial(read_result, orientation=1)
        body = pair_body(first, second, _is_upright(parameters))
        return self._fetch(Request(self._match_target(parameters), SAFETENSORS, read, body))

    def draw_matches(
        self, first: Item, second: Item, **parameters: Unpack[MatchParameters]
    ) -> Drawing:
        """As `match`, but give a PNG of two images side by side, with their matches."""
        body = pair_body(first, second, _is_upright(parameters))
        return self._fetch(Request(self._match_target(parameters), PNG, read_drawing, body))

    @overload
    def match_many(
        self,
        items: Mapping[Any, Item] | Sequence[Item],
        pairs: Iterable[tuple[Hashable, Hashable]],
        *,
        return_errors: Literal[False] = False,
        **parameters: Unpack[MatchParameters],
    ) -> Generator[Result, None, None]: ...

    @overload
    def match_many(
        self,
        items: Mapping[Any, Item] | Sequence[Item],
        pairs: Iterable[tuple[Hashable, Hashable]],
        *,
        return_errors: bool,
        **parameters: Unpack[MatchParameters],
    ) -> Generator[Result | SaccadeError, None, None]: ...

    def match_many(
        self,
        items: Mapping[Any, Item] | Sequence[Item],
        pairs: Iterable[tuple[Hashable, Hashable]],
        *,
        return_errors: bool = False,
        **parameters: Unpack[MatchParameters],
    ) -> Generator[Result | SaccadeError, None, None]:
        """Yield each pair's result in order. A pair is two keys of `items`, or two indices.

        Another thread looks each item up just before its first pair. It is sent only then, unless
        the daemon cannot hold all that are still needed. Closing the generator cancels the rest.

        Args:
            return_errors: yield the exception of a pair that fails alone, and go on.
        """
        target, upright = self._match_target(parameters), _is_upright(parameters)
        group = Group(lambda: None)
        self._streams.add(group)
        return stream_matches(self._transport, target, items, pairs, upright, group, return_errors)

    def close(self) -> None:
        """Close the connections, and cancel what the calls that yield results have under way."""
        for group in list(self._streams):
            group.end()
        for window in list(self._windows):
            window.stop()
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.url}>"

    def __reduce__(self) -> tuple[object, ...]:
        """A copy, as for a spawned worker, has the same settings and connections of its own."""
        transport = self._transport
        make = functools.partial(
            Client,
            token=transport.token,
            model=self.model,
            timeout_s=transport.timeout_s,
            retry_s=transport.retry_s,
            tls=self._tls,
            ca_file=transport.address.ca_file,
        )
        return make, (self.url,)

    def _target(self, parameters: Parameters) -> str:
        return f"/infer?{query(parameters, self.model)}"

    def _match_target(self, parameters: MatchParameters) -> str:
        return f"/match?{query(parameters, self.model)}"

    def _fetch(self, request: Request[T]) -> T:
        return self._transport.fetch(request)

    def _infer(self, target: str, body: Body, group: Group | None) -> Result:
        read = functools.partial(read_result, orientation=body.orientation)
        result = self._fetch(Request(target, SAFETENSORS, read, body, group))
        if result.image and body.values is not None:  # Only the daemon knows what is an image.
            warn_of_8_bit_levels(body.values)
        return result
