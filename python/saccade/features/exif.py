"""What a photograph's EXIF says of its camera, and the two frames that its orientation relates."""

import contextlib
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

Size = tuple[int, int]

_FILM_DIAGONAL_MM = 43.27
_UNIT_MM = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_UNUSABLE = (LookupError, TypeError, ValueError, ArithmeticError)


def turned(size: Size, orientation: int) -> Size:
    """The upright size of a stored one, or the stored size of an upright one."""
    return size[::-1] if orientation >= 5 else size


def _mirrored(points: NDArray[Any], upright: Size, orientation: int) -> NDArray[np.float32]:
    flips = orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)
    return np.where(flips, np.subtract(upright, 1) - points, points).astype(np.float32)


def to_stored(points: NDArray[Any], upright: Size, orientation: int) -> NDArray[np.float32]:
    return _mirrored(points, upright, orientation)[:, :: -1 if orientation >= 5 else 1]


def to_upright(points: NDArray[Any], upright: Size, orientation: int) -> NDArray[np.float32]:
    return _mirrored(points[:, :: -1 if orientation >= 5 else 1], upright, orientation)


def _focal_length(tags: dict[int, Any], size: Size) -> float:
    """In pixels."""
    if on_film := tags.get(Base.FocalLengthIn35mmFilm):
        return float(on_film) / _FILM_DIAGONAL_MM * math.hypot(*size)
    unit_mm = _UNIT_MM[tags[Base.FocalPlaneResolutionUnit]]
    pixels = float(tags[Base.FocalLength]) * float(tags[Base.FocalPlaneXResolution]) / unit_mm
    # A program that shrinks a photograph often leaves these tags as they were.
    taken = max(tags.get(Base.ExifImageWidth, 0), tags.get(Base.ExifImageHeight, 0))
    return pixels * max(size) / int(taken or max(size))


def _degrees(parts: tuple[Any, Any, Any], is_negative: bool) -> float:
    degrees, minutes, seconds = map(float, parts)
    return (degrees + minutes / 60 + seconds / 3600) * (-1 if is_negative else 1)


def _position(tags: dict[int, Any]) -> list[float]:
    is_below_sea = tags.get(GPS.GPSAltitudeRef) in (1, b"\1")
    return [
        _degrees(tags[GPS.GPSLatitude], tags.get(GPS.GPSLatitudeRef) == "S"),
        _degrees(tags[GPS.GPSLongitude], tags.get(GPS.GPSLongitudeRef) == "W"),
        float(tags[GPS.GPSAltitude]) * (-1 if is_below_sea else 1),
    ]


def _read_tags(path: Path) -> tuple[dict[int, Any], dict[int, Any]]:
    # Only headers are read, so Pillow's guard against huge images would lose tags for nothing.
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with warnings.catch_warnings(), Image.open(path) as image:
            warnings.simplefilter("ignore")
            exif = Image.Image.getexif(image)  # A PNG's own would decode the pixels.
            return exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
    except Exception:  # The daemon has read the image, and its tags are only hints.
        return {}, {}
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def read_priors(path: Path, size: Size) -> dict[str, Any]:
    """Whichever it has of `focal_length` and `gps`. For the main thread."""
    camera, place = _read_tags(path)
    priors: dict[str, Any] = {}
    with contextlib.suppress(*_UNUSABLE):
        if 0 < (focal_length := _focal_length(camera, size)) < math.inf:
            priors["focal_length"] = focal_length
    with contextlib.suppress(*_UNUSABLE):
        latitude, longitude, altitude = position = _position(place)
        if abs(latitude) <= 90 and abs(longitude) <= 180 and math.isfinite(altitude):
            priors["gps"] = position
    return priors
