"""JPEGs of any size, cut from a mosaic of the page's photographs.

The photographs keep their own resolution, since an enlarged one compresses, and decodes, too well.
"""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image, ImageOps

from bench.machine import THREADS
from support.daemon import REPOSITORY
from support.pictures import encode

CELL = 8  # SuperPoint's stride


def mosaic(width, height):
    """Under a camera's noise, without which the repeated tiles' keypoints would tie."""
    tiles = [Image.open(path) for path in sorted((REPOSITORY / "server" / "page").glob("*.jpg"))]
    tiles += map(ImageOps.mirror, tiles.copy())
    side = min(min(tile.size) for tile in tiles)
    canvas, rng = Image.new("RGB", (width, height)), random.Random(0)
    for corner in itertools.product(range(0, width, side), range(0, height, side)):
        canvas.paste(window(rng.choice(tiles), (side, side), rng), corner)
    noise = np.random.default_rng(0).integers(-3, 4, (height, width, 1), np.int16)
    return Image.fromarray((np.asarray(canvas) + noise).clip(0, 255).astype(np.uint8))


def window(image, size, rng):
    left, top = (rng.randint(0, whole - part) for whole, part in zip(image.size, size, strict=True))
    return image.crop((left, top, left + size[0], top + size[1]))


def photos(sizes):
    """One for each size, no two alike, in 4:2:0 at quality 90."""
    canvas = mosaic(*(max(sides) + 900 for sides in zip(*sizes, strict=True)))

    def photo(seed, size):
        return encode(window(canvas, size, random.Random(seed)), "JPEG", quality=90)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(photo, itertools.count(), sizes))


def unseen_sizes(width, height):
    """Around this size, in mean area too. No layer's shape recurs, or is that for this size."""
    columns, rows = width // CELL, height // CELL
    across, down = (range(n - n // 3, n + n // 3 + 1) for n in (columns, rows))
    cells = [pair for pair in itertools.product(across, down) if pair != (columns, rows)]
    rng = random.Random(0)
    rng.shuffle(cells)
    return [tuple(CELL * n + rng.randrange(CELL) for n in pair) for pair in cells]
