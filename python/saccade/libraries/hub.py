"""Saying in one sentence why a library could not load a model."""

import contextlib
import logging
from collections.abc import Iterator

from saccade.errors import SaccadeError, first_line

# By name, since each release of huggingface_hub has another HTTP client.
NO_NETWORK = {"ConnectError", "ConnectTimeout", "ConnectionError", "OfflineModeIsEnabled"}
NO_NETWORK |= {"LocalEntryNotFoundError", "URLError"}


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _cannot_load(name: str, library: str, error: Exception) -> SaccadeError:
    causes = list(_chain(error))
    statuses = {getattr(getattr(c, "response", None), "status_code", None) for c in causes}
    if statuses & {401, 403, 404}:
        return SaccadeError(
            f"cannot download {name}: the hub has no such {library} model, or will not give it; "
            "check the name, and set HF_TOKEN if the model is private or gated"
        )
    if any(type(cause).__name__ in NO_NETWORK for cause in causes):
        return SaccadeError(
            f"cannot download {name}: the hub is out of reach; check the network, HF_ENDPOINT "
            "and HF_HUB_OFFLINE, or give a folder that holds the model"
        )
    return SaccadeError(
        f"{library} cannot load {name} ({first_line(error)}); give the name or the folder of one "
        "of its pretrained image models"
    )


@contextlib.contextmanager
def loading(name: str, library: str) -> Iterator[None]:
    # Or else the hub's client would report each of its retries first.
    logging.getLogger("huggingface_hub.utils._http").setLevel(logging.ERROR)
    try:
        yield
    except Exception as error:
        raise _cannot_load(name, library, error) from error
