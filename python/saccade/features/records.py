"""What a feature file holds: how it was made, and each image's arrays."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from saccade.errors import SaccadeError
from saccade.features.origin import Origin

if TYPE_CHECKING:  # `--help` imports this module, and needs no NumPy.
    from numpy.typing import NDArray

FORMAT = 1
NEUTRAL = {"decode": "full", "scales": 1, "subpixel": False, "orient": "stored"}
"""What a file that does not name these parameters was made with."""
MATCHES = "matches"
"""The `head` of a matches file."""


class Shard(NamedTuple):
    number: int
    total: int

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"

    def holds(self, name: str) -> bool:
        """By the name alone, so that adding an image moves no other. Part of the format."""
        digest = hashlib.sha256(name.encode(errors="surrogateescape")).digest()
        return int.from_bytes(digest[:8], "big") % self.total == self.number


@dataclass(frozen=True)
class Recipe:
    """Everything that decides an image's features, and which of the images a file is for."""

    model: str
    digest: str
    head: str
    parameters: Mapping[str, Any]
    dtype: str
    shard: Shard | None
    description: str = ""
    """The manifest's, which tells `colmap` what kind of descriptors these are."""

    @property
    def noun(self) -> str:
        return "pair" if self.head == MATCHES else "image"

    def attributes(self) -> dict[str, Any]:
        return {
            "saccade_format": FORMAT,
            "model": self.model,
            "digest": self.digest,
            "head": self.head,
            "parameters": json.dumps(self.parameters, sort_keys=True),
            "dtype": self.dtype,
            "description": self.description,
        } | ({"shard": str(self.shard)} if self.shard else {})

    @classmethod
    def read(cls, attributes: Mapping[str, Any], path: Path) -> "Recipe":
        if "saccade_format" not in attributes:
            raise SaccadeError(
                f"{path} was not written by saccade extract, so nothing says which model made it; "
                "name another file"
            )
        if attributes["saccade_format"] != FORMAT:
            raise SaccadeError(
                f"{path} is in format {attributes['saccade_format']}, and this release reads "
                f"format {FORMAT}; upgrade saccade-vision"
            )
        shard = attributes.get("shard")
        return cls(
            model=attributes["model"],
            digest=attributes["digest"],
            head=attributes["head"],
            parameters=json.loads(attributes["parameters"]),
            dtype=attributes["dtype"],
            shard=Shard(*map(int, shard.split("/"))) if shard else None,
            description=attributes.get("description", ""),
        )

    def difference(self, other: "Recipe") -> tuple[str, str] | None:
        """Why their features may not be mixed, as a phrase for each. Names and shards aside."""
        if self.noun != other.noun:
            return f"{self.noun}s", f"{other.noun}s"
        if self.digest != other.digest:
            return f"digest {self.digest} ({self.model})", f"digest {other.digest} ({other.model})"
        ours, theirs = ({**recipe.parameters, "dtype": recipe.dtype} for recipe in (self, other))
        for key in sorted(ours | theirs):
            if ours.get(key) != theirs.get(key):
                return _as_option(key, ours), _as_option(key, theirs)
        return None


def as_flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _as_option(key: str, values: Mapping[str, Any]) -> str:
    values = {**NEUTRAL, **values}
    return f"{as_flag(key)} {str(values[key]).lower()}" if key in values else f"no {as_flag(key)}"


@dataclass(frozen=True)
class Features:
    """One image's group."""

    name: str
    origin: Origin
    arrays: Mapping[str, "NDArray[Any]"]
    uncertainty: float | None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Whichever the image has of `orientation`, `focal_length` and `gps`."""
