"""Which formats the build under test reads. One from the offline kit has no optional decoder."""

import pytest

from support.daemon import BUILD

MODULES = {"AVIF": "avif", "GIF": "gif", "HEIF": "heic", "TIFF": "tiff", "WEBP": "webp"}
MODULES |= {"JPEG2000": "jpeg2000", "JXL": "jxl", "VIDEO": "video"}


def needs_codec(kind):
    """kind is Pillow's name. Any build but the kit's must have them all."""
    if kind in MODULES and "SACCADE_KIT:PATH=/" in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip(f"a build from the kit has no {kind} decoder")
    if kind == "HEIF":
        pytest.importorskip("pillow_heif").register_heif_opener()
