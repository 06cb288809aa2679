"""Sharing images among daemons, any of which may fail and come back.

Each request has a thread, which only reports its outcome: all else is the caller's thread's.
"""

import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from saccade.client.client import Client
from saccade.client.parameters import Parameters
from saccade.client.refusals import is_fault_of_item
from saccade.client.results import Result
from saccade.errors import SaccadeError, ServerError
from saccade.features import stopping
from saccade.features.origin import Origin
from saccade.features.progress import note

ASK_AGAIN_S = 5
MOST_ATTEMPTS = 3
_POLL_S = 0.1
_BLANK_IMAGE = b"P5 64 64 255\n" + bytes(64 * 64)

Model = dict[str, Any]


class Answer(NamedTuple):
    origin: Origin
    result: Result


def _in_float16(client: Client, path: Path, parameters: Parameters) -> Result | None:
    """None if an array must be stored as float32, or if the daemon is too old to have dtype."""
    try:
        result = client.infer(path, **parameters)
    except ServerError as error:
        if error.code in ("float16_overflow", "bad_parameter"):
            return None
        raise
    return result if all(np.isfinite(array).all() for array in result.values()) else None


def _answer(client: Client, path: Path, parameters: Parameters) -> Answer:
    origin = Origin.of(path)  # First, so that the next run notices an edit between the two reads.
    if parameters.get("dtype") == "float16":
        if (result := _in_float16(client, path, parameters)) is not None:
            return Answer(origin, result)
        parameters = parameters | {"dtype": None}
    return Answer(origin, client.infer(path, **parameters))


def _concerns_one_image(error: BaseException) -> bool:
    """Whether every daemon that serves this model would fail in the same way."""
    code = error.code if isinstance(error, ServerError) else None
    return is_fault_of_item(error) or code == "bad_model"


def _is_refusal(error: BaseException) -> bool:
    return isinstance(error, ServerError) and error.status < 500 and error.code is not None


def describe(client: Client, version: int | None) -> Model:
    """Sends an image too, which loads the model if need be and shows that it runs."""
    if client.model is None and len(names := {model["name"] for model in client.models()}) > 1:
        choices = ", ".join(sorted(names))
        raise ServerError(f"it serves {choices}; choose one with --model", 400, "bad_parameter")
    try:
        client.infer(_BLANK_IMAGE, version=version)
    except SaccadeError as error:
        if not _concerns_one_image(error):
            raise
    models = [
        model
        for model in client.models()
        if "digest" in model
        and client.model in (None, model["name"])
        and version in (None, int(model["version"]))
    ]
    if not models:
        raise SaccadeError("its model is not loaded; see its log")
    return max(models, key=lambda model: int(model["version"]))


@dataclass
class _Daemon:
    client: Client
    usable: bool = False
    busy: int = 0
    ask_at: float | None = None
    """When to ask again whether it is usable, unless that is under way."""
    fault: str | None = None
    """Why it could not say."""


