"""Choosing pairs of images, and reading a list of them. A pair is two indices, the lower first."""

import array
import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from saccade.errors import SaccadeError
from saccade.features import lists, stopping
from saccade.features.hdf5 import FeatureFile
from saccade.features.matching import unit_rows
from saccade.features.progress import tracked
from saccade.files import replacing, writing
from saccade.output_lock import lock_output, refuse_existing

Pairs = NDArray[np.int64]

MOST_IMAGES_WITHOUT_PAIRS = 500
MOST_PAIRS = 20_000_000
BLOCK_ROWS = 2048
_BLOCK_VALUES = 1 << 23


def _distinct(first: NDArray[np.int64], second: NDArray[np.int64], count: int) -> Pairs:
    """Each once, in order. A search for similar images finds each image itself."""
    codes = np.minimum(first, second) * count + np.maximum(first, second)
    return np.column_stack(np.divmod(np.unique(codes[first != second]), count))


def _listed(path: Path, names: Sequence[str]) -> tuple[Pairs, dict[str, str]]:
    indices = {name: index for index, name in enumerate(names)}
    found = array.array("q")
    left_out = {}
    for number, line in lists.lines(path):
        pair = lists.read_pair(line, indices)
        if not isinstance(pair, str):
            found.extend(indices[name] for name in pair)
        elif not lists.is_comment(line):
            left_out[f"line {number}"] = pair
    pairs = _distinct(np.array(found[::2]), np.array(found[1::2]), len(names))
    if not len(pairs):
        cause = next((f" ({line}: {cause})" for line, cause in left_out.items()), "")
        raise SaccadeError(f"{path} gives no pair{cause}; put two images' names on each line")
    return pairs, left_out


def _all(count: int) -> Pairs:
    return np.column_stack(np.triu_indices(count, 1))


def read_pairs(path: Path | None, names: Sequence[str]) -> tuple[Pairs, dict[str, str]]:
    """Those in the file, with the cause for each line that gives none; or with no file, all."""
    if path:
        return _listed(path, names)
    if (count := len(names)) > MOST_IMAGES_WITHOUT_PAIRS:
        raise SaccadeError(
            f"{count:,} images make {count * (count - 1) // 2:,} pairs, too many to match unasked; "
            "list the ones to match with --pairs"
        )
    return _all(count), {}


def _sequential(count: int, overlap: int) -> Pairs:
    first = np.repeat(np.arange(count), overlap)
    second = first + np.tile(np.arange(1, overlap + 1), count)
    return np.column_stack([first, second])[second < count]


def _spool(file: FeatureFile, names: Sequence[str], spool: IO[bytes]) -> int:
    """Writes the embeddings as unit rows, and returns their length."""
    width = 0
    for name in tracked(names, "reading", len(names), "images"):
        if not file.has(name, "global_descriptor"):
            raise SaccadeError(
                f"{file.path} has no embedding of {name!r}; for --nearest, extract the images "
                "with a model whose head is embedding"
            )
        row = unit_rows(file.array(name, "global_descriptor").reshape(-1, 1))
        if not row.size or row.size != (width := width or row.size):
            raise SaccadeError(
                f"{name!r} has an embedding of length {row.size} and {names[0]!r} of {width}; "
                "extract both with one model"
            )
        spool.write(row.tobytes())
    return width


def _neighbours(spool: IO[bytes], count: int, width: int, most: int) -> Iterator[Pairs]:
    """Only two blocks of embeddings are in memory at a time."""
    step = max(1, min(BLOCK_ROWS, _BLOCK_VALUES // width))

    def block(start: int) -> NDArray[np.float32]:
        spool.seek(4 * width * start)
        return np.frombuffer(spool.read(4 * width * step), np.float32).reshape(-1, width)

    starts = range(0, count, step)
    for start in tracked(starts, "comparing", len(starts), "blocks"):
        ours = block(start)
        best, indices = np.full((len(ours), most), -np.inf), np.zeros((len(ours), most), np.int64)
        for other in starts:
            stopping.check()
            cosines = ours @ block(other).T
            if other == start:
                np.fill_diagonal(cosines, -np.inf)
            # After the first few blocks, few rows have anything to gain.
            (rows,) = np.nonzero(cosines.max(axis=1) > best.min(axis=1))
            both = np.hstack([best[rows], cosines[rows]], dtype=np.float32)
            kept = np.argpartition(both, -most, axis=1)[:, -most:]
            earlier = np.take_along_axis(indices[rows], np.minimum(kept, most - 1), axis=1)
            indices[rows] = np.where(kept < most, earlier, kept - most + other)
            best[rows] = np.take_along_axis(both, kept, axis=1)
        yield indices


def _nearest(file: FeatureFile, names: Sequence[str], most: int, folder: Path) -> Pairs:
    with writing(folder), tempfile.TemporaryFile(dir=folder) as spool:
        width = _spool(file, names, spool)
        second = np.concatenate(list(_neighbours(spool, len(names), width, most))).ravel()
    return _distinct(np.repeat(np.arange(len(names)), most), second, len(names))


def write_pairs(features: Path, output: Path, sequential: int, nearest: int) -> int:
    """With neither count, all pairs. Returns how many it wrote."""
    with lock_output(output) as lock, contextlib.closing(FeatureFile.finished(features)) as file:
        refuse_existing(output)
        names = sorted(file.origins())
        if (count := len(names)) < 2:
            raise SaccadeError(f"{features} holds fewer than two images; extract more")
        sequential, nearest = min(sequential, count - 1), min(nearest, count - 1)
        if count * (sequential + nearest or (count - 1) / 2) > MOST_PAIRS:
            raise SaccadeError(
                f"{count:,} images would make over {MOST_PAIRS:,} pairs; "
                "give --sequential or --nearest a smaller number"
            )
        chosen = [_sequential(count, sequential)] if sequential else []
        if nearest:
            chosen.append(_nearest(file, names, nearest, output.parent))
        first, second = np.concatenate(chosen or [_all(count)]).T
        pairs = _distinct(first, second, count)
        with replacing(output) as partial, partial.open("w", encoding="utf-8") as text:
            for low, high in tracked(pairs, "writing", len(pairs), "pairs"):
                text.write(f"{names[low]} {names[high]}\n")
            lock.confirm()
    return len(pairs)
