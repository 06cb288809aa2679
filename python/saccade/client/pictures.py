"""A PIL image's pixels, as the daemon would have decoded its file. Imported only for one."""

import numpy as np
from PIL import ExifTags, Image

from saccade.client.arrays import Array, raw
from saccade.errors import InputError, first_line

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Modes that Pillow takes to L or RGB only by way of another, or otherwise with a warning.
_BY_WAY_OF = {"La": "LA", "RGBa": "RGBA", "P": "RGBA", "PA": "RGBA"}
_TIFF_SIGNED = 2
_METADATA = ("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp")


def _orientation(image: Image.Image) -> int:
    # A TIFF's own getexif would give a tag that Pillow has already applied.
    blank = Image.Image()
    blank.info = {k: v for k, v in image.info.items() if k in _METADATA}
    try:
        orientation = blank.getexif().get(ExifTags.Base.Orientation) if blank.info else 1
    except Exception:  # Damaged EXIF raises all sorts, and costs no picture in the daemon either.
        return 1
    return int(orientation) if orientation in _TURNS else 1


def _deep(values: Array, original: Image.Image) -> Array:
    """Pillow's integer modes hold samples of several widths, and only a TIFF says which."""
    tags = getattr(original, "tag_v2", {})
    bits = tags.get(ExifTags.Base.BitsPerSample, (16,))[0]
    if tags.get(ExifTags.Base.SampleFormat, (1,))[0] == _TIFF_SIGNED:
        values = values.astype(np.int64) + 2 ** (bits - 1)
    elif bits == 32:
        values = values.view(np.uint32)
    if bits != 16:
        return np.asarray(values / (2**bits - 1), np.float32)
    if values.size and not 0 <= values.min() <= values.max() < 2**16:
        raise InputError(
            f"this image of mode {original.mode} has values outside 0..65535, so its range is "
            "unknown; send its file, or an array of floats in 0..1"
        )
    return values.astype(np.uint16)


def pixels(original: Image.Image, upright: bool) -> tuple[Array, int]:
    """Gray or RGB in uint8, or gray in uint16 or float32, and the orientation that was applied."""
    try:
        original.load()
        orientation = _orientation(original) if upright else 1
        image = original.transpose(_TURNS[orientation]) if orientation in _TURNS else original
        if image.mode.startswith("I"):
            return _deep(np.asarray(image), original), orientation
        if image.mode in _BY_WAY_OF:
            image = image.convert(_BY_WAY_OF[image.mode])
        if image.mode not in ("L", "RGB", "F"):
            image = image.convert("L" if image.mode in ("1", "LA") else "RGB")
        return np.asarray(image), orientation
    except (OSError, ValueError, SyntaxError, AssertionError) as error:
        raise InputError(
            f"Pillow cannot give this image's pixels ({first_line(error)}); "
            "send a whole image that is still open, or its file"
        ) from error


def write_pnm(values: Array) -> list[bytes | memoryview]:
    """As an array, a picture that is 1 or 3 pixels high could pass for channels-first."""
    height, width = values.shape[:2]
    if values.dtype == np.float32:
        return [f"Pf\n{width} {height}\n-1\n".encode(), raw(values[::-1].astype("<f4", order="C"))]
    header = f"P{6 if values.ndim == 3 else 5}\n{width} {height}\n{np.iinfo(values.dtype).max}\n"
    return [header.encode(), raw(values.astype(values.dtype.newbyteorder(">"), "C", copy=False))]
