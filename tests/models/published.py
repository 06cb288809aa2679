"""The shared photographs, and exporting a published model as a user would."""

import contextlib
import io

import pytest
from PIL import Image, ImageOps

from saccade.__main__ import main
from support.pictures import DATA

PHOTOS = sorted((DATA / "photos").glob("*"))

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")


def upright(path):
    with Image.open(path) as image:
        return ImageOps.exif_transpose(image).convert("RGB")


def run_export(*arguments):
    """The exit status, and what was printed as an error."""
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        return main(["export", *map(str, arguments)]), errors.getvalue()


def export_or_skip(library, name, path, *options):
    status, errors = run_export(library, name, "-o", path, *options)
    if "saccade: cannot download" in errors:
        pytest.skip(errors.splitlines()[-1])
    assert status == 0, errors
    return path


def refusal(*arguments):
    status, errors = run_export(*arguments)
    assert status == 1 and errors.count("\n") == 1 and "; " in errors, errors
    return errors
