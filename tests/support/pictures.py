"""Test pictures: real ones from the shared data where it is present, and drawn ones."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from support.daemon import REPOSITORY

DATA = REPOSITORY.parent / "shared" / "data"


def scene(width, height, seed=0):
    """Overlapping shapes under noise, so that there are corners and no two scores tie."""
    rng = np.random.default_rng(seed)
    image = Image.new("RGB", (width, height), (120, 110, 100))
    draw = ImageDraw.Draw(image)
    for _ in range(8 + width * height // 600):
        corners = rng.uniform(0, (width, height)) + rng.normal(0, 18, (rng.integers(3, 6), 2))
        draw.polygon([tuple(c) for c in corners], fill=tuple(map(int, rng.integers(0, 256, 3))))
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(0.7)))
    return Image.fromarray(np.clip(rng.normal(pixels, 6), 0, 255).astype(np.uint8))


def encode(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def decode(data):
    return Image.open(io.BytesIO(data))


MODES = {"gray": "L", "rgb": "RGB"}


def as_given(image, model):
    """What the identity model of this name should be given."""
    pixels = np.atleast_3d(image.convert(MODES[model]))
    return pixels.transpose(2, 0, 1).astype(np.float32) / 255
