"""What the daemon answers with, and how it is read from a reply."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from http.client import HTTPResponse
from typing import Any

import numpy as np

from saccade.client.arrays import Array, read_safetensors
from saccade.client.masks import decode_mask
from saccade.errors import InputError

SAFETENSORS = "application/x-safetensors"
PNG = "image/png"

_STAGE = re.compile(r"(\w+);dur=([\d.]+)")
_BATCH = re.compile(r"batch;desc=(\d+)")


@dataclass(frozen=True)
class InputInfo:
    """The size that the model saw, and where the image lay in it. Each pair is x, y.

    A position measured from the input's edge is at `(position - offset) / scale` in the image.
    """

    width: int
    height: int
    offset: tuple[int, int]
    scale: tuple[float, float]


@dataclass(frozen=True)
class ImageInfo:
    """The upright image, in whose pixels a result's coordinates are."""

    width: int
    height: int
    orientation: int
    """The EXIF value that was applied: 1 for none."""
    frames: int = 1
    """The pages or frames in the file, of which the result is the first one's."""
    input: InputInfo | None = field(default=None, compare=False)
    """Only with raw outputs, since a head's are in the image's pixels already."""


@dataclass(frozen=True, eq=False, repr=False)
class Result(Mapping[str, Array]):
    """One item's outputs by name: writable NumPy arrays, with no batch axis."""

    outputs: dict[str, Array]
    model: str
    version: str
    digest: str
    """A hash of the model. Stored descriptors are comparable only under one digest."""
    image: ImageInfo | None
    """None if the item was not an image."""
    timing: dict[str, float]
    """The daemon's milliseconds in decode, queue, model, head and encode."""
    batch_size: int
    """How many items ran together."""
    request_id: str | None

    def __getitem__(self, name: str) -> Array:
        return self.outputs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.outputs)

    def __len__(self) -> int:
        return len(self.outputs)

    def masks(self) -> Array:
        """The `boxes` head's output `masks`, as booleans [objects, height, width]."""
        if self.image is None:
            raise InputError("masks are decoded at an image's size, and this item was not one")
        size = self.image.height, self.image.width
        masks = np.empty((len(self["masks"]), *size), bool)
        for mask, text in zip(masks, self["masks"], strict=True):
            mask[...] = decode_mask(text, *size)
        return masks

    # A Mapping's own would compare arrays, and so make `result in results` raise.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        outputs = (f"{name} {array.dtype}{list(array.shape)}" for name, array in self.items())
        return f"<Result of {self.model}: {', '.join(outputs)}>"


class Drawing(bytes):
    """The bytes of a PNG file, which a notebook shows as a picture."""

    def __repr__(self) -> str:
        return f"<Drawing: a PNG of {len(self)} bytes>"

    __str__ = __repr__

    def _repr_png_(self) -> bytes:
        return bytes(self)


def _expect(response: HTTPResponse, wanted: str) -> None:
    media_type = response.headers.get_content_type()
    if media_type == "application/x-tar":
        raise InputError(
            "this is a tar or a form of many files, or images in a row; give them to infer_many, "
            "or a video to infer_video"
        )
    if media_type != wanted:
        raise ValueError(f"it is {media_type}")


def read_drawing(response: HTTPResponse) -> Drawing:
    _expect(response, PNG)
    return Drawing(response.read())


def read_image_info(fields: Mapping[str, Any], orientation: int) -> ImageInfo | None:
    if not (image := fields.get("image")):
        return None
    orientation = max(image["orientation"], orientation)
    if seen := image.get("input"):
        seen = InputInfo(seen["width"], seen["height"], tuple(seen["offset"]), tuple(seen["scale"]))
    return ImageInfo(image["width"], image["height"], orientation, image.get("frames", 1), seen)


def read_result(response: HTTPResponse, orientation: int) -> Result:
    """`orientation` is what the client applied, of which the daemon knows nothing."""
    _expect(response, SAFETENSORS)
    if (summary := response.getheader("Saccade-Result")) is None:
        raise ValueError("it has no Saccade-Result header")
    fields = json.loads(summary.encode("latin-1"))  # which is how http.client read it
    outputs = read_safetensors(response)
    timing = response.getheader("Server-Timing", "")
    batch = _BATCH.search(timing)
    return Result(
        outputs,
        fields["model"],
        fields["version"],
        fields["digest"],
        read_image_info(fields, orientation),
        {stage: float(milliseconds) for stage, milliseconds in _STAGE.findall(timing)},
        int(batch[1]) if batch else 1,
        response.getheader("X-Request-Id"),
    )
