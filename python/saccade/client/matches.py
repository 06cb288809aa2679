"""What POST /match is sent, and the results of many pairs."""

import contextlib
import io
import json
import tarfile
import zipfile
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from saccade.client.arrays import as_array
from saccade.client.items import Body, encode
from saccade.client.results import Result
from saccade.client.streams import stream
from saccade.client.transport import Group, Transport
from saccade.errors import InputError, SaccadeError, ServerError

_END = bytes(2 * tarfile.BLOCKSIZE)


def _as_npz(result: Result) -> bytes:
    """With the digest in the comment, so that the daemon can refuse to mix two models' features."""
    if not {"keypoints", "descriptors"} <= result.keys():
        raise InputError(
            f"this result of {result.model} lacks keypoints or descriptors; ask infer for both"
        )
    summary: dict[str, object] = {"digest": result.digest} if result.digest else {}
    if result.image:
        summary["image"] = {"width": result.image.width, "height": result.image.height}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = json.dumps(summary).encode()
        for name in ("keypoints", "descriptors", "scores"):
            if name in result:
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, as_array(result[name], copy=False))
    return file.getvalue()


def encode_side(item: object, upright: bool) -> Body:
    return encode(_as_npz(item) if isinstance(item, Result) else item, upright, copy=False)


def _member(name: str, body: Body) -> Iterator[bytes | memoryview]:
    header = tarfile.TarInfo(name)
    header.size = body.size
    yield header.tobuf()
    yield from body.pieces()
    yield bytes(-body.size % tarfile.BLOCKSIZE)


def _list(line: str) -> bytes:
    return b"".join(_member("pairs.txt", Body(len(line), [line.encode()])))


def pair_body(first: object, second: object, upright: bool) -> Body:
    members = _member("0", encode_side(first, upright)), _member("1", encode_side(second, upright))
    parts = [*members[0], *members[1], _END]
    return Body(sum(map(len, parts)), parts)


class _Upload:
    """Sends each item just before its first pair, and lets go of it after its last.

    If `capacity` items are held, the one that is needed last makes way, and is sent again then.
    """

    def __init__(
        self, load: Callable[[int], Body], pairs: Sequence[tuple[int, int]], capacity: float
    ) -> None:
        self._load, self._pairs, self._capacity = load, pairs, capacity
        self.most_held = 0
        self.unreadable: dict[int, InputError] = {}

    def _next_uses(self) -> list[tuple[int, int]]:
        """For each pair, the next pair of each of its two items, or 0 if there is none."""
        upcoming: dict[int, int] = {}
        uses = []
        for index in reversed(range(len(self._pairs))):
            first, second = self._pairs[index]
            uses.append((upcoming.get(first, 0), upcoming.get(second, 0)))
            upcoming[first] = upcoming[second] = index
        return uses[::-1]

    def __iter__(self) -> Iterator[bytes]:
        held: dict[int, int] = {}  # each item's next use
        for pair, uses in zip(self._pairs, self._next_uses(), strict=True):
            for item in pair:
                if item in held or item in self.unreadable:
                    continue
                try:
                    member = b"".join(_member(str(item), self._load(item)))
                except InputError as error:  # The daemon then fails its pairs, in their turn.
                    self.unreadable[item] = error
                    continue
                if len(held) >= self._capacity:
                    last = max(held.keys() - pair, key=held.__getitem__)
                    del held[last]
                    yield _list(str(last))
                held[item] = 0
                self.most_held = max(self.most_held, len(held))
                yield member
            lines = ["{} {}".format(*pair)]
            for item, use in zip(pair, uses, strict=True):
                if item in held:
                    held[item] = use
                    if not use:
                        del held[item]
                        lines.append(str(item))
            yield _list("\n".join(lines))
        yield _END


def _numbered(pairs: Iterable[Any]) -> tuple[list[Hashable], list[tuple[int, int]]]:
    """Numbers stand for the keys, which a list of pairs might not be able to spell."""
    numbers: dict[Hashable, int] = {}
    try:
        numbered = [
            (numbers.setdefault(first, len(numbers)), numbers.setdefault(second, len(numbers)))
            for first, second in pairs
        ]
    except (TypeError, ValueError) as error:
        raise InputError(
            "each pair must be two keys of `items`, or two indices into it; "
            "give two images themselves to match"
        ) from error
    return list(numbers), numbered


def _outcomes(
    transport: Transport,
    target: str,
    load: Callable[[int], Body],
    keys: Sequence[Hashable],
    pairs: Sequence[tuple[int, int]],
    group: Group,
) -> Generator[Result | SaccadeError, None, None]:
    """Only the daemon knows how much it can hold, so each refusal halves what it is asked to."""
    capacity, answered = float("inf"), 0
    while answered < len(pairs):
        upload = _Upload(load, pairs[answered:], capacity)
        entries = stream(transport, target, iter(upload), group, "pair")
        try:
            with contextlib.closing(entries):
                for entry in entries:
                    first, second = pairs[answered]
                    answered += 1
                    if entry.result is not None:
                        yield entry.result
                    else:
                        unread = upload.unreadable.get(first) or upload.unreadable.get(second)
                        yield unread or entry.error(f"{keys[first]} with {keys[second]}")
            return
        except ServerError as error:
            if error.code != "item_too_large" or upload.most_held <= 2:
                raise
            capacity = max(2, upload.most_held // 2)


def stream_matches(
    transport: Transport,
    target: str,
    items: Any,
    pairs: Iterable[Any],
    upright: bool,
    group: Group,
    return_errors: bool,
) -> Generator[Result | SaccadeError, None, None]:
    keys, numbered = _numbered(pairs)

    def load(number: int) -> Body:
        try:
            item = items[keys[number]]
        except (LookupError, TypeError) as error:
            raise InputError(f"items has no {keys[number]!r}; check the pairs") from error
        return encode_side(item, upright)

    with contextlib.closing(_outcomes(transport, target, load, keys, numbered, group)) as outcomes:
        for outcome in outcomes:
            if isinstance(outcome, SaccadeError) and not return_errors:
                raise outcome
            yield outcome
