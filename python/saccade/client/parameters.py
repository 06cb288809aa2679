"""Keywords, as the query of a request."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypedDict
from urllib.parse import urlencode

from saccade.errors import SaccadeError


class Parameters(TypedDict, total=False):
    """The parameters of POST /infer. None leaves one at its default."""

    model: str | None
    version: int | str | None
    outputs: str | Sequence[str] | None
    dtype: Literal["float32", "float16"] | None
    max_side: int | Literal["none"] | None
    orient: Literal["exif", "stored"] | None
    decode: Literal["full", "reduced"] | None
    timeout_ms: int | Literal["none"] | None
    priority: int | None
    latest: str | None
    # The float, int and bool arguments of the model's forward method.
    arguments: Mapping[str, float | None] | None
    # The heads' own.
    max_keypoints: int | Literal["all"] | None
    nms_radius: int | None
    scales: int | None
    subpixel: bool | None
    threshold: float | Literal["auto"] | None
    top_k: int | Literal["all"] | None
    normalize: bool | None
    iou: float | Literal["auto"] | None
    per_class: bool | None


class MatchParameters(Parameters, total=False):
    """The parameters of POST /match."""

    ratio: float | None
    max_distance: float | Literal["none"] | None
    matcher: str | None


def _plain(value: object) -> object:
    """NumPy's and PyTorch's numbers, as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def spell(value: object) -> str:
    """One value, as the daemon reads it."""
    value = _plain(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _spell_parameter(name: str, value: object) -> str:
    value = _plain(value)
    if isinstance(value, str) or not isinstance(value, Iterable):
        return spell(value)
    if not (entries := list(map(spell, value))):
        raise SaccadeError(f"{name} is empty; name at least one, or leave it out")
    return ",".join(entries)


def query(parameters: Mapping[str, object], model: str | None) -> str:
    """Names that are not in Parameters pass too: the daemon knows which of them it takes."""
    named = dict(parameters)
    if isinstance(arguments := named.get("arguments"), Mapping):
        del named["arguments"]
        named |= {f"arg.{name}": value for name, value in arguments.items()}
    given = {name: value for name, value in named.items() if value is not None}
    if "format" in given:
        raise SaccadeError(
            "the client chooses the format; call infer for arrays, or draw for a PNG"
        )
    if model is not None:
        given.setdefault("model", model)
    return urlencode({name: _spell_parameter(name, value) for name, value in given.items()})