class Daemons:
    def __init__(self, clients: Sequence[Client], version: int | None, concurrency: int) -> None:
        self._daemons = [_Daemon(client) for client in clients]
        self._version = version
        self._concurrency = concurrency
        self._outcomes: queue.SimpleQueue[tuple[_Daemon, str | None, Any]] = queue.SimpleQueue()
        self._digest = ""

    def _start(self, daemon: _Daemon, name: str | None, work: Callable[[], object]) -> None:
        def run() -> None:
            try:
                outcome = work()
            except Exception as error:
                outcome = error
            self._outcomes.put((daemon, name, outcome))

        threading.Thread(target=run, daemon=True).start()

    def _ask(self, daemon: _Daemon) -> None:
        daemon.usable, daemon.ask_at = False, None
        self._start(daemon, None, lambda: describe(daemon.client, self._version))

    def _send(self, daemon: _Daemon, folder: Path, name: str, parameters: Parameters) -> None:
        daemon.busy += 1
        self._start(daemon, name, lambda: _answer(daemon.client, folder / name, parameters))

    def _next_outcome(self) -> tuple[_Daemon, str | None, Any]:
        while True:
            stopping.check()
            for daemon in self._daemons:
                if daemon.ask_at is not None and time.monotonic() >= daemon.ask_at:
                    self._ask(daemon)
            try:
                daemon, name, outcome = self._outcomes.get(timeout=_POLL_S)
            except queue.Empty:
                continue
            if isinstance(outcome, Exception) and not isinstance(outcome, SaccadeError):
                raise outcome
            return daemon, name, outcome

    def _set_aside(self, daemon: _Daemon, error: SaccadeError) -> None:
        is_news = daemon.fault is None
        url = daemon.client.url
        daemon.fault = str(error) if url in str(error) else f"{url}: {error}"
        daemon.ask_at = time.monotonic() + ASK_AGAIN_S
        if all(other.fault for other in self._daemons):
            raise SaccadeError(
                f"no daemon is answering, so repeat the command once one is: {daemon.fault}"
            )
        if is_news:
            note(f"doing without {url} until it answers: {error}")

    def _check_digest(self, daemon: _Daemon, digest: str) -> None:
        if digest != self._digest:
            raise SaccadeError(
                f"the model at {daemon.client.url} has changed from digest {self._digest} to "
                f"{digest}, and their features cannot be mixed; serve the first again and repeat "
                "the command"
            )

    def agree(self) -> Model:
        """What /models says of the model, once all who answer are known to serve the same one."""
        answers = []
        for daemon in self._daemons:
            self._ask(daemon)
        while not all(daemon.usable or daemon.fault for daemon in self._daemons):
            daemon, _, outcome = self._next_outcome()
            if not isinstance(outcome, SaccadeError):
                daemon.usable, daemon.fault = True, None
                answers.append((daemon.client.url, outcome))
            elif _is_refusal(outcome):
                raise SaccadeError(f"{daemon.client.url}: {outcome}")
            else:
                self._set_aside(daemon, outcome)
        first_url, first = answers[0]
        for url, model in answers:
            if model["digest"] != first["digest"]:
                raise SaccadeError(
                    f"{first_url} serves digest {first['digest']} and {url} serves "
                    f"{model['digest']}, and their features cannot be mixed; serve one model on all"
                )
        self._digest = first["digest"]
        return dict(first)

    def _hear_from(self, daemon: _Daemon, answer: Model | SaccadeError) -> None:
        if isinstance(answer, SaccadeError):
            self._set_aside(daemon, answer)
            return
        self._check_digest(daemon, answer["digest"])
        if daemon.fault:
            note(f"{daemon.client.url} is answering")
        daemon.usable, daemon.fault = True, None

    def _least_busy(self) -> _Daemon | None:
        free = (d for d in self._daemons if d.usable and d.busy < self._concurrency)
        return min(free, key=lambda daemon: daemon.busy, default=None)

    def run(
        self, folder: Path, names: Iterable[str], parameters: Parameters
    ) -> Iterator[tuple[str, Answer | SaccadeError]]:
        """After `agree`: each image's result, or what is wrong with it, as they come."""
        waiting = deque(names)
        parameters = parameters | {"version": self._version}
        attempts: Counter[str] = Counter()
        while waiting or any(daemon.busy for daemon in self._daemons):
            while waiting and (free := self._least_busy()):
                self._send(free, folder, waiting.popleft(), parameters)
            daemon, name, outcome = self._next_outcome()
            if name is None:
                self._hear_from(daemon, outcome)
                continue
            daemon.busy -= 1
            if isinstance(outcome, Answer):
                self._check_digest(daemon, outcome.result.digest)
            elif isinstance(outcome, ServerError) and outcome.code == "bad_parameter":
                raise outcome
            elif not _concerns_one_image(outcome):
                if daemon.usable:
                    self._ask(daemon)
                attempts[name] += 1
                if attempts[name] < MOST_ATTEMPTS:
                    waiting.append(name)  # Last, in case it is this image that brings daemons down.
                    continue
            yield name, outcome
